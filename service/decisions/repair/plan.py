"""Chooses the job that a repair starts from, and plans the search."""

from collections.abc import Mapping, Sequence
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions import failures, reruns
from trtq.service.decisions.failures import FailureEntry, is_wrong_onnx_model
from trtq.service.decisions.plan import Proposal, ReplayPlan
from trtq.service.decisions.repair import REPAIR_BUILDS
from trtq.service.decisions.repair.replay import REFERENCE_BUILDS, RepairReplay, RepairTerms
from trtq.service.decisions.repair.result import CONFIG_START, Repair
from trtq.service.decisions.repetition import check_config_output
from trtq.service.results import Results
from trtq.service.rounds.pinning import places_for
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, replacing
from trtq.shared.model.results import Job, Run
from trtq.shared.model.specs import Spec
from trtq.storage.artifacts import Artifacts


class RepairPlan(RepairTerms, ReplayPlan):
    kind = "repair"

    def conclude(self, results: Results) -> Repair:
        return RepairReplay(self, results).conclude()


def propose(
    context: Context, id: str, max_builds: int, given: Mapping[str, Any], patient: bool
) -> Proposal:
    failures.check_budget(max_builds, REFERENCE_BUILDS + 1)
    store, fleet = context.store, context.fleet()
    job = failures.failed_job(context, id, "repair")
    short, accuracy = job.id[:8], job.accuracy
    if not accuracy or accuracy.passed is not False:
        shrink = f"trtq shrink {short} -o small.onnx finds the nodes at fault"
        raise BadInput(
            f"{short} failed, but not by a wrong output, which is all that repair cures.",
            shrink if failures.can_shrink(job) else f"trtq show {short}",
        )
    spec = reruns.rebuildable_spec(store, job, "repair")
    if job.kind == "refit" or not spec.converts_to:
        raise BadInput(
            f"{short} did not convert an FP32 model with --precision, so it has no nodes to keep.",
            f"trtq locate {short}, or submit the FP32 model with --precision and repair that run",
        )
    if not (accuracy.reference or accuracy.requirements):
        raise BadInput(
            f"{short} had no reference outputs, so no repair of it could be verified.",
            f"trtq show {short} says what is wrong; --keep-fp32 keeps nodes by hand",
        )
    request = reruns.request_to_rerun(job, spec)
    place = places_for(request, fleet, patient)[0]
    one_batch = reruns.on_one_batch(store.artifacts, request.spec, accuracy)
    limits = {"max_builds": max_builds, "width": reruns.width_for(place, fleet)}
    plan = RepairPlan.of(request, place, job, one_batch).model_copy(update=limits)
    return failures.search_proposal(context, plan, job, given, max_builds=max_builds)


def _write_config(_artifacts: Artifacts, run: Run, output: PathLike) -> None:
    with replacing(output) as draft:
        draft.write_text(Repair.model_validate(run.decision).config or "", "utf-8")


class RepairEntry(FailureEntry[Repair]):
    plan, result = RepairPlan, Repair
    stands_for = "engine that passes"
    tones = {"repaired": "good"}
    parts = {"config": _write_config}

    def jobs_of(self, run: Run, result: Repair) -> Sequence[Job]:
        return [job for job in run.jobs if job.cell == result.cell]

    def checks_output(self, part: str, output: PathLike) -> bool:
        if part in self.parts:
            check_config_output(output, CONFIG_START, "repair")
        return part in self.parts

    def offer(self, job: Job, spec: Spec | None) -> str | None:
        fits = is_wrong_onnx_model(job, spec) and spec and spec.converts_to
        return "find the nodes to keep in FP32" if fits else None

    def start(self, context: Context, job_id: str) -> Proposal:
        return propose(context, job_id, REPAIR_BUILDS, {}, patient=True)
