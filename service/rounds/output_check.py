"""Compares two runs' outputs with each other, where neither is the reference."""

from collections.abc import Sequence
from typing import NamedTuple

from trtq.service.rounds.comparison import OutputChange
from trtq.shared.errors import CorruptArtifact
from trtq.shared.formats.arrays import read_arrays
from trtq.shared.model.measurements import Accuracy, OutputCheck
from trtq.shared.model.requirements import NEED_A_REFERENCE
from trtq.shared.model.results import Job
from trtq.shared.verification.accuracy import compare_outputs, summarize
from trtq.shared.verification.expected import Expected
from trtq.shared.verification.tolerance import Arrays
from trtq.storage.store import Store

# Two sides that each lie near one reference lie within the sum of their errors of each other. The
# errors are relative to slightly different norms, hence the margin.
_MARGIN = 2


class StoredOutputs(NamedTuple):
    """The hashes of the files that a job stored."""

    outputs: str
    ties: str | None
    """Its reference, for the outputs that a near tie changes. It also names the random ones."""
    rtol: float
    """The tolerance within which those ties were looked for."""

    @classmethod
    def of(cls, job: Job) -> "StoredOutputs":
        rtol = job.accuracy.rtol if job.accuracy else None
        return cls(job.files["outputs"], job.files.get("ties"), rtol or 0)

    def read(self, store: Store, side: str) -> tuple[Arrays, Expected]:
        find = store.artifacts.look_at
        ties = read_arrays(find(self.ties, f"{side}'s file of near ties")) if self.ties else {}
        outputs = read_arrays(find(self.outputs, f"{side}'s file of outputs"))
        return outputs, Expected.from_arrays(ties)


def compare_sides(
    store: Store, baseline: StoredOutputs, candidate: StoredOutputs, rtol: float, atol: float | None
) -> Accuracy | OutputChange:
    """The element check, or the answer where none is needed or possible.

    Random outputs are left out: each side's own accuracy names them as not verified. Outputs that
    follow from a choice may differ where both are right by one side's reference. That side is the
    coarser one, whose ties include the other's.
    """
    if baseline.outputs == candidate.outputs:
        return OutputChange()
    try:
        ours, our_ties = baseline.read(store, "baseline")
        theirs, their_ties = candidate.read(store, "candidate")
    except CorruptArtifact as error:
        return OutputChange(unchecked=error.message.rstrip("."))
    if ours.keys().isdisjoint(theirs):
        return OutputChange(unchecked="the sides have no output of the same name")
    random = {*our_ties.random, *their_ties.random}
    ours = {name: array for name, array in ours.items() if name not in random}
    theirs = {name: array for name, array in theirs.items() if name in ours}
    found = compare_outputs(theirs, ours, "fp32", rtol, atol)
    if not found.outputs:
        return OutputChange(unchecked="every output is random")
    if found.passed is not False or not (our_ties.outputs or their_ties.outputs):
        return found
    by_baseline = our_ties.outputs and (baseline.rtol >= candidate.rtol or not their_ties.outputs)
    reference, judged = (our_ties, theirs) if by_baseline else (their_ties, ours)
    reference = reference.without(reference.outputs.keys() - theirs.keys())
    judged = {name: judged[name] for name in reference.outputs}
    by_reference = compare_outputs(judged, reference, "fp32", rtol, atol)
    by_ties = {check.name: check for check in by_reference.outputs}
    if all(check.passed for check in found.outputs if check.name in by_ties):
        return found
    return summarize(found, [by_ties.get(check.name, check) for check in found.outputs])


def what_moved(
    found: Accuracy, baseline: Accuracy | None, candidate: Accuracy | None, same_model: bool
) -> str | None:
    """`found` is the element check of the candidate's outputs against the baseline's.

    It does not count for an output that a requirement judges. But a metric against each side's own
    reference cannot show that another model computes the same, so then the distance counts.
    """
    sides = [side for side in (baseline, candidate) if side]
    required = {name for side in sides for name in side.required_outputs}
    if not required:
        return found.reason if found.passed is False else None
    by_labels = {
        name
        for check in (candidate.requirements if candidate else ())
        if check.metric.partition("[")[0] not in NEED_A_REFERENCE
        for name in check.outputs
    }
    problems = []
    for check in found.outputs:
        problem = check.problem if check.passed is False else None
        if problem and check.name in required:
            settled = (same_model and candidate and candidate.passed) or check.name in by_labels
            problem = None if settled else _beyond_both_errors(check, sides, found.rtol or 0)
        if problem:
            problems.append(f"output '{check.name}' {problem}")
    return "; ".join(problems[:3]) or None


def _beyond_both_errors(check: OutputCheck, sides: Sequence[Accuracy], rtol: float) -> str | None:
    if check.relative_error is None:
        return check.problem
    own = [c.relative_error or 0 for side in sides for c in side.outputs if c.name == check.name]
    if check.relative_error <= _MARGIN * sum(own) + rtol:
        return None
    return (
        f"is {check.relative_error:.0%} away, which the errors of the two sides against their own "
        "references do not explain"
    )
