"""The `inline` pass. A function has no types of its own, so its calls could not differ in theirs."""

import onnx_ir as ir
from onnx import inliner

from trtq.graph.draft import ModelDraft
from trtq.graph.nodes import nodes_in
from trtq.graph.origins import is_requested, request
from trtq.graph.protos import rebuilt


def inline(draft: ModelDraft) -> list[ir.Node]:
    model = draft.model
    if not (draft.recipe.inline and model.functions):
        return []
    calls = [node for node in nodes_in(model.graph) if node.op_identifier() in model.functions]
    for call in filter(is_requested, calls):
        _call_a_requested_copy(model, call)
    # Unlike onnx-ir's inliner, this one takes a function of another opset than the model's.
    draft.model = rebuilt(model, lambda proto: inliner.inline_local_functions(proto, True))
    return calls


def _call_a_requested_copy(model: ir.Model, call: ir.Node) -> None:
    """Keeping a call in FP32 keeps all that it runs, while other calls of the function narrow."""
    if (function := model.functions.get(call.op_identifier())) is None:
        return
    call.op_type += ".fp32"
    if call.op_identifier() not in model.functions:
        model.functions[call.op_identifier()] = copy = function.clone()
        copy.name = call.op_type
        for node in nodes_in(copy):
            request(node)
            _call_a_requested_copy(model, node)
