"""The `standard_attention` pass: writes out opset 23's Attention.

TensorRT builds the operator only where it has a fused kernel for the type and the sizes, and never
with a cache.
"""

from functools import partial
from math import inf

import onnx_ir as ir

from trtq.graph.draft import ModelDraft
from trtq.graph.lowering import attending
from trtq.graph.lowering.sizes import Sizes
from trtq.graph.lowering.writing_out import Results, Writer, write_out
from trtq.graph.nodes import dtype_of, nodes_in, op_of


def standard_attention(draft: ModelDraft) -> list[ir.Node]:
    if "Attention" not in map(op_of, nodes_in(draft.model.graph)):
        return []
    return write_out(draft, {"Attention": partial(_attention, Sizes(draft))})


def _attention(
    sizes: Sizes,
    new: Writer,
    query: ir.Value,
    key: ir.Value,
    value: ir.Value,
    mask: ir.Value | None = None,
    past_key: ir.Value | None = None,
    past_value: ir.Value | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    is_causal: int = 0,
    scale: float = 0,
    softcap: float = 0,
    softmax_precision: int = 0,
) -> Results:
    shapes = sizes.of(query), sizes.of(key)
    if flat := len(shapes[0]) == 3 or (not shapes[0] and q_num_heads):
        heads = [q_num_heads, kv_num_heads]
        query = attending.split_heads(new, query, q_num_heads)
        key, value = (attending.split_heads(new, each, kv_num_heads) for each in (key, value))
    else:
        # If these are not known and differ, TensorRT refuses the products.
        heads = [shape[1][0] for shape in shapes if shape and shape[1]]
        heads = heads if len(heads) == 2 else [1, 1]
    present = [attending.after(new, past_key, key), attending.after(new, past_value, value)]
    keys = new.size(present[0], 2)
    visible = [attending.causal(new, query, past_key, keys)] if is_causal else []
    biases = [mask] if mask and dtype_of(mask) is not ir.DataType.BOOL else []
    visible += [mask] if mask and not biases else []
    biases += [attending.as_bias(new, each, query) for each in visible]
    bias = new.plus(*biases) if biases else None
    key, value = (attending.for_each_query_head(new, each, *heads) for each in present)
    result = attending.attend(new, query, key, value, bias, scale=scale, softcap=softcap)
    if mask and bias:  # A row with nothing to attend to gives zeros.
        attends = new("Greater", new("ReduceMax", bias, [-1]), new.number(-inf, query))
        result = new("Where", attends, result, new.number(0, query))
    return attending.join_heads(new, result) if flat else result, *present
