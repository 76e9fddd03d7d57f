"""Finds norms that are written out in plain operators. Their squares overflow FP16 from 256 on."""

import onnx_ir as ir

from trtq.graph import operators as ops
from trtq.graph.nodes import inputs_at, op_of, outputs_of
from trtq.graph.precision.flow import Flow, moves

_CARRYING = ops.MOVING | ops.ARITHMETIC


def norms(flow: Flow, features: set[ir.Value]) -> set[ir.Node]:
    """From each square that is summed, through its root, to the node that applies that root."""

    def exponent(node: ir.Node) -> float | None:
        sources = flow.upstream(inputs_at(node, [1]), _copies)[1] if op_of(node) == "Pow" else set()
        found = [flow.constants[value] for value in sources if value in flow.constants]
        return float(found[0].numpy().flat[0]) if len(found) == 1 and found[0].size == 1 else None

    def is_square(node: ir.Node) -> bool:
        return (node.op_type == "Mul" and len(set(node.inputs)) == 1) or exponent(node) == 2

    def is_root(node: ir.Node) -> bool:
        return op_of(node) in ("Sqrt", "ReduceL2") or exponent(node) in (0.5, -0.5)

    def before(node: ir.Node) -> set[ir.Node]:
        return flow.upstream(inputs_at(node, [0]), moves)[0]

    def is_statistic(node: ir.Node) -> bool:
        around = before(node) | flow.downstream(node.outputs, moves)[0]
        return any(op_of(other) in ops.REDUCING for other in around)

    def before_root(node: ir.Node, value: ir.Value) -> bool:
        op = op_of(node)
        divides = op == "Div" and value is node.inputs[1] and node.inputs[0] in features
        return (op in _CARRYING or op in ops.REDUCING) and not divides and not is_root(node)

    def after_root(node: ir.Node, value: ir.Value) -> bool:
        alone = features.isdisjoint(set(node.inputs) - {value})
        return alone and (op_of(node) in _CARRYING or op_of(node) == "Pow")

    squares = {n for n in flow.having(["Mul", "Pow"]) if is_square(n) and is_statistic(n)}
    sums = squares | flow.having(ops.SUMS_SQUARES)
    kept = sums | flow.downstream(outputs_of(n for n in sums if not is_root(n)), before_root)[0]
    applying = flow.downstream(outputs_of(filter(is_root, kept)), after_root)[0]
    kept |= (applying - flow.having(ops.HEAVY)) | flow.having(ops.SQUARING_NORMS)
    # A layer norm's `x - mean(x)`. TensorRT fuses the norm only if it is all of one type.
    for node in flow.having(["Sub"]) & set[ir.Node]().union(*map(before, squares)):
        mean = inputs_at(node, [1])[0].producer()
        if mean and op_of(mean) in ops.REDUCING:
            kept |= {node, mean}
    return kept


def _copies(node: ir.Node, _: ir.Value) -> bool:
    return op_of(node) in ("Cast", "CastLike", "Identity")
