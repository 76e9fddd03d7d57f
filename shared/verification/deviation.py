"""An output's errors as a whole and row by row, measured against the output's scale."""

import numpy as np

from trtq.shared.verification.scales import (
    CONSTANT,
    Array,
    Scale,
    as_float,
    root_mean_square,
    without_offsets,
)
from trtq.shared.verification.tolerance import room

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
