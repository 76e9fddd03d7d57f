"""How far a value may lie from its reference."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trtq.shared.verification.scales import OFFSET_SHARE, Array, Scale

__all__ = ["TOLERANCES", "Array", "Arrays", "Tolerance", "agree", "is_integer", "widened"]

Arrays = Mapping[str, Array]

TOLERANCES = {
    "fp32": 1e-3,
    "tf32": 1e-2,
    "fp16": 5e-2,
    "bf16": 0.15,
    "int8": 0.2,
    "fp8": 0.2,
    "int4": 0.3,
}


class Tolerance(NamedTuple):
    rtol: float
    atol: float | None = None
    """If given, each value has the limit `atol + rtol * |expected|`, and there is no other."""
    offset_share: float = OFFSET_SHARE

    @classmethod
    def of(
        cls, precision: str, rtol: float | None = None, atol: float | None = None
    ) -> "Tolerance":
        own = TOLERANCES[precision]
        # A quantized engine adds its biases in FP16, so they earn only FP16's part of the limit.
        coarser = own / TOLERANCES["fp16"] if own > TOLERANCES["bf16"] else 1
        return cls(own if rtol is None else rtol, atol, OFFSET_SHARE / coarser)

    def allowed(self, expected: Array, scale: Scale | None = None, among: int = 1000) -> Array:
        """The largest error that passes for each value, as one `among` so many at most.

        It is 0 where the value is not finite. The default suits near ties, which would hide real
        faults if they grew ever wider with the output.
        """
        if is_integer(expected):
            return np.full(expected.shape, self.atol or 0.0)
        values = widened(expected)
        with np.errstate(all="ignore"):
            if self.atol is None:
                scale = scale or Scale.of(values, self.offset_share)
                spread = room(min(values.size, among)) * scale.size
                limit = self.rtol * (spread + np.abs(values - scale.offset))
            else:
                limit = self.atol + self.rtol * np.abs(values)
        return np.where(np.isfinite(values), limit, 0)


def room(count: int) -> float:
    """The worst of many errors lies further out than the worst of few: 3 for 1,000, 6 for a million.

    That is faster than Gaussian errors need, since a quantized engine also clips its rare values.
    """
    return math.log10(max(count, 10))


def is_integer(array: Array) -> bool:
    return array.dtype.kind in "biu"


def widened(array: Array) -> Array:
    """In a type that NumPy computes in: FP16, BF16 and FP8 as float32, and INT4 as int8."""
    if array.dtype.isbuiltin == 1 and array.dtype != np.float16:
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)


def agree(actual: Array, expected: Array, allowed: Array) -> Array:
    """Element by element. An infinity agrees only with itself, and NaN only with NaN."""
    with np.errstate(all="ignore"):
        same: Array = (actual == expected) | ((actual != actual) & (expected != expected))
        if is_integer(expected) and not allowed.any():
            return same  # As floats, large integers would lose their last digits.
        close: Array = np.abs(np.subtract(actual, expected, dtype=np.float64)) <= allowed
    return same | close
