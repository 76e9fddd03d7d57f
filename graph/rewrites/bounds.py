"""The least and the largest value that a mask can hold, whatever the inputs are."""

from functools import cache
from math import inf, isnan

import onnx_ir as ir

from trtq.graph.building import operands
from trtq.graph.nodes import constant_of, dtype_of, op_of

Bounds = tuple[float, float]
ANY: Bounds = -inf, inf
_COPYING = frozenset({
    "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice",
    "Squeeze", "Tile", "Transpose", "Unsqueeze",
})  # fmt: skip
_DEEPEST = 40


def bounds_of(mask: ir.Value) -> Bounds:
    """False counts as 0, and true as 1."""

    @cache
    def of(value: ir.Value, depth: int) -> Bounds:
        found, node = ANY, value.producer()
        if (tensor := constant_of(value)) is not None:
            found = _of_tensor(tensor)
        elif node and depth < _DEEPEST:
            found = _of_node(node, [of(each, depth + 1) for each in operands(node)])
        dtype = dtype_of(value)
        overflows = dtype and dtype.is_floating_point() and -inf < found[0] < dtype.min
        if overflows or any(map(isnan, found)):
            found = ANY
        return (0, 1) if found == ANY and dtype_of(value) is ir.DataType.BOOL else found

    return of(mask, 0)


def _of_tensor(tensor: ir.TensorProtocol) -> Bounds:
    if not tensor.size or tensor.dtype is ir.DataType.STRING:
        return ANY
    return float(tensor.numpy().min()), float(tensor.numpy().max())


def _of_node(node: ir.Node, given: list[Bounds]) -> Bounds:
    match op_of(node), given:
        case op, [data, *_] if op in _COPYING:
            return data
        case "Cast", [(0 | 1, 0 | 1) as data] if data[0] == data[1] or _is_bool(node.inputs[0]):
            return data
        case "Cast", [data] if dtype_of(node.outputs[0]) is dtype_of(node.inputs[0]):
            return data
        case "ConstantOfShape", _ if (fill := node.attributes.get_tensor("value")) is not None:
            return _of_tensor(fill)
        case "Range", [(start, _), _, (step, _)] if step > 0:
            return start, inf
        case "GreaterOrEqual", [(least, _), (_, most)] if least >= most:
            return 1, 1
        case "And", [one, other]:
            return min(one[0], other[0]), min(one[1], other[1])
        case "Not", [(least, most)]:
            return 1 - most, 1 - least
        case "Sub", [one, other]:
            return one[0] - other[1], one[1] - other[0]
        case "Mul", [one, other] if ANY not in given:
            products = [a * b if a and b else 0 for a in one for b in other]
            return min(products), max(products)
        case "Where", [(least, most), chosen, other]:
            possible = [chosen] * (most > 0) + [other] * (least < 1)
            return min(each[0] for each in possible), max(each[1] for each in possible)
    return ANY


def _is_bool(value: ir.Value | None) -> bool:
    return dtype_of(value) is ir.DataType.BOOL
