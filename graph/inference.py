"""Gives values the types and shapes that ONNX infers, and takes them away again."""

from collections.abc import Mapping

import onnx_ir as ir
from onnx import ModelProto, TypeProto, shape_inference

from trtq.graph.nodes import (
    all_graphs,
    defined_in,
    graphs_in,
    is_standard,
    name_of,
    nodes_in,
    opset_of,
    values_of,
)
from trtq.graph.protos import graph_protos, has_map, to_proto
from trtq.graph.schemas import formals
from trtq.shared.formats.grammar import Shape

_INFERRED = "trtq.inferred"


def with_input_shapes(proto: ModelProto, shapes: Mapping[str, Shape]) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(proto)
    for value in copy.graph.input:
        sizes = shapes.get(value.name, ())
        for axis, size in zip(value.type.tensor_type.shape.dim, sizes, strict=False):
            axis.dim_value = size
    return copy


def inferred(
    proto: ModelProto, shapes: Mapping[str, Shape] | None = None
) -> dict[str, ir.TypeAndShape]:
    """By each value's name. With the inputs' `shapes`, it also follows computed sizes."""
    sized = with_input_shapes(proto, shapes) if shapes else proto
    found, distinct = {}, dict[bytes, ir.TypeAndShape]()
    for graph in graph_protos(shape_inference.infer_shapes(sized, data_prop=shapes is not None)):
        for value in (*graph.input, *graph.value_info, *graph.output):
            # Most values of a network share a few types, and reading one takes long.
            if (key := value.type.SerializeToString()) not in distinct:
                distinct[key] = _read(value.type)
            if distinct[key].type:
                found[value.name] = distinct[key]
    return found


def _read(kind: TypeProto) -> ir.TypeAndShape:
    if has_map(kind):
        return ir.TypeAndShape(ir.SequenceType(ir.TensorType(ir.DataType.UNDEFINED)), None)
    if kind.HasField("tensor_type") and not kind.tensor_type.elem_type:
        return ir.TypeAndShape(None, None)
    return ir.TypeAndShape(
        ir.serde.deserialize_type_proto_for_type(kind),
        ir.serde.deserialize_type_proto_for_shape(kind),
    )


def infer_types(model: ir.Model, follow_sizes: bool = False) -> None:
    """Values share their type and shape objects, so a pass assigns new ones and changes none.

    With `follow_sizes`, a shape that the graph computes from other shapes is inferred too.
    """
    forget_types(model)
    found = inferred(to_proto(model), {} if follow_sizes else None)
    for value in (value for graph in graphs_in(model.graph) for value in defined_in(graph)):
        if value.type is not None:
            continue
        if not _is_inner(value):
            value.meta[_INFERRED] = True
        if (tensor := value.const_value) is not None:
            value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
        elif known := found.get(name_of(value)):
            value.type, value.shape = known.type, known.shape
    for node in nodes_in(model.graph):
        if any(value.type is None for value in values_of(node)):
            _share_types(node, opset_of(model))


def _share_types(node: ir.Node, opset: int) -> None:
    """Inference stops at a plugin. Past it, a weight's type gives away those of its neighbours."""
    inputs, outputs = formals(node, opset)
    pairs = [*zip(node.inputs, inputs, strict=False), *zip(node.outputs, outputs, strict=False)]
    shared = {formal.variable: value.type for value, formal in pairs if value and value.type}
    for value, formal in pairs:
        if value and value.name and formal.variable:
            value.type = value.type or shared.get(formal.variable)


def forget_types(model: ir.Model) -> None:
    """Leaves only what the model states of a graph's borders and of a plugin's results.

    ONNX can infer the rest, which goes stale in a pass. Exporters leave stale shapes too.
    """
    for value in (value for graph in all_graphs(model) for value in defined_in(graph)):
        if _is_inner(value) or value.meta.pop(_INFERRED, False):
            value.type = value.shape = None


def _is_inner(value: ir.Value) -> bool:
    writer, border = value.producer(), value.is_graph_input() or value.is_graph_output()
    return not border and (writer is None or is_standard(writer))
