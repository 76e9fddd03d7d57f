"""The `space_to_depth` pass: ResNet's 7×7 convolution over 3 channels becomes a 4×4 one over 16."""

import onnx_ir as ir

from trtq.graph.building import Builder
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.rewrites.strided import over_few_channels


def space_to_depth(draft: ModelDraft) -> list[ir.Node]:
    infer_types(draft.model, follow_sizes=True)
    editor = Editor(draft.model)
    convs = [conv for conv in over_few_channels(draft.model.graph) if conv.blocks != [1, 1]]
    for conv in convs:
        new = Builder(editor, conv.node)
        result = new("Conv", conv.input_in_blocks(new), conv.weight_in_blocks(), *conv.bias)
        new.replace(conv.node.outputs[0], result)
    return [conv.node for conv in convs]
