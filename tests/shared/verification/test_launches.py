import numpy as np

from trtq.shared.verification.accuracy import compare_outputs, notes_on
from trtq.shared.verification.launches import LaunchTally

RIGHT = {"y": np.linspace(1, 2, 64, dtype="f"), "z": np.arange(4)}


def tally_of(*launches):
    checked = []

    def check(outputs):
        checked.append(outputs)
        return compare_outputs(outputs, RIGHT, "fp32")

    def against_first(outputs):
        return compare_outputs(outputs, {name: launches[0][name] for name in outputs}, "fp32")

    tally = LaunchTally(launches[0], check, against_first)
    for outputs in launches[1:]:
        tally.add(outputs)
    return tally, len(checked)


def test_a_fault_on_later_launches_is_counted_and_its_outputs_are_kept():
    wrong = RIGHT | {"y": RIGHT["y"] + 1}
    tally, _ = tally_of(RIGHT, RIGHT, wrong, RIGHT, wrong)
    accuracy = tally.accuracy()
    assert accuracy.passed is False and tally.outputs is wrong
    assert accuracy.reason.startswith("output 'y' is wrong on 2 of 5 launches: it differs in 64")
    assert [check.wrong_launches for check in accuracy.outputs] == [2, 0]


def test_differences_in_the_last_bits_pass_with_a_note():
    tally, _ = tally_of(RIGHT, RIGHT | {"y": np.nextafter(RIGHT["y"], 9)}, RIGHT)
    accuracy = tally.accuracy()
    assert accuracy.passed is True
    assert accuracy.launches.to_json() == {"checked": 3, "wrong": 0, "varied": 1}
    assert "1 of 3 launches differ" in notes_on(accuracy)[0]


def test_launches_that_repeat_the_first_bit_for_bit_are_not_compared_again():
    tally, checks = tally_of(*[{name: a.copy() for name, a in RIGHT.items()} for _ in range(9)])
    assert (tally.accuracy().launches.checked, checks) == (9, 1)


def test_a_fault_of_every_launch_is_erratic_only_if_the_launches_disagree_beyond_rounding():
    wrong, other = (RIGHT | {"y": RIGHT["y"] + shift} for shift in (1, 2))
    rounded = wrong | {"y": np.nextafter(wrong["y"], 9)}
    steady, erratic, mixed = (
        tally_of(wrong, *later)[0].accuracy()
        for later in ([rounded], [rounded, other], [other, RIGHT])
    )
    assert [each.outputs[0].erratic for each in (steady, erratic, mixed)] == [False, True, False]
    assert "is wrong on all 3 launches, in different ways" in erratic.reason
    assert "is wrong on 2 of 3 launches" in mixed.reason and "launches" not in steady.reason
