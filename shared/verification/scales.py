"""Finds the part of an output that carries information, which errors are measured against.

Scores of 8 ± 0.5 beside a mask of -100 have a scale of 1.5: the mask does not count, and the
shared 8 counts for an eighth.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

OFFSET_SHARE = 1 / 8
"""How much of a shared offset counts towards the scale. Computing it costs digits too."""
_SMALLEST_SCALE = 2e-6
"""FP16 holds nothing between 0 and 6e-8, which must pass as the tail of a softmax."""
_LARGEST = 1e15
"""Sums of its square still fit float32. Larger values are only compared one by one."""
CONSTANT = 3e-6
"""Values that differ by less than this share of their size differ only by FP32's rounding."""
MILDEST_MASK = -9000
"""The mildest mask in common use is -10,000, added to a score."""
_FILL_SHARE = 1 / 20
_FAR = 10
"""Values nearer than this are never of two kinds: a softmax has gaps, and a noisy tail."""
_VALUE_GAP = 6
_CHANNEL_GAP = 30
_BY_CHANCE = 1e-4
FEWEST_FOR_AN_OFFSET = 4
_FEWEST_IN_A_CHANNEL = 32
_SAMPLE = 4096


@dataclass(frozen=True)
class Scale:
    """For each value of a reference output. `offset` and `size` broadcast to its shape."""

    offset: Array
    size: Array
    parts: list[Array]
    """Marks the values of each kind, such as a detector's boxes and its scores. Fills are in none."""

    @classmethod
    def of(cls, values: Array, offset_share: float = OFFSET_SHARE) -> "Scale":
        counted = finite = np.isfinite(values)
        values = as_float(values)
        if (varied := finite & ~_repeated(values)).any():
            counted = varied
        small, least = _small_channels(values, counted)
        offset, size, parts = np.zeros((), values.dtype), np.ones((), values.dtype), list[Array]()
        kinds = [(counted & small, least), (counted & ~small, 0.0)]
        if values.max(initial=-np.inf, where=counted) <= MILDEST_MASK:
            # What varies may be a mask, so the zeros beside it need a scale of their own.
            kinds.insert(0, (finite & (values > MILDEST_MASK), 0.0))
        for among, floor in kinds:
            for part in _parts(values, among):
                own = values[part]
                found = np.array([own.mean(), max(_size(own, offset_share), floor)], values.dtype)
                where = part if parts else True  # Fills go by the first part, the nearest to zero.
                offset, size = np.where(where, found[0], offset), np.where(where, found[1], size)
                parts.append(part)
        return cls(offset, size, parts or [counted])

    @property
    def counted(self) -> Array:
        """The values that are no fills."""
        return np.asarray(reduce(np.logical_or, self.parts))

    def of_rows(self, rows: slice) -> "Scale":
        offset, size = (array[rows] if array.ndim else array for array in (self.offset, self.size))
        return Scale(offset, size, [part[rows] for part in self.parts])


def as_float(values: Array) -> Array:
    """As finite floats of at least 32 bits, with 0 for NaN."""
    floats = np.array(values, np.result_type(values, np.float32))
    floats[floats != floats] = 0
    return floats.clip(-_LARGEST, _LARGEST, out=floats)


def root_mean_square(values: Array, among: Array) -> float:
    squares = np.square(values).sum(dtype=np.float64, where=among)
    return float(np.sqrt(squares / max(np.count_nonzero(among), 1)))


def without_offsets(values: Array, counted: Array) -> Array:
    """Takes out what a whole sample, channel or position shares, such as a bias for each class."""
    rest: Array = values * counted
    axes = tuple(range(values.ndim))
    for over in (axes, *(axes[:axis] + axes[axis + 1 :] for axis in axes)):
        if math.prod(values.shape[axis] for axis in over) >= FEWEST_FOR_AN_OFFSET:
            counts = counted.sum(over, keepdims=True)
            sums = rest.sum(over, np.float64, keepdims=True) * (counts >= FEWEST_FOR_AN_OFFSET)
            means = (sums / np.maximum(counts, 1)).astype(rest.dtype)
            np.subtract(rest, means, out=rest, where=counted)
    return rest


def _size(values: Array, offset_share: float) -> float:
    """Two values show little of how far others would lie, so their offset counts for half."""
    share = max(offset_share, 1 / values.size)
    return max(float(values.std() + share * abs(values.mean())), _SMALLEST_SCALE)


def _repeated(values: Array) -> Array:
    """Marks a value that fills much of the output, and rows that repeat, as padded ones do."""
    sample = values.ravel()[:: values.size // _SAMPLE | 1]
    distinct, counts = np.unique(sample, return_counts=True)
    repeated = np.zeros(values.shape, bool)
    if counts.max(initial=0) > max(1, _FILL_SHARE * sample.size):
        repeated |= values == distinct[counts.argmax()]
    if values.size and values.ndim > 1 and values.shape[-1] >= FEWEST_FOR_AN_OFFSET:
        rows, marks = (array.reshape(-1, values.shape[-1]) for array in (values, repeated))
        alike = (rows[1:] == rows[:-1]).all(axis=1)
        thrice = alike[1:] & alike[:-1]
        marks[2:][thrice] = marks[1:-1][thrice] = marks[:-2][thrice] = True
    return repeated


def _parts(values: Array, among: Array) -> Iterator[Array]:
    """Splits values that lie far apart, from zero outwards. A far part of one level is a mask."""
    if not (own := values[among]).size:
        return
    if np.ptp(own) < _FAR or not (cuts := _cuts(np.sort(own))):
        yield among
        return
    parts = [among & (a <= values) & (values < b) for a, b in pairwise([-np.inf, *cuts, np.inf])]
    nearest, *others = sorted(parts, key=lambda part: abs(values[part].mean()))
    yield nearest
    yield from (p for p in others if values[p].std() > OFFSET_SHARE * abs(values[p].mean()))


def _cuts(ordered: Array) -> list[float]:
    """Tries the cut that leaves the least variance (Otsu's), and keeps it if the gap is wide."""
    if ordered[-1] - ordered[0] < _FAR:
        return []
    below = np.arange(1, ordered.size)
    excess = np.cumsum(ordered - ordered.mean(dtype=np.float64))[:-1]
    at = 1 + np.argmax(np.square(excess, out=excess) / (below * below[::-1]))
    low, high = ordered[:at], ordered[at:]
    if high.mean() - low.mean() < _wide_gap(low, high):
        # Masks that overlap add up to several levels, and that cut may fall among them.
        low, high = ordered[ordered <= MILDEST_MASK], ordered[ordered > MILDEST_MASK]
        if not (low.size and high.size) or high[0] - low[-1] < _wide_gap(low, high):
            return []
    return [*_cuts(low), float(high[0]), *_cuts(high)]


def _wide_gap(low: Array, high: Array) -> float:
    """How far apart two sets of values must lie to be of two kinds."""
    near = min(low, high, key=lambda side: abs(side.mean()))
    # Any n values lie g times nearer to zero than the others one time in g ** n.
    times: float = max(_VALUE_GAP, _BY_CHANCE ** (-1 / near.size))
    return max(_FAR, times * _size(near, OFFSET_SHARE))


def _small_channels(values: Array, counted: Array) -> tuple[Array, float]:
    """A detector joins boxes in pixels to scores under 1. Their values overlap, their channels not.

    Returns which values are in such small channels, and the least scale that they have.
    """
    squares = np.square(values) * counted
    for axis, count in enumerate(values.shape if squares.max(initial=0) >= _FAR**2 else ()):
        if values.size < _FEWEST_IN_A_CHANNEL * count:
            continue
        others = tuple(other for other in range(values.ndim) if other != axis)
        counts = np.maximum(counted.sum(others, keepdims=True), 1)
        sizes = np.sqrt(squares.sum(others, keepdims=True) / counts)
        ordered = np.sort(sizes[sizes > 0])
        gaps = np.flatnonzero(ordered[1:] >= np.maximum(_CHANNEL_GAP * ordered[:-1], _FAR))
        if gaps.size:
            # A few small channels may be nearly dead ones, whose errors are those of the rest.
            return sizes <= ordered[gaps[0]], float(2 * (gaps[0] + 1) < count)
    return np.zeros((), bool), 0.0
