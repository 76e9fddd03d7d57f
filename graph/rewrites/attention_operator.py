"""The `attention_operator` pass: attention over four axes becomes opset 23's Attention."""

from math import inf

import onnx_ir as ir

from trtq.graph.building import Builder, operands, rank_of, scalar_of, size_of, writer
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.precision.opsets import raise_to
from trtq.graph.rewrites.attention_blocks import Block, blocks_in
from trtq.graph.rewrites.bounds import bounds_of

_WITH_ATTENTION = 23


def attention_operator(draft: ModelDraft) -> list[ir.Node]:
    infer_types(draft.model, follow_sizes=True)
    if not any(map(_fits, blocks_in(draft.model.graph))):
        return []
    raise_to(draft, _WITH_ATTENTION)
    infer_types(draft.model, follow_sizes=True)
    editor, changed = Editor(draft.model), []
    for block in filter(_fits, blocks_in(draft.model.graph)):
        new = Builder(editor, block.origin)
        key = new("Transpose", block.key, perm=[0, 1, 3, 2])
        mask = [_for_every_row(new, block, block.mask)] if block.mask else []
        result = new("Attention", block.query, key, block.value, *mask, scale=block.scale)
        new.replace(block.result, block.with_zeroed_rows(new, result, _WITH_ATTENTION))
        changed.append(block.softmax)
    return changed


def _fits(block: Block) -> bool:
    """The operator broadcasts over neither the batch nor the heads, and takes its scale's root."""
    tensors = block.query, block.key, block.value, block.result
    if block.scale <= 0 or any(rank_of(each) != 4 for each in tensors):
        return False
    # TensorRT's parser wants keys and values of one width.
    if len({size_of(block.key, 2), size_of(block.value, 3)} - {None}) > 1:
        return False
    if block.mask and not _has_a_clear_fill(block.mask):
        return False
    return all(len({size_of(each, axis) for each in tensors}) == 1 for axis in (0, 1))


def _has_a_clear_fill(mask: ir.Value) -> bool:
    """ONNX Runtime's operator reads the lowest float as −∞, and gives other rows for it."""
    assert mask.dtype
    choice = writer(mask, "Where")
    values = {scalar_of(value) for value in operands(choice)[1:]} if choice else set()
    return values == {0, -inf} or bounds_of(mask)[0] > mask.dtype.min / 2


def _for_every_row(new: Builder, block: Block, mask: ir.Value) -> ir.Value:
    """ONNX Runtime takes no mask that is broadcast over rows."""
    sizes = new("Shape", block.query, start=2, end=3), new("Shape", block.key, start=3)
    return new("Expand", mask, new("Concat", [1, 1], *sizes, axis=0))
