"""Reads the nodes that a pass matches, and builds those that replace them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from trtq.graph.editing import Editor
from trtq.graph.nodes import constant_of, name_of, op_of
from trtq.graph.origins import own_name

Operand = ir.Value | ir.TensorProtocol | int | Sequence[int] | np.ndarray[Any, Any]


class Builder:
    """Adds nodes that stand for one of the user's: `new("Add", value, constant)`."""

    def __init__(self, editor: Editor, old: ir.Node) -> None:
        self._editor, self._name, self._old = editor, own_name(old), old

    def __call__(self, op: str, *inputs: Operand, **attributes: Any) -> ir.Value:
        name = f"{self._name}/{op}"
        values = [self._value(name, each) for each in inputs]
        result = self._editor.node(op, values, name=name, graph=self._old.graph, **attributes)
        if node := result.producer():
            node.doc_string = self._old.doc_string
            node.metadata_props.update(self._old.metadata_props)
        return result

    def split(self, value: ir.Value, sizes: int | Sequence[int], axis: int) -> Sequence[ir.Value]:
        """`sizes` is a list of them, or the number of equal parts."""
        if isinstance(sizes, int):
            first, count = self("Split", value, axis=axis, num_outputs=sizes), sizes
        else:
            first, count = self("Split", value, sizes, axis=axis), len(sizes)
        node = first.producer()
        assert node
        node.resize_outputs(count)
        for result in node.outputs[1:]:
            result.name = self._editor.name(name_of(first))
        return node.outputs

    def _value(self, name: str, given: Operand) -> ir.Value:
        if isinstance(given, ir.Value):
            return given
        tensor = np.array(given, np.int64) if isinstance(given, int | Sequence) else given
        return self._editor.constant(f"{name}_constant", tensor, self._old.graph)

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """Gives a new node's result the readers of `old`, and its name."""
        new.name, old.name = old.name, self._editor.name(f"{old.name}_replaced")
        new.type, new.shape = old.type, old.shape
        old.replace_all_uses_with(new, replace_graph_outputs=True)


def operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value and name_of(value)]


def writer(value: ir.Value, *ops: str) -> ir.Node | None:
    """The node that computes the value, if it has one of these operators."""
    node = value.producer()
    return node if node and op_of(node) in ops else None


def only_reader(value: ir.Value, *ops: str) -> ir.Node | None:
    readers = [] if value.is_graph_output() else value.consumers()
    return readers[0] if len(readers) == 1 and op_of(readers[0]) in ops else None


def scalar_of(value: ir.Value) -> float | None:
    """The number that a constant holds, if it holds one."""
    tensor = constant_of(value)
    return float(tensor.numpy().item()) if tensor is not None and tensor.size == 1 else None


def like(value: ir.Value, number: float) -> np.ndarray[Any, Any]:
    """A constant of that value's type."""
    assert value.dtype
    return np.array(number, value.dtype.numpy())


def size_of(value: ir.Value, axis: int) -> int | None:
    """None unless it is fixed and known."""
    size = (
        value.shape[axis] if value.shape and -len(value.shape) <= axis < len(value.shape) else None
    )
    return size if isinstance(size, int) else None


def rank_of(value: ir.Value) -> int | None:
    return None if value.shape is None else len(value.shape)
