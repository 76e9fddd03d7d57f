"""The `unread_outputs` pass: drops what nothing reads, such as a norm's mean."""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from trtq.graph.draft import ModelDraft
from trtq.graph.nodes import is_standard, nodes_in, op_of

_TAKEN_AS_THEY_ARE = ("GRU", "LSTM", "RNN")
"""Their unread states are no reason to build again."""


def unread_outputs(draft: ModelDraft) -> list[ir.Node]:
    counts = {node: len(node.outputs) for node in nodes_in(draft.model.graph)}
    RemoveUnusedNodesPass()(draft.model)
    return [
        node
        for node, count in counts.items()
        if (len(node.outputs) < count and op_of(node) not in _TAKEN_AS_THEY_ARE)
        or (node.graph is None and (not is_standard(node) or "Sequence" in op_of(node)))
    ]
