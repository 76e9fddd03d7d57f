import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtq.shared.datasets.totals import ElementTotals
from trtq.shared.model.measurements import Accuracy, Cause
from trtq.shared.verification.accuracy import compare_outputs, without_reference

RIGHT = np.random.default_rng(0).normal(size=(8, 100)).astype("f")


def check(actual, expected=RIGHT, precision="fp32", **tolerances):
    return compare_outputs({"y": actual}, {"y": expected}, precision, **tolerances)


@given(st.integers(-3, 6), st.integers(0, RIGHT.size - 1))
def test_one_wrong_element_fails_and_rounding_passes_at_any_scale(exponent, index):
    expected = RIGHT * 10.0**exponent
    assert check(expected * (1 + 1e-4), expected).passed
    wrong = expected.copy()
    wrong.flat[index] += 0.1 * 10.0**exponent
    assert check(wrong, expected).outputs[0].mismatched == 1


def test_the_tolerance_suits_the_precision_unless_one_is_given():
    off = RIGHT * 1.02
    assert [check(off, precision=p).passed for p in ("fp32", "tf32", "fp16")] == [
        False,
        False,
        True,
    ]
    assert check(off, rtol=0.03).passed
    assert not check(off, precision="fp16", rtol=0, atol=1e-3).passed


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_zeros_are_wrong_in_every_precision(precision):
    assert not check(np.zeros_like(RIGHT), precision=precision).passed


@pytest.mark.parametrize(("value", "word"), [(np.nan, "1 NaN"), (np.inf, "1 infinite")])
def test_a_value_that_is_not_finite_fails_with_or_without_a_reference(value, word):
    broken = RIGHT.copy()
    broken[0, 0] = value
    for accuracy in (
        check(broken),
        without_reference({"y": broken}, "fp32", Cause.NO_MODEL, "none"),
    ):
        assert accuracy.passed is False and f"output 'y' has {word}" in accuracy.reason


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_the_small_error_of_the_finite_values_does_not_stand_for_a_wrong_output(value):
    odd = RIGHT.copy()
    odd[0, 0] = value
    close, right = check(RIGHT * 1.0001).outputs, check(odd, odd).outputs[0]
    assert right.passed and right.relative_error == right.max_abs_error == 0
    for wrong in (check(odd).outputs, check(RIGHT, odd).outputs):
        totals = ElementTotals(required=())
        for batch in (close, wrong, close):
            totals.add("batch", batch)
        for [found] in (wrong, totals.over(())):
            assert (found.passed, found.relative_error, found.max_abs_error) == (False, None, None)


def test_a_mask_that_overflowed_leaves_the_error_of_the_other_values():
    masked, ours = RIGHT.copy(), RIGHT * 1.001
    masked[0, 0], ours[0, 0] = -1e9, -np.inf
    [overflowed] = check(ours, masked).outputs
    ours[0, 0] = masked[0, 0]
    assert overflowed.relative_error == check(ours, masked).outputs[0].relative_error > 0


def test_a_batch_of_nothing_but_an_overflowed_mask_leaves_the_error_of_the_other_batches():
    totals, mask = ElementTotals(required=["y"]), np.full((1, 100), -1e9, "f")
    for ours, theirs in ((RIGHT * 1.001, RIGHT), (mask * np.inf, mask)):
        totals.add("batch", check(ours, theirs, "fp16").outputs)
    assert totals.over(())[0].relative_error == pytest.approx(1e-3, rel=0.1)


def test_values_that_overflowed_downwards_are_no_mask():
    theirs = np.linspace(-800, -96_000, 360, dtype="f")
    [found] = check(np.where(theirs < -65504, -np.inf, theirs), theirs).outputs
    assert (found.passed, found.relative_error) == (False, None)


@pytest.mark.parametrize("mask", [-1e4, -1e9])
@pytest.mark.parametrize("hidden", [[0] * 6 + [1, 1], [0] * 4 + [1, 1, 1, 2]])
def test_a_mask_never_sets_the_scale_of_the_zeros_beside_it(mask, hidden):
    theirs = np.random.default_rng(0).choice(np.float32(hidden) * mask, (16, 16))
    assert check(theirs * 1.001, theirs, "fp16").passed
    assert check(theirs - 5, theirs, "fp16").passed is False


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([-1e4, -1e9]))
def test_masks_that_add_up_to_many_levels_hide_no_wrong_scores(seed, masks, depth):
    hidden = np.random.default_rng(seed).binomial(masks, 0.4, RIGHT.shape).astype("f") * depth
    assert check(RIGHT * 1.001 + hidden, RIGHT + hidden, "fp16").passed
    assert check(RIGHT * 1.5 + hidden, RIGHT + hidden, "fp16").passed is False


def test_deep_values_beside_padding_are_still_measured():
    theirs = np.where(np.arange(100) < 40, 4 * RIGHT - 47_900, 0)
    assert check(theirs * 1.04, theirs, "fp16").passed is False
    assert check(theirs.astype("e"), theirs, "fp16").cause == Cause.UNIFORM


def test_with_no_reference_finite_outputs_are_not_verified():
    accuracy = without_reference({"y": RIGHT}, "fp32", Cause.NO_MODEL, "why")
    assert (accuracy.passed, accuracy.reason) == (None, "why")


def test_integers_shapes_and_names_must_match_exactly():
    assert not check(np.array([2**60 + 1]), np.array([2**60]), "int8").passed
    assert "has shape 100x8" in check(RIGHT.T).reason
    assert (
        "'z' is missing" in compare_outputs({"y": RIGHT}, {"y": RIGHT, "z": RIGHT}, "fp32").reason
    )


def test_a_stored_cause_outweighs_the_words_of_the_reason():
    accuracy = Accuracy(passed=None, cause=Cause.ONLY_NAN, reason="there is no ONNX model")
    assert not Accuracy.model_validate(accuracy.to_json()).unverifiable
    assert Accuracy.model_validate({"passed": True}).cause is None


@pytest.mark.parametrize("level", [-1e4, -1e9, 1e9, np.finfo("f").min])
@pytest.mark.parametrize("count", [1, 5, 400, 790])
def test_huge_values_do_not_loosen_the_check_of_the_rest(level, count):
    masked = RIGHT.copy()
    masked.flat[:count] = level
    assert check(masked * np.float32(1 - 1e-4), masked).passed
    wrong = masked.copy()
    wrong.flat[-1] += 0.01
    [found] = check(wrong, masked).outputs
    assert found.mismatched == 1 and found.relative_error > 1e-4


def test_masks_of_several_sizes_and_outliers_that_rise_by_steps_do_not_loosen_it_either():
    for huge in ([-1e4] * 50 + [-2e4] * 50 + [-1e9] * 50, [1e5, 1e4, 1e3, 1e2, 20]):
        expected = RIGHT.copy()
        expected.flat[: len(huge)] = huge
        wrong = expected.copy()
        wrong.flat[-1] += 0.01
        assert check(wrong, expected).passed is False
    assert check(np.array([0.5, -1e9]), np.array([0, -1e9])).passed is False


@given(st.integers(0, 10**6), st.integers(-2, 6), st.integers(8, 2000))
def test_values_that_are_small_by_chance_keep_the_tolerance_of_their_output(seed, exponent, size):
    rng = np.random.default_rng(seed)
    expected = rng.normal(0, 10.0**exponent, size)
    noise = rng.uniform(-2e-4, 2e-4, size) * 10.0**exponent
    assert check(expected + noise, expected).passed


def test_the_small_values_of_a_sharp_softmax_need_not_be_exact():
    assert check(np.array([1, 1e-6, 0, 0]), np.array([1, 2e-6, 1e-9, 1e-20])).passed


def test_an_infinity_must_have_the_references_place_and_sign():
    expected = np.array([-np.inf, np.nan, 1, 2])
    assert check(expected, expected).outputs[0].not_finite == 2
    for wrong in ([np.inf, np.nan, 1, 2], [-1e30, np.nan, 1, 2], [-np.inf, 0, 1, 2]):
        assert check(np.array(wrong), expected).passed is False
    assert check(np.array([-np.inf, np.nan, 1, 3]), expected).passed is False


def test_with_no_reference_a_mask_of_minus_infinity_is_not_called_wrong():
    masked = {"y": np.array([-np.inf, 1])}
    assert without_reference(masked, "fp32", Cause.NO_MODEL, "why").passed is None
