"""Compares two runs' outputs with each other, where neither is the reference."""

from typing import NamedTuple

from trtq.shared.model.measurements import Accuracy
from trtq.shared.verification.accuracy import compare_outputs, summarize
from trtq.shared.verification.expected import Expected
from trtq.shared.verification.tolerance import Arrays, Tolerance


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
    again = compare_outputs(
        {n: judged[n] for n in reference.outputs}, reference, "fp32", tolerance.rtol, tolerance.atol
    )
    by_ties = {check.name: check for check in again.outputs}
    if all(check.passed for check in found.outputs if check.name in by_ties):
        return found
    return summarize(found, [by_ties.get(check.name, check) for check in found.outputs])
