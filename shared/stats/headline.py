"""The one figure that stands for a cell's rounds, wherever it is shown. Verdicts rest on it too."""

from collections.abc import Iterable, Sequence
from statistics import fmean, geometric_mean
from typing import NamedTuple

from trtq.shared.model.measurements import Benchmark, Summary
from trtq.shared.model.results import Job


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
