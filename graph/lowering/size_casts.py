"""The `size_casts` pass: a size no longer passes through FP16, where that holds it exactly.

A converter to FP16 leaves such Casts around a Range, and TensorRT computes no shape in that type.
"""

import onnx_ir as ir

from trtq.graph.building import operands, writer
from trtq.graph.draft import ModelDraft
from trtq.graph.lowering.sizes import Sizes
from trtq.graph.nodes import nodes_in, op_of

_COUNTS_TO = {ir.DataType.FLOAT16: 2048, ir.DataType.BFLOAT16: 256}


def size_casts(draft: ModelDraft) -> list[ir.Node]:
    if not _round_trips(draft):
        return []
    sizes, changed = Sizes(draft), []
    for there, back in _round_trips(draft):
        span = sizes.held_by(source := operands(there)[0])
        if span and max(map(abs, span)) <= _COUNTS_TO[there.attributes["to"].value]:
            back.replace_input_with(0, source)
            changed.append(there)
    return changed


def _round_trips(draft: ModelDraft) -> list[tuple[ir.Node, ir.Node]]:
    casts = (node for node in nodes_in(draft.model.graph) if op_of(node) == "Cast")
    pairs = ((writer(operands(back)[0], "Cast"), back) for back in casts)
    return [
        (there, back)
        for there, back in pairs
        if there and there.attributes["to"].value in _COUNTS_TO
    ]
