"""The `patch_matmul` pass: a convolution whose windows do not overlap becomes a matrix product."""

import onnx_ir as ir

from trtq.graph.building import Builder
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.rewrites.strided import over_few_channels
from trtq.graph.tensors import computed


def patch_matmul(draft: ModelDraft) -> list[ir.Node]:
    infer_types(draft.model, follow_sizes=True)
    editor = Editor(draft.model)
    convs = [conv for conv in over_few_channels(draft.model.graph) if conv.blocks == [1, 1]]
    for conv in convs:
        new, weight = Builder(editor, conv.node), conv.weight_in_blocks()
        shape = weight.shape.numpy()[1::-1]
        matrix = computed(weight, lambda kernel: kernel[:, :, 0, 0].T.copy(), weight.dtype, shape)
        patches = new("Transpose", conv.input_in_blocks(new), perm=[0, 2, 3, 1])
        result = new("MatMul", patches, matrix)
        for bias in conv.bias:
            result = new("Add", result, bias)
        new.replace(conv.node.outputs[0], new("Transpose", result, perm=[0, 3, 1, 2]))
    return [conv.node for conv in convs]
