"""Chooses where to clip a tensor, from a histogram of its magnitudes. Both give a share of its top."""

import numpy as np

from trtq.shared.formats.arrays import Array

BINS = 1 << 16
_ENTROPY_BINS = 2048
_LEVELS = 128


def histogram(values: Array, top: float) -> Array:
    """Leaves out zeros: any scale keeps them exact, and after a ReLU they outweigh all else."""
    magnitudes = np.abs(values[values != 0])
    bins = np.minimum((magnitudes / np.float32(top) * BINS).astype(np.int64), BINS - 1)
    return np.bincount(bins, minlength=BINS)


def by_percentile(counts: Array, percentile: float) -> float:
    running = np.cumsum(counts)
    return float(np.searchsorted(running, running[-1] * percentile / 100) + 1) / len(counts)


def by_entropy(counts: Array) -> float:
    """The clip at which 128 levels lose the least information, by Kullback-Leibler divergence."""
    coarse = counts.reshape(_ENTROPY_BINS, -1).sum(axis=1).astype(np.float64)
    # From the top down, so that of equal losses the one that clips least wins.
    ends = range(_ENTROPY_BINS, _LEVELS - 1, -1)
    return min(ends, key=lambda end: _divergence(coarse, end)) / _ENTROPY_BINS


def _divergence(counts: Array, end: int) -> float:
    inside = counts[:end]
    clipped = inside.copy()
    clipped[-1] += counts[end:].sum()
    # A level spreads its values evenly over those of its bins that have any.
    level, used = np.arange(end) * _LEVELS // end, clipped > 0
    mass, width = np.bincount(level, inside), np.bincount(level, used)
    quantized = mass[level[used]] / width[level[used]]
    if not quantized.all():
        return np.inf
    # The clipped values are missing from `quantized`, and that counts as a loss too.
    return float(np.sum(clipped[used] * np.log(clipped[used] / quantized)))
