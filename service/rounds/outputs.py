"""Compares the stored outputs of a candidate with those of its baseline."""

from functools import cache
from typing import NamedTuple

from trtq.service.rounds.comparison import OutputChange
from trtq.service.rounds.evidence import Evidence
from trtq.shared.errors import CorruptArtifact
from trtq.shared.model.measurements import Accuracy, Cause
from trtq.shared.model.results import Job
from trtq.storage.store import Store


class _Files(NamedTuple):
    """What a job stored of its outputs."""

    side: str
    outputs: str
    ties: str | None
    """Its reference, with what near ties allow, for the outputs that follow from a choice."""
    rtol: float

    @classmethod
    def of(cls, side: str, job: Job) -> "_Files":
        rtol = job.accuracy.rtol if job.accuracy else None
        return cls(side, job.files["outputs"], job.files.get("ties"), rtol or 0)


class OutputComparer:
    """Compares outputs, and reads each pair of files only once."""

    def __init__(self, store: Store, as_baseline: bool = False) -> None:
        """`as_baseline` takes only the baseline's tolerance and requirements, as a trial must."""
        self._store, self.as_baseline, self._differ = store, as_baseline, cache(self._check)

    def compare(self, baseline: Evidence, candidate: Evidence) -> OutputChange:
        from trtq.service.rounds.output_check import what_moved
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
            files = _Files.of("baseline", ours[0]), _Files.of("candidate", job)
            if isinstance(found := self._differ(*files, rtol, atol), Accuracy):
                if own := job.accuracy:
                    shared = tuple(r for r in own.requirements if r.requirement in required)
                    own = own.model_copy(update={"requirements": shared})
                moved = what_moved(found, ours[0].accuracy, own, same_model)
                found = OutputChange(moved, found.reason if found.passed is None else None)
            changes.append(found)
        return max(changes, key=lambda change: (bool(change.moved), bool(change.unchecked)))

    def _check(
        self, ours: _Files, theirs: _Files, rtol: float, atol: float | None
    ) -> Accuracy | OutputChange:
        """The element check, or the answer where none is needed or possible."""
        from trtq.service.rounds.output_check import StoredOutputs, compare_sides
        from trtq.shared.formats.arrays import Array, read_arrays
        from trtq.shared.verification.expected import Expected
        from trtq.shared.verification.tolerance import Tolerance

        def read(digest: str, what: str) -> dict[str, Array]:
            return read_arrays(self._store.artifacts.look_at(digest, what))

        def side(files: _Files) -> StoredOutputs:
            ties = read(files.ties, f"{files.side}'s file of near ties") if files.ties else {}
            outputs = read(files.outputs, f"{files.side}'s file of outputs")
            return StoredOutputs(outputs, Expected.from_arrays(ties), files.rtol)

        if ours.outputs == theirs.outputs:
            return OutputChange()
        try:
            baseline, candidate = side(ours), side(theirs)
        except CorruptArtifact as error:
            return OutputChange(unchecked=error.message.rstrip("."))
        if baseline.outputs.keys().isdisjoint(candidate.outputs):
            return OutputChange(unchecked="the sides have no output of the same name")
        found = compare_sides(baseline, candidate, Tolerance(rtol, atol))
        return found if found.outputs else OutputChange(unchecked="every output is random")
