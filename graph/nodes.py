"""Plain questions about onnx-ir's models, nodes and values."""

from collections.abc import Iterable, Iterator
from itertools import chain

import onnx_ir as ir
from onnx import defs

_GRAPH, _GRAPHS = ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS


def bodies(node: ir.Node) -> list[ir.Graph]:
    found: list[ir.Graph] = []
    for attribute in node.attributes.data.values():
        if attribute.type is _GRAPH or attribute.type is _GRAPHS:
            found += [attribute.value] if attribute.type is _GRAPH else attribute.value
    return found


def nodes_in(nodes: Iterable[ir.Node]) -> Iterator[ir.Node]:
    """Each node, followed by those of its subgraphs. onnx-ir's `all_nodes` takes thrice as long."""
    for node in nodes:
        yield node
        for body in bodies(node):
            yield from nodes_in(body)


def graphs_in(graph: ir.Graph) -> list[ir.Graph]:
    """The graph itself, and then its subgraphs at any depth."""
    return [graph, *(inner for node in graph for body in bodies(node) for inner in graphs_in(body))]


def all_graphs(model: ir.Model) -> list[ir.Graph]:
    """Those of its functions too."""
    roots = model.graph, *(function.graph for function in model.functions.values())
    return [graph for root in roots for graph in graphs_in(root)]


def all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    return nodes_in(chain(model.graph, *model.functions.values()))


def defined_in(graph: ir.Graph) -> list[ir.Value]:
    """The values that belong to this very graph."""
    written = (value for node in graph for value in node.outputs if value.name)
    return list(dict.fromkeys([*graph.inputs, *graph.initializers.values(), *written]))


def op_of(node: ir.Node) -> str:
    """With its domain, unless that is ONNX's own."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def is_standard(node: ir.Node) -> bool:
    return not node.domain and defs.has(node.op_type)


def opset_of(model: ir.Model) -> int:
    return model.opset_imports.get("", 0)


def values_of(node: ir.Node) -> list[ir.Value]:
    """Its inputs and outputs, without those that are left out."""
    return [value for value in (*node.inputs, *node.outputs) if value and value.name]


def inputs_at(node: ir.Node, positions: Iterable[int]) -> list[ir.Value]:
    return [value for at in positions if at < len(node.inputs) and (value := node.inputs[at])]


def outputs_of(nodes: Iterable[ir.Node]) -> list[ir.Value]:
    return [value for node in nodes for value in node.outputs]


def name_of(value: ir.Value | None) -> str:
    """Empty for an input or output that is left out, as in an ONNX file."""
    return (value and value.name) or ""


def dtype_of(value: ir.Value | None) -> ir.DataType | None:
    """None if it is unknown, or the value is no tensor."""
    return value.dtype if value and type(value.type) is ir.TensorType else None


def is_float(value: ir.Value | None) -> bool:
    return dtype_of(value) is ir.DataType.FLOAT


def floats(values: Iterable[ir.Value | None]) -> list[ir.Value]:
    return [value for value in values if value and is_float(value)]


def constant_of(value: ir.Value) -> ir.TensorProtocol | None:
    """The tensor of an initializer, or of a Constant node that has its value as one."""
    node = value.producer()
    if node and op_of(node) == "Constant":
        return node.attributes.get_tensor("value")
    return value.const_value


def set_constant(value: ir.Value, tensor: ir.TensorProtocol) -> None:
    """Gives an initializer, or the result of a Constant node, other contents."""
    value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
    if node := value.producer():
        tensor.name = node.attributes["value"].as_tensor().name
        node.attributes.add(ir.AttrTensor("value", tensor))
    else:
        value.const_value = tensor
