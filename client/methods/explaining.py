"""Says why an engine is slow."""

from __future__ import annotations

from typing import Any

from trtq.client.methods.runs import RunMethods
from trtq.client.routes import route
from trtq.client.staging import ModelLike, path_of
from trtq.service.explaining.contrast import ExplainedPair, contrast
from trtq.shared.api.operations import Use
from trtq.shared.model.access import Role
from trtq.shared.model.explanations import Explanation
from trtq.shared.model.results import Job, Run


class ExplainingMethods(RunMethods):
    @route("GET /runs/{id}/explanation", Role.READ)
    def explain(self, id: str) -> Explanation:
        """Where a benchmark's time goes, and what to try. Its limits need `measure_peaks`."""
        from trtq.service.explaining.sources import explain_job, measured_job

        return explain_job(self.context.store, measured_job(self.context.store, id))

    @route("POST /explanations", Role.SUBMIT, model=Use.MODEL)
    def explain_model(self, model: ModelLike, **options: Any) -> Explanation:
        """A model's FLOPs, and the findings that need no timing. `options` give its shapes."""
        from trtq.service.explaining.sources import explain_model

        return explain_model(self.context, path_of(model), options)

    def explain_both(self, baseline: str, candidate: str) -> ExplainedPair:
        """Sets two benchmarks side by side, by block and by layer."""
        return contrast(self.explain(baseline), self.explain(candidate))

    def measure_peaks(self, explanation: Explanation) -> list[Run]:
        """Measures the peaks that an explanation lacks, on its kind of device. They are stored."""
        from trtq.service.explaining.peaks import probes

        job = self.show(explanation.job_id) if explanation.job_id else None
        wanted = probes(job, explanation.missing_peaks) if isinstance(job, Job) else ()
        return [self.submit(model, **options) for model, options in wanted]
