"""Moves an activation's outliers into the weights that multiply it, before both become INT8.

A few channels of a transformer's activations are tens of times larger than the rest. One scale for
all channels then leaves the rest only a few levels. Dividing such a channel by a factor, and
multiplying its row of the weights by the same, changes no product.
"""

from collections.abc import Sequence

import numpy as np

from trtq.graph.precision.formats import INT8
from trtq.shared.formats.arrays import Array

_STRENGTHS = (0, 0.2, 0.35, 0.5, 0.65, 0.8, 1)
_HEADROOM = 4
"""No channel is brought below this many typical peaks, or the shared scale would clip the others."""
_LARGEST_FACTOR = 256
_MOST_LOST = 0.25
"""Of the variance that an output channel gets from all its weights but the strongest."""
_NOTICEABLE = 0.01
"""Of a typical output channel's variance."""


class Channels:
    """What calibration saw along an activation's last axis."""

    def __init__(self) -> None:
        self.peaks: Array = np.zeros(1)
        self._squares: Array = np.zeros(1)
        self._count = 0

    def add(self, values: Array) -> None:
        rows = values.reshape(-1, values.shape[-1])
        self.peaks = np.maximum(self.peaks, np.abs(rows).max(axis=0, initial=0))
        self._squares = self._squares + np.square(rows, dtype=np.float64).sum(axis=0)
        self._count += len(rows)

    @property
    def mean_squares(self) -> Array:
        return self._squares / max(self._count, 1)


def multipliers(channels: Channels, weights: Sequence[Array]) -> Array:
    """For each channel a number up to 1. Each of `weights` has a row a channel.

    No channel is enlarged: one that was quiet in calibration may not be so on other inputs.
    """
    peaks = channels.peaks
    usual = _HEADROOM * np.median(peaks[peaks > 0]) if peaks.any() else 1
    excess = np.maximum(peaks / usual, 1)
    factors = (np.minimum(excess**strength, _LARGEST_FACTOR) for strength in _STRENGTHS)
    candidates = [(1 / each).astype(np.float32) for each in factors]
    best: Array = min(candidates, key=lambda each: sum(_noise(channels, w, each) for w in weights))
    return best


def is_crowded(channels: Channels, weight: Array, multiplier: Array) -> bool:
    """Whether one huge weight leaves the others of its output channel too few levels.

    No smoothing helps where a huge weight meets a huge activation.
    """
    scaled, energy = weight / multiplier[:, None], channels.mean_squares * multiplier**2
    step = np.maximum(np.abs(scaled).max(axis=0, initial=0) / INT8.largest, np.finfo("f").tiny)
    error = energy @ np.square(np.round(scaled / step) * step - scaled)
    shares = energy[:, None] * np.square(scaled)
    signal = shares.sum(axis=0)
    others = signal - shares.max(axis=0, initial=0)
    return bool(np.any((error > _MOST_LOST * others) & (error > _NOTICEABLE * np.median(signal))))


def _noise(channels: Channels, weight: Array, multiplier: Array) -> float:
    """In proportion to the variance that rounding both factors adds to the product."""
    scaled = np.abs(weight) / multiplier[:, None]
    from_activation = np.max(channels.peaks * multiplier) ** 2 * np.sum(scaled**2, dtype=np.float64)
    steps = np.sum(scaled.max(axis=0, initial=0) ** 2, dtype=np.float64)
    return float(from_activation + steps * np.sum(channels.mean_squares * multiplier**2))
