"""Rewrites a graph for the reference where ONNX Runtime has no kernel for a narrow type."""

import onnx
import onnx_ir as ir
from onnx_ir import DataType
from onnx_ir.passes.common import RemoveInitializersFromInputsPass

from trtq.graph.editing import Editor
from trtq.graph.nodes import bodies, constant_of, defined_in, dtype_of, graphs_in
from trtq.graph.protos import from_proto

_HALVES, _FLOAT = (DataType.FLOAT16, DataType.BFLOAT16), DataType.FLOAT
_TINY = [kind for kind in DataType if kind.name.startswith(("FLOAT8", "FLOAT4", "INT4", "UINT4"))]
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "precision", "stash_type", "softmax_precision")
_TAKE_NARROW_TYPES = ("Cast", "CastLike", "Constant", "DequantizeLinear", "QuantizeLinear")


def widen(proto: onnx.ModelProto) -> onnx.ModelProto:
    """FP16 and BF16 become FP32 throughout. FP8 and INT4 do so around nodes that only move them.

    The weights stay as they are stored, behind a Cast, so they need not be loaded. The model's
    functions must have been inlined.
    """
    model = from_proto(onnx.shape_inference.infer_shapes(proto), lambda external: external)
    RemoveInitializersFromInputsPass()(model)
    editor = Editor(model)
    for graph in graphs_in(model.graph):
        for node in list(graph):
            _widen_attributes(node)
            if not (node.op_type in _TAKE_NARROW_TYPES or node.domain or bodies(node)):
                _put_between_casts(node, editor)
        for value in [each for each in defined_in(graph) if dtype_of(each) in _HALVES]:
            wide = value
            if constant_of(value) is not None:
                wide = editor.succeed(value, f"{value.name} (stored)")
                editor.node("Cast", [value], wide, graph=graph, to=_FLOAT)
            wide.type = ir.TensorType(_FLOAT)
    model.graph.sort()
    return ir.to_proto(model)


def _widen_attributes(node: ir.Node) -> None:
    for name, attribute in list(node.attributes.items()):
        if name in _TYPE_ATTRIBUTES and attribute.value in _HALVES:
            node.attributes.add(ir.AttrInt64(name, _FLOAT))
        elif node.op_type == "ConstantOfShape" and attribute.value.dtype in _HALVES:
            node.attributes.add(ir.AttrTensor(name, ir.tensor(attribute.value.numpy().astype("f"))))


def _put_between_casts(node: ir.Node, editor: Editor) -> None:
    tiny = {at: value for at, value in enumerate(node.inputs) if value and dtype_of(value) in _TINY}
    for at, value in tiny.items():
        node.replace_input_with(at, editor.node("Cast", [value], graph=node.graph, to=_FLOAT))
    for value in node.outputs:
        if tiny and dtype_of(value) in _TINY:
            narrow = editor.succeed(value, f"{value.name} (wide)")
            value.type = ir.TensorType(_FLOAT)
            editor.node("Cast", [value], narrow, graph=node.graph, to=narrow.dtype)
