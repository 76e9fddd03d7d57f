import numpy as np
import pytest

from support.lowering import MS, Fed
from support.rewriting import Rewritten
from trtq.graph.errors import NothingToLower


def draw(g, *bounds):
    return [int(g.rng.integers(1, bound + 1)) for bound in bounds]


def key_mask(g, kind, batch, rows, keys):
    lengths = g.rng.integers(1, keys + 1, batch)
    flags = np.arange(keys) < lengths[:, None]
    masks = [lengths, flags, np.repeat(flags[:, None], rows, 1)]
    return g.given(masks[kind], "i") if kind < 3 else ""


@pytest.mark.parametrize("seed", range(8))
def test_attention_with_any_mask_and_a_cache(seed):
    g = Fed(seed)
    batch, rows, heads, width = draw(g, 3, 4, 3, 5)
    size, before, cached = heads * width, 3 * (seed >= 4), seed >= 4
    inputs = [g.normal(batch, rows, 6, dynamic=(0, 1)), g.weight(6, 3 * size), g.weight(3 * size)]
    inputs += [key_mask(g, seed % 4, batch, rows, before + rows)]
    inputs += [g.normal(2, batch, heads, before, width)] if cached else []
    outputs = ["y", "present"][: 1 + cached]
    g.Attention(*inputs, out=outputs, num_heads=heads, unidirectional=int(cached), **MS)
    g.lowered(*outputs)


@pytest.mark.parametrize("seed", range(8))
def test_multi_head_attention(seed):
    g = Fed(seed)
    batch, rows, keys, heads, width = draw(g, 3, 4, 5, 3, 5)
    size, by_head = heads * width, seed >= 6
    shape = (batch, heads, keys, width) if by_head else (batch, keys, size)
    inputs = [g.normal(batch, rows, size, dynamic=(0, 1)), g.normal(*shape), g.normal(*shape)]
    inputs += [g.weight(3 * size) if seed % 2 else "", key_mask(g, seed % 4, batch, rows, keys)]
    inputs += [g.normal(1, heads, rows, keys)]
    g.MultiHeadAttention(*inputs, out="y", num_heads=heads, scale=0.3 * (seed % 3), **MS)
    g.lowered("y")


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("step", ["prompt", "more tokens", "ragged rows"])
def test_group_query_attention(step, seed):
    """A cache may have more room than its rows fill, and they need not have one length."""
    g = Fed(seed)
    batch, rows, own, group = draw(g, 3, 4, 2, 3)
    batch, rows = (1 if step == "more tokens" else batch), (1 if step == "ragged rows" else rows)
    heads, width, spare = own * group, 32, seed % 3 == 0
    before = g.rng.integers(1, 6, batch) * (step != "prompt")
    total = int(before.max()) + rows
    room = total + 3 if spare else int(before.max())
    parts = [(heads + 2 * own)] if seed % 2 else [heads, own, own]
    inputs = [g.normal(batch, rows, count * width, dynamic=(0, 1)) for count in parts]
    inputs += [""] * (3 - len(inputs))
    inputs += [g.normal(batch, own, room, width, dynamic=(0, 2)) for _ in "kv"]
    inputs += [g.given(before + rows - 1, "i", dynamic=(0,)), g.constant(total, "i")]
    how = {"softcap": 2.0} if seed % 5 == 0 else {"local_window_size": 2} if seed % 5 == 1 else {}
    if seed % 4:
        turns = g.rng.uniform(0, 6, (16, int(g.rng.choice([8, 16]))))
        inputs += [g.constant(np.cos(turns)), g.constant(np.sin(turns))]
        how |= {"do_rotary": 1, "rotary_interleaved": seed // 2 % 2}
    outputs = ["y", "keys", "values"]
    g.GroupQueryAttention(*inputs, out=outputs, num_heads=heads, kv_num_heads=own, **how, **MS)
    g.lowered(*outputs)


@pytest.mark.parametrize("seed", range(4))
def test_rotary_embedding(seed):
    g = Fed(seed)
    turns = g.rng.uniform(0, 6, (9, 4))
    value = g.normal(2, 3, 16) if seed % 2 else g.normal(2, 2, 3, 8)
    positions = g.given([2] if seed < 2 else g.rng.integers(9, size=(2, 3)), "q")
    tables = g.constant(np.cos(turns)), g.constant(np.sin(turns))
    g.RotaryEmbedding(value, positions, *tables, out="y", interleaved=seed % 3 % 2, **MS)
    g.lowered("y")


def test_norms_activations_and_products():
    g = Fed(0)
    ids, mask = g.given([[3, 1, 4], [1, 5, 2]], "i"), g.given([[1, 1, 0], [1, 1, 1]], "i")
    tables = g.weight(6, 8), g.weight(5, 8), g.weight(2, 8)
    x, lengths = g.EmbedLayerNormalization(
        ids, mask, *tables, g.weight(8), g.weight(8), mask, out=["x", "lengths"], **MS
    )
    attended = g.Attention(x, g.weight(8, 24), g.weight(24), lengths, num_heads=2, **MS)
    x, *_, total = g.SkipLayerNormalization(
        attended, x, g.weight(8), g.weight(8), g.weight(8), out=["normal", "", "", "sum"], **MS
    )
    x = g.FastGelu(g.BiasGelu(g.Gelu(x, **MS), g.weight(8), **MS), g.weight(8), **MS)
    x = g.SkipSimplifiedLayerNormalization(g.QuickGelu(x, **MS), total, g.weight(8), **MS)
    x = g.SimplifiedLayerNormalization(x, g.weight(8), epsilon=0.1)
    g.FusedMatMul(g.FusedMatMul(x, x, transB=1, alpha=0.5, **MS), x, transA=1, out="y", **MS)
    assert len(g.lowered("y").record.passes["contrib_operators"]) == len(g.nodes)


@pytest.mark.parametrize("seed", range(6))
def test_weights_of_few_bits(seed):
    g = Fed(seed)
    inner, columns = draw(g, 70, 5)
    bits, blocks = [4, 8][seed % 2], -(-inner // 16)
    levels = g.constant(g.rng.integers(256, size=(columns, blocks, 2 * bits)), "B")
    zeros = g.constant(g.rng.integers(256, size=columns * -(-blocks * bits // 8)), "B")
    inputs = [g.normal(2, inner), levels, g.weight(columns * blocks, size=0.01), zeros][
        : 3 + seed // 3
    ]
    g.MatMulNBits(*inputs, out="y", K=inner, N=columns, bits=bits, block_size=16, **MS)
    assert list(g.lowered("y").record.lowered) == ["unpacked_weights"]


@pytest.mark.parametrize("unknown", [{"do_rotary": 1}, {"out": ["y", "", "scores"]}])
def test_a_node_with_a_feature_that_is_not_written_out_is_left(unknown):
    g = Fed(0)
    how = {"out": "y", "num_heads": 2} | unknown
    g.Attention(g.normal(1, 2, 8), g.weight(8, 24), g.weight(24), **how, **MS)
    with pytest.raises(NothingToLower):
        Rewritten(g.proto("y", *["scores"] * ("out" in unknown)), lower=True)


def test_a_rank_that_another_such_operator_hides_is_found_first():
    g = Fed(0)
    value, tables = g.QuickGelu(g.normal(1, 2, 4, 8), **MS), (g.weight(9, 4), g.weight(9, 4))
    g.RotaryEmbedding(value, g.given([[0, 1, 2, 3]], "q"), *tables, out="y", **MS)
    g.lowered("y")


def test_one_mask_of_lengths_serves_keys_of_two_lengths():
    g = Fed(0)
    query, lengths = g.normal(2, 4, 16), g.given([1, 1], "i")
    for output, key in (("y", g.normal(2, 1, 16)), ("z", g.normal(2, 5, 16))):
        g.MultiHeadAttention(query, key, key, "", lengths, out=output, num_heads=2, **MS)
    g.lowered("y", "z")


def test_a_prompt_whose_rows_are_padded():
    g = Fed(0)
    inputs = [g.normal(2, 4, 64), *(g.normal(2, 4, 32) for _ in "kv"), "", ""]
    inputs += [g.given([3, 1], "i"), g.constant(4, "i")]
    g.GroupQueryAttention(*inputs, out=["y", "k", "v"], num_heads=4, kv_num_heads=2, **MS)
    g.lowered("y")
