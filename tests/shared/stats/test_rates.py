"""Error rates on seeded resamples of recorded rounds.

`-s` prints them, and RATE_TRIALS multiplies the number of trials.
"""

import random

import pytest

from support.judging import SCALE, add_rounds, one_state_rounds, trials
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.shifts import find_shifts
from trtq.shared.stats.spread import Spread, spread_of
from trtq.shared.stats.verdict import judge

BERT, RESNET, MLP = MODELS = ["bert-6x384 1.4", "resnet50-fp16 1.4", "mlp 1.4"]
CALM = Spread(0.002, 4)
ALARMS = ("slower", "faster")


@pytest.fixture
def draw(recorded):
    generator = random.Random(0)

    def draw(model, count=10, slowdown=0.0):
        return [ms * (1 + slowdown) for ms in generator.choices(recorded[model], k=count)]

    return draw


@pytest.mark.parametrize("model", MODELS)
def test_ten_rounds_rarely_raise_a_false_alarm(model, draw, rate):
    verdicts = [judge(draw(model), draw(model)).verdict for _ in trials(1000)]
    assert rate(verdicts, "slower") <= rate(verdicts, *ALARMS) <= 0.01
    assert rate(verdicts, "same") >= (0.99 if model == BERT else 0)


@pytest.mark.parametrize("learned", [None, CALM], ids=["nothing known", "among calm models"])
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 6, 7, 10])
def test_rounds_in_two_modes_rarely_raise_a_false_alarm(count, learned, draw, rate):
    policy = Policy(learned=learned)
    sides = ((draw(RESNET, count), draw(RESNET, count)) for _ in trials(300))
    verdicts = [judge(*each, policy).verdict for each in sides]
    # Four rounds a side split by mode in 0.8% of all draws, which a few trials can overshoot.
    assert rate(verdicts, *ALARMS) <= 0.01 + 0.01 / SCALE


@pytest.mark.parametrize("learned", [None, CALM], ids=["nothing known", "among calm models"])
@pytest.mark.parametrize("count", [2, 3, 4, 6])
def test_two_modes_rarely_hide_a_slowdown_as_large_as_their_gap(count, learned, draw, rate):
    policy = Policy(learned=learned)
    sides = ((draw(RESNET, count), draw(RESNET, count, 0.043)) for _ in trials(200))
    assert rate([judge(*each, policy).verdict for each in sides], "same") <= 0.03


def test_a_spread_from_history_rarely_raises_a_false_alarm(draw, rate):
    policies = [Policy(spread=spread_of([draw(RESNET, 3) for _ in range(10)])) for _ in trials(600)]
    verdicts = [judge(draw(RESNET, 3), draw(RESNET, 3), policy).verdict for policy in policies]
    assert rate(verdicts, *ALARMS) <= 0.01


def test_a_machine_far_noisier_than_the_default_rarely_raises_a_false_slower(rate):
    generator = random.Random(0)

    def noisy():
        return [generator.lognormvariate(0, 0.15) for _ in range(3)]

    assert rate([judge(noisy(), noisy()).verdict for _ in trials(1000)], "slower") <= 0.01


def test_resnet_across_versions_rarely_raises_an_alarm(draw, rate):
    verdicts = [judge(draw(RESNET, 20), draw("resnet50-fp16 1.5", 5)).verdict for _ in trials(600)]
    assert rate(verdicts, "slower") <= 0.01
    # The recordings really differ, by -0.6%, so the 1% promised for no change does not quite apply.
    assert rate(verdicts, "faster") <= 0.02


@pytest.mark.parametrize(("model", "slowdown"), [(BERT, 0.03), (RESNET, 0.05), (MLP, 0.05)])
def test_ten_rounds_find_a_slowdown(model, slowdown, draw, rate):
    verdicts = [judge(draw(model), draw(model, 10, slowdown)).verdict for _ in trials(500)]
    assert rate(verdicts, "slower") >= 0.95


@pytest.mark.parametrize("model", MODELS)
def test_adding_rounds_rarely_raises_a_false_alarm(model, draw, rate):
    verdicts = [add_rounds(draw(model), draw(model))[0].verdict for _ in trials(200)]
    assert rate(verdicts, "slower") <= rate(verdicts, *ALARMS) <= 0.01


@pytest.mark.parametrize(("model", "slowdown"), [(BERT, 0.03), (RESNET, 0.05)])
def test_adding_rounds_finds_a_slowdown(model, slowdown, draw, rate):
    verdicts = [add_rounds(draw(model), draw(model, 10, slowdown))[0].verdict for _ in trials(200)]
    assert rate(verdicts, "slower") >= 0.95


def test_adding_rounds_decides_the_bert_versions_by_the_third(draw, rate):
    ends = [add_rounds(draw("bert-6x384 1.5"), draw(BERT)) for _ in trials(100)]
    assert {end.verdict for end, _ in ends} == {"slower"}
    assert rate([pairs for _, pairs in ends], 2, 3) == 1


@pytest.mark.parametrize("model", ["bert", "resnet50"])
def test_calm_rounds_are_mostly_the_same_by_the_fourth_pair(model, rate):
    generator, rounds = random.Random(0), one_state_rounds()[model]
    ends = [add_rounds(*(generator.choices(rounds, k=10) for _ in "ab")) for _ in trials(200)]
    assert rate([end.verdict for end, _ in ends], "same") >= 0.99
    assert rate([pairs for _, pairs in ends], 4) >= 0.8


@pytest.mark.parametrize("deviation", [0.002, 0.005, 0.01, 0.02])
def test_adding_rounds_rarely_calls_a_change_at_the_threshold_the_same(deviation, rate):
    generator = random.Random(0)

    def side(factor):
        return [factor * generator.lognormvariate(0, deviation) for _ in range(10)]

    verdicts = [add_rounds(side(1), side(1.02))[0].verdict for _ in trials(200)]
    assert rate(verdicts, "same") <= 0.01 + 0.01 / SCALE


@pytest.mark.parametrize("slowdown", [0.021, 0.043])
def test_adding_rounds_in_two_modes_rarely_hides_a_slowdown(slowdown, draw, rate):
    verdicts = [
        add_rounds(draw(RESNET), draw(RESNET, 10, slowdown))[0].verdict for _ in trials(200)
    ]
    assert rate(verdicts, "same") <= 0.01 + 0.01 / SCALE


@pytest.mark.parametrize(("model", "count"), [(BERT, 3), (RESNET, 1), (RESNET, 3), (MLP, 3)])
def test_a_steady_history_is_rarely_marked(model, count, draw, rate):
    trends = [find_shifts([draw(model, count) for _ in range(30)]) for _ in trials(100)]
    assert rate(["marked" if trend.shifts else "clean" for trend in trends], "marked") <= 0.01
    assert rate([trend.drift.verdict for trend in trends], *ALARMS) <= 0.02


@pytest.mark.parametrize(("model", "slowdown"), [(BERT, 0.03), (RESNET, 0.05)])
def test_a_shift_is_marked_within_one_run(model, slowdown, draw, rate):
    def marks():
        runs = [draw(model, 3, slowdown * (index >= 20)) for index in range(30)]
        return tuple(shift.index for shift in find_shifts(runs).shifts)

    assert rate([marks() for _ in trials(100)], (19,), (20,), (21,)) >= 0.95
