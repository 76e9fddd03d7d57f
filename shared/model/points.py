"""The points of a grid of shapes, as --at plans them and as a job measures them."""

import math
from collections.abc import Mapping

from trtq.shared.formats.grammar import Shape
from trtq.shared.formats.grids import Dims
from trtq.shared.values import Value

_TOKEN_INPUTS = ("decoder_input_ids", "input_ids", "token_ids", "tokens")


class PlannedPoint(Value):
    dims: Dims
    shapes: dict[str, Shape]
    """Of every input."""
    profile: int
    """The optimization profile that runs it."""


class Point(PlannedPoint):
    """The times are None in a job that failed before it measured."""

    verified: bool | None = None
    """False if its outputs are wrong, and None if they were not verified."""
    median_ms: float | None = None
    p99_ms: float | None = None
    stable: bool | None = None
    tokens_per_second: float | None = None
    """The elements of the token input over the median. None for a model without one."""
    first_request_ms: float | None = None
    """The first inference at these shapes, in which TensorRT-RTX compiles kernels for them.

    None at the shapes that the model was loaded with.
    """


def count_tokens(shapes: Mapping[str, Shape]) -> int | None:
    return next((math.prod(shapes[name]) for name in _TOKEN_INPUTS if name in shapes), None)
