"""The `widen` pass: an FP16 export becomes FP32, which is what calibration and `quantize` take."""

import onnx_ir as ir

from trtq.graph.draft import ModelDraft
from trtq.graph.nodes import constant_of, defined_in, dtype_of, graphs_in, nodes_in, set_constant
from trtq.graph.precision.formats import FP16, FP32
from trtq.graph.tensors import computed


def widen(draft: ModelDraft) -> list[ir.Node]:
    if not draft.recipe.from_fp16:
        return []
    graph = draft.model.graph
    for value in (value for each in graphs_in(graph) for value in defined_in(each)):
        if (tensor := constant_of(value)) is not None and tensor.dtype == FP16.code:
            set_constant(value, computed(tensor, FP32.cast, FP32.code))
        elif dtype_of(value) == FP16.code:
            value.type = ir.TensorType(FP32.code)
    for node in nodes_in(graph):
        for name, each in list(node.attributes.items()):
            if name in ("to", "dtype") and each.value == FP16.code:
                node.attributes.add(ir.AttrInt64(name, FP32.code))
            elif node.op_type == "ConstantOfShape" and each.value.dtype == FP16.code:
                node.attributes.add(ir.AttrTensor(name, computed(each.value, FP32.cast, FP32.code)))
    return list(graph)
