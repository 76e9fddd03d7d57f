"""Chooses the job that a repair starts from, and plans the search."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions import failures, reruns
from trtq.service.decisions.failures import FailureEntry, is_wrong_onnx_model
from trtq.service.decisions.plan import Proposal, ReplayPlan
from trtq.service.decisions.repair import REPAIR_BUILDS
from trtq.service.decisions.repair.replay import REFERENCE_BUILDS, RepairReplay, RepairTerms
from trtq.service.decisions.repair.result import CONFIG_START, Repair
from trtq.service.decisions.reruns import on_one_batch
from trtq.service.results import Results
from trtq.service.rounds.pinning import places_for
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, readable, replacing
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
    job = _job_to_repair(*failures.starting_point(context, id))
    assert job.accuracy
    request = reruns.request_to_rerun(job, reruns.rebuildable_spec(store, job, "repair"))
    _refuse_unless_repairable(job, request.spec)
    reruns.require_files(store, request.spec)
    place = places_for(request, fleet, patient)[0]
    one_batch = on_one_batch(store.artifacts, request.spec, job.accuracy)
    limits = {"max_builds": max_builds, "width": reruns.width_for(place, fleet)}
    plan = RepairPlan.of(request, place, job, one_batch).model_copy(update=limits)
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
        """Only a repair's own --config file may be replaced: it has no inputs or requirements."""
        if part in self.parts and (path := Path(output).expanduser()).is_file():
            start = f"# {CONFIG_START}".encode()
            with readable(path, "file").open("rb") as file:
                if file.read(len(start)) not in (start, b""):
                    raise BadInput(
                        f"'{output}' is in the way: -o would replace it, and no repair wrote it.",
                        "give -o another name, such as repair.toml",
                    )
        return part in self.parts

    def offer(self, job: Job, spec: Spec | None) -> str | None:
        fits = is_wrong_onnx_model(job, spec) and spec and spec.converts_to
        return "find the nodes to keep in FP32" if fits else None

    def start(self, context: Context, job_id: str) -> Proposal:
        return propose(context, job_id, REPAIR_BUILDS, {}, patient=True)
