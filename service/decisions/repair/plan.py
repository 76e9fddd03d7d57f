"""Plans a repair, and builds the engines that its search asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions import failures, reruns
from trtq.service.decisions.plan import Proposal
from trtq.service.decisions.repair import REPAIR_BUILDS
from trtq.service.decisions.repair.findings import RepairFindings, passed
from trtq.service.decisions.repair.result import Repair
from trtq.service.decisions.repair.search import RepairSearch
from trtq.service.decisions.replaying import ReplayPlan, Unanswered
from trtq.service.decisions.subsets import BuildBudget
from trtq.service.planning.one_batch import on_one_batch, on_the_timed_batch
from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.service.rounds.pinning import places_for
from trtq.shared.errors import BadInput, JobFailure
from trtq.shared.model.results import Job
from trtq.shared.model.specs import Spec
from trtq.shared.model.survey import Survey
from trtq.shared.options import PrecisionOptions
from trtq.shared.text import counted
from trtq.shared.values import fingerprint

_TO_COMPARE_WITH = 2
"""The FP32 engine and the one that failed count as builds too."""


class RepairPlan(ReplayPlan):
    kind = "repair"

    job_id: str
    """The benchmark that failed."""
    request: Request
    place: Place
    rtol: float | None
    """The tolerance that it failed, to which the FP32 engine is held too."""
    locating: Request | None
    """The same on one batch. None where only a requirement failed, so no tensor need be wrong."""
    max_builds: int
    width: int = 1

    def conclude(self, results: Results, prefix: str = "") -> Repair:
        """Within another decision, the names of its cells begin with `prefix`."""
        return _RepairReplay(self, results, prefix).conclude()


class _RepairReplay:
    def __init__(self, plan: RepairPlan, results: Results, prefix: str) -> None:
        self._plan, self._results, self._prefix = plan, results, prefix
        self._budget = BuildBudget(plan.max_builds, plan.width)
        self._budget.take(_TO_COMPARE_WITH)
        self._tried: dict[frozenset[str], Sequence[Job]] = {}
        self._survey = Survey(nodes=())

    def conclude(self) -> Repair:
        plan = self._plan
        surveying, fp32, narrow = self._first_cells()
        findings = RepairFindings(self._results.run_id, plan.job_id, plan.request, fp32, narrow)
        if passed(fp32) is False:
            return findings.fp32_fails(self._budget.spent)
        if error := surveying.error:
            message = f"the model's values could not be surveyed: {error.message}"
            raise JobFailure(error.kind, message, error.hint or "")
        self._survey = Survey.model_validate_json(self._results.file(surveying.files["survey"]))
        mark = self._mark if plan.locating else None
        search = RepairSearch(self._survey, self._ask, mark, self._budget)
        search.run()
        return findings.conclude(self._survey, search, self._tried, surveying.notes)

    def _first_cells(self) -> tuple[Job, Sequence[Job], Sequence[Job]]:
        plan, request = self._plan, self._plan.request
        precision = request.spec.converts_to
        names = [self._prefix + name for name in ("survey", "fp32", f"{precision}, unchecked")]
        surveying, fp32, narrow = map(self._results.cell, names)
        if not surveying:
            jobs = [reruns.cpu_job("survey", request, plan.place, names[0])]
            jobs += round_jobs(_in_fp32(request, plan.rtol), plan.place, names[1])
            jobs += round_jobs(_unchecked(request), plan.place, names[2])
            raise Unanswered(jobs, f"Surveying the values, and timing fp32 and {precision}.")
        return surveying[0], fp32, narrow

    def _with_fp32(self, request: Request, nodes: frozenset[str]) -> Request:
        chosen = (node.name for node in self._survey.nodes if node.name in nodes)
        return reruns.with_options(request, keep_fp32=[*self._survey.requested, *chosen])

    def _ask(self, sets: Sequence[frozenset[str]]) -> list[bool | None]:
        cells = {f"{self._prefix}keep {len(s)} ({fingerprint(sorted(s))[:8]})": s for s in sets}
        if new := {name: nodes for name, nodes in cells.items() if not self._results.cell(name)}:
            request, place = self._plan.request, self._plan.place
            jobs = [
                job
                for name, nodes in new.items()
                for job in round_jobs(self._with_fp32(request, nodes), place, name)
            ]
            sizes = " and ".join(counted(len(nodes), "node") for nodes in new.values())
            raise Unanswered(jobs, f"{self._progress()}: keeping {sizes} in fp32.")
        self._tried |= {nodes: self._results.cell(name) for name, nodes in cells.items()}
        return [passed(self._tried[nodes]) for nodes in sets]

    def _mark(self, nodes: frozenset[str], marks: Sequence[str]) -> dict[str, bool | None]:
        assert self._plan.locating
        name = f"{self._prefix}locate ({fingerprint(sorted(nodes), marks)[:8]})"
        if not (jobs := self._results.cell(name)):
            request = reruns.marking(self._with_fp32(self._plan.locating, nodes), marks)
            message = f"{self._progress()}: checking {counted(len(marks), 'tensor')}."
            raise Unanswered(round_jobs(request, self._plan.place, name), message)
        checks = jobs[-1].accuracy.outputs if jobs[-1].accuracy else ()
        return {check.name: check.passed for check in checks if check.name in self._survey.tensors}

    def _progress(self) -> str:
        return f"Build {self._budget.spent} of at most {self._budget.builds}"


def _in_fp32(request: Request, rtol: float | None) -> Request:
    spec = request.spec
    files = {n: digest for n, digest in spec.files.items() if not n.startswith("calibration/")}
    request = replace(request, spec=spec.model_copy(update={"files": files}))
    return reruns.with_options(request, without=PrecisionOptions.model_fields, rtol=rtol)


def _unchecked(request: Request) -> Request:
    """Turns the check off, since an engine that fails it is not timed."""
    request = replace(request, spec=on_the_timed_batch(request.spec))
    return reruns.with_options(request, without=("verify_range", "verify_launches"), verify=False)


def plan_for(request: Request, place: Place, job: Job, one_batch: Spec | None = None) -> RepairPlan:
    """`job` is a benchmark of `request` that failed its check after a conversion.

    `one_batch` is the request on a batch that is wrong, if the timed one is not.
    """
    assert job.accuracy
    request = reruns.with_options(request, without=("reuse",), layer_times=False)
    narrowed = replace(request, spec=one_batch or on_the_timed_batch(request.spec))
    required = job.accuracy.required_outputs
    wrong = any(c.passed is False and c.name not in required for c in job.accuracy.outputs)
    return RepairPlan(
        job_id=job.id,
        request=request,
        place=place,
        rtol=job.accuracy.rtol,
        locating=reruns.only_verifying(narrowed, job) if wrong else None,
        max_builds=REPAIR_BUILDS,
    )


def propose(
    context: Context, id: str, max_builds: int, given: Mapping[str, Any], patient: bool
) -> Proposal:
    failures.check_budget(max_builds, _TO_COMPARE_WITH + 1)
    store, fleet = context.store, context.fleet()
    job = _job_to_repair(*failures.starting_point(context, id))
    assert job.accuracy
    request = reruns.request_to_rerun(job, reruns.rebuildable_spec(store, job, "repair"))
    _refuse_unless_repairable(job, request.spec)
    reruns.require_files(store, request.spec)
    place = places_for(request, fleet, patient)[0]
    one_batch = on_one_batch(store.artifacts, request.spec, job.accuracy)
    limits = {"max_builds": max_builds, "width": reruns.width_for(place, fleet)}
    plan = plan_for(request, place, job, one_batch).model_copy(update=limits)
    return failures.search_proposal(context, plan, job, given, max_builds=max_builds)


def _job_to_repair(short: str, jobs: Sequence[Job]) -> Job:
    wrong = [job for job in jobs if job.accuracy and job.accuracy.passed is False]
    if found := failures.only_failure(short, jobs, wrong):
        return found
    if failed := next((job for job in jobs if job.status == "failed"), None):
        raise BadInput(
            f"{short} failed, but not by a wrong output, which is all that repair cures.",
            f"trtq shrink {failed.id[:8]} -o small.onnx finds the nodes at fault"
            if failures.caused_by_model(failed) and failed.kind != "refit"
            else f"trtq show {failed.id[:8]}",
        )
    raise BadInput(
        f"{short} did not fail verification or a --require, so there is nothing to repair.",
        "name a benchmark that did: trtq jobs --status failed",
    )


def _refuse_unless_repairable(job: Job, spec: Spec) -> None:
    assert spec.model and job.accuracy
    short = job.id[:8]
    if job.kind == "refit":
        raise BadInput(
            f"{short} is a refit, which cannot change its engine's types.",
            "trtq submit the new model with the same --precision, and repair that run",
        )
    if spec.model.precision != "fp32":
        raise BadInput(
            f"the model of {short} came in {spec.model.precision}, so it has no FP32 nodes to keep.",
            f"submit the FP32 model that it was made from, with --precision {spec.model.precision}",
        )
    if not spec.converts_to:
        raise BadInput(
            f"{short} was not converted with --precision, so there is no narrow node to keep.",
            f"trtq locate {short}, or trtq shrink {short} -o small.onnx",
        )
    if not (job.accuracy.reference or job.accuracy.requirements):
        raise BadInput(
            f"{short} had no reference outputs, so no repair of it could be verified.",
            f"trtq show {short} says what is wrong; --keep-fp32 keeps nodes by hand",
        )
