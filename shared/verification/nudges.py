"""Moves the scores that a choice is made by, as far as the tolerance lets an engine move them.

Running the rest of the model on such scores shows which other outputs are right as well.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trtq.shared.verification.tolerance import Array, Tolerance, widened

LONGEST_PERIOD = 64
_SHORT_PERIOD = 4
_MOST_LEVELS = 3
_RANDOM_NUDGES = 4
_BLIND_NUDGES = 64
_ROUNDING_SHARE = 1 / 50
"""The part of a tolerance that is about one step of its precision."""


@dataclass(frozen=True)
class Nudge:
    """Sizes are fractions of the tolerance."""

    lift: float = 0
    """How far every `period`-th score, counted by rank from `turn`, rises against the others."""
    turn: int = 0
    period: int = 2
    level: int | None = None
    """Only the choices of this level are lifted."""
    shift: float = 0
    """How far thresholds give way, and values move before they are rounded."""
    seed: int | None = None
    """With a seed, each value moves up or down at random."""
    bound: Literal["sure", "possible"] | None = None
    """NMS gives the boxes that it must keep, or all that it may, which no real run does."""

    def signs(self, shape: tuple[int, ...], salt: int) -> Array:
        if self.seed is None:
            return np.ones((), np.float32)
        return np.random.default_rng([self.seed, salt]).choice(np.array([-1, 1], "f"), shape)


def plan_nudges(periods: Mapping[int, int], lists: bool, shifts: bool, costly: bool) -> list[Nudge]:
    """`periods` has, for each level that chooses among scores, the longest run of near ties.

    Lifting each member of such a run alone, and lowering each alone, takes every score to the first
    and the last place that it may have. `shifts` says that there are thresholds or roundings.
    """
    longest = max(periods.values(), default=1)
    if costly or len(periods) > _MOST_LEVELS:
        period = min(longest, _SHORT_PERIOD)
        turns = range(period) if period > 1 else ()
        nudges = [Nudge(sign, turn, period) for turn in turns for sign in (1, -1)]
        # Neighbours that always move together could cancel, so the smaller moves are at random.
        nudges += [Nudge(shift=size) for size in (1, -1, 1 / 8, -1 / 8) if shifts]
        sizes = [sign * 4.0**-step for step in range(4) for sign in (1, -1)]
        return nudges + [Nudge(size, shift=size, seed=at // 2) for at, size in enumerate(sizes)]
    nudges = [Nudge()]  # TopK is run sorted, which the model may not ask for.
    for level, period in periods.items():
        for turn in range(period) if period > 1 else ():
            nudges += [Nudge(s, turn, period, level) for s in ((1, -1) if lists else (1,))]
            if shifts and not lists:
                nudges += [Nudge(1, turn, period, level, shift=sign) for sign in (1, -1)]
    if shifts or len(periods) > 1:
        # One large move can hide what a small one leads to, as when a box suppresses another.
        for step in range(7):
            size = 2.0**-step
            nudges += [Nudge(shift=sign * size) for sign in (1, -1) if shifts]
            seeds = range(step * _RANDOM_NUDGES, (step + 1) * _RANDOM_NUDGES)
            nudges += [Nudge(size, shift=size, seed=seed) for seed in seeds]
    return nudges


def blind_nudges(costly: bool) -> list[Nudge]:
    """For choices whose scores cannot be seen, as in a subgraph: all that goes in is moved."""
    count = _BLIND_NUDGES // (8 if costly else 2)
    sizes = [(seed, sign / (1 + seed % 2 * 3)) for seed in range(count) for sign in (1, -1)]
    return [Nudge(shift=size, seed=seed) for seed, size in sizes]


class Contest:
    """Scores along an axis, of which the best `places` are chosen."""

    def __init__(
        self, scores: Array, axis: int, largest: bool, places: int, tolerance: Tolerance
    ) -> None:
        self._dtype, self._axis, self._places = scores.dtype, axis, places
        self._scores = widened(scores)
        # Two scores trade places if they agree within the tolerance: each goes half the way.
        self._rise = tolerance.allowed(self._scores) / (2 if largest else -2)
        costs = np.moveaxis(-self._scores if largest else self._scores, axis, -1)
        # No nudge brings in a score from further back: for a top 5, only the best 325 count.
        depth = min(places * (LONGEST_PERIOD + 1), costs.shape[-1])
        order = np.argpartition(costs, max(depth - 1, 0), axis=-1)[..., :depth]
        costs = np.take_along_axis(costs, order, -1)
        within = np.lexsort((order, costs))
        self._order, self._costs = (np.take_along_axis(a, within, -1) for a in (order, costs))
        self._reach = np.abs(self._at(self._rise, self._order))

    def _at(self, values: Array, places: Array) -> Array:
        return np.take_along_axis(np.moveaxis(values, self._axis, -1), places, -1)

    def period(self) -> int:
        """The longest run of near ties that starts among the chosen, up to LONGEST_PERIOD."""
        period = 1
        while period < LONGEST_PERIOD and self._tied(0, self._places, period, 1):
            period += 1
        return period

    def crowded(self) -> bool:
        """More scores equal the last chosen one, up to rounding, than the nudges can try."""
        distance = (LONGEST_PERIOD - 1) * self._places
        return self._tied(self._places - 1, self._places, distance, _ROUNDING_SHARE)

    def _tied(self, first: int, end: int, distance: int, share: float) -> bool:
        behind = np.s_[..., first + distance : end + distance]
        ahead = np.s_[..., first : first + self._costs[behind].shape[-1]]
        with np.errstate(all="ignore"):
            gaps = self._costs[behind] - self._costs[ahead]
            return bool(np.any(gaps <= share * (self._reach[ahead] + self._reach[behind])))

    def nudged(self, nudge: Nudge, salt: int) -> Array:
        with np.errstate(all="ignore"):
            if nudge.seed is None:
                moved = self._scores - nudge.lift * self._rise
                lifted = self._order[..., nudge.turn :: nudge.period]
                raised = self._at(self._scores, lifted) + nudge.lift * self._at(self._rise, lifted)
                np.put_along_axis(np.moveaxis(moved, self._axis, -1), lifted, raised, -1)
            else:
                moved = self._scores + nudge.lift * nudge.signs(self._rise.shape, salt) * self._rise
            return np.asarray(moved, self._dtype)


def shifted(values: Array, by: Array | float, tolerance: Tolerance) -> Array:
    wide = widened(values)
    with np.errstate(all="ignore"):
        return np.asarray(wide + by * tolerance.allowed(wide)).astype(values.dtype)


def drawn_together(values: Array, others: Array, share: float, tolerance: Tolerance) -> Array:
    """Makes equal the values that lie within that share of the tolerance of each other."""
    wide = widened(values)
    with np.errstate(all="ignore"):
        near = np.abs(wide - widened(others)) <= share * tolerance.allowed(wide)
    return np.where(near, others, values)
