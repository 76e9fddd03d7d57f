"""The passes for what a quantizer for CPUs writes: INT32 biases, and Q/DQ nodes in UINT8."""

import numpy as np
import onnx_ir as ir

from trtq.graph.building import Builder, operands, writer
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.nodes import constant_of, nodes_in, op_of
from trtq.graph.tensors import computed

_MIDDLE = 128


def int32_biases(draft: ModelDraft) -> list[ir.Node]:
    editor, changed = Editor(draft.model), []
    for node in _dequantizing(draft):
        arrays = [tensor for value in operands(node) if (tensor := constant_of(value)) is not None]
        if len(arrays) < len(operands(node)) or arrays[0].dtype is not ir.DataType.INT32:
            continue
        levels, scale, *zero = (tensor.numpy() for tensor in arrays)
        if levels.ndim <= 1 or scale.size == 1:
            values = ((levels - sum(zero)) * scale).astype(scale.dtype).reshape(levels.shape)
            new = Builder(editor, node)
            new.replace(node.outputs[0], new("Identity", values))
            changed.append(node)
    return changed


def uint8_pairs(draft: ModelDraft) -> list[ir.Node]:
    """UINT8 around 128 has the same levels as INT8 around 0."""
    editor, changed = Editor(draft.model), []
    for node in filter(_is_around_the_middle, _dequantizing(draft)):
        (levels, scale, _), new = operands(node), Builder(editor, node)
        if (stored := constant_of(levels)) is not None:
            signed = computed(
                stored, lambda array: (array ^ _MIDDLE).view(np.int8), ir.DataType.INT8
            )
            result = new("DequantizeLinear", signed, scale, _zeros(node), **node.attributes)
        elif (first := writer(levels, "QuantizeLinear")) and _is_around_the_middle(first):
            how = {name: each for name, each in first.attributes.items() if name != "output_dtype"}
            pair = new("QuantizeLinear", *operands(first)[:2], _zeros(first), **how)
            result = new("DequantizeLinear", pair, scale, _zeros(node), **node.attributes)
            changed.append(first)
        else:
            continue
        new.replace(node.outputs[0], result)
        changed.append(node)
    return changed


def _dequantizing(draft: ModelDraft) -> list[ir.Node]:
    return [node for node in nodes_in(draft.model.graph) if op_of(node) == "DequantizeLinear"]


def _is_around_the_middle(node: ir.Node) -> bool:
    zero = constant_of(operands(node)[2]) if len(operands(node)) == 3 else None
    return zero is not None and zero.dtype is ir.DataType.UINT8 and (zero.numpy() == _MIDDLE).all()


def _zeros(node: ir.Node) -> np.ndarray[tuple[int, ...], np.dtype[np.int8]]:
    zero = constant_of(operands(node)[2])
    assert zero is not None
    return np.zeros(zero.shape.numpy(), np.int8)
