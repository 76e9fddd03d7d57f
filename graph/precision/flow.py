"""Follows float values through a model, into and out of its subgraphs too."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import onnx_ir as ir

from trtq.graph.draft import ModelDraft
from trtq.graph.inference import infer_types
from trtq.graph.nodes import (
    bodies,
    constant_of,
    defined_in,
    floats,
    graphs_in,
    nodes_in,
    op_of,
    opset_of,
)
from trtq.graph.operators import CONTROL, MOVING
from trtq.graph.precision.opsets import needed_opset

WalkRule = Callable[[ir.Node, ir.Value], bool]
"""Whether a walk that came to a node by this value goes on through it."""
Walked = tuple[set[ir.Node], set[ir.Value]]


class Flow:
    """It infers the model's types, and lists its nodes as they are before any is added."""

    def __init__(self, draft: ModelDraft) -> None:
        self.model = model = draft.model
        recipe = draft.recipe
        self.opset = needed_opset(model, recipe.precision) if recipe.on_cpu else opset_of(model)
        """The one whose schemas say which types an operator takes: that of a GPU's graph."""
        borders = (*model.graph.inputs, *model.graph.outputs)
        self.converted_io = {value for value in borders if value.name in recipe.converted_io}
        infer_types(model)
        values = [value for graph in graphs_in(model.graph) for value in defined_in(graph)]
        self._by_name = {value.name: value for value in values}
        self.constants = {v: tensor for v in values if (tensor := constant_of(v)) is not None}
        self.nodes = [
            node for node in nodes_in(model.graph) if self.constants.keys().isdisjoint(node.outputs)
        ]
        """In an order of execution, and without the constants."""
        self.main = [node for node in self.nodes if node.graph is model.graph]
        self._by_op: dict[str, list[ir.Node]] = defaultdict(list)
        for node in self.nodes:
            self._by_op[op_of(node)].append(node)
        self.controls = self.having(CONTROL)
        self._handed_to: dict[ir.Value, list[ir.Value]] = defaultdict(list)
        self._handed_from: dict[ir.Value, list[ir.Value]] = defaultdict(list)
        for source, target in (pair for node in self.controls for pair in _handovers(node)):
            if source:
                self._handed_to[source].append(target)
                self._handed_from[target].append(source)

    def having(self, ops: Iterable[str]) -> set[ir.Node]:
        """The nodes with one of these operators."""
        return {node for op in ops for node in self._by_op[op]}

    def named(self, names: Iterable[str]) -> list[ir.Value]:
        return [self._by_name[name] for name in names if name in self._by_name]

    def readers(self, value: ir.Value) -> list[ir.Node]:
        """Without control nodes, which only hand the value over to their subgraphs."""
        return [node for node in value.consumers() if node not in self.controls]

    def writers(self, value: ir.Value) -> list[ir.Node]:
        node = value.producer()
        return [node] if node and node not in self.controls and value not in self.constants else []

    def downstream(self, values: Iterable[ir.Value], passes: WalkRule) -> Walked:
        """The nodes that these values reach, and the float values that carry them."""
        return _walk(values, passes, self.readers, lambda node: node.outputs, self._handed_to)

    def upstream(self, values: Iterable[ir.Value], passes: WalkRule) -> Walked:
        """The nodes that these values come from, and the float values that carry them."""
        return _walk(values, passes, self.writers, lambda node: node.inputs, self._handed_from)


def moves(node: ir.Node, _: ir.Value | None = None) -> bool:
    """The rule for a walk that goes on wherever values are only copied."""
    return op_of(node) in MOVING


def _walk(
    values: Iterable[ir.Value],
    passes: WalkRule,
    neighbours: Callable[[ir.Value], list[ir.Node]],
    beyond: Callable[[ir.Node], Iterable[ir.Value | None]],
    handed: dict[ir.Value, list[ir.Value]],
) -> Walked:
    reached, seen = set[ir.Node](), set(values)
    pending = list(seen)
    while pending:
        reached.update(nodes := neighbours(value := pending.pop()))
        further = [each for node in nodes if passes(node, value) for each in beyond(node)]
        pending += (fresh := set(floats([*further, *handed.get(value, ())])) - seen)
        seen |= fresh
    return reached, seen


def _handovers(node: ir.Node) -> Iterator[tuple[ir.Value | None, ir.Value]]:
    # A loop's body gives its condition first, and takes the iteration's number before that.
    skipped = int(node.op_type == "Loop")
    scanned = node.attributes.get_int("num_scan_inputs", 0)
    for body in bodies(node):
        taken, given = list(body.inputs), list(body.outputs)
        yield from zip(node.inputs, taken, strict=False)
        yield from zip(given[skipped:], node.outputs, strict=False)
        yield from zip(given, taken[skipped : len(taken) - scanned], strict=False)
