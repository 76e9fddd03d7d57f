"""The passes that write out ONNX Runtime's own operators, which its ContribOperators.md defines."""

import onnx_ir as ir

from trtq.graph.draft import ModelDraft
from trtq.graph.lowering import contrib_attention, contrib_layers
from trtq.graph.lowering.writing_out import Definition, write_out
from trtq.graph.tidying import PLUGINS

_DEFINITIONS: dict[str, Definition] = {
    "com.microsoft.Attention": contrib_attention.attention,
    "com.microsoft.BiasGelu": contrib_layers.gelu,
    "com.microsoft.EmbedLayerNormalization": contrib_layers.embed_layer_norm,
    "com.microsoft.FastGelu": contrib_layers.fast_gelu,
    "com.microsoft.FusedMatMul": contrib_layers.fused_product,
    "com.microsoft.Gelu": contrib_layers.gelu,
    "com.microsoft.GroupQueryAttention": contrib_attention.group_query_attention,
    "com.microsoft.QuickGelu": contrib_layers.quick_gelu,
    "com.microsoft.SkipLayerNormalization": contrib_layers.skip_layer_norm,
    "com.microsoft.SkipSimplifiedLayerNormalization": contrib_layers.skip_rms_norm,
    f"{PLUGINS}.SimplifiedLayerNormalization": contrib_layers.rms_norm,
}
_BY_RANK: dict[str, Definition] = {
    "com.microsoft.MultiHeadAttention": contrib_attention.multi_head_attention,
    "com.microsoft.RotaryEmbedding": contrib_attention.rotary_embedding,
}
"""These go by the ranks of their inputs, which ONNX infers only once the others are written out."""


def contrib_operators(draft: ModelDraft) -> list[ir.Node]:
    return write_out(draft, _DEFINITIONS) + write_out(draft, _BY_RANK)


def unpacked_weights(draft: ModelDraft) -> list[ir.Node]:
    """A pass of its own, since its note must say that the engine grows."""
    return write_out(draft, {"com.microsoft.MatMulNBits": contrib_layers.product_of_few_bits})
