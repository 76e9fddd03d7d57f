"""Replaces an operator by the standard ones that compute the same."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir

from trtq.graph.building import Builder
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.nodes import name_of, nodes_in, op_of
from trtq.graph.precision.opsets import raise_to
from trtq.graph.rewrites.folding import fold_once

T = TypeVar("T")
Results = Sequence[ir.Value | None]
Definition = Callable[..., Results]
"""Takes a `Writer`, the node's inputs in order and its attributes by name, and gives its outputs.

A node is left as it is if it has an input, attribute or output that its definition lacks.
"""
_WITH_GELU = 20


class Unwritable(Exception):
    """Leaves a node as it is. Its text names the feature that no definition has."""


class Writer(Builder):
    """What it writes needs no types or sizes to be known. Those that are known are folded later."""

    def __init__(self, editor: Editor, old: ir.Node, shared: dict[Hashable, Any]) -> None:
        super().__init__(editor, old)
        self._shared = shared

    def number(self, number: float, like: ir.Value) -> ir.Value:
        return self("CastLike", np.array(number, np.float32), like)

    def size(self, value: ir.Value, axis: int) -> ir.Value:
        """As a vector of one element."""
        return self("Shape", value, start=axis, end=axis + 1 or None)

    def count_to(self, size: ir.Value) -> ir.Value:
        return self("Range", 0, self("Squeeze", size, [0]), 1)

    def plus(self, value: ir.Value, *terms: ir.Value | None) -> ir.Value:
        for term in filter(None, terms):
            value = self("Add", value, term)
        return value

    def once(self, key: Hashable, write: Callable[[], T]) -> T:
        """For what all layers share, such as a mask."""
        if (key := (self._old.graph, key)) not in self._shared:
            self._shared[key] = write()
        found: T = self._shared[key]
        return found


def write_out(draft: ModelDraft, definitions: Mapping[str, Definition]) -> list[ir.Node]:
    """`definitions` are by the operator's name, with its domain."""
    if definitions.keys().isdisjoint(map(op_of, nodes_in(draft.model.graph))):
        return []
    raise_to(draft, _WITH_GELU)
    infer_types(draft.model, follow_sizes=True)
    editor, shared, replaced = Editor(draft.model), dict[Hashable, Any](), []
    for node in [node for node in nodes_in(draft.model.graph) if op_of(node) in definitions]:
        try:
            _replace(node, definitions[op_of(node)], Writer(editor, node, shared))
            replaced.append(node)
        except Unwritable as feature:
            draft.not_lowered[node] = f"{node.op_type} with {feature}"
    if replaced:
        draft.model.graph.sort()
        infer_types(draft.model, follow_sizes=True)
        fold_once(draft.model)
    return replaced


def _replace(node: ir.Node, define: Definition, new: Writer) -> None:
    inputs = [value if name_of(value) else None for value in node.inputs]
    while inputs and not inputs[-1]:
        inputs.pop()
    signature = inspect.signature(define)
    # An attribute of 0 is a feature that is switched off.
    attributes = {
        name: each.value
        for name, each in node.attributes.items()
        if name in signature.parameters or each.value != 0
    }
    if unknown := sorted(attributes.keys() - signature.parameters.keys()):
        raise Unwritable(f"the attribute {unknown[0]}")
    try:
        signature.bind(new, *inputs, **attributes)
    except TypeError:
        raise Unwritable(f"{len(inputs)} inputs and these attributes") from None
    results = dict(zip(node.outputs, define(new, *inputs, **attributes), strict=False))
    read = [value for value in node.outputs if value.uses() or value.is_graph_output()]
    if lacking := [value for value in read if not results.get(value)]:
        raise Unwritable(f"its output {lacking[0].index()} in use")
    for value, result in results.items():
        if result and value in read:
            value.shape = result.shape if value.shape is None else value.shape
            new.replace(value, new("Identity", result))
    assert node.graph
    node.graph.remove(node, safe=True)
