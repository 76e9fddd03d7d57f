"""The `convert_io` pass: chosen inputs and outputs take the narrow type, and lose their Casts."""

import onnx_ir as ir

from trtq.graph.building import operands, writer
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.nodes import op_of
from trtq.graph.operators import MEASURING
from trtq.graph.precision.formats import BF16, FP16, FP32, NumberFormat


def convert_io(draft: ModelDraft) -> list[ir.Node]:
    graph, names = draft.model.graph, draft.recipe.converted_io
    if not names:
        return []
    editor, to = Editor(draft.model), BF16 if draft.recipe.precision == "bf16" else FP16
    changed: list[ir.Node] = []
    for value in (value for value in graph.inputs if value.name in names):
        changed += value.consumers()
        take_narrow(value, to, editor)
    for at, value in enumerate(graph.outputs):
        if value.name in names and (node := value.producer()):
            changed.append(node)
            graph.outputs[at] = _given_narrow(value, to, editor)
    draft.findings["converted_io"] = names
    return changed


def casts_to(node: ir.Node, to: NumberFormat) -> bool:
    return op_of(node) == "Cast" and node.attributes["to"].value == to.code


def take_narrow(value: ir.Value, to: NumberFormat, editor: Editor) -> None:
    """Gives a graph's input the narrow type. Nodes that want it in FP32 get a Cast."""
    value.type, wide = ir.TensorType(to.code), None
    for node, at in list(value.uses()):
        if casts_to(node, to):
            node.op_type = "Identity"
            node.attributes.clear()
        elif op_of(node) not in MEASURING:
            wide = wide or editor.node("Cast", [value], graph=value.graph, to=FP32.code)
            node.replace_input_with(at, wide)


def _given_narrow(value: ir.Value, to: NumberFormat, editor: Editor) -> ir.Value:
    narrow = ir.Value(name=value.name, type=ir.TensorType(to.code), shape=value.shape)
    value.name = editor.name(f"{value.name}_fp32")
    cast = writer(value, "Cast")
    editor.node("Cast", operands(cast) if cast else [value], narrow, to=to.code)
    return narrow
