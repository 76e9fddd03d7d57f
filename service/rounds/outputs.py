"""Compares the stored outputs of a candidate with those of its baseline."""

from collections.abc import Hashable

from trtq.service.rounds.comparison import OutputChange
from trtq.service.rounds.evidence import Evidence
from trtq.shared.model.measurements import Accuracy, Cause
from trtq.storage.store import Store


class OutputComparer:
    """Compares outputs, and reads each pair of files only once."""

    def __init__(self, store: Store, as_baseline: bool = False) -> None:
        """`as_baseline` takes only the baseline's tolerance and requirements, as a trial must."""
        self._store, self.as_baseline = store, as_baseline
        self._seen: dict[Hashable, Accuracy | OutputChange] = {}

    def compare(self, baseline: Evidence, candidate: Evidence) -> OutputChange:
        from trtq.service.rounds.output_check import StoredOutputs, compare_sides, what_moved
        from trtq.shared.verification.tolerance import TOLERANCES

        inputs = ("measuring", "inputs")
        if inputs not in baseline.facts or baseline.facts[inputs] != candidate.facts.get(inputs):
            return OutputChange()  # The comparison itself says why there is nothing to compare.
        ours, theirs = (
            [job for job, _ in side.measured if "outputs" in job.files]
            for side in (baseline, candidate)
        )
        if not (ours and theirs):
            return OutputChange(unchecked=f"the {'candidate' if ours else 'baseline'} stored none")
        hollow = any(check.cause in (Cause.ONLY_NAN, Cause.EMPTY) for check in candidate.unverified)
        judges = ours[:1] if self.as_baseline else [ours[0], theirs[0]]
        checks = [job.accuracy for job in judges if job.accuracy]
        required = {each.requirement for check in checks for each in check.requirements}
        rtol = max(
            (TOLERANCES[check.precision] if check.rtol is None else check.rtol for check in checks),
            default=TOLERANCES["fp32"],
        )
        atol = max((check.atol for check in checks if check.atol is not None), default=None)
        model = ("model", "model")
        same_model = model in baseline.facts and baseline.facts[model] == candidate.facts.get(model)
        changes = [OutputChange(unchecked="an output of the candidate holds no number")] * hollow
        for job in theirs:
            key = StoredOutputs.of(ours[0]), StoredOutputs.of(job), rtol, atol
            if key not in self._seen:
                self._seen[key] = compare_sides(self._store, *key)
            if isinstance(found := self._seen[key], Accuracy):
                if own := job.accuracy:
                    shared = tuple(r for r in own.requirements if r.requirement in required)
                    own = own.model_copy(update={"requirements": shared})
                moved = what_moved(found, ours[0].accuracy, own, same_model)
                found = OutputChange(moved, found.reason if found.passed is None else None)
            changes.append(found)
        return max(changes, key=lambda change: (bool(change.moved), bool(change.unchecked)))
