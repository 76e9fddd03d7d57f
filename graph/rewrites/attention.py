"""The `attention` pass: one scale, no mask that masks nothing, and nothing between the products
but the mask and the Softmax. In any other form TensorRT takes a slower kernel, or fuses nothing.
"""

import onnx_ir as ir

from trtq.graph.building import Builder, like
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.nodes import opset_of
from trtq.graph.rewrites.attention_blocks import blocks_in


def attention(draft: ModelDraft) -> list[ir.Node]:
    model, changed = draft.model, []
    infer_types(model, follow_sizes=True)
    editor = Editor(model)
    for block in blocks_in(model.graph):
        if block.is_plain:
            continue
        new = Builder(editor, block.origin)
        # Scaled first, the product overflows no sooner than the original's.
        scores = new("MatMul", new("Mul", block.query, like(block.result, block.scale)), block.key)
        if block.mask:
            scores = new("Add", scores, block.mask)
        result = new("MatMul", new("Softmax", scores, axis=-1), block.value)
        new.replace(block.result, block.with_zeroed_rows(new, result, opset_of(model)))
        changed.append(block.softmax)
    return changed
