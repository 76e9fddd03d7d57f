"""Follows values that a 16-bit type cannot hold, from node to node."""

from collections.abc import Collection, Iterator

import onnx_ir as ir

from trtq.graph.nodes import floats, op_of, values_of
from trtq.graph.precision.flow import Flow

_SPOILED_BY_ANY = frozenset({
    "Add", "Concat", "Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", "Mean", "Mul", "Sub", "Sum",
})  # fmt: skip
_SPOILED_BY_FIRST = frozenset({
    "Abs", "AveragePool", "BatchNormalization", "Cast", "Div", "Dropout", "Expand", "Flatten",
    "GlobalAveragePool", "GroupNormalization", "Identity", "InstanceNormalization",
    "LayerNormalization", "Neg", "ReduceMean", "ReduceSum", "Reshape", "RMSNormalization", "Sqrt",
    "Squeeze", "Tile", "Transpose", "Unsqueeze",
})  # fmt: skip


def _spoiling(node: ir.Node) -> list[ir.Value]:
    """The inputs in which an infinity always leaves a result that is not finite."""
    if op_of(node) in _SPOILED_BY_FIRST:
        return floats(node.inputs[:1])
    return floats(node.inputs) if op_of(node) in _SPOILED_BY_ANY else []


def streams(flow: Flow, large: Collection[ir.Value]) -> Iterator[set[ir.Node]]:
    """The main graph's nodes that touch these tensors, in groups that the tensors connect."""
    main, left = set(flow.main), dict.fromkeys(large)
    while left:
        pending, group = [next(iter(left))], set[ir.Node]()
        while pending:
            if (value := pending.pop()) in left:
                del left[value]
                group |= (touching := main.intersection([value.producer(), *value.consumers()]))
                pending += (each for node in touching for each in values_of(node))
        yield group


def certain_to_spoil(flow: Flow, large: Collection[ir.Value]) -> set[ir.Node]:
    """The nodes that, if narrow, would make an infinity that nothing absorbs before an output."""
    reaching, certain = set(floats(flow.model.graph.outputs)), set()
    for node in reversed(flow.main):
        if results := reaching.intersection(node.outputs):
            reaching.update(sources := _spoiling(node))
            if any(value in large for value in (*results, *sources)):
                certain.add(node)
    return certain
