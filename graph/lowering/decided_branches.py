"""The `decided_branches` pass: an If that goes one way at all shapes becomes that branch.

TensorRT builds both branches for all shapes, and refuses one that cannot run at some.
"""

import operator

import numpy as np
import onnx_ir as ir

from trtq.graph.building import operands, writer
from trtq.graph.draft import ModelDraft
from trtq.graph.editing import Editor
from trtq.graph.inference import infer_types
from trtq.graph.lowering.sizes import Sizes
from trtq.graph.nodes import nodes_in, op_of
from trtq.graph.rewrites.folding import fold_once

_COMPARISONS = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}


def decided_branches(draft: ModelDraft) -> list[ir.Node]:
    decided: list[ir.Node] = []
    # The sizes after an If may be known only once it is gone.
    while _branching(draft):
        sizes, editor = Sizes(draft), Editor(draft.model)
        found = {node: _outcome(operands(node)[0], sizes) for node in _branching(draft)}
        for node, outcome in found.items():
            if outcome is not None:
                node.replace_input_with(0, editor.constant("decided", np.array(outcome)))
        infer_types(draft.model)
        fold_once(draft.model)
        draft.model.graph.sort()
        if not (gone := [node for node in found if node.graph is None]):
            break
        decided += gone
    return decided


def _branching(draft: ModelDraft) -> list[ir.Node]:
    return [node for node in nodes_in(draft.model.graph) if op_of(node) == "If"]


def _outcome(condition: ir.Value, sizes: Sizes) -> bool | None:
    """None if it may go either way."""
    if node := writer(condition, "Cast", "Identity", "Not", "Reshape", "Squeeze"):
        inner = _outcome(operands(node)[0], sizes)
        return None if inner is None else inner != (node.op_type == "Not")
    if not (node := writer(condition, *_COMPARISONS)):
        return None
    one, other = map(sizes.held_by, operands(node))
    if not (one and other):
        return None
    least, most = one[0] - other[1], one[1] - other[0]
    differences = {least, most, min(max(least, 0), most)}
    outcomes = {_COMPARISONS[node.op_type](difference, 0) for difference in differences}
    return outcomes.pop() if len(outcomes) == 1 else None
