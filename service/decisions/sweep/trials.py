"""One trial of a sweep, and its jobs. Round 1 screens it, and later rounds confirm it."""

from dataclasses import replace

from trtq.service.decisions.reruns import with_options
from trtq.service.decisions.sweep.goals import Goal
from trtq.service.decisions.sweep.result import Trial
from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.service.rounds.evidence import Evidence
from trtq.shared.model.results import Job
from trtq.shared.model.routing import Route
from trtq.shared.values import Value
from trtq.storage.queue import NewJob


class PlannedTrial(Value):
    trial: Trial
    request: Request
    place: Place

    @property
    def apart_from_batch(self) -> str:
        """Equal for the trials that differ only in their batch size."""
        return self.trial.name.removeprefix(f"batch {self.trial.batch}")

    def first_round(self, goal: Goal) -> list[NewJob]:
        request = _alone(self.request) if goal.needs_memory else self.request
        return round_jobs(request, self.place, self.trial.name, cold=True)

    def fresh_rounds(self, results: Results, count: int, goal: Goal) -> list[NewJob]:
        request, place, first = self.request, self.as_screened(results), self.screening(results)
        if first.benchmark and goal.fewest_samples > 1:
            samples = max(first.benchmark.iterations, goal.fewest_samples)
            request = with_options(request, iterations=samples)
        if goal.needs_memory or goal.max_latency_ms:
            request = _alone(request)
        return [
            job
            for number in range(2, 2 + count)
            for job in round_jobs(request, place, self.trial.name, number, cold=True)
        ]

    def evidence(self, results: Results, fresh: bool) -> Evidence:
        jobs = (job for job in results.cell(self.trial.name) if (job.round > 1) == fresh)
        return Evidence(self.trial.name, results.run_id, tuple(jobs))

    def screening(self, results: Results) -> Job:
        """The benchmark of its first round."""
        return self.evidence(results, fresh=False).jobs[-1]

    def as_screened(self, results: Results) -> Place:
        """On the toolchain and the kind of GPU of its first round."""
        job = self.screening(results)
        toolchain = {"toolchain": job.toolchain.name} if job.toolchain else {}
        route = self.place.route.narrowed(Route(on=toolchain, gpu_name=job.gpu))
        return replace(self.place, route=route)


def _alone(request: Request) -> Request:
    """Gives a round the GPU to itself, so that it can measure memory and both states of the GPU."""
    return replace(request, spec=request.spec.model_copy(update={"alone": request.route.tensorrt}))
