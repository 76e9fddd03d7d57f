"""Compares one output with its reference: as a whole, row by row, and value by value."""

import numpy as np

from trtq.shared.formats.grammar import format_shape
from trtq.shared.model.measurements import Cause, OutputCheck, Wrongness
from trtq.shared.verification.deviation import Deviation
from trtq.shared.verification.scales import as_float
from trtq.shared.verification.tolerance import Array, Tolerance, agree, is_integer


def not_finite(array: Array) -> str | None:
    if is_integer(array):
        return None
    counts = {"NaN": int(np.isnan(array).sum()), "infinite": int(np.isinf(array).sum())}
    return " and ".join(f"{n:,} {kind}" for kind, n in counts.items() if n) or None


def failed(name: str, problem: str, wrongness: Wrongness | None = None) -> OutputCheck:
    return OutputCheck(name=name, passed=False, problem=problem, wrongness=wrongness)


def unchecked(name: str, cause: Cause, why: str) -> OutputCheck:
    return OutputCheck(name=name, passed=None, cause=cause, problem=why)


def check_elements(
    name: str,
    actual: Array,
    expected: Array,
    tolerance: Tolerance,
    tied: Array | None = None,
    usual: Array | None = None,
) -> OutputCheck:
    """`tied` marks the values that a near tie explains, should they differ."""
    if actual.shape != expected.shape:
        shapes = f"{format_shape(actual.shape)}, not {format_shape(expected.shape)}"
        return failed(name, f"has shape {shapes}", "shape")
    if not actual.size:
        return OutputCheck(name=name, passed=True)
    if np.isnan(expected).all() and np.isnan(actual).all():
        return unchecked(name, Cause.ONLY_NAN, "is nothing but NaN, as the reference is")
    actual, expected = np.atleast_1d(actual, expected)
    tied = np.zeros((), bool) if tied is None else tied
    finite = np.isfinite(actual) & np.isfinite(expected)
    with np.errstate(all="ignore"):
        errors = as_float(as_float(actual) - as_float(expected)) * finite
    deviation = Deviation(errors * ~tied, expected, tolerance.offset_share, usual)
    differs = ~agree(actual, expected, tolerance.allowed(expected, deviation.scale, expected.size))
    by_scale = tolerance.atol is None and not is_integer(expected)
    wrong = differs & ~tied | (by_scale and deviation.too_large(tolerance.rtol))
    counted = finite & ~(differs & tied)
    worst = float(np.abs(errors).max(initial=0, where=counted))
    count, problem = int(np.count_nonzero(wrong)), None
    wrongness: Wrongness | None = "values" if count else None
    if odd := not_finite(actual[wrong]):
        wrongness = "not_finite"
        problem = f"has {odd} values of {actual.size:,}, where the reference has not"
    elif odd := not_finite(expected[wrong]):
        problem = f"is finite where the reference has {odd} values"
    elif count:
        problem = f"differs in {count:,} of {actual.size:,} values, by up to {worst:.3g}"
    check = OutputCheck(
        name=name,
        passed=not count,
        problem=problem,
        wrongness=wrongness,
        max_abs_error=worst if counted.any() else None,
        relative_error=deviation.relative_error if counted.any() else None,
        mismatched=count,
        elements=actual.size,
        ties=int(np.count_nonzero(differs & tied)),
        not_finite=int(np.count_nonzero(~finite & ~differs)),
    )
    if check.passed and by_scale and deviation.drowns_the_differences(tolerance.rtol):
        why = "is nearly the same for all these inputs, and what differs is lost in the error"
        return check.model_copy(update={"passed": None, "cause": Cause.UNIFORM, "problem": why})
    return check
