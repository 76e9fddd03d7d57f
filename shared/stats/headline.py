"""What is shown of many times: one figure for a cell's rounds, and the samples that a chart draws."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from statistics import fmean, geometric_mean, median
from typing import NamedTuple

from trtq.shared.model.measurements import Benchmark, Summary
from trtq.shared.model.results import Job

_DEVIATIONS = 10
_LEAST_REACH = 0.1


class TimedRound(NamedTuple):
    job_id: str
    number: int
    sound: bool
    """Its outputs were not wrong, and nothing disturbed the GPU."""


def standing(rounds: Sequence[TimedRound], screening_rounds: int = 0) -> set[str]:
    """The jobs whose times make the figure. Unsound ones do only where there is no other.

    So do the first `screening_rounds`, which chose the cell: the luckiest of many flatters.
    """
    rounds = [each for each in rounds if each.number > screening_rounds] or rounds
    return {each.job_id for each in [each for each in rounds if each.sound] or rounds}


def standing_benchmarks(jobs: Sequence[Job], screening_rounds: int = 0) -> list[Benchmark]:
    timed = [
        TimedRound(job.id, job.round, job.status == "succeeded" and not job.benchmark.disturbed)
        for job in jobs
        if job.benchmark
    ]
    chosen = standing(timed, screening_rounds)
    return [job.benchmark for job in jobs if job.benchmark and job.id in chosen]


def level_of(figures: Iterable[float]) -> float:
    """The geometric mean. A time below the timer's tick is 0, and that has none."""
    values = list(figures)
    if len(set(values)) == 1:
        return values[0]
    return geometric_mean(values) if min(values) > 0 else fmean(values)


def over_rounds(summaries: Sequence[Summary]) -> Summary:
    """The extremes of all rounds, and the level of each other statistic."""
    levels = {name: level_of(getattr(s, name) for s in summaries) for name in Summary.model_fields}
    ends = {"min": min(s.min for s in summaries), "max": max(s.max for s in summaries)}
    return Summary(**levels | ends)


class Bulk(NamedTuple):
    samples: Sequence[float]
    """In order, from the 1st percentile to the 99th, or to where the stalls begin."""
    p99: float
    """The same sample that a benchmark reports."""

    @property
    def cut_short(self) -> bool:
        return self.samples[-1] < self.p99


def bulk_of(ordered: Sequence[float]) -> Bulk:
    """Where over 1% of samples stall, an axis up to p99 would crush the others into one line."""
    tail, middle = len(ordered) // 100, ordered[len(ordered) // 2]
    within = ordered[tail : len(ordered) - tail]
    some = ordered[:: len(ordered) // 1000 + 1]
    deviation = median(abs(ms - middle) for ms in some)
    fence = middle + max(_DEVIATIONS * deviation, _LEAST_REACH * middle)
    return Bulk(within[: bisect_right(within, fence)], within[-1])
