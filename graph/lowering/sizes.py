"""The sizes that tensors can have within the profiles, as far as ONNX can infer them."""

import onnx_ir as ir

from trtq.graph.building import operands, scalar_of, writer
from trtq.graph.draft import ModelDraft
from trtq.graph.inference import inferred
from trtq.graph.nodes import constant_of, name_of, op_of
from trtq.graph.precision.opsets import raise_to
from trtq.graph.protos import to_proto

Span = tuple[int, int]
"""The least and the largest."""
_WITH_COMPUTED_SHAPES = 14
_SAME_NUMBER = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze")


class Sizes:
    """It looks at the profiles' ends, and takes it that no size lies outside those at the ends."""

    def __init__(self, draft: ModelDraft) -> None:
        raise_to(draft, _WITH_COMPUTED_SHAPES)
        proto = to_proto(draft.model)
        self._ends = [inferred(proto, shapes) for shapes in draft.recipe.ends or [{}]]

    def of(self, value: ir.Value) -> list[Span | None]:
        """For each axis. Empty if the rank is not known."""
        found = (end.get(name_of(value)) for end in self._ends)
        shapes = [(each and each.shape) or () for each in found]
        return [
            (min(sizes), max(sizes)) if all(isinstance(size, int) for size in sizes) else None
            for sizes in zip(*shapes, strict=False)
        ]

    def held_by(self, value: ir.Value) -> Span | None:
        """What a tensor of one element can hold, if that is a whole constant or a size."""
        while copy := writer(value, *_SAME_NUMBER):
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
