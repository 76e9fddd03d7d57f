"""Models with the traits of today's exports, after public bug reports."""

import numpy as np
from onnx import helper

from support import models
from support.models import T, const, node, value

CONTRIB = "com.microsoft"


def weight(name, *shape, seed=0, dtype="f"):
    return const(name, np.random.default_rng(seed).normal(0, 0.2, shape), dtype)


def ints(name, values):
    return const(name, values, "q")


def floats(name, *shape):
    return value(name, T.FLOAT, shape)


def halves(name, *shape):
    return value(name, T.FLOAT16, shape)


def model(nodes, inputs, outputs, weights=(), opset=18, ir=10, domains=()):
    return models.model(nodes, inputs, outputs, weights, opset, ir, domains)


def tokens(nodes, weights, **options):
    return model(nodes, [floats("x", 2, 8, 32)], [floats("y", 2, 8, 32)], weights, **options)


def attention_fp32():
    """Opset 23's Attention in FP32 has no fused kernel."""
    nodes = [node("Attention", ["q", "k", "v"], ["y"], "attend", is_causal=1)]
    return model(
        nodes, [floats(n, 1, 2, 8, 16) for n in "qkv"], [floats("y", 1, 2, 8, 16)], opset=23, ir=11
    )


def attention_with_cache():
    """Attention takes a past and gives a present."""
    nodes = [
        node(
            "Attention", ["q", "k", "v", "", "past_k", "past_v"], ["y", "all_k", "all_v"], "attend"
        )
    ]
    inputs = [halves(n, 1, 2, 1, 16) for n in "qkv"] + [
        halves(n, 1, 2, 7, 16) for n in ("past_k", "past_v")
    ]
    outputs = [halves("y", 1, 2, 1, 16), halves("all_k", 1, 2, 8, 16), halves("all_v", 1, 2, 8, 16)]
    return model(nodes, inputs, outputs, opset=23, ir=11)


def norm_with_statistics():
    """LayerNormalization names a mean and a deviation that nothing reads."""
    nodes = [
        node("MatMul", ["x", "w"], ["h"]),
        node("LayerNormalization", ["h", "g", "b"], ["y", "mean", "inverse"], "norm"),
    ]
    return tokens(nodes, [weight("w", 32, 32), weight("g", 32), weight("b", 32, seed=1)])


def norm_of_mixed_types():
    """An FP16 LayerNormalization has FP32 weights."""
    nodes = [
        node("MatMul", ["x", "w"], ["h"]),
        node("LayerNormalization", ["h", "g", "b"], ["y"], "norm"),
    ]
    weights = [weight("w", 32, 32, dtype="e"), weight("g", 32), weight("b", 32, seed=1)]
    return model(nodes, [halves("x", 2, 8, 32)], [halves("y", 2, 8, 32)], weights)


def fused_encoder():
    """ONNX Runtime's optimizer fused BiasGelu and SkipLayerNormalization."""
    nodes = [
        node("MatMul", ["x", "up"], ["h"]),
        node("BiasGelu", ["h", "b"], ["a"], "gelu", domain=CONTRIB),
        node("MatMul", ["a", "down"], ["o"]),
        node(
            "SkipLayerNormalization",
            ["o", "x", "g", "b"],
            ["y"],
            "norm",
            domain=CONTRIB,
            epsilon=1e-5,
        ),
    ]
    weights = [
        weight("up", 32, 32),
        weight("down", 32, 32, seed=1),
        weight("g", 32),
        weight("b", 32, seed=2),
    ]
    return tokens(nodes, weights, domains=[CONTRIB])


def simplified_norm():
    """It has ONNX Runtime's own norm in the default domain."""
    nodes = [
        node(
            "SimplifiedLayerNormalization",
            ["x", "g"],
            ["n"],
            "norm",
            axis=-1,
            epsilon=1e-6,
            stash_type=1,
        ),
        node("MatMul", ["n", "w"], ["y"]),
    ]
    return tokens(nodes, [weight("w", 32, 32), weight("g", 32)], domains=[CONTRIB])


def quantized_layer(zero, bias_nodes, bias_weights):
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["q"], "quantize"),
        node("DequantizeLinear", ["q", "scale", "zero"], ["d"], "dequantize"),
        node("DequantizeLinear", ["levels", "w_scale", "w_zero"], ["w"], "weights"),
        *bias_nodes,
        node("Gemm", ["d", "w", "b"], ["y"], "classify", transB=1),
    ]
    levels = const("levels", np.random.default_rng(0).integers(-127, 128, (16, 32)), "b")
    weights = [
        const("scale", 1 / 127),
        zero,
        levels,
        const("w_scale", 0.003),
        const("w_zero", 0, "b"),
        *bias_weights,
    ]
    return model(nodes, [floats("x", 4, 32)], [floats("y", 4, 16)], weights, opset=17, ir=8)


def int32_bias():
    """A symmetric Q/DQ model dequantizes an INT32 bias."""
    nodes = [node("DequantizeLinear", ["b_levels", "b_scale", "b_zero"], ["b"], "bias")]
    levels = const("b_levels", np.arange(-8, 8) * 1000, "i")
    return quantized_layer(
        const("zero", 0, "b"),
        nodes,
        [levels, const("b_scale", [0.003 / 127]), const("b_zero", 0, "i")],
    )


def uint8_activations():
    """Q/DQ in UINT8 around 128."""
    return quantized_layer(const("zero", 128, "B"), [], [weight("b", 16)])


def chunks_as_sequence():
    """SplitToSequence is read only by SequenceAt with constant positions."""
    nodes = [
        node("MatMul", ["x", "w"], ["h"]),
        node("SplitToSequence", ["h", "size"], ["parts"], "chunk", axis=-1),
        node("SequenceAt", ["parts", "first"], ["a"]),
        node("SequenceAt", ["parts", "second"], ["b"]),
        node("Mul", ["a", "b"], ["y"]),
    ]
    return tokens(
        nodes, [weight("w", 32, 64), ints("size", 32), ints("first", 0), ints("second", 1)]
    )


def upsampling():
    """It has a ConvTranspose."""
    nodes = [node("ConvTranspose", ["x", "w"], ["y"], "up", strides=[2, 2])]
    return model(
        nodes, [floats("x", 1, 8, 4, 4)], [floats("y", 1, 8, 8, 8)], [weight("w", 8, 8, 2, 2)]
    )


def size_through_half():
    """A size passes through FP16 on its way to a Range."""
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "first"], ["size"]),
        node("Cast", ["size"], ["wide"], to=T.FLOAT),
        node("Cast", ["wide"], ["narrow"], "narrow", to=T.FLOAT16),
        node("Cast", ["narrow"], ["limit"], "widen", to=T.FLOAT),
        node("Range", ["zero", "limit", "one"], ["steps"]),
        node("Cast", ["steps"], ["grid"], to=T.FLOAT16),
        node("Add", ["x", "grid"], ["y"]),
    ]
    return model(
        nodes,
        [halves("x", "length")],
        [halves("y", "length")],
        [ints("first", 0), const("zero", 0), const("one", 1)],
    )


def squeeze_if_one():
    """An If squeezes an axis only at size 1."""

    def branch(name, op, *more):
        return helper.make_graph(
            [node(op, ["h", *more], [name])], name, [], [value(name, T.FLOAT, None)]
        )

    nodes = [
        node("MatMul", ["x", "w"], ["h"]),
        node("Shape", ["h"], ["shape"]),
        node("Gather", ["shape", "one"], ["size"]),
        node("Equal", ["size", "one"], ["single"]),
        node(
            "If",
            ["single"],
            ["y"],
            "squeeze",
            then_branch=branch("a", "Squeeze", "one"),
            else_branch=branch("b", "Identity"),
        ),
    ]
    weights = [weight("w", 16, 16), ints("one", [1])]
    return model(nodes, [floats("x", 2, "length", 16)], [floats("y", 2, "length", 16)], weights)


def squeeze_without_axes():
    """It has a Squeeze that names no axes."""
    nodes = [node("MatMul", ["x", "w"], ["scores"]), node("Squeeze", ["scores"], ["y"], "squeeze")]
    return model(
        nodes, [floats("x", "batch", 8, 16)], [floats("y", "batch", 8)], [weight("w", 16, 1)]
    )


def einsum_layer():
    """It has a weighted Einsum."""
    return tokens(
        [node("Einsum", ["x", "w"], ["y"], "project", equation="bsh,oh->bso")],
        [weight("w", 32, 32)],
    )


def attention_to_itself():
    """One tensor is Attention's query, key and value, which crashes TensorRT."""
    nodes = [node("Attention", ["x", "x", "x"], ["y"], "attend")]
    return model(nodes, [halves("x", 1, 2, 8, 16)], [halves("y", 1, 2, 8, 16)], opset=23, ir=11)


def batch_of_one():
    """A Reshape fixes the batch at 1."""
    nodes = [
        node("Reshape", ["x", "target"], ["flat"], "flatten"),
        node("MatMul", ["flat", "w"], ["y"]),
    ]
    return model(
        nodes,
        [floats("x", "batch", 4, 8)],
        [floats("y", "batch", 8)],
        [ints("target", [1, 32]), weight("w", 32, 8)],
    )


def rounded_dimension():
    """A dimension is a formula in PyTorch's words for rounding."""
    inputs = [floats("x", 1, "s1"), floats("windows", "CeilToInt(IntTrueDiv(s1, 3))", 4)]
    outputs = [floats("y", 1, "s1"), floats("z", "CeilToInt(IntTrueDiv(s1, 3))", 4)]
    return model([node("Relu", ["x"], ["y"]), node("Relu", ["windows"], ["z"])], inputs, outputs)


def half_export():
    """It is a model that is FP16 already."""
    nodes = [node("MatMul", ["x", "w"], ["y"], "project")]
    return model(
        nodes, [halves("x", 2, 8, 32)], [halves("y", 2, 8, 32)], [weight("w", 32, 32, dtype="e")]
    )


def scan_over_input():
    """A Scan walks an FP32 tensor."""
    steps = [
        node("Add", ["state", "row"], ["sum"]),
        node("Tanh", ["sum"], ["next"]),
        node("Identity", ["next"], ["shown"]),
    ]
    body = helper.make_graph(
        steps,
        "step",
        [floats("state", 8, 32), floats("row", 8, 32)],
        [floats("next", 8, 32), floats("shown", 8, 32)],
    )
    nodes = [node("Scan", ["start", "x"], ["last", "y"], "walk", body=body, num_scan_inputs=1)]
    return tokens(nodes, [const("start", np.zeros((8, 32)))])


_INT8 = {
    "precision": "int8",
    "calibration_data": {"x": np.random.default_rng(0).uniform(-1, 1, (2, 8, 32)).astype("f")},
}
LOWERED = {
    attention_fp32: ("standard_attention", {}),
    attention_with_cache: ("standard_attention", {}),
    attention_to_itself: ("standard_attention", {}),
    norm_with_statistics: ("unread_outputs", {}),
    norm_of_mixed_types: ("mixed_norms", {}),
    fused_encoder: ("contrib_operators", {}),
    simplified_norm: ("contrib_operators", _INT8),
    chunks_as_sequence: ("sequences", {}),
    size_through_half: ("size_casts", {"dim": "length=1:8:16"}),
    squeeze_if_one: ("decided_branches", {"dim": "length=2:4:8"}),
    squeeze_without_axes: ("squeeze_axes", {"dim": "batch=2:4:8"}),
    int32_bias: ("int32_biases", {}),
    uint8_activations: ("uint8_pairs", {}),
}
"""The pass that each needs, and its options."""
NOT_LOWERED = {
    upsampling: {"precision": "bf16"},
    scan_over_input: {"precision": "fp16"},
    rounded_dimension: {"dim": "s1=8:16:32"},
    einsum_layer: _INT8,
    half_export: _INT8,
}
