"""The `sequences` pass: a sequence that is read at constant positions becomes its tensors."""

from itertools import accumulate

import onnx_ir as ir

from trtq.graph.building import Builder, operands, scalar_of, writer
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.nodes import constant_of, nodes_in, op_of
from trtq.graph.precision.opsets import raise_to

_WITH_AXES_AS_INPUTS = 13
_READERS = ("ConcatFromSequence", "SequenceAt")


def sequences(draft: ModelDraft) -> list[ir.Node]:
    if not any(op_of(node) in _READERS for node in nodes_in(draft.model.graph)):
        return []
    raise_to(draft, _WITH_AXES_AS_INPUTS)
    editor, changed = Editor(draft.model), []
    for node in [node for node in nodes_in(draft.model.graph) if op_of(node) in _READERS]:
        new = Builder(editor, node)
        if result := (_element if node.op_type == "SequenceAt" else _joined)(new, node):
            new.replace(node.outputs[0], result)
            changed += [*filter(None, [operands(node)[0].producer()]), node]
    return changed


def _listed(sequence: ir.Value) -> list[ir.Value] | None:
    """The tensors of a sequence that is made by listing them, and by appending to such a list."""
    appended = []
    while (node := writer(sequence, "SequenceInsert")) and len(operands(node)) == 2:
        sequence, last = operands(node)
        appended.append(last)
    start = writer(sequence, "SequenceConstruct", "SequenceEmpty")
    return [*operands(start), *reversed(appended)] if start else None


def _joined(new: Builder, node: ir.Node) -> ir.Value | None:
    tensors, axis = _listed(operands(node)[0]) or [], node.attributes["axis"].as_int()
    if node.attributes.get_int("new_axis"):
        tensors = [new("Unsqueeze", each, [axis]) for each in tensors]
    return new("Concat", *tensors, axis=axis) if tensors else None


def _element(new: Builder, node: ir.Node) -> ir.Value | None:
    sequence, position = operands(node)
    if (number := scalar_of(position)) is None:
        return None
    at = int(number)
    if tensors := _listed(sequence):
        return new("Identity", tensors[at])
    if not (split := writer(sequence, "SplitToSequence")):
        return None
    (whole, *lengths), axis = operands(split), split.attributes.get_int("axis", 0)
    if not lengths:
        return new(
            "Gather", whole, [at] if split.attributes.get_int("keepdims", 1) else at, axis=axis
        )
    # Where pieces have one length, the last ones depend on the axis's size.
    if (tensor := constant_of(lengths[0])) is None or (at < 0 and not tensor.shape):
        return None
    sizes = tensor.numpy().tolist()
    sizes = sizes if tensor.shape else [sizes] * (at + 1)
    end = list(accumulate(sizes))[at]
    return new("Slice", whole, [end - sizes[at]], [end], [axis])
