"""Compares two runs' outputs with each other, where neither is the reference."""

from collections.abc import Sequence
from typing import NamedTuple

from trtq.shared.model.measurements import Accuracy, OutputCheck
from trtq.shared.model.requirements import NEED_A_REFERENCE
from trtq.shared.verification.accuracy import compare_outputs, summarize
from trtq.shared.verification.expected import Expected
from trtq.shared.verification.tolerance import Arrays, Tolerance

# Two sides that each lie near one reference lie within the sum of their errors of each other. The
# errors are relative to slightly different norms, hence the margin.
_MARGIN = 2


class StoredOutputs(NamedTuple):
    outputs: Arrays
    reference: Expected
    """Only for the outputs that a near tie changes. It also names the random ones."""
    rtol: float
    """The tolerance within which those ties were looked for."""


def compare_sides(
    baseline: StoredOutputs, candidate: StoredOutputs, tolerance: Tolerance
) -> Accuracy:
    """Random outputs are left out: each side's own accuracy names them as not verified.

    Outputs that follow from a choice may differ where both are right by one side's reference. That
    side is the coarser one, whose ties include the other's.
    """
    random = {*baseline.reference.random, *candidate.reference.random}
    ours = {name: array for name, array in baseline.outputs.items() if name not in random}
    theirs = {name: array for name, array in candidate.outputs.items() if name in ours}
    found = compare_outputs(theirs, ours, "fp32", tolerance.rtol, tolerance.atol)
    judges = [side for side in (baseline, candidate) if side.reference.outputs]
    if found.passed is not False or not judges:
        return found
    judge = max(judges, key=lambda side: side.rtol)
    reference = judge.reference.without(judge.reference.outputs.keys() - theirs.keys())
    judged = theirs if judge is baseline else ours
    by_reference = compare_outputs(
        {n: judged[n] for n in reference.outputs}, reference, "fp32", tolerance.rtol, tolerance.atol
    )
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
