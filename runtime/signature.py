"""What an engine takes, and what is wrong with a call that it does not."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from trtq.shared.errors import BadInput, suggest
from trtq.shared.formats.grammar import Shape, format_shape, format_shapes
from trtq.shared.model.profiles import Bounds, Profile
from trtq.shared.model.tensors import Tensor, describe
from trtq.shared.text import quoted


class Signature(NamedTuple):
    inputs: Sequence[Tensor]
    profiles: Sequence[Profile]
    """At least one. Each has every input, also those of a fixed shape."""

    @classmethod
    def of(cls, inputs: Sequence[Tensor], profiles: Sequence[Profile]) -> Self:
        fixed = {t.name: (t.fixed_shape,) * 3 for t in inputs if not t.dynamic}
        return cls(inputs, [fixed | each for each in profiles or [{}]])

    def check_names(self, given: Mapping[str, Any]) -> None:
        names, hint = [t.name for t in self.inputs], f"give {describe(self.inputs)}"
        for name in given:
            if name not in names:
                raise BadInput(
                    f"the engine has no input '{name}'.{suggest(str(name), names)}", hint
                )
        if missing := [name for name in names if name not in given]:
            raise BadInput(f"the call lacks {quoted(missing)}.", hint)

    def profile_for(self, dtypes: Mapping[str, str], shapes: Mapping[str, Shape]) -> int:
        """The first that holds the shapes. For an input that is a shape, those are its values."""
        for tensor in self.inputs:
            if (dtype := dtypes[tensor.name]) != tensor.dtype:
                problem = f"'{tensor.name}' is {dtype}, and the engine takes {tensor.dtype}."
                raise BadInput(problem, "cast it first")
        for index, profile in enumerate(self.profiles):
            if all(_holds(bounds, shapes[name]) for name, bounds in profile.items()):
                return index
        ranges = "; or ".join(
            ", ".join(f"{name}:{_span(bounds)}" for name, bounds in profile.items())
            for profile in self.profiles
        )
        raise BadInput(f"the engine does not take {format_shapes(shapes)}.", f"give {ranges}")


def _holds(bounds: Bounds, shape: Shape) -> bool:
    low, _, high = bounds
    return len(shape) == len(low) and all(
        a <= b <= c for a, b, c in zip(low, shape, high, strict=True)
    )


def _span(bounds: Bounds) -> str:
    return " to ".join(dict.fromkeys(format_shape(bounds[end]) for end in (0, 2)))
