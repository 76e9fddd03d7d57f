"""Where a cell's history changed level, and how far it has drifted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean

from trtq.shared.model.suites import Drift
from trtq.shared.stats.interval import Noise, one_tick
from trtq.shared.stats.policy import DEFAULT_POLICY, FALSE_ALARM_RATE, Policy
from trtq.shared.stats.spread import CAUTIOUS, Level, Rounds, Spread, pool, summarise
from trtq.shared.stats.verdict import Contrast

# The most runs at each end that drift is measured between. More would dilute a steady slope.
_DRIFT_WINDOW = 5
# A step between neighbouring runs of more standard deviations than this is not noise.
_JUMP = 4


@dataclass(frozen=True)
class Shift:
    index: int
    """The first run at the new level."""
    change: float
    interval: tuple[float, float]
    before_ms: float
    after_ms: float


@dataclass(frozen=True)
class Trend:
    shifts: tuple[Shift, ...]
    drift: Drift | None
    """None with fewer than two runs."""


def find_shifts(runs: Sequence[Rounds], policy: Policy = DEFAULT_POLICY) -> Trend:
    """Marks the shifts in runs given oldest first. One odd run amid others is not a level.

    The observation here is the run, since the rounds of one night share that night's luck.
    """
    sides = [summarise(run, f"run {index}") for index, run in enumerate(runs)]
    if len(sides) < 2:
        return Trend((), None)
    remaining = list(range(len(sides)))
    while True:
        series = _Series([sides[index] for index in remaining], policy)
        edges = series.edges()
        spikes = series.spikes(edges)
        if not spikes:
            break
        remaining = [index for position, index in enumerate(remaining) if position not in spikes]
    shifts = tuple(
        series.shift(start, edge, end, index=remaining[edge])
        for start, edge, end in zip(edges, edges[1:], edges[2:], strict=False)
    )
    return Trend(shifts, series.drift(edges))


class _Series:
    """Run levels, cut into stretches at edges that include 0 and the number of runs."""

    def __init__(self, sides: Sequence[Level], policy: Policy) -> None:
        self.policy = policy
        self.count = len(sides)
        self.sums = [0.0, *accumulate(side.level for side in sides)]
        self.noise = _run_noise(sides)
        self.tick = one_tick(min(side.level for side in sides), policy)
        # The data choose where a stretch starts and ends, so every choice shares the rate.
        self.rate = FALSE_ALARM_RATE / math.comb(self.count, 2)

    def level(self, start: int, end: int) -> float:
        return (self.sums[end] - self.sums[start]) / (end - start)

    def step(self, start: int, edge: int, end: int) -> Contrast:
        size = self.level(edge, end) - self.level(start, edge)
        return Contrast(size, 1 / (edge - start) + 1 / (end - edge), self.noise, self.tick)

    def strength(self, start: int, edge: int, end: int) -> float:
        size = self.level(edge, end) - self.level(start, edge)
        return size**2 * (edge - start) * (end - edge) / (end - start)

    def holds(self, start: int, edge: int, end: int) -> bool:
        return self.step(start, edge, end).decide(self.policy, self.rate)[0] in ("slower", "faster")

    def edges(self) -> list[int]:
        """Starts with an edge after every run, and drops the weakest until all that remain hold."""
        edges = list(range(self.count + 1))
        while True:
            inner = sorted(
                range(1, len(edges) - 1), key=lambda i: self.strength(*edges[i - 1 : i + 2])
            )
            weakest = next((i for i in inner if not self.holds(*edges[i - 1 : i + 2])), None)
            if weakest is None:
                return edges
            del edges[weakest]
            for neighbour in (weakest - 1, weakest):
                if 0 < neighbour < len(edges) - 1:
                    edges[neighbour] = self.best_edge(edges[neighbour - 1], edges[neighbour + 1])

    def best_edge(self, start: int, end: int) -> int:
        return max(range(start + 1, end), key=lambda edge: self.strength(start, edge, end))

    def spikes(self, edges: Sequence[int]) -> set[int]:
        """Lone runs above or below both neighbouring levels. One on a staircase is a level."""
        stretches = zip(edges, edges[1:], edges[2:], edges[3:], strict=False)
        return {
            start
            for before, start, end, after in stretches
            if end - start == 1
            and self.step(before, start, end).size * self.step(start, end, after).size < 0
        }

    def shift(self, start: int, edge: int, end: int, index: int) -> Shift:
        step = self.step(start, edge, end)
        _, interval = step.decide(self.policy, self.rate)
        before, after = math.exp(self.level(start, edge)), math.exp(self.level(edge, end))
        return Shift(index, math.expm1(step.size), interval, before, after)

    def drift(self, edges: Sequence[int]) -> Drift:
        window = min(_DRIFT_WINDOW, max(1, self.count // 3))
        first, last = min(window, edges[1]), min(window, self.count - edges[-2])
        size = self.level(self.count - last, self.count) - self.level(0, first)
        difference = Contrast(size, 1 / first + 1 / last, self.noise, self.tick)
        verdict, interval = difference.decide(self.policy, FALSE_ALARM_RATE)
        return Drift(verdict=verdict, change=math.expm1(size), interval=interval)


def _run_noise(sides: Sequence[Level]) -> Noise:
    """The noise in a run's level, from the steps between neighbours, which drift barely moves."""
    per_run = math.sqrt(fmean(1 / side.count for side in sides))
    within = pool(*(side.spread for side in sides))
    floor = Spread(within.deviation * per_run, within.freedom)
    default = Spread(CAUTIOUS.deviation * per_run, CAUTIOUS.freedom)
    sizes = sorted(abs(b.level - a.level) / math.sqrt(2) for a, b in pairwise(sides))
    between = Spread(0.0, 0)
    for rank, size in enumerate(sizes):
        usual = max(pool(between, default).deviation, floor.deviation)
        if rank >= len(sizes) // 2 and size > _JUMP * usual:
            break
        # Neighbouring steps share a run, so each is worth 2/3 of a degree of freedom.
        between = pool(between, Spread(size, 2 / 3))
    # The rounds vouch for at most as many degrees of freedom as there are runs: they cannot see
    # what changes from night to night.
    freedom = max(between.freedom, min(floor.freedom, len(sides)))
    return Noise(Spread(max(between.deviation, floor.deviation), freedom), default=default)
