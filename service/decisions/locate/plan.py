"""Checks a model's tensors in passes, and says which is the first wrong one."""

from collections.abc import Mapping
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions import failures, reruns
from trtq.service.decisions.locate.result import Location, TensorCheck
from trtq.service.decisions.locate.search import TensorSearch
from trtq.service.decisions.plan import Proposal, ReplayPlan, Unanswered
from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.service.rounds.pinning import places_for
from trtq.shared.errors import BadInput
from trtq.shared.formats.onnx.analysis import computed_tensors
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.measurements import OutputCheck
from trtq.shared.model.results import Job
from trtq.shared.model.specs import Spec
from trtq.shared.values import Value


class Producer(Value):
    node: str
    op: str
    inputs: tuple[str, ...] = ()


class LocatePlan(ReplayPlan):
    kind = "locate"

    job_id: str
    """The benchmark that is examined."""
    passed: bool | None
    """What its verification found."""
    wrong: tuple[OutputCheck, ...] = ()
    """The outputs that it found wrong."""
    tensors: dict[str, Producer]
    """Those that can be checked, in the graph's order."""
    request: Request
    place: Place | None
    """None if the job passed, so that nothing is run."""

    def conclude(self, results: Results) -> Location:
        checks = {check.name: check for check in self.wrong}
        search = TensorSearch({name: each.inputs for name, each in self.tensors.items()}, checks)
        number, problem = 1, None
        while self.place and (marks := search.marks()):
            if not (jobs := results.cell(f"pass {number}")):
                request = reruns.marking(self.request, marks)
                new = round_jobs(request, self.place, f"pass {number}", cold=True)
                raise Unanswered(new, f"Checking {len(marks)} of {len(self.tensors)} tensors.")
            outputs = jobs[-1].accuracy.outputs if jobs[-1].accuracy else ()
            found = {check.name: check for check in outputs if check.name in self.tensors}
            if not found.keys() >= set(marks):
                problem = failures.problem_of(jobs) or "the engine did not give the marked tensors."
                break
            if search.add(marks, {name: check.passed for name, check in found.items()}):
                checks |= {n: c for n, c in found.items() if c.passed is search.passed[n]}
            number += 1
        return self._location(results.run_id, search, checks, problem)

    def _location(
        self, run_id: str, search: TensorSearch, checks: dict[str, OutputCheck], problem: str | None
    ) -> Location:
        ordered = {
            name: TensorCheck(
                tensor=name,
                node=producer.node,
                op=producer.op,
                passed=check.passed,
                problem=check.problem,
                relative_error=check.relative_error,
            )
            for name, producer in self.tensors.items()
            if (check := checks.get(name)) and check.passed is not None
        }
        first = ordered.get(search.first_wrong or "")
        if search.hidden_by or (problem and search.first_wrong in {c.name for c in self.wrong}):
            first = None  # That an output is wrong was known, and says nothing of its own node.
        open_ = [f"'{c.name}' {c.problem}." for c in checks.values() if c.passed is None]
        if open_ and not search.first_wrong:
            problem = problem or open_[0]
        return Location(
            id=run_id,
            job_id=self.job_id,
            model=self.request.name,
            first=first,
            tensors=tuple(ordered.values()),
            conclusive=not problem and (bool(first) or self.passed is not False),
            reason=_reason(self, search, first, problem),
        )


def propose(context: Context, id: str, given: Mapping[str, Any], patient: bool) -> Proposal:
    store = context.store
    short, jobs = failures.starting_point(context, id)
    if not (checked := [job for job in jobs if job.accuracy]):
        raise BadInput(
            f"{short} produced no outputs, so there is no tensor to examine.",
            "name a benchmark that failed verification: trtq jobs --status failed",
        )
    # One that failed, else one that was not verified.
    job = min(checked, key=lambda j: (False, None, True).index(j.accuracy and j.accuracy.passed))
    spec = reruns.rebuildable_spec(store, job, "locate")
    assert spec.model and job.accuracy
    if job.accuracy.failed_only_requirements:
        raise BadInput(
            f"{job.id[:8]} failed only a --require. No output is wrong, so no tensor is.",
            f"trtq repair {job.id[:8]}, or submit it with a smaller --rtol and locate that run",
        )
    path = store.artifacts.fetch(spec.model.files[spec.model.entry], "model")
    nodes = computed_tensors(read_outline(path, spec.model.name))
    request = reruns.request_to_rerun(job, reruns.on_one_batch(store.artifacts, spec, job.accuracy))
    request = reruns.only_verifying(reruns.with_options(request, ["unmark_outputs"]), job)
    judged = nodes.keys() - job.accuracy.required_outputs
    plan = LocatePlan(
        job_id=job.id,
        passed=job.accuracy.passed,
        wrong=[c for c in job.accuracy.outputs if c.passed is False and c.name in judged],
        tensors={t: Producer(node=n.name, op=n.op, inputs=n.inputs) for t, n in nodes.items()},
        request=request,
        place=None if job.accuracy.passed else places_for(request, context.fleet(), patient)[0],
    )
    return failures.search_proposal(context, plan, job, given)


def _reason(
    plan: LocatePlan, search: TensorSearch, first: TensorCheck | None, problem: str | None
) -> str:
    if first:
        early = f" An earlier one may be wrong too; the search stopped: {problem}" * bool(problem)
        node = f"the {first.op} node" + f" '{first.node}'" * bool(first.node)
        return (
            f"The first wrong tensor is '{first.tensor}', from {node}: it {first.problem}.{early}"
        )
    if problem:
        return f"The tensors could not be checked: {problem}"
    why = (
        "That keeps layers from fusing and moves their memory, so the fault may lie in a fused "
        "kernel, in a race between kernels, or in one build only."
    )
    if search.hidden_by:
        after = f"after '{search.last_right}' and " * bool(search.last_right)
        where = f"The fault lies {after}no later than '{search.first_wrong}'"
        return f"{where}, and is gone when '{search.hidden_by}' is made an output. {why}"
    if plan.passed is False:
        return f"With its tensors made outputs, the model is right. {why}"
    return f"The outputs of {plan.job_id[:8]} match ONNX Runtime's, so there is nothing to locate."


class LocateEntry(failures.FailureEntry[Location]):
    plan, result = LocatePlan, Location
    tones = {"located": "bad"}

    def offer(self, job: Job, spec: Spec | None) -> str | None:
        no_wrong_output = job.accuracy and job.accuracy.failed_only_requirements
        fits = failures.is_wrong_onnx_model(job, spec) and not no_wrong_output
        return "find the first tensor that is wrong" if fits else None

    def start(self, context: Context, job_id: str) -> Proposal:
        return propose(context, job_id, {}, patient=True)
