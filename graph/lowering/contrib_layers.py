"""ONNX Runtime's fused norms, activations and products."""

import numpy as np
import onnx_ir as ir

from trtq.graph.building import rank_of
from trtq.graph.lowering.writing_out import Results, Unwritable, Writer
from trtq.graph.nodes import constant_of
from trtq.graph.tensors import computed
from trtq.shared.formats.arrays import Array

_EPSILON = 1e-12


def gelu(new: Writer, value: ir.Value, bias: ir.Value | None = None) -> Results:
    return [new("Gelu", new.plus(value, bias))]


def fast_gelu(new: Writer, value: ir.Value, bias: ir.Value | None = None) -> Results:
    return [new("Gelu", new.plus(value, bias), approximate="tanh")]


def quick_gelu(new: Writer, value: ir.Value, *, alpha: float = 1.702) -> Results:
    return [new("Mul", value, new("Sigmoid", new("Mul", value, new.number(alpha, value))))]


def skip_layer_norm(
    new: Writer,
    value: ir.Value,
    skip: ir.Value,
    scale: ir.Value,
    shift: ir.Value | None = None,
    bias: ir.Value | None = None,
    *,
    epsilon: float = _EPSILON,
) -> Results:
    total = new.plus(value, bias, skip)
    result = new("LayerNormalization", total, scale, *filter(None, [shift]), epsilon=epsilon)
    return result, None, None, total


def skip_rms_norm(
    new: Writer,
    value: ir.Value,
    skip: ir.Value,
    scale: ir.Value,
    bias: ir.Value | None = None,
    *,
    epsilon: float = _EPSILON,
) -> Results:
    total = new.plus(value, bias, skip)
    return *rms_norm(new, total, scale, epsilon=epsilon), None, None, total


def rms_norm(
    new: Writer,
    value: ir.Value,
    scale: ir.Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Results:
    if axis not in (-1, (rank_of(value) or 0) - 1):
        raise Unwritable("another axis than the last")
    wide = new("Cast", value, to=ir.DataType.FLOAT)
    mean = new("ReduceMean", new("Mul", wide, wide), [-1])
    normal = new("Div", wide, new("Sqrt", new("Add", mean, np.array(epsilon, np.float32))))
    return [new("Mul", new("CastLike", normal, scale), scale)]


def embed_layer_norm(
    new: Writer,
    tokens: ir.Value,
    segments: ir.Value | None,
    token_table: ir.Value,
    position_table: ir.Value,
    segment_table: ir.Value | None,
    scale: ir.Value,
    shift: ir.Value,
    mask: ir.Value | None = None,
    positions: ir.Value | None = None,
    *,
    epsilon: float = _EPSILON,
    mask_index_type: int = 0,
) -> Results:
    total = new.plus(
        new("Gather", token_table, tokens),
        new("Gather", position_table, positions or new.count_to(new.size(tokens, 1))),
        segments and segment_table and new("Gather", segment_table, segments),
    )
    if lengths := mask and new("ReduceSum", mask, [1], keepdims=0):
        lengths.shape = ir.Shape([None])  # Attention tells the kinds of mask by their rank.
    return new("LayerNormalization", total, scale, shift, epsilon=epsilon), lengths, total


def fused_product(
    new: Writer,
    left: ir.Value,
    right: ir.Value,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Results:
    left, right = (
        new("Einsum", value, equation="...ij->...ji") if transposed else value
        for value, transposed in ((left, transA), (right, transB))
    )
    return [new("MatMul", new("Mul", left, new.number(alpha, left)), right)]


def product_of_few_bits(
    new: Writer,
    value: ir.Value,
    packed: ir.Value,
    scales: ir.Value,
    zeros: ir.Value | None = None,
    groups: ir.Value | None = None,
    bias: ir.Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Results:
    """The weights become floats. TensorRT's 4-bit ones take no zero point, and few block sizes."""
    levels, steps, offsets = (
        constant_of(each) if each else None for each in (packed, scales, zeros)
    )
    if groups or 8 % bits:
        raise Unwritable("g_idx" if groups else f"{bits} bits")
    if levels is None or steps is None or (zeros and offsets is None):
        raise Unwritable("weights that are not constants")
    blocks = -(-K // block_size)

    def unpacked(data: Array) -> Array:
        if data.dtype != np.uint8:
            return data.reshape(N, -1)
        shifted = data.reshape(N, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
        return (shifted & (1 << bits) - 1).reshape(N, -1)

    def weights(data: Array) -> Array:
        zero = 1 << bits - 1 if offsets is None else unpacked(offsets.numpy())[:, :blocks, None]
        centred = unpacked(data).reshape(N, blocks, block_size).astype(np.float32) - zero
        scaled = centred * steps.numpy().reshape(N, blocks, 1)
        return np.ascontiguousarray(scaled.reshape(N, -1)[:, :K].T, steps.dtype.numpy())

    return [new.plus(new("MatMul", value, computed(levels, weights, steps.dtype, (K, N))), bias)]
