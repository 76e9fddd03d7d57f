"""The verdict on two sides."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from typing import Literal

from trtq.shared.stats.interval import Noise, SpreadSource, hidden_mode, one_tick
from trtq.shared.stats.policy import DEFAULT_POLICY, FALSE_ALARM_RATE, Policy
from trtq.shared.stats.spread import CAUTIOUS, UNKNOWN, Level, Rounds, Spread, pool, summarise
from trtq.shared.units import format_change, format_interval

TimeVerdict = Literal["same", "faster", "slower", "inconclusive"]

MOST_ROUNDS = 500
"""Where the search for the rounds needed gives up."""


@dataclass(frozen=True)
class Judgement:
    verdict: TimeVerdict
    change: float
    """0.05 means that the candidate takes 5% longer."""
    interval: tuple[float, float]
    reason: str
    spread_source: SpreadSource
    rounds_needed: int | None = None
    """If inconclusive, the rounds a side, in all, that would likely settle it; None if too many."""


@dataclass(frozen=True)
class Contrast:
    """A difference of log levels, whose variance is `weight` times that of one observation."""

    size: float
    weight: float
    noise: Noise
    tick: float

    def decide(self, policy: Policy, rate: float) -> tuple[TimeVerdict, tuple[float, float]]:
        if self._may_alarm(policy):
            # Any one cell can raise a suite's alarm, so the cells share the rate. Passing takes
            # all of them, so `same` needs no such correction.
            low, high = self._interval(rate / policy.cells, alarm=True)
            if low > 0:
                return "slower", (low, high)
            return ("faster" if high < 0 else "inconclusive"), (low, high)
        low, high = self._interval(rate, alarm=False)
        within = -policy.threshold <= low and high <= policy.threshold
        return ("same" if within else "inconclusive"), (low, high)

    def source(self, policy: Policy, rate: float) -> SpreadSource:
        alarm = self._may_alarm(policy)
        return self.noise.source(rate / policy.cells if alarm else rate, alarm)

    def _may_alarm(self, policy: Policy) -> bool:
        return abs(math.expm1(self.size)) > policy.threshold

    def _interval(self, rate: float, alarm: bool) -> tuple[float, float]:
        margin = max(self.noise.margin(self.weight, rate, alarm), self.tick)
        return math.expm1(self.size - margin), math.expm1(self.size + margin)


def judge(
    baseline_rounds: Rounds,
    candidate_rounds: Rounds,
    policy: Policy = DEFAULT_POLICY,
    rate: float = FALSE_ALARM_RATE,
) -> Judgement:
    """Judges the rounds once. Whoever looks at them several times gives each look a part of `rate`."""
    baseline = summarise(baseline_rounds, "the baseline")
    candidate = summarise(candidate_rounds, "the candidate")
    rounds = baseline.count, candidate.count
    spread = (
        _matched_spread(baseline_rounds, candidate_rounds)
        if policy.matched
        else _spread(baseline, candidate)
    )
    tick = one_tick(min(baseline.level, candidate.level), policy)
    difference = _contrast(candidate.level - baseline.level, spread, rounds, tick, policy)
    verdict, interval = difference.decide(policy, rate)
    change = math.expm1(difference.size)
    reason = _finding(verdict, change, interval, policy)
    needed = None
    if verdict == "inconclusive":
        needed = _rounds_needed(difference, min(rounds), policy, rate)
        reason += " " + _remedy(needed, difference, policy)
    source = difference.source(policy, rate)
    reason += _SOURCE_NOTES[source]
    return Judgement(verdict, change, interval, reason, source, needed)


def _spread(baseline: Level, candidate: Level) -> Spread:
    pooled = pool(baseline.spread, candidate.spread)
    # Pooling alone would let a long, calm side hide the noise of a short one.
    apart = sum(side.spread.deviation**2 / side.count for side in (baseline, candidate))
    weight = 1 / baseline.count + 1 / candidate.count
    return Spread(max(pooled.deviation, math.sqrt(apart / weight)), pooled.freedom)


def _matched_spread(baseline: Rounds, candidate: Rounds) -> Spread:
    ratios = [after / before for before, after in zip(baseline, candidate, strict=True)]
    of_two = summarise(ratios, "the candidate").spread
    return Spread(of_two.deviation / math.sqrt(2), of_two.freedom)


def _contrast(
    size: float, spread: Spread, counts: tuple[int, int], tick: float, policy: Policy
) -> Contrast:
    history = policy.spread or UNKNOWN
    hidden = hidden_mode(min(counts), sum(counts) - 2 + history.freedom)
    noise = Noise(spread, history, learned=policy.learned, hidden=hidden)
    return Contrast(size, 1 / counts[0] + 1 / counts[1], noise, tick)


def _rounds_needed(now: Contrast, have: int, policy: Policy, rate: float) -> int | None:
    """The fewest rounds a side that decide, if the change and the spread stay as they are."""
    seen = pool(now.noise.rounds, now.noise.history)
    deviation = max(seen.deviation, now.noise.rounds.deviation)
    if not seen.freedom:
        deviation = (policy.learned or CAUTIOUS).deviation
    counts = range(have + 1, MOST_ROUNDS + 1)
    decides = partial(would_decide, now.size, deviation, policy, rate, tick=now.tick)
    index = bisect_left(counts, True, key=decides)
    return counts[index] if index < len(counts) else None


def would_decide(
    size: float, deviation: float, policy: Policy, rate: float, count: int, tick: float = 0
) -> bool:
    """Whether `count` rounds a side, with this deviation, decide a change whose log is `size`."""
    spread = Spread(deviation, count - 1 if policy.matched else 2 * count - 2)
    contrast = _contrast(size, spread, (count, count), tick, policy)
    return contrast.decide(policy, rate)[0] != "inconclusive"


_SOURCE_NOTES: dict[SpreadSource, str] = {
    "rounds": "",
    "history": " The spread between rounds comes mostly from earlier runs.",
    "toolchain": (
        " The spread between rounds comes mostly from other models on this toolchain and GPU."
    ),
    "default": (
        " There are too few rounds to show their spread, so it comes mostly from a cautious"
        f" default of {CAUTIOUS.deviation:.0%}."
    ),
}


def _finding(
    verdict: TimeVerdict, change: float, interval: tuple[float, float], policy: Policy
) -> str:
    span = format_interval(interval)
    threshold = f"the {policy.threshold * 100:g}% threshold"
    if verdict == "slower":
        return f"The candidate takes {change:.1%} longer ({span}), beyond {threshold}."
    if verdict == "faster":
        return f"The candidate takes {-change:.1%} less time ({span}), beyond {threshold}."
    measured = f"The change, {format_change(change)} ({span}),"
    if verdict == "same":
        return f"{measured} is within {threshold}."
    if abs(change) <= policy.threshold:
        return f"{measured} may be within {threshold} or beyond it."
    among = f" among {policy.cells} comparisons" if policy.cells > 1 else ""
    return f"{measured} may be chance{among}."


def _remedy(needed: int | None, difference: Contrast, policy: Policy) -> str:
    if needed is not None:
        return f"About {needed} rounds a side would settle it."
    if difference.tick > policy.threshold / 2:
        return "The timer is too coarse for so short a time: use a larger batch or threshold."
    return f"Even {MOST_ROUNDS} rounds a side may not settle it: use a larger threshold."
