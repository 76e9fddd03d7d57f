"""The `squeeze_axes` pass: a Squeeze that names no axes gets those that are 1 at all shapes."""

import onnx_ir as ir

from trtq.graph.building import Builder, operands
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.lowering.sizes import Sizes
from trtq.graph.nodes import nodes_in, op_of


def squeeze_axes(draft: ModelDraft) -> list[ir.Node]:
    if not _without_axes(draft):
        return []
    sizes, editor, changed = Sizes(draft), Editor(draft.model), []
    for node in _without_axes(draft):
        spans = sizes.of(source := operands(node)[0])
        # If an axis is 1 at only some shapes, the result has no one rank.
        if spans and all(span and (span == (1, 1) or span[0] > 1) for span in spans):
            new, axes = Builder(editor, node), [at for at, s in enumerate(spans) if s == (1, 1)]
            result = new("Squeeze", source, axes) if axes else new("Identity", source)
            new.replace(node.outputs[0], result)
            changed.append(node)
    return changed


def _without_axes(draft: ModelDraft) -> list[ir.Node]:
    squeezes = (node for node in nodes_in(draft.model.graph) if op_of(node) == "Squeeze")
    return [node for node in squeezes if len(operands(node)) == 1 and not node.attributes]
