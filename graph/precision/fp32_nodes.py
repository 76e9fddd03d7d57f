"""Decides which nodes stay in FP32, and why."""

from collections.abc import Collection

import onnx_ir as ir
from onnx_ir import DataType

from trtq.graph import operators as ops
from trtq.graph.nodes import (
    bodies,
    dtype_of,
    floats,
    graphs_in,
    inputs_at,
    is_float,
    op_of,
    outputs_of,
    values_of,
)
from trtq.graph.origins import is_requested
from trtq.graph.precision.flow import Flow, moves
from trtq.graph.precision.formats import NumberFormat
from trtq.graph.precision.norms import norms
from trtq.graph.schemas import formals
from trtq.shared.model.conversion import Kept, OutOfRange

_COUNTERS = (DataType.INT32, DataType.INT64, DataType.UINT32, DataType.UINT64)
_INTEGERS = (*_COUNTERS, DataType.INT8, DataType.INT16, DataType.UINT8, DataType.UINT16)
_CASTS = ("Cast", "CastLike")


def split_nodes(
    flow: Flow, to: NumberFormat, out_of_range: OutOfRange, also: Collection[ir.Node] = ()
) -> tuple[list[ir.Node], dict[ir.Node, Kept]]:
    """The nodes to narrow, and those to keep. One that touches no float is in neither."""
    features = _features(flow)
    reasons = {
        Kept.REQUESTED: set(filter(is_requested, flow.nodes)),
        Kept.RANDOM: _until_mixed(flow, flow.having(ops.RANDOM), features),
        Kept.NORM: norms(flow, features),
        Kept.RANGE: _out_of_range(flow, out_of_range),
        Kept.INDEX: _indices(flow, features),
        Kept.OPERATOR: {n for n in flow.nodes if n in also or not _can_narrow(n, to, flow.opset)},
    }
    reasons[Kept.BETWEEN] = _between(flow, set[ir.Node]().union(*reasons.values()))
    narrow, kept = [], {}
    for node in filter(_is_convertible, flow.nodes):
        if reason := next((why for why, nodes in reasons.items() if node in nodes), None):
            kept[node] = reason
        else:
            narrow.append(node)
    return narrow, kept


def _is_convertible(node: ir.Node) -> bool:
    """A control node hands over FP32, and the nodes in its subgraphs are judged one by one."""
    if op_of(node) in ops.CONTROL or op_of(node) in ops.MEASURING:
        return False
    return any(value.type is None or is_float(value) for value in values_of(node))


def _features(flow: Flow) -> set[ir.Value]:
    """The tensors that hold the network's signal, unlike positions, sizes, masks and scalars."""
    signals = [v for v in flow.model.graph.inputs if dtype_of(v) not in (*_COUNTERS, DataType.BOOL)]
    matrices = [
        value
        for value, tensor in flow.constants.items()
        if is_float(value) and tensor.size > max(tensor.shape.numpy(), default=1)
    ]
    from_plugins = outputs_of(node for node in flow.nodes if node.domain)
    blind = ops.MEASURING | ops.RANDOM

    def passes(node: ir.Node, value: ir.Value) -> bool:
        return (op := op_of(node)) not in blind and (op != "CastLike" or value is node.inputs[0])

    return flow.downstream(signals + matrices + from_plugins, passes)[1]


def _until_mixed(flow: Flow, sources: set[ir.Node], features: set[ir.Value]) -> set[ir.Node]:
    """The sources, and what is computed from them before it meets the signal."""

    def passes(node: ir.Node, _: ir.Value | None = None) -> bool:
        return op_of(node) not in ops.HEAVY and features.isdisjoint(node.inputs)

    return sources | set(filter(passes, flow.downstream(floats(outputs_of(sources)), passes)[0]))


def _indices(flow: Flow, features: set[ir.Value]) -> set[ir.Node]:
    """The nodes that compute with whole numbers. FP16 counts only to 2,048, and BF16 to 256."""
    casts = flow.having(_CASTS)
    counts = {n for n in casts if dtype_of(n.inputs[0]) in _COUNTERS} | flow.having(["Range"])
    whole = {node: (0,) for node in casts if dtype_of(node.outputs[0]) in _INTEGERS}
    needs = whole | {node: ops.COORDINATES[node.op_type] for node in flow.having(ops.COORDINATES)}
    partly = {node: ops.EXACT_ARGUMENTS[node.op_type] for node in flow.having(ops.EXACT_ARGUMENTS)}
    exact = [value for node, at in (needs | partly).items() for value in inputs_at(node, at)]

    def passes(node: ir.Node, _: ir.Value | None = None) -> bool:
        # Or one Cast of a network's result would keep the whole network.
        return op_of(node) not in ops.HEAVY or features.isdisjoint(node.inputs)

    sources = filter(passes, flow.upstream(floats(exact), passes)[0])
    return {*needs, *sources} | _until_mixed(flow, counts, features)


def _out_of_range(flow: Flow, tensors: OutOfRange) -> set[ir.Node]:
    """Follows a mask or an epsilon to the first node that absorbs it, such as Softmax or Div."""
    carrying = ops.MOVING | ops.ARITHMETIC | {"LogSoftmax"}

    def carries_small(node: ir.Node, value: ir.Value) -> bool:
        return op_of(node) in carrying and not _divides_by(node, value)

    def carries_large(node: ir.Node, value: ir.Value) -> bool:
        # Exporters write the largest float for a bound that is not there.
        return carries_small(node, value) and (node.op_type != "Clip" or value is node.inputs[0])

    large, small, calibrated = map(flow.named, (tensors.large, tensors.small, tensors.calibrated))
    kept = flow.downstream(large, carries_large)[0] | flow.downstream(small, carries_small)[0]
    kept.update(*map(flow.readers, calibrated))
    return kept.union(*map(flow.writers, large + small + calibrated))


def _divides_by(node: ir.Node, value: ir.Value) -> bool:
    if node.op_type == "Div":
        return value is not node.inputs[0]
    writer = value.producer()
    return node.op_type == "Mul" and writer is not None and writer.op_type == "Reciprocal"


def _can_narrow(node: ir.Node, to: NumberFormat, opset: int) -> bool:
    op, (inputs, outputs) = op_of(node), formals(node, opset)
    if not outputs or op in ops.STAY_WIDE[to.name] or bodies(node) or ops.parser_adds_fp32(node):
        return False
    if None in map(dtype_of, values_of(node)):
        return False
    data = [inputs[at] for at in narrowed_positions(node)]
    results = [formal for v, formal in zip(node.outputs, outputs, strict=True) if is_float(v)]
    # The type of a result must follow from an argument's, or from an attribute that is rewritten.
    variables = {formal.variable for formal in data}
    follows = op in ("Cast", "ConstantOfShape") or all(f.variable in variables for f in results)
    return follows and all(to.schema_type in formal.types for formal in data + results)


def narrowed_positions(node: ir.Node) -> list[int]:
    """The inputs that have the narrow type if the node has it."""
    exact = ops.EXACT_ARGUMENTS.get(op_of(node), ())
    return [at for at, value in enumerate(node.inputs) if at not in exact and is_float(value)]


def _between(flow: Flow, kept: set[ir.Node]) -> set[ir.Node]:
    """Nodes that only move or compare FP32 values, which would be rounded there for nothing."""
    graphs = list(graphs_in(flow.model.graph))
    wide = outputs_of(kept | flow.controls) + [value for graph in graphs for value in graph.inputs]
    reached = flow.downstream(floats(set(wide) - flow.converted_io), moves)[0]
    comparing = {n for n in reached if not floats(n.outputs) and op_of(n) not in ops.MEASURING}
    fills = flow.having(["ConstantOfShape"])
    reached |= fills | flow.downstream(floats([*flow.constants, *outputs_of(fills)]), moves)[0]
    wanted = [value for node in kept | comparing | flow.controls for value in node.inputs]
    wanted += {value for graph in graphs for value in graph.outputs} - flow.converted_io
    leading = flow.upstream(floats(wanted), moves)[0]
    return comparing | set(filter(moves, reached & leading))
