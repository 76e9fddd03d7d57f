"""The entry of `locate` in the registry."""

from trtq.service.context import Context
from trtq.service.decisions.failures import FailureEntry, is_wrong_onnx_model
from trtq.service.decisions.locate.plan import LocatePlan, propose
from trtq.service.decisions.locate.result import Location
from trtq.service.decisions.plan import Proposal
from trtq.shared.model.results import Job
from trtq.shared.model.specs import Spec


class LocateEntry(FailureEntry[Location]):
    plan, result = LocatePlan, Location

    def offer(self, job: Job, spec: Spec | None) -> str | None:
        no_wrong_output = job.accuracy and job.accuracy.failed_only_requirements
        fits = is_wrong_onnx_model(job, spec) and not no_wrong_output
        return "find the first tensor that is wrong" if fits else None

    def start(self, context: Context, job_id: str) -> Proposal:
        return propose(context, job_id, {}, patient=True)
