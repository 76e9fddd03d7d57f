"""What trtq knows about a model's inputs and outputs."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from trtq.shared.formats.grammar import Shape, format_shape
from trtq.shared.values import Value


class Tensor(Value):
    name: str
    dtype: str
    """NumPy's name for the type."""
    shape: tuple[int | str | None, ...]
    """Per axis a fixed size, the name of a dynamic dimension, or None for an unnamed one."""
    holds_shape: bool = False
    """Its values, not its extents, are what a shape option gives."""
    sets_work: bool = False
    """Its values say how much is computed, as a length does, so they are never made up."""
    index_limit: int | None = None
    """The rows of the smallest table that its values index."""

    @property
    def dynamic(self) -> bool:
        return self.holds_shape or not all(isinstance(extent, int) for extent in self.shape)

    @property
    def fixed_shape(self) -> Shape:
        return tuple(extent for extent in self.shape if isinstance(extent, int))


def matching(patterns: Sequence[str], tensors: Iterable[Tensor]) -> list[Tensor]:
    """The FP32 tensors that have one of these names, or fit it as a glob."""
    floats = (tensor for tensor in tensors if tensor.dtype == "float32")
    return [t for t in floats if any(t.name == p or fnmatchcase(t.name, p) for p in patterns)]


def describe(tensors: Iterable[Tensor]) -> str:
    return ", ".join(f"'{t.name}' ({t.dtype} {format_shape(t.shape)})" for t in tensors) or "none"
