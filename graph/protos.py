"""Passes a model between onnx-ir and ONNX's own tools, which take protobuf messages.

The checker, the inliner and the version converter each copy the whole model, and take none over
2 GiB. So they get it without its weights.
"""

from collections.abc import Callable, Iterator

import numpy as np
import onnx_ir as ir
from onnx import (
    GraphProto,
    ModelProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    helper,
    numpy_helper,
)

from trtq.graph.errors import InvalidOriginal
from trtq.graph.tensors import holders_in, is_large

Place = tuple[str, int]
"""The location of a tensor's external data, and its offset there."""
_IN_MEMORY = "#"
"""ONNX's checker looks for no file at this location."""


def to_proto(
    model: ir.Model, place: Callable[[ir.TensorProtocol], Place] = lambda _: (_IN_MEMORY, 0)
) -> ModelProto:
    """Each large tensor becomes external data, wherever `place` says that it is."""
    large = [holder for holder in holders_in(model) if is_large(holder.tensor)]
    try:
        for tensor, put in large:
            where = *place(tensor), tensor.nbytes
            shape, name = ir.Shape(tensor.shape.numpy()), tensor.name or ""
            put(ir.ExternalTensor(*where, tensor.dtype, shape=shape, name=name))
        return ir.to_proto(model)
    finally:
        for tensor, put in large:
            put(tensor)


def from_proto(
    proto: ModelProto, fetch: Callable[[ir.ExternalTensor], ir.TensorProtocol]
) -> ir.Model:
    """`fetch` gives the tensor that external data stands for."""
    _rewrite_what_onnx_ir_lacks(proto)
    try:
        model = ir.from_proto(proto)
    except ir.serde.SerdeError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise InvalidOriginal(str(cause).partition(". ")[0]) from None
    for tensor, put in holders_in(model):
        if isinstance(tensor, ir.ExternalTensor):
            put(fetch(tensor))
    return model


def rebuilt(
    model: ir.Model, change: Callable[[ModelProto], ModelProto] = lambda same: same
) -> ir.Model:
    """A new model with the same weights, as one of ONNX's tools has changed it."""
    held: list[ir.TensorProtocol] = []

    def hold(tensor: ir.TensorProtocol) -> Place:
        held.append(tensor)
        return _IN_MEMORY, len(held) - 1

    return from_proto(change(to_proto(model, hold)), lambda tensor: held[tensor.offset or 0])


def graph_protos(proto: ModelProto) -> Iterator[GraphProto]:
    """The main graph, and the subgraphs of its nodes and of functions."""
    yield proto.graph
    pending = [proto.graph.node, *(function.node for function in proto.functions)]
    while pending:
        for attribute in (attribute for node in pending.pop() for attribute in node.attribute):
            for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield graph
                pending.append(graph.node)


def _rewrite_what_onnx_ir_lacks(proto: ModelProto) -> None:
    """It has no sparse tensors and no maps, and a subgraph cannot return an outer value as it is."""
    graphs = list(graph_protos(proto))
    for scope in (proto, *proto.functions):
        for entry in scope.opset_import:
            entry.domain = "" if entry.domain == "ai.onnx" else entry.domain
    for node in (node for scope in (*graphs, *proto.functions) for node in scope.node):
        for each in node.attribute:
            if each.HasField("sparse_tensor"):
                dense, name = _dense(each.sparse_tensor), each.name.removeprefix("sparse_")
                each.CopyFrom(helper.make_attribute(name, dense))
    for graph in graphs:
        graph.initializer.extend(map(_dense, graph.sparse_initializer))
        for value in (*graph.input, *graph.value_info, *graph.output):
            if has_map(value.type):
                value.ClearField("type")
    for graph in graphs[1:]:
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for node in graph.node for name in node.output)
        for output in (output for output in graph.output if output.name not in own):
            outer, output.name = output.name, f"{output.name} (returned {len(graph.node)})"
            graph.node.append(helper.make_node("Identity", [outer], [output.name]))


def has_map(kind: TypeProto) -> bool:
    return not kind.HasField("tensor_type") and "map_type" in str(kind)


def _dense(sparse: SparseTensorProto) -> TensorProto:
    values, indices = map(numpy_helper.to_array, (sparse.values, sparse.indices))
    dense = np.zeros(sparse.dims, values.dtype)
    at = indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)
    dense.flat[at] = values
    return numpy_helper.from_array(dense, sparse.values.name)
