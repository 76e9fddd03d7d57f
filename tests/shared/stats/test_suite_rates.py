"""Error rates of a suite of 200 cells, on seeded resamples of recorded rounds.

`-s` prints them, and RATE_TRIALS multiplies the number of trials.
"""

import random
from functools import partial
from statistics import fmean

import pytest

from support.judging import BUDGET, NIGHTS, SCALE, TwoNights, judged, one_state_rounds, trials
from trtq.service.rounds.remeasuring import for_same_engines
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import Spread, spread_of

CELLS = 200


def suite(recordings, night, generator, cells=CELLS):
    draws = [partial(_draw, generator, rounds) for rounds in recordings]
    return TwoNights([draws[index % len(draws)] for index in range(cells)], night)


def _draw(generator, rounds, count):
    return generator.choices(rounds, k=count)


def outcome(nights):
    """Of the whole suite, and the mean number of rounds that a cell took."""
    ends = [nights.run(index).decisive for index in range(CELLS)]
    verdicts = {end.judgement.verdict for end in ends}
    word = (
        "alarm" if verdicts & {"slower", "faster"} else "pass" if verdicts == {"same"} else "open"
    )
    return word, fmean(end.spent for end in ends)


@pytest.fixture
def one_state():
    """Each model's rounds."""
    return list(one_state_rounds().values())


@pytest.mark.parametrize("night", NIGHTS)
def test_suite_in_which_no_time_changed_passes_on_few_rounds(one_state, night, rate):
    generator = random.Random(0)
    words, rounds = zip(
        *(outcome(suite(one_state, night, generator)) for _ in trials(2)), strict=True
    )
    assert rate(words, "alarm") <= 0.01
    assert rate(words, "pass") >= 0.98
    print(f", on {fmean(rounds):.1f} rounds a cell", end="")
    assert fmean(rounds) < (7 if night == "new toolchain" else 4)


@pytest.mark.parametrize("night", NIGHTS)
def test_one_cell_among_200_shows_a_slowdown_of_3_percent(one_state, night, rate):
    # A cell's verdict depends on the others only through their number and their first night.
    generator = random.Random(0)
    suites = (suite(one_state, night, generator) for _ in range(max(SCALE // 20, 1)))
    ends = [nights.run(index, 0.03).decisive for nights in suites for index in range(CELLS)]
    assert rate([end.judgement.verdict for end in ends], "slower") >= 0.95
    print(f", on {fmean(end.spent for end in ends):.1f} rounds", end="")


@pytest.mark.parametrize("night", NIGHTS)
@pytest.mark.parametrize("calm_cells", [0, 18], ids=["all three models", "among calm cells"])
def test_suite_with_two_modes_rarely_raises_any_false_alarm(recorded, calm_cells, night, rate):
    bert, *others = (recorded[f"{name} 1.4"] for name in ("bert-6x384", "resnet50-fp16", "mlp"))
    models = [bert] * (calm_cells + 1) + others[: 1 if calm_cells else 2]
    generator = random.Random(0)
    assert rate([outcome(suite(models, night, generator))[0] for _ in trials(1)], "alarm") <= 0.01


def test_calm_models_do_not_vouch_for_one_whose_own_rounds_have_two_modes(recorded):
    """Five engines were all fast on the first night, and by chance are all slow tonight."""
    resnet = recorded["resnet50-fp16 1.4"]
    fast, slow = (sorted(ms for ms in resnet if (ms < 0.4) == mode)[:5] for mode in (True, False))
    policy = Policy(cells=CELLS, spread=spread_of([fast + slow]), learned=Spread(0.002, 4))
    look = BUDGET.judge(fast, slow, for_same_engines(policy), spent=5)
    assert look.verdict == "inconclusive"


@pytest.mark.parametrize("night", NIGHTS)
def test_these_verdicts_on_times_are_those_of_the_whole_cells(recorded, night):
    models = [recorded["bert-6x384 1.4"], recorded["resnet50-fp16 1.4"]]
    nights = suite(models, night, random.Random(0), cells=30)
    cells = [nights.run(i, 0.03 * (i % 3)) for i in range(30)]
    verdicts = [cell.decisive.judgement.verdict for cell in cells]
    assert [result.verdict for result in judged(cells)] == verdicts
    assert {"same", "slower", "inconclusive"} == set(verdicts)
