"""Compares one output with its reference: as a whole, row by row, and value by value."""

import numpy as np

from trtq.shared.formats.grammar import format_shape
from trtq.shared.model.measurements import Cause, OutputCheck, Wrongness
from trtq.shared.verification.metrics import masked_in_both
from trtq.shared.verification.scales import (
    CONSTANT,
    Scale,
    as_float,
    root_mean_square,
    without_offsets,
)
from trtq.shared.verification.tolerance import Array, Tolerance, agree, is_integer, room

_ROW_ROOM = 2
_FEWEST_IN_A_ROW = 16
_BETWEEN_SAMPLES = 0.4
"""The tolerance, in every precision, on what is left of an output without any of its offsets."""


class Deviation:
    """The errors and the reference's values, both in units of the scale, and 0 at fill values."""

    def __init__(
        self, errors: Array, expected: Array, offset_share: float, usual: Array | None = None
    ) -> None:
        """`usual` has rows of the reference on other batches, since few rows show no scale."""
        self._own = own = np.s_[: len(expected)]
        if usual is not None:
            expected = np.concatenate([expected, usual])
            errors = np.concatenate([errors, np.zeros(usual.shape, errors.dtype)])
        scale = Scale.of(expected, offset_share)
        self._counted = scale.counted
        self._values = as_float((as_float(expected) - scale.offset) * self._counted / scale.size)
        self._errors = as_float(errors * self._counted / scale.size)
        self._constant = CONSTANT * (1 + np.abs(scale.offset / scale.size).max())
        self.scale = scale.of_rows(own)
        self.relative_error = max(
            (root_mean_square(self._errors[own], part) for part in self.scale.parts), default=0.0
        )

    def too_large(self, rtol: float) -> Array:
        """Marks the large errors, if the whole output or any of its rows is beyond the tolerance."""
        errors, values, counted = (
            a[self._own] for a in (self._errors, self._values, self._counted)
        )
        if self.relative_error > rtol or _any_row_beyond(errors, values, counted, rtol):
            return np.asarray(np.abs(errors) > rtol)
        return np.zeros((), bool)

    def drowns_the_differences(self, rtol: float) -> bool:
        """Beside a large bias, an engine that ignores its input is within any tolerance."""
        values, loose = without_offsets(self._values, self._counted), max(rtol, _BETWEEN_SAMPLES)
        size = root_mean_square(values, self._counted)
        if not self._constant < size < rtol / loose:
            return False  # Nothing differs, or so much does that the tolerance was the stricter.
        errors = without_offsets(self._errors, self._counted)
        errors, values = errors[self._own] / size, values[self._own] / size
        counted = self._counted[self._own]
        return (
            root_mean_square(errors, counted) > loose
            or _any_row_beyond(errors, values, counted, loose)
            or bool(np.any(np.abs(errors) > loose * (room(errors.size) + np.abs(values))))
        )


def _any_row_beyond(errors: Array, values: Array, counted: Array, rtol: float) -> bool:
    """A row is a sample, a channel, a position, or a vector along the last axis."""
    axes = tuple(range(errors.ndim))
    errors, values = np.square(errors), np.square(values)
    for over in {axes[-1:], *(axes[:axis] + axes[axis + 1 :] for axis in axes)} - {()}:
        counts = counted.sum(over)
        limits = (_ROW_ROOM * rtol) ** 2 * np.maximum(counts, values.sum(over))
        if np.any((errors.sum(over) > limits) & (counts >= _FEWEST_IN_A_ROW)):
            return True
    return False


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
    # The error of the finite values would read as small, beside a wrong NaN or infinity.
    # A mask that overflowed is no part of that error in any case.
    unbounded = wrong & ~finite
    only_masks = masked_in_both(actual[unbounded], expected[unbounded]).all()
    measurable = (counted | wrong).any() and only_masks
    check = OutputCheck(
        name=name,
        passed=not count,
        problem=problem,
        wrongness=wrongness,
        max_abs_error=worst if measurable else None,
        relative_error=deviation.relative_error if measurable else None,
        mismatched=count,
        elements=actual.size,
        ties=int(np.count_nonzero(differs & tied)),
        not_finite=int(np.count_nonzero(~finite & ~differs)),
    )
    if check.passed and by_scale and deviation.drowns_the_differences(tolerance.rtol):
        why = "is nearly the same for all these inputs, and what differs is lost in the error"
        return check.model_copy(update={"passed": None, "cause": Cause.UNIFORM, "problem": why})
    return check
