"""A sweep's trials and their jobs. Round 1 screens one, and later rounds confirm it.

Wrong trials are repaired once for all that differ only in their batch size.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from trtq.service.decisions.plan import Unanswered
from trtq.service.decisions.repair.replay import RepairReplay, RepairTerms
from trtq.service.decisions.reruns import with_options
from trtq.service.decisions.sweep.goals import Goal
from trtq.service.decisions.sweep.ranking import why_cut_short
from trtq.service.decisions.sweep.result import Trial
from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.service.rounds.evidence import Evidence
from trtq.shared.errors import JobFailure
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
        """A round measures memory, and both states of the GPU, only if it has the GPU to itself."""
        request = self.request.with_spec(alone=goal.needs_memory and self.request.route.tensorrt)
        return round_jobs(request, self.place, self.trial.name, cold=True)

    def fresh_rounds(self, results: Results, count: int, goal: Goal) -> list[NewJob]:
        alone = goal.needs_memory or bool(goal.max_latency_ms)
        request = self.request.with_spec(alone=alone and self.request.route.tensorrt)
        if (first := self.screening(results).benchmark) and goal.fewest_samples > 1:
            request = with_options(request, iterations=max(first.iterations, goal.fewest_samples))
        place, name, numbers = self.as_screened(results), self.trial.name, range(2, 2 + count)
        return [job for n in numbers for job in round_jobs(request, place, name, n, cold=True)]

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

    def repaired(self, keep_fp32: list[str]) -> "PlannedTrial":
        name = f"{self.trial.name} / repaired"
        options = self.trial.options | {"keep_fp32": keep_fp32}
        trial = self.trial.model_copy(update={"name": name, "options": options, "repaired": True})
        request = with_options(self.request, keep_fp32=keep_fp32)
        return PlannedTrial(trial=trial, request=request, place=self.place)


class SweepRepairs:
    def __init__(self, results: Results) -> None:
        self._results = results
        self.trials: list[PlannedTrial] = []
        """The repaired ones, which are screened and confirmed like any other."""
        self.cut_short: dict[str, str] = {}
        """The trials whose repair did not run in full, and why."""
        self.notes: list[str] = []

    def run(self, planned: Iterable[PlannedTrial]) -> None:
        """Runs the repairs side by side, once every trial is screened. It may raise `Unanswered`."""
        groups: dict[str, list[PlannedTrial]] = {}
        for each in planned:
            accuracy = each.screening(self._results).accuracy
            if each.request.spec.converts_to and accuracy and accuracy.passed is False:
                groups.setdefault(each.apart_from_batch, []).append(each)
        if questions := list(filter(None, map(self._repair, groups.values()))):
            jobs = [job for each in questions for job in each.jobs]
            raise Unanswered(jobs, *(said for each in questions for said in each.messages))

    def _repair(self, group: Sequence[PlannedTrial]) -> Unanswered | None:
        # The largest batch sees the most values, so its nodes are the likeliest to suit the others.
        leader, results = max(group, key=lambda each: each.trial.batch), self._results
        name, prefix = leader.trial.name, f"{leader.trial.name} / repair: "
        request = with_options(leader.request, without=("energy", "energy_window"))
        terms = RepairTerms.of(request, leader.as_screened(results), leader.screening(results))
        try:
            outcome = RepairReplay(terms, results, prefix).conclude()
        except Unanswered as asked:
            return Unanswered(asked.jobs, *(f"Repairing {name}. {said}" for said in asked.messages))
        except JobFailure as failure:
            self.notes.append(f"Repair of {name}: {failure.message}")
        else:
            self.notes.append(f"Repair of {name}: {outcome.reason}")
            if outcome.outcome == "repaired":
                self.trials += [each.repaired(list(outcome.keep_fp32)) for each in group]
        for cell in sorted({job.cell for job in results.run.jobs if job.cell.startswith(prefix)}):
            if why := why_cut_short(Evidence(cell, jobs=tuple(results.cell(cell)))):
                self.cut_short[name] = why
        return None
