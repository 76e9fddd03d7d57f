"""Metrics over a stream of batches. Each keeps a few sums, whatever the length of the stream."""

from collections import Counter

import numpy as np

from trtq.shared.datasets.coverage import Unmeasurable, choices_per_label, class_axis
from trtq.shared.formats.arrays import Array
from trtq.shared.formats.grammar import format_shape
from trtq.shared.model.requirements import AGREEMENT, CLOSENESS, NEED_LABELS
from trtq.shared.verification.scales import (
    CONSTANT,
    MILDEST_MASK,
    Scale,
    as_float,
    root_mean_square,
    without_offsets,
)
from trtq.shared.verification.tolerance import TOLERANCES, is_integer

HIGHEST_SNR = 200.0
"""In dB. Equal outputs get this, since JSON has no infinity."""
_SURELY_A_MASK = -1e8
"""Milder values may be real ones, such as energies or distances, which must not overflow."""
_DROWNING = 3
"""Offsets that are this many times larger than the rest of an output are taken out."""


def masked_in_both(actual: Array, expected: Array) -> Array:
    """Where both sides have a mask, however deep, or the same infinity, or NaN."""
    masked: Array = (actual <= MILDEST_MASK) & (expected <= _SURELY_A_MASK)
    masked |= np.isinf(expected) & (actual == expected)
    masked |= np.isnan(actual) & np.isnan(expected)
    return masked


def informative(
    actual: Array, expected: Array, padded: Array, usual: Array | None
) -> tuple[Array, Array, Array]:
    """Both sides without what would drown the rest: padding, fill values and large offsets.

    The third array marks the values that count. A wrong fill counts as noise, and as no signal.
    An output that has none of these stays as it is.
    """
    own, left_out = np.s_[: len(expected)], padded | masked_in_both(actual, expected)
    values = np.where(padded, np.nan, expected)
    scale = Scale.of(values := values if usual is None else np.concatenate([values, usual]))
    values, expected, counted = as_float(values), as_float(expected), scale.counted
    errors, fills = as_float(actual) - expected, ~counted[own]
    left_out[fills] |= np.abs(errors[fills]) <= TOLERANCES["bf16"] * np.abs(expected[fills])
    if len(scale.parts) > 1:  # A deep part may be a mask, whose depth is no signal.
        values -= np.where(scale.offset <= MILDEST_MASK, scale.offset, 0)
    # Each part weighs the same, so a detector's boxes do not drown its scores.
    weights = np.broadcast_to(scale.size.min() / scale.size, values.shape)
    values = values * weights * counted
    rest = without_offsets(values, counted)
    whole, varying = (root_mean_square(array, counted) for array in (values, rest))
    if CONSTANT * whole < varying < whole / _DROWNING:
        values = rest
    return values[own] + errors * weights[own], values[own], ~left_out


def _cosines(dot: Array, ours: Array, theirs: Array) -> Array:
    """A vector of zeros is like another, and unlike all else."""
    with np.errstate(all="ignore"):
        quotients = np.clip(dot / np.sqrt(ours * theirs), -1, 1)
    cosines: Array = np.where((ours == 0) | (theirs == 0), ours == theirs, quotients)
    return cosines


class Closeness:
    """Cosine similarity, sample by sample, and the signal-to-noise ratio."""

    METRICS = CLOSENESS

    def __init__(self) -> None:
        self._samples, self._widest = 0, 0
        self._cosine_sum, self._cosine_min = 0.0, 1.0
        self._sums = np.zeros(4)
        """The dot product, and the powers of the outputs, the reference and the noise."""

    def add(self, ours: Array, theirs: Array, counted: Array) -> None:
        """Takes a row for each sample, as `informative` gives them."""
        self._widest = max(self._widest, ours.shape[1])
        if not (rows := counted.any(axis=1)).any():
            return
        ours, theirs = ((side * counted)[rows].astype(np.float64) for side in (ours, theirs))
        noise = ours - theirs
        pairs = (ours, theirs), (ours, ours), (theirs, theirs), (noise, noise)
        products = np.array([np.einsum("ij,ij->i", *pair) for pair in pairs])
        cosines = _cosines(*products[:3])
        self._samples += len(ours)
        self._cosine_sum += float(cosines.sum())
        self._cosine_min = min(self._cosine_min, float(cosines.min()))
        self._sums += products.sum(axis=1)

    @property
    def is_blind(self) -> bool:
        """The output had values, and none of them counted."""
        return bool(self._widest) and not self._samples

    def figures(self) -> dict[str, float]:
        if not self._samples:
            return {}
        mean, lowest = self._cosine_sum / self._samples, self._cosine_min
        if self._widest == 1:
            # The cosine of two numbers is only their signs, so all the samples make one vector.
            mean = lowest = float(_cosines(*self._sums[:3]))
        signal, noise = self._sums[2:]
        with np.errstate(all="ignore"):
            snr = 10 * np.log10(signal / noise) if noise else HIGHEST_SNR
        snr = float(np.clip(snr, -HIGHEST_SNR, HIGHEST_SNR))
        return {"cosine": mean, "cosine_min": lowest, "snr": snr}


def _scores(scores: Array) -> Array:
    if np.isnan(scores).any():
        raise Unmeasurable("has NaN among its scores")
    return scores


class Agreement:
    """How often the class with the highest score is the reference's. Integers are classes."""

    METRICS = (AGREEMENT,)

    def __init__(self) -> None:
        self._agreed = self._count = 0

    def add(self, actual: Array, expected: Array | None, labels: Array | None) -> None:
        """The `labels`' shape tells which axis has the classes."""
        if expected is None or not actual.size:
            return
        if not is_integer(actual):
            axis = None if labels is None else class_axis(actual.shape, labels.shape[1:])
            if (axis := axis or class_axis(actual.shape)) is None:
                raise Unmeasurable(f"has no classes in its shape {format_shape(actual.shape)}")
            actual, expected = _scores(actual).argmax(axis), _scores(expected).argmax(axis)
        self._agreed += int(np.count_nonzero(actual == expected))
        self._count += actual.size

    def figures(self) -> dict[str, float]:
        return {AGREEMENT: self._agreed / self._count} if self._count else {}


class TopK:
    """Top-1 and top-5 accuracy, beside the reference's. A negative label is not counted."""

    METRICS = NEED_LABELS

    def __init__(self) -> None:
        self._count, self._depth = 0, 5
        self._ours, self._theirs = Counter[int](), Counter[int]()

    def add(self, actual: Array, expected: Array | None, labels: Array | None) -> None:
        assert labels is not None
        self._count += int(np.count_nonzero(labels >= 0))
        self._tally(self._ours, actual, labels)
        if expected is not None:
            self._tally(self._theirs, expected, labels)

    def _tally(self, hits: Counter[int], output: Array, labels: Array) -> None:
        wanted = labels.astype(np.int64).reshape(-1, 1)
        axis = None if is_integer(output) else class_axis(output.shape, labels.shape[1:])
        choices = choices_per_label(output.shape, labels.shape[1:]) if is_integer(output) else None
        if not (axis or choices) or len(output) != len(labels):
            raise Unmeasurable(
                f"has shape {format_shape(output.shape)}, which does not fit labels of shape "
                f"{format_shape(labels.shape)}"
            )
        if axis:
            places = _places(np.moveaxis(_scores(output), axis, -1), wanted)
        else:
            named = output.reshape(len(wanted), -1) == wanted
            places = np.where(named.any(axis=1), named.argmax(axis=1), 5)
            self._depth = min(self._depth, named.shape[1])
        for depth in (1, 5):
            hits[depth] += int(np.count_nonzero((places < depth) & (wanted[:, 0] >= 0)))

    def figures(self) -> dict[str, float]:
        figures = {}
        for depth, hits in self._ours.items():
            if self._count and depth <= self._depth:
                figures[f"top{depth}"] = hits / self._count
                if self._theirs:
                    figures[f"top{depth}_drop"] = (self._theirs[depth] - hits) / self._count
                    figures[f"reference_top{depth}"] = self._theirs[depth] / self._count
        return figures


def _places(scores: Array, wanted: Array) -> Array:
    """Each wanted class's place, from 0. A tie goes to the lower index, as in ArgMax."""
    scores = scores.reshape(len(wanted), -1)
    if (largest := int(wanted.max())) >= (classes := scores.shape[1]):
        raise Unmeasurable(f"has {classes} classes, counted from 0, and one label is {largest}")
    own = np.take_along_axis(scores, np.maximum(wanted, 0), axis=1)
    ahead = (scores > own) | ((scores == own) & (np.arange(classes) < wanted))
    places: Array = ahead.sum(axis=1)
    return places
