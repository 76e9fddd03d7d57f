import numpy as np
import pytest
from onnx import helper

from support.lowering import Fed
from support.models import T, node, value
from support.rewriting import Rewritten
from trtq.graph.errors import NothingToLower


@pytest.mark.parametrize("seed", range(12))
def test_attention_with_groups_masks_and_a_cache(seed):
    g = Fed(seed)
    batch, rows, own, group, width = g.rng.integers(1, 4, 5).tolist()
    heads, before, flat = own * group, 2 * (seed % 3 == 0), seed % 2
    shapes = [
        (batch, rows, n * width) if flat else (batch, n, rows, width) for n in (heads, own, own)
    ]
    flags = g.rng.random((rows, before + rows)) < 0.7
    flags[:, 0] = True
    masks = [lambda: "", lambda: g.given(flags, "?"), lambda: g.normal(*flags.shape)]
    inputs = [*(g.normal(*shape) for shape in shapes), masks[seed // 4]()]
    inputs += [g.normal(batch, own, before, width) for _ in "kv" if before]
    how = {"q_num_heads": heads, "kv_num_heads": own} if flat else {"softcap": 1.5}
    outputs = ["y", "keys", "values"][: 3 if before else 1]
    g.Attention(*inputs, out=outputs, is_causal=seed // 2 % 2, **how)
    assert "Attention" not in g.lowered(*outputs, opset=23).ops


def test_sequences_that_are_split_listed_or_joined():
    g = Fed(0)
    x = g.normal(5, 6, dynamic=(0,))

    def at(sequence, position):
        return g.SequenceAt(sequence, g.constant(position, "q"))

    appended = g.SequenceInsert(g.SequenceInsert(g.SequenceEmpty(), x), g.Neg(x))
    outputs = [
        at(g.SplitToSequence(x, g.constant(2, "q")), 2),
        at(g.SplitToSequence(x, g.ints(1, 2, 3), axis=1), -2),
        at(g.SplitToSequence(x, keepdims=0), -1),
        at(g.SplitToSequence(x, axis=1), 3),
        at(g.SequenceConstruct(x, g.Abs(x)), 1),
        g.ConcatFromSequence(appended, axis=1, new_axis=1),
    ]
    assert not [op for op in g.lowered(*outputs).ops if "Sequence" in op]


def with_an_if(g, comparison):
    def branch(op):
        return helper.make_graph([node(op, [x], [op])], op, [], [value(op, T.FLOAT, None)])

    x = g.normal(2, 4, dynamic=(1,))
    length = g.Gather(g.Shape(x), g.constant(1, "q"))
    condition = getattr(g, comparison)(length, g.constant(5, "q"))
    g.If(condition, out="y", then_branch=branch("Neg"), else_branch=branch("Abs"))
    return g


def lengths(least, most):
    return [{"x0": (2, least)}, {"x0": (2, most)}]


@pytest.mark.parametrize(
    ("comparison", "ends", "left"), [("Equal", (1, 4), "Abs"), ("LessOrEqual", (2, 5), "Neg")]
)
def test_an_if_that_the_range_decides_becomes_its_branch(comparison, ends, left):
    done = with_an_if(Fed(0), comparison).lowered("y", ends=lengths(*ends))
    assert set(done.ops) - {"Identity"} == {left}


@pytest.mark.parametrize(("comparison", "ends"), [("Equal", (2, 8)), ("Less", (2, 5))])
def test_an_if_that_goes_both_ways_within_the_range_stays(comparison, ends):
    with pytest.raises(NothingToLower):
        Rewritten(with_an_if(Fed(0), comparison).proto("y"), lower=True, ends=lengths(*ends))


def test_a_squeeze_stays_if_an_axis_is_1_at_only_some_shapes():
    g = Fed(0)
    g.Squeeze(g.normal(2, 4, dynamic=(1,)), out="y")
    with pytest.raises(NothingToLower):
        Rewritten(g.proto("y"), lower=True, ends=lengths(1, 4))


def test_a_size_that_fp16_would_round_keeps_its_casts():
    g = Fed(0)
    length = g.Gather(g.Shape(g.normal(2, 4, dynamic=(1,))), g.constant(1, "q"))
    g.Cast(g.Cast(length, to=T.FLOAT16), to=T.FLOAT, out="y")
    assert g.lowered("y", ends=lengths(1, 2048)).record.lowered
    with pytest.raises(NothingToLower):
        Rewritten(g.proto("y"), lower=True, ends=lengths(1, 2049))


def test_uint8_weights_and_an_int32_bias_keep_their_values():
    g = Fed(0)
    scale, middle = g.constant(0.02), g.constant(128, "B")
    x = g.DequantizeLinear(g.QuantizeLinear(g.normal(3, 4), scale, middle), scale, middle)
    levels = g.constant(g.rng.integers(256, size=(4, 5)), "B")
    scales, middles = g.constant(np.linspace(0.01, 0.02, 5)), g.constant([128] * 5, "B")
    bias = g.DequantizeLinear(g.constant(np.arange(5) * 999, "i"), scales, axis=0)
    g.Gemm(x, g.DequantizeLinear(levels, scales, middles, axis=1), bias, out="y")
    assert list(g.lowered("y").record.lowered) == ["int32_biases", "uint8_pairs"]


@pytest.mark.parametrize("kind", ["a ratio of two sizes", "a size as a flag"])
def test_an_if_stays_if_only_the_two_ends_agree(kind):
    def branch(op):
        return helper.make_graph([node(op, [x], [op])], op, [], [value(op, T.FLOAT, None)])

    g = Fed(0)
    x, u = g.normal(4, 4, dynamic=(0,)), g.normal(2, dynamic=(0,))
    if kind == "a ratio of two sizes":
        size = g.Shape(g.Reshape(x, g.Concat(g.ints(-1), g.Shape(u), axis=0)), end=1)
    else:
        size = g.Cast(g.Cast(g.Shape(x, end=1), to=T.BOOL), to=T.INT64)
    same = g.Equal(size, g.ints(4 if "ratio" in kind else 9))
    g.If(same, out="y", then_branch=branch("Neg"), else_branch=branch("Abs"))
    with pytest.raises(NothingToLower):
        Rewritten(g.proto("y"), lower=True, ends=[{x: (n, 4), u: (n,)} for n in (1, 8)])
