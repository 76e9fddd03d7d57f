"""The figures of one variant of a run, as the terminal and the pages show them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from trtq.shared.model.measurements import (
    Accuracy,
    Benchmark,
    LayerTime,
    OutputCheck,
    Summary,
    TwoSpeeds,
)
from trtq.shared.model.points import Point
from trtq.shared.model.results import NOT_NEEDED, EngineUse, Job, Status, run_status
from trtq.shared.stats.headline import level_of, over_rounds, standing_benchmarks
from trtq.shared.values import Json


@dataclass(frozen=True)
class Cell:
    """The jobs of one variant of a run, over all its rounds."""

    name: str
    jobs: Sequence[Job]
    screening_rounds: int = 0

    @property
    def status(self) -> Status:
        return run_status(job.status for job in self.jobs)

    @cached_property
    def measured(self) -> list[tuple[Job, Benchmark]]:
        return [(job, job.benchmark) for job in self.jobs if job.benchmark]

    @cached_property
    def standing(self) -> list[Benchmark]:
        """The rounds that its figures rest on."""
        return standing_benchmarks(self.jobs, self.screening_rounds)

    @cached_property
    def job(self) -> Job:
        """The round in the middle, whose layers, engine and settings stand for the cell's."""
        ranked = sorted(self.standing, key=lambda benchmark: benchmark.median_ms)
        if not ranked:
            return next((job for job in self.jobs if job.accuracy), self.jobs[0])
        return next(job for job, own in self.measured if own is ranked[(len(ranked) - 1) // 2])

    def level(self, figure: str) -> float | None:
        return level_of(getattr(each, figure) for each in self.standing) if self.standing else None

    def series(self, name: str) -> Summary | None:
        found = [summary for each in self.standing if (summary := getattr(each, name))]
        return over_rounds(found) if found else None

    @property
    def percentiles(self) -> dict[str, float]:
        """Those that --percentiles asked for, the lowest first. Every page has p99 already."""
        found = defaultdict(list)
        for each in self.standing:
            for share, ms in each.percentiles.items():
                found[float(share)].append(ms)
        return {f"p{share:.10g}": level_of(found[share]) for share in sorted(found) if share != 99}

    @cached_property
    def points(self) -> list[Point]:
        """Those of --at: each with its level over the rounds, and its worst verdict."""
        standing = [
            job.points for job, own in self.measured if any(own is b for b in self.standing)
        ]
        every = [job.points for job in self.jobs if job.points]
        found = []
        for index, point in enumerate(every[0] if every else ()):
            verdicts = [points[index].verified for points in every]
            fields: Json = {"verified": min(verdicts, key=(False, None, True).index)}
            rounds = [points[index] for points in standing if points]
            for name in ("median_ms", "p99_ms", "tokens_per_second", "first_request_ms"):
                if values := list(filter(None, (getattr(each, name) for each in rounds))):
                    fields[name] = level_of(values)
            found.append(point.model_copy(update=fields))
        return found

    @property
    def joules_per_sample(self) -> float | None:
        found = [each.energy.joules_per_sample for each in self.standing if each.energy]
        return level_of(found) if found else None

    @property
    def two_speeds(self) -> list[TwoSpeeds]:
        """Of each round that found them. The middle round's come first, as its warning gives them."""
        ranked = sorted(self.standing, key=lambda each: each is not self.job.benchmark)
        return [each.two_speeds for each in ranked if each.two_speeds]

    @property
    def headline(self) -> str:
        """A build that worked is no success to one who asked for a measurement."""
        if self.status == "succeeded" and any(job.found_wrong_by for job in self.jobs):
            return "wrong engine"
        skipped = any(job.status == "skipped" and job.kind == "benchmark" for job in self.jobs)
        unmeasured = self.status == "succeeded" and skipped and not self.measured
        return "not measured" if unmeasured else self.status

    @property
    def runtime(self) -> str:
        job = self.job
        if job.benchmark and not job.toolchain:
            return f"{job.runtime} {job.benchmark.environment.runtime_version}"
        return job.toolchain.name if job.toolchain else job.runtime

    @property
    def build(self) -> Job | None:
        built = [job for job in self.jobs if job.kind != "benchmark"]
        return next((j for j in built if j.id == self.job.depends_on), built[0] if built else None)

    @property
    def engine(self) -> EngineUse | None:
        return self.build.engine if self.build else None

    @property
    def accuracy(self) -> Accuracy | None:
        """That of the worst round."""
        found = [job.accuracy for job in self.jobs if job.accuracy]
        return min(found, key=lambda a: (False, None, True).index(a.passed), default=None)

    @property
    def outputs(self) -> list[OutputCheck]:
        """Each output in its worst round."""
        checks = defaultdict(list)
        for job in self.jobs:
            for check in job.accuracy.outputs if job.accuracy else ():
                checks[check.name].append(check)
        return [max(each, key=lambda check: check.badness) for each in checks.values()]

    @cached_property
    def profiled_job(self) -> Job | None:
        """The round whose layers are shown. Not every round times them."""
        jobs = (self.job, *self.jobs)
        return next((j for j in jobs if (b := j.benchmark) and (b.kernels or b.layers)), None)

    @property
    def _profiled(self) -> Benchmark | None:
        return self.profiled_job.benchmark if self.profiled_job else None

    @property
    def layers(self) -> list[LayerTime]:
        """The slowest first. Times from inside the graph go before those of a separate pass."""
        found = self._profiled
        return sorted(found.kernels or found.layers, key=lambda layer: -layer.ms) if found else []

    @property
    def timed_in_graph(self) -> bool:
        return bool(self._profiled and self._profiled.kernels)

    @property
    def problems(self) -> list[Job]:
        """One job for each distinct error."""
        quiet = ("dependency_failed", *[NOT_NEEDED.kind] * (len(self.jobs) > 1))
        failed = [job for job in self.jobs if job.error and job.error.kind not in quiet]
        return list({job.error and job.error.message: job for job in failed}.values())

    @property
    def notes(self) -> list[str]:
        notes = [note for job in self.jobs for note in job.notes]
        notes += self.job.benchmark.warnings if self.job.benchmark else ()
        return list(dict.fromkeys(notes))
