"""Builds and measures the engines that the search asks for, and compares them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from trtq.service.decisions.optimize.result import Candidate
from trtq.service.decisions.plan import Unanswered
from trtq.service.decisions.reruns import with_options
from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.service.rounds.evidence import Evidence
from trtq.shared.model.results import LIVE, Job
from trtq.shared.model.routing import Route
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.verdict import Judgement, judge
from trtq.storage.queue import NewJob, new_id

_MEASUREMENTS = 3
"""Each loads the engine anew. TensorRT-RTX compiles its kernels then, with a little luck."""
_POLICY, _FALSE_ALARM_RATE = Policy(threshold=0.01), 0.05
"""Bolder than a verdict, since fresh rounds decide whether any gain is claimed."""


@dataclass(frozen=True)
class TimedEngine:
    request: Request
    evidence: Evidence

    @property
    def benchmark(self) -> Job:
        return next(job for job in self.evidence.jobs if job.kind == "benchmark")

    @property
    def times(self) -> list[float]:
        return [benchmark.median_ms for _, benchmark in self.evidence.measured]

    @property
    def problem(self) -> str | None:
        """Why it cannot win."""
        if self.evidence.failure or not self.times:
            return self.evidence.failure or self.evidence.why_empty
        if self.request.spec.options.verify and not self.evidence.verified:
            why = next((check.reason for check in self.evidence.unverified), None) or "no check ran"
            return f"its outputs were not verified: {why.rstrip('.')}."
        return None

    @property
    def errors(self) -> dict[str, float]:
        """Each output's relative error against the original model."""
        checks = self.benchmark.accuracy.outputs if self.benchmark.accuracy else ()
        return {c.name: c.relative_error for c in checks if c.relative_error is not None}

    def against(self, other: "TimedEngine") -> Judgement:
        return judge(other.times, self.times, _POLICY, _FALSE_ALARM_RATE)

    def summary(self) -> Candidate:
        return Candidate(
            name=self.evidence.label,
            median_ms=geometric_mean(self.times) if self.times else None,
            relative_error=max(self.errors.values(), default=None),
            problem=self.problem,
        )


class Trials:
    """Those of one GPU and toolchain, in one step of the run."""

    def __init__(self, results: Results, place: Place) -> None:
        self._results, self._place = results, place
        self.seen: dict[str, TimedEngine] = {}

    def cell(self, name: str) -> str:
        return " / ".join(filter(None, [self._place.label, name]))

    def ask(self, requests: dict[str, Request], saying: str, *also: NewJob) -> list[TimedEngine]:
        """Returns the trials with these names, or raises `Unanswered` until all have ended."""
        cells = {self.cell(name): request for name, request in requests.items()}
        found = {cell: self._results.cell(cell) for cell in cells}
        if new := [self._jobs(cells[cell], cell) for cell, jobs in found.items() if not jobs]:
            # Turn by turn, so that a GPU that warms up favours none.
            jobs = [job for turn in zip(*new, strict=True) for job in turn]
            raise Unanswered([*also, *jobs], self.cell(saying))
        wait_for([job for jobs in found.values() for job in jobs])
        for cell, request in cells.items():
            self.seen[cell] = TimedEngine(request, Evidence(cell, jobs=tuple(found[cell])))
        return [self.seen[cell] for cell in cells]

    def _jobs(self, request: Request, cell: str) -> list[NewJob]:
        needs = Route(least_capability=request.route.least_capability)
        place = replace(self._place, route=self._place.route.narrowed(needs))
        *build, first = round_jobs(request, place, cell, cold=True)
        # The first measurement has checked the engine in full.
        brief = with_options(request, verify_range=False, layer_times=False, verify_launches=1)
        again = replace(round_jobs(brief, place, cell, cold=True)[-1], depends_on=first.depends_on)
        later = range(2, _MEASUREMENTS + 1)
        return [*build, first, *(replace(again, id=new_id(), round=n) for n in later)]


def wait_for(jobs: Sequence[Job]) -> None:
    if any(job.status in LIVE for job in jobs):
        raise Unanswered([])
