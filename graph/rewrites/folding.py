"""The `fold` pass: fixes the sizes that never vary, and computes now what follows from them.

It leaves weights as they are, whatever their values, so that a refit arrives at the same graph.
"""

from math import prod

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trtq.graph import operators as ops
from trtq.graph.building import Builder, operands, writer
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.nodes import constant_of, name_of, op_of
from trtq.graph.precision.opsets import raise_to
from trtq.graph.tensors import SMALL, is_large
from trtq.shared.formats.onnx.outline import NO_NAMES

_NEVER = ops.RANDOM | ops.QUANTIZING
_FOR_REWRITES = 14
"""From this opset on, ONNX infers a Reshape's result from a computed shape."""


def fold(draft: ModelDraft) -> list[ir.Node]:
    fix_sizes(draft)
    model = draft.model
    before = list(model.graph)
    # ONNX's inference follows named sizes through Shape and Concat. The folder computes the rest.
    changed = True
    while changed:
        infer_types(model, follow_sizes=True)
        changed = fold_once(model)
        editor = Editor(model)
        changed |= sum(_as_one_transpose(editor, node) for node in list(model.graph)) > 0
        RemoveUnusedNodesPass()(model)
        model.graph.sort()
    return [node for node in before if node.graph is None and op_of(node) != "Constant"]


def _stated(size: int | ir.SymbolicDim) -> int | ir.SymbolicDim | None:
    """None for a placeholder such as -1 or "?", which ONNX's tools would take for a size or name."""
    is_placeholder = size < 0 if isinstance(size, int) else size.value in NO_NAMES
    return None if is_placeholder else size


def fix_sizes(draft: ModelDraft) -> None:
    raise_to(draft, _FOR_REWRITES)
    for value in draft.model.graph.inputs:
        if value.shape:
            sizes = draft.recipe.fixed_sizes.get(name_of(value)) or [None] * len(value.shape)
            pairs = zip(sizes, value.shape, strict=True)
            value.shape = ir.Shape([_stated(old) if new is None else new for new, old in pairs])


def fold_once(model: ir.Model) -> bool:
    """Whether anything changed. The model's types must have been inferred."""
    from onnxscript.optimizer import fold_constants  # It takes a second to import.

    return fold_constants(model, onnx_shape_inference=True, should_fold=_is_small).modified


def _is_small(node: ir.Node) -> bool:
    tensors = [tensor for value in operands(node) if (tensor := constant_of(value)) is not None]
    shapes = [value.shape for value in node.outputs]
    return (
        op_of(node) not in _NEVER
        and not any(map(is_large, tensors))
        and all(s is not None and s.is_static() and prod(s.numpy()) <= SMALL for s in shapes)
    )


def _as_one_transpose(editor: Editor, node: ir.Node) -> bool:
    """Joins a permutation with the one before it, and writes it as a Transpose."""
    if not (outer := _permutation(node)) or not node.outputs[0].uses():
        return False
    source, order = outer
    if (before := source.producer()) and (inner := _permutation(before)):
        source, order = inner[0], [inner[1][axis] for axis in order]
    elif node.op_type == "Transpose" or order == sorted(order):
        return False
    new = Builder(editor, node)
    new.replace(node.outputs[0], new("Transpose", source, perm=order))
    return True


def _permutation(node: ir.Node) -> tuple[ir.Value, list[int]] | None:
    """The value whose axes a node's result has in another order, and that order.

    PyTorch swaps the last two axes of a key by flattening the others, and restoring them afterwards.
    """
    if op_of(node) == "Transpose" and (order := node.attributes.get_ints("perm")):
        return operands(node)[0], list(order)
    if op_of(node) != "Reshape":
        return None
    result = _sizes(node.outputs[0])
    if result and result == _sizes(operands(node)[0]):
        return operands(node)[0], list(range(len(result)))
    swap = writer(operands(node)[0], "Transpose")
    flatten = writer(operands(swap)[0], "Reshape") if swap else None
    if not (swap and flatten and list(swap.attributes.get_ints("perm", ())) == [0, 2, 1]):
        return None
    source = operands(flatten)[0]
    whole, flat = _sizes(source), list(flatten.outputs[0].shape or ())
    if len(whole) < 3 or flat[1:] != whole[-2:] or result != [*whole[:-2], whole[-1], whole[-2]]:
        return None
    *others, rows, columns = range(len(whole))
    return source, [*others, columns, rows]


def _sizes(value: ir.Value) -> list[int | ir.SymbolicDim]:
    """Empty unless each has a number or a name, by which it can be compared."""
    return [] if value.shape is None or value.shape.has_unknown_dim() else list(value.shape)
