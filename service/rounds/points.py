"""The verdict on two sides' times, at every point of --at.

The points share the false-alarm rate, as a suite's cells do, and the worst of their verdicts stands.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from trtq.service.rounds.evidence import POINTS, Evidence
from trtq.service.rounds.result import PointChange
from trtq.shared.formats.grids import Dims, format_dims
from trtq.shared.stats.headline import level_of
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import Rounds
from trtq.shared.stats.verdict import Judgement

Rule = Callable[[Rounds, Rounds, Policy], Judgement]

_BEST_FIRST = ("same", "faster", "inconclusive", "slower")


class GridJudgement(NamedTuple):
    judgement: Judgement
    """That of the point which decides."""
    points: tuple[PointChange, ...] = ()
    at: Dims | None = None
    """That point, unless it has the timed shapes."""


def judge_points(
    baseline: Evidence, candidate: Evidence, policy: Policy, rule: Rule, compute_only: bool = False
) -> GridJudgement:
    """Sides with no grid, or with different ones, are judged at the timed shapes alone."""
    timed = baseline.rounds(compute_only), candidate.rounds(compute_only)
    job, benchmark = candidate.counted[0] if candidate.counted else (None, None)
    if not (job and benchmark and job.points) or not _same_grid(baseline, candidate):
        return GridJudgement(rule(*timed, policy))
    series = [(p.dims, _rounds(baseline, p.dims), _rounds(candidate, p.dims)) for p in job.points]
    timed_dims = next((p.dims for p in job.points if p.shapes == benchmark.shapes), {})
    series += [] if timed_dims else [({}, *timed)]
    shared = replace(policy, cells=policy.cells * len(series))
    judged, unmeasured = [], []
    for dims, before, after in series:
        if not (before and after):
            unmeasured.append(dims)
            continue
        # The spread of earlier runs is known only at the timed shapes.
        found = rule(before, after, shared if dims == timed_dims else replace(shared, spread=None))
        change = PointChange(
            dims=dims,
            verdict=found.verdict,
            change=found.change,
            interval=found.interval,
            baseline_ms=level_of(before),
            candidate_ms=level_of(after),
        )
        judged.append((found, change))
    worst, point = max(judged, key=lambda each: _gravity(each[0]))
    alike = sum(found.verdict == worst.verdict for found, _ in judged)
    where = format_dims(point.dims) or "the timed shapes"
    reason = f"At {where}, {worst.reason[0].lower()}{worst.reason[1:]}"
    reason += f" That is the verdict at {alike} of {len(series)} points."
    if unmeasured and worst.verdict != "slower":
        reason = f"A side cannot run {format_dims(unmeasured[0])}, so that point has no times."
        worst = replace(worst, verdict="inconclusive", rounds_needed=None)
    points = tuple(change for _, change in judged)
    at = None if point.dims == timed_dims else point.dims
    return GridJudgement(replace(worst, reason=reason), points, at)


def _same_grid(baseline: Evidence, candidate: Evidence) -> bool:
    return baseline.facts.get(POINTS) == candidate.facts.get(POINTS) and not candidate.mixed


def _rounds(side: Evidence, dims: Dims) -> tuple[float, ...]:
    """Empty unless every round timed the point."""
    times = [p.median_ms for job, _ in side.counted for p in job.points if p.dims == dims]
    measured = tuple(ms for ms in times if ms)
    return measured if len(measured) == len(side.counted) else ()


def _gravity(found: Judgement) -> tuple[int, float, float]:
    """Of open points, the gravest needs the most rounds. Of others, it has the largest change."""
    needed = (found.rounds_needed or math.inf) if found.verdict == "inconclusive" else 0
    return _BEST_FIRST.index(found.verdict), needed, abs(found.change)
