"""The `raise_opset` pass: goes to an opset whose operators take the new types."""

import onnx_ir as ir
from onnx import ModelProto, defs, helper, version_converter

from trtq.graph.draft import ModelDraft
from trtq.graph.nodes import name_of, nodes_in, op_of, opset_of
from trtq.graph.operators import MEASURING
from trtq.graph.protos import graph_protos, rebuilt
from trtq.shared.model.conversion import QUANTIZED

_OLDEST = 7
"""Before it, operators broadcast by other rules, which TensorRT does not follow."""
_WITH_BF16_AND_CHANNEL_SCALES = 13
_WITH_FP16_SCALES_AND_FP8 = 19
_NEWEST_EVERYWHERE = 22
"""The newest that TensorRT 10.8 and ONNX Runtime 1.22 both read."""
_REPLACED = {"Resize": "Upsample", "ScatterElements": "Scatter"}


def raise_opset(draft: ModelDraft) -> list[ir.Node]:
    precision = draft.recipe.precision
    opset = needed_opset(draft.model, precision)
    if draft.recipe.on_cpu and precision != "fp8":
        # Only casts have the narrow type there, and ONNX Runtime lacks some kernels of opset 22.
        opset = min(opset, _WITH_BF16_AND_CHANNEL_SCALES)
    return raise_to(draft, opset)


def needed_opset(model: ir.Model, precision: str | None) -> int:
    own = opset_of(model)
    if precision in QUANTIZED:
        return max(own, _WITH_FP16_SCALES_AND_FP8)
    if precision != "bf16":
        return max(own, _OLDEST) if precision == "fp16" else own
    least = max(own, _WITH_BF16_AND_CHANNEL_SCALES)
    ops = set(map(op_of, nodes_in(model.graph))) - {"If", "Loop"} - MEASURING
    return max([least, *(_first_with_bf16(op, least) for op in ops)])


def _first_with_bf16(op: str, least: int) -> int:
    for opset in range(least, _NEWEST_EVERYWHERE + 1):
        if defs.has(op, opset):
            constraints = defs.get_schema(op, opset).type_constraints
            if any("tensor(bfloat16)" in each.allowed_type_strs for each in constraints):
                return opset
    return least


def raise_to(draft: ModelDraft, opset: int) -> list[ir.Node]:
    """Returns the nodes that have another form in that opset."""
    old = draft.model
    if opset <= opset_of(old):
        return []

    def convert(proto: ModelProto) -> ModelProto:
        raised = version_converter.convert_version(proto, opset)
        for graph in graph_protos(raised):
            del graph.value_info[:]
        least = helper.find_min_ir_version_for(list(raised.opset_import), ignore_unknown=True)
        raised.ir_version = max(raised.ir_version, least)
        return raised

    draft.model = new = rebuilt(old, convert)
    draft.raised_from = draft.raised_from or opset_of(old)
    new.functions.update(old.functions)
    # The converter replaces a retired operator by a new node, and drops the names.
    for new_op, old_op in _REPLACED.items():
        retired = (node for node in nodes_in(old.graph) if node.op_type == old_op)
        made = (n for n in nodes_in(new.graph) if n.op_type == new_op and not n.doc_string)
        for before, after in zip(retired, made, strict=False):
            after.name, after.outputs[0].name = before.name, before.outputs[0].name
    unchanged = set(map(_form, nodes_in(new.graph)))
    return [node for node in nodes_in(old.graph) if _form(node) not in unchanged]


def _form(node: ir.Node) -> tuple[str, ...]:
    return node.op_type, *map(name_of, (*node.inputs, *node.outputs)), *sorted(node.attributes)
