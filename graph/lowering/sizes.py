"""The sizes that tensors can have within the profiles, as far as ONNX can infer them."""

from collections.abc import Mapping
from itertools import product

import onnx_ir as ir

from trtq.graph.building import operands, scalar_of, writer
from trtq.graph.draft import ModelDraft
from trtq.graph.inference import inferred
from trtq.graph.nodes import constant_of, name_of, op_of
from trtq.graph.precision.opsets import raise_to
from trtq.graph.protos import to_proto
from trtq.shared.formats.grammar import Shape

Span = tuple[int, int]
"""The least and the largest."""
_WITH_COMPUTED_SHAPES = 14
_SAME_NUMBER = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_HOLD_ANY_SIZE = (ir.DataType.INT32, ir.DataType.INT64, ir.DataType.FLOAT, ir.DataType.DOUBLE)
_MOST_VARYING = 4


def _corners(
    graph: ir.Graph, least: Mapping[str, Shape], most: Mapping[str, Shape]
) -> list[Mapping[str, Shape]]:
    """Each dimension at either end of a profile. With too many, all stay symbols."""
    stated = {name_of(value): value.shape for value in graph.inputs}

    def dimension(name: str, axis: int) -> object:
        shape = stated.get(name)
        symbol = shape[axis] if shape else None
        return (isinstance(symbol, ir.SymbolicDim) and symbol.value) or (name, axis)

    axes = {name: [dimension(name, at) for at in range(len(least[name]))] for name in least}
    ends = {name: list(zip(least[name], most[name], strict=True)) for name in least}
    varying = {d: None for n in least for d, (a, b) in zip(axes[n], ends[n], strict=True) if a != b}
    if len(varying) > _MOST_VARYING:
        return [{}]
    choices = (
        dict(zip(varying, each, strict=True)) for each in product((0, 1), repeat=len(varying))
    )
    return [
        {
            n: tuple(end[at.get(d, 0)] for d, end in zip(axes[n], ends[n], strict=True))
            for n in least
        }
        for at in choices
    ]


class Sizes:
    """It looks at the profiles' corners, and takes it that no size lies outside those found there."""

    def __init__(self, draft: ModelDraft) -> None:
        raise_to(draft, _WITH_COMPUTED_SHAPES)
        proto = to_proto(draft.model)
        ends = draft.recipe.ends or [{}, {}]
        self._corners = [
            inferred(proto, shapes)
            for least, most in zip(ends[::2], ends[1::2], strict=True)
            for shapes in _corners(draft.model.graph, least, most)
        ]

    def of(self, value: ir.Value) -> list[Span | None]:
        """For each axis. Empty if the rank is not known."""
        found = (corner.get(name_of(value)) for corner in self._corners)
        shapes = [(each and each.shape) or () for each in found]
        return [
            (min(sizes), max(sizes)) if all(isinstance(size, int) for size in sizes) else None
            for sizes in zip(*shapes, strict=False)
        ]

    def held_by(self, value: ir.Value) -> Span | None:
        """What a tensor of one element can hold, if that is a whole constant or a size."""
        while copy := writer(value, *_SAME_NUMBER):
            if copy.op_type == "Cast" and copy.attributes.get_int("to") not in _HOLD_ANY_SIZE:
                return None
            value = operands(copy)[0]
        if (number := scalar_of(value)) is not None:
            return (int(number), int(number)) if number.is_integer() else None
        picked = slice(None)
        if (node := writer(value, "Gather", "Slice")) and len(node.inputs) <= 4:
            value, *rest = operands(node)
            tensors = [constant_of(each) for each in rest[:2]]
            if any(tensor is None or tensor.size != 1 for tensor in tensors):
                return None
            start, *end = (tensor.numpy().item() for tensor in tensors if tensor is not None)
            picked = slice(start, end[0] if end else start + 1 or None)
        if (node := value.producer()) is None or op_of(node) != "Shape":
            return None
        axes = slice(node.attributes.get_int("start"), node.attributes.get_int("end"))
        spans = self.of(operands(node)[0])[axes][picked]
        return spans[0] if len(spans) == 1 else None
