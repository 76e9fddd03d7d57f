"""The `tanh_gelu` pass. A GPU has an instruction for tanh, and none for the error function.

The result of one GELU moves by up to 4.7e-4, about one rounding of FP16.
"""

from math import pi, sqrt

import onnx_ir as ir

from trtq.graph.building import Builder, like, only_reader, operands, scalar_of
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.nodes import op_of

# erf(u) is nearly tanh(u * (_LINEAR + _CUBIC * u * u)), which is GELU's usual form for u = x / √2.
_LINEAR = 2 / sqrt(pi)
_CUBIC = 2 * 0.044715 * _LINEAR


def tanh_gelu(draft: ModelDraft) -> list[ir.Node]:
    infer_types(draft.model)
    editor, changed = Editor(draft.model), []
    for node in list(draft.model.graph):
        if op_of(node) == "Gelu" and node.attributes.get_string("approximate") != "tanh":
            node.attributes.add(ir.AttrString("approximate", "tanh"))
        elif op_of(node) == "Erf" and node.outputs[0].dtype and _has_one_added(node.outputs[0]):
            new, [u] = Builder(editor, node), operands(node)
            slope = new("Add", new("Mul", new("Mul", u, u), like(u, _CUBIC)), like(u, _LINEAR))
            new.replace(node.outputs[0], new("Tanh", new("Mul", u, slope)))
        else:
            continue
        changed.append(node)
    return changed


def _has_one_added(value: ir.Value) -> bool:
    add = only_reader(value, "Add")
    return add is not None and 1 in map(scalar_of, operands(add))
