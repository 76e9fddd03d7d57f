"""Adds nodes and constants to a model, under names that are not taken."""

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from trtq.graph.nodes import defined_in, graphs_in, name_of, nodes_in, set_constant
from trtq.shared.formats.arrays import Array


class Editor:
    """A new node goes to the end of its graph. The pipeline sorts them after the pass.

    onnx-ir's NameFixPass would settle a clash by renaming the user's tensor, which options name.
    """

    def __init__(self, model: ir.Model) -> None:
        self._main = model.graph
        self._taken = {
            value.name for graph in graphs_in(model.graph) for value in defined_in(graph)
        }
        self._taken |= {node.name for node in nodes_in(model.graph)}

    def name(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken:
            count += 1
            name = f"{wanted}_{count}"
        self._taken.add(name)
        return name

    def node(
        self,
        op: str,
        inputs: Sequence[ir.Value],
        result: ir.Value | str = "",
        name: str = "",
        graph: ir.Graph | None = None,
        **attributes: Any,
    ) -> ir.Value:
        """Returns the result, which is given as a new value or as a name. `graph` is the main one."""
        name = name or f"{inputs[0].name}/{op}"
        if isinstance(result, str):
            result = ir.Value(name=self.name(result or f"{name}_output"))
        node = ir.node(op, inputs, attributes, outputs=[result], name=self.name(name))
        (self._main if graph is None else graph).append(node)
        return result

    def constant(
        self, name: str, tensor: ir.TensorProtocol | Array, graph: ir.Graph | None = None
    ) -> ir.Value:
        value = ir.Value(name=self.name(name))
        set_constant(value, ir.tensor(tensor))
        (self._main if graph is None else graph).register_initializer(value)
        return value

    def succeed(self, value: ir.Value, new_name: str) -> ir.Value:
        """Returns a new value that has this one's name and readers, for a new node to write."""
        successor = ir.Value(name=value.name, type=value.type, shape=value.shape)
        successor.meta.update(value.meta)
        value.replace_all_uses_with(successor, replace_graph_outputs=True)
        value.name = self.name(new_name)
        return successor


def separate_names(model: ir.Model) -> None:
    """Subgraphs may use one name for different tensors. After this, a name is one tensor."""
    if len(graphs := graphs_in(model.graph)) == 1:
        return
    editor, seen = Editor(model), set[str | None]()
    for value in (value for graph in graphs for value in defined_in(graph)):
        if value.name in seen:
            value.name = editor.name(name_of(value))
        seen.add(value.name)
