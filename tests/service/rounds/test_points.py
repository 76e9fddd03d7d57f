"""Verdicts over a grid, on resamples of recorded rounds."""

import random
from dataclasses import replace

from support import judging
from trtq.service.rounds.comparison import OutputChange, weigh
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.points import judge_points
from trtq.shared.model.points import Point
from trtq.shared.stats.policy import DEFAULT_POLICY, FALSE_ALARM_RATE
from trtq.shared.stats.verdict import judge

CALM = judging.one_state_rounds()["bert"]


def with_points(side, times):
    """`times` has the rounds at each length."""

    def points(number):
        return tuple(
            Point(dims={"length": n}, shapes={"x": (n,)}, profile=0, median_ms=rounds[number])
            for n, rounds in times.items()
        )

    jobs = (job.model_copy(update={"points": points(i)}) for i, job in enumerate(side.jobs))
    return replace(side, jobs=tuple(jobs))


def cell(before, after):
    plain = judging.cell(CALM[:8], CALM[8:16])
    sides = {"baseline": with_points(plain.baseline, before), "own": with_points(plain.own, after)}
    return replace(plain, **sides)


def compared(before, after):
    both = cell(before, after)
    return weigh(both.baseline, both.own, DEFAULT_POLICY, OutputChange())


def scaled(factor):
    return [ms * factor for ms in CALM[8:16]]


BEFORE = {8: CALM[:8], 512: CALM[:8]}


def test_one_slower_point_decides_and_is_named_even_beside_a_faster_one():
    after = {8: scaled(0.5), 512: scaled(1.06)}
    found = compared(BEFORE, after)
    assert (found.verdict, found.at, round(found.change, 2)) == ("slower", {"length": 512}, 0.06)
    assert found.reason.startswith("At length=512, the candidate takes")
    assert [point.verdict for point in found.points] == ["faster", "slower", "same"]
    [in_a_suite] = judging.judged([cell(BEFORE, after)])
    assert in_a_suite.verdict == "slower" and "length=512" in in_a_suite.reason


def test_same_needs_every_point_and_a_suite_measures_on_until_then():
    assert compared(BEFORE, {8: scaled(1), 512: scaled(1)}).verdict == "same"
    noisy = [ms * (0.9, 1.1)[index % 2] for index, ms in enumerate(scaled(1))]
    for other in (scaled(1), scaled(0.5)):
        assert compared(BEFORE, {8: other, 512: noisy}).verdict == "inconclusive"
    both = cell(BEFORE, {8: scaled(1), 512: noisy})
    assert replace(both, plan=both.plan.model_copy(update={"budget": judging.BUDGET})).more


def test_a_point_with_no_times_never_passes():
    found = compared(BEFORE, {8: scaled(1), 512: [None] * 8})
    assert found.verdict == "inconclusive" and "length=512" in found.reason


def test_different_grids_are_incomparable_and_the_order_of_points_does_not_matter():
    for after in ({8: scaled(1)}, {8: scaled(1), 256: scaled(1)}, {}):
        found = compared(BEFORE, after)
        assert found.verdict == "incomparable" and "different points" in found.reason
    assert compared(BEFORE, {512: scaled(1), 8: scaled(1)}).verdict == "same"


def test_sixteen_noisy_points_together_keep_the_false_alarm_rate():
    """At this noise the threshold hides no alarm, so judging each point alone breaks the rate."""
    rng, plain = random.Random(0), judging.cell(CALM[:10], CALM[:10])
    alarms, alone, trials = 0, 0, judging.trials(300)
    for _ in trials:
        times = [
            {n: [rng.lognormvariate(0, 0.1) for _ in range(10)] for n in range(16)} for _ in "ab"
        ]
        sides: list[Evidence] = [with_points(plain.own, each) for each in times]
        alarms += judge_points(*sides, DEFAULT_POLICY, judge).judgement.verdict == "slower"
        alone += any(judge(times[0][n], times[1][n]).verdict == "slower" for n in range(16))
    assert alarms <= FALSE_ALARM_RATE * len(trials) < alone / 3
