"""One input of a batch, not yet copied together, so that it can go straight into pinned memory."""

from collections.abc import Sequence

import numpy as np

from trtq.shared.formats.arrays import Array
from trtq.shared.formats.grammar import Shape


class Joined:
    def __init__(self, arrays: Sequence[Array], shape: Shape) -> None:
        """`shape` is that of the padded batch."""
        self._arrays, self.shape, self.dtype = arrays, shape, arrays[0].dtype

    def fill(self, buffer: Array) -> None:
        """Spare rows repeat the first, since a row of zeros, with its empty mask, can fail."""
        at = 0
        for array in self._arrays:
            rows, at = buffer[at : at + len(array)], at + len(array)
            if rows.shape != array.shape:
                rows[...] = 0
                rows = rows[tuple(map(slice, array.shape))]
            rows[...] = array
        buffer[at:] = buffer[:1] if at else 0

    def __array__(self, *_: object, **__: object) -> Array:
        self.fill(buffer := np.empty(self.shape, self.dtype))
        return buffer
