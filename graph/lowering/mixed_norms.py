"""The `mixed_norms` pass: a norm whose weights have another type than its input computes in FP32."""

import onnx_ir as ir

from trtq.graph.building import Builder, operands
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.nodes import dtype_of, is_standard, nodes_in


def mixed_norms(draft: ModelDraft) -> list[ir.Node]:
    nodes = nodes_in(draft.model.graph)
    if not (norms := [n for n in nodes if is_standard(n) and n.op_type.endswith("Normalization")]):
        return []
    infer_types(draft.model)
    editor, changed = Editor(draft.model), []
    for node in norms:
        types = list(map(dtype_of, operands(node)))
        if None in types or len(set(types)) == 1 or len(node.outputs) > 1:
            continue
        new = Builder(editor, node)
        wide = [new("Cast", value, to=ir.DataType.FLOAT) for value in operands(node)]
        result = new(node.op_type, *wide, **node.attributes)
        new.replace(node.outputs[0], new("Cast", result, to=dtype_of(node.outputs[0]) or types[0]))
        changed.append(node)
    return changed
