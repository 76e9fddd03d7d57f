"""Replaces every name and text in a part of a model, so that it can be shown to others."""

from collections import defaultdict
from functools import cache
from typing import Any

import onnx_ir as ir
from onnx import defs

from trtq.graph.nodes import all_graphs, all_nodes, name_of
from trtq.graph.tensors import computed, holders_in

_ONNX_RUNTIME = "com.microsoft"


class NewNames(dict[str, str]):
    """Gives each name a new one, as it is asked for."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __missing__(self, name: str) -> str:
        self[name] = name and f"{self._prefix}{len(self)}"
        return self[name]


@cache
def _published_attributes() -> dict[tuple[str, str], set[str]]:
    found: dict[tuple[str, str], set[str]] = defaultdict(set)
    for schema in defs.get_all_schemas_with_history():
        found[schema.domain, schema.name].update(schema.attributes)
    return dict(found)


def is_published(node: ir.Node, attribute: str | None = None) -> bool:
    """Whether ONNX or ONNX Runtime defines the node's operator, or this attribute of it."""
    if (known := _published_attributes().get((node.domain, node.op_type))) is None:
        return node.domain == _ONNX_RUNTIME
    return attribute is None or attribute in known


def replace_names(model: ir.Model) -> tuple[dict[str, str], dict[str, str], dict[str, str]]:
    """Returns the new names of its tensors, nodes and operators. Published operators keep theirs."""
    tensors, nodes, dimensions = NewNames("t"), NewNames("n"), NewNames("d")
    graphs, every_node = all_graphs(model), list(all_nodes(model))
    found = [v for g in graphs for v in (*g.inputs, *g.initializers.values(), *g.outputs)]
    found += [value for node in every_node for value in (*node.inputs, *node.outputs) if value]
    values = list(dict.fromkeys(found))
    ir.convenience.rename_values(values, [tensors[name_of(value)] for value in values])
    for value in values:
        _scrub_type(value, dimensions)
    for graph in graphs:
        graph.name = "graph"
    for node in every_node:
        node.name, node.device_configurations = nodes[node.name or ""], ()
        for each in node.attributes.values():
            for item in each.value if isinstance(each.value, tuple) else [each.value]:
                if isinstance(item, ir.TypeAndShape):
                    _scrub_type(item, dimensions)
    described: list[ir.Graph | ir.Value | ir.Node] = [*graphs, *values, *every_node]
    for part in described:
        part.doc_string = None  # Exporters leave stack traces and module names in these.
        part.metadata_props.clear()
        part.meta.clear()
    for tensor, put in holders_in(model):
        put(computed(tensor, lambda same: same, tensor.dtype))  # A tensor has such texts too.
    return dict(tensors), dict(nodes), _replace_operators(model)


def _scrub_type(typed: ir.Value | ir.TypeAndShape, dimensions: NewNames) -> None:
    def plain(kind: Any) -> Any:
        nested = isinstance(kind, ir.SequenceType | ir.OptionalType)
        return type(kind)(plain(kind.elem_type) if nested else kind.dtype)

    typed.type = typed.type and plain(typed.type)
    if typed.shape is not None:
        axes = [a if isinstance(a, int) else dimensions[a.value or ""] or None for a in typed.shape]
        typed.shape = ir.Shape(axes)


def _replace_operators(model: ir.Model) -> dict[str, str]:
    """The user's own operators and functions, with their domains and attributes."""
    operators, domains, attributes = NewNames("Op"), NewNames("domain"), NewNames("a")
    domains |= {domain: domain for domain, _ in [*_published_attributes(), (_ONNX_RUNTIME, "")]}

    def rename_attributes(owner: ir.Node | ir.Function) -> None:
        old = list(owner.attributes.values())
        owner.attributes.clear()
        for each in old:
            stays = isinstance(owner, ir.Node) and is_published(owner, each.name)
            name, referred = each.name if stays else attributes[each.name], each.ref_attr_name
            owner.attributes.add(
                ir.Attr(name, each.type, each.value, referred and attributes[referred])
            )

    for node in all_nodes(model):
        rename_attributes(node)
        if not is_published(node):
            node.domain, node.op_type = domains[node.domain], operators[node.op_type]
        node.overload = operators[node.overload]
    functions = list(model.functions.values())
    model.functions.clear()
    for function in functions:
        rename_attributes(function)
        function.domain, function.name = domains[function.domain], operators[function.name]
        function.overload = operators[function.overload]
        model.functions[function.identifier()] = function
    for imports in (model.opset_imports, *(function.opset_imports for function in functions)):
        versions = {domains[domain]: version for domain, version in imports.items()}
        imports.clear()
        imports.update(versions)
    return dict(operators)
