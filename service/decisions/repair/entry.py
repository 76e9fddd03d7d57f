"""A repair's entry in the registry."""

from collections.abc import Sequence

from trtq.service.context import Context
from trtq.service.decisions.failures import FailureEntry, is_wrong_onnx_model
from trtq.service.decisions.plan import Proposal
from trtq.service.decisions.repair import REPAIR_BUILDS
from trtq.service.decisions.repair.plan import RepairPlan, propose
from trtq.service.decisions.repair.result import Repair
from trtq.shared.files import PathLike, replacing
from trtq.shared.model.results import Job, Run
from trtq.shared.model.specs import Spec
from trtq.storage.artifacts import Artifacts


def _write_config(_artifacts: Artifacts, run: Run, output: PathLike) -> None:
    with replacing(output) as draft:
        draft.write_text(Repair.model_validate(run.decision).config or "", "utf-8")


class RepairEntry(FailureEntry[Repair]):
    plan, result = RepairPlan, Repair
    stands_for = "engine that passes"
    parts = {"config": _write_config}

    def jobs_of(self, run: Run, result: Repair) -> Sequence[Job]:
        return [job for job in run.jobs if job.cell == result.cell]

    def offer(self, job: Job, spec: Spec | None) -> str | None:
        fits = is_wrong_onnx_model(job, spec) and spec and spec.converts_to
        return "find the nodes to keep in FP32" if fits else None

    def start(self, context: Context, job_id: str) -> Proposal:
        return propose(context, job_id, REPAIR_BUILDS, {}, patient=True)
