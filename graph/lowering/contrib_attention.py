"""ONNX Runtime's attention operators, as its kernels for a CPU compute them."""

from typing import NamedTuple

import onnx_ir as ir

from trtq.graph.building import rank_of, size_of
from trtq.graph.lowering.attending import (
    LAST,
    after,
    angles,
    as_bias,
    attend,
    causal,
    for_each_query_head,
    join_heads,
    rotated,
    split_heads,
)
from trtq.graph.lowering.writing_out import Results, Unwritable, Writer

_FILL = -10_000


def attention(
    new: Writer,
    hidden: ir.Value,
    weights: ir.Value,
    bias: ir.Value | None = None,
    mask: ir.Value | None = None,
    past: ir.Value | None = None,
    scores_bias: ir.Value | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: tuple[int, ...] = (),
    mask_filter_value: float = _FILL,
    scale: float = 0,
    unidirectional: int = 0,
) -> Results:
    """It computes query, key and value itself, and has its cache's keys and values in one tensor."""
    packed = new.plus(new("MatMul", hidden, weights), bias)
    query, key, value = new.split(packed, qkv_hidden_sizes or 3, axis=2)
    past_key, past_value = (past and new("Gather", past, half) for half in (0, 1))
    found = multi_head_attention(
        *(new, query, key, value, None, mask, scores_bias, past_key, past_value),
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )
    present = [new("Unsqueeze", each, [0]) for each in found[1:] if each]
    return found[0], new("Concat", *present, axis=0)


def multi_head_attention(
    new: Writer,
    query: ir.Value,
    key: ir.Value,
    value: ir.Value,
    bias: ir.Value | None = None,
    mask: ir.Value | None = None,
    scores_bias: ir.Value | None = None,
    past_key: ir.Value | None = None,
    past_value: ir.Value | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = _FILL,
    scale: float = 0,
    unidirectional: int = 0,
) -> Results:
    if mask and rank_of(mask) not in (1, 2, 3):
        raise Unwritable("a mask that is not known to have 1 to 3 axes")
    parts = [query, key, value]
    # Cross-attention may bring its keys and values by head, with their biases added.
    has_heads = rank_of(key) == 4
    width = new.size(query, 2)
    for at in range(1 if has_heads else 3):
        end = new("Mul", width, at + 1) if at < 2 else [LAST]
        own_bias = bias and new("Slice", bias, new("Mul", width, at), end)
        parts[at] = split_heads(new, new.plus(parts[at], own_bias), num_heads)
    query, key, value = parts[0], after(new, past_key, parts[1]), after(new, past_value, parts[2])
    terms = [scores_bias]
    if mask:
        terms += [as_bias(new, _visible(new, mask, key), query, mask_filter_value)]
    if unidirectional:
        terms += [as_bias(new, causal(new, query, past_key), query)]
    return join_heads(new, attend(new, query, key, value, *terms, scale=scale)), key, value


def _visible(new: Writer, mask: ir.Value, key: ir.Value) -> ir.Value:
    """A mask holds each row's length, or a flag for each key, or one for each query and key."""
    mask = new("Cast", given := mask, to=ir.DataType.INT64)
    if rank_of(given) == 1:
        # TensorRT refuses this Reshape for a mask that also holds where each row starts.
        lengths = new("Reshape", mask, new("Concat", new.size(key, 0), [1, 1, 1], axis=0))
        return new("Less", new.count_to(new.size(key, 2)), lengths)
    return new("Greater", new("Unsqueeze", mask, [1, 2] if rank_of(given) == 2 else [1]), 0)


class _Cache(NamedTuple):
    """Where a step's tokens go. Each row's follow its own past, which may not fill the cache."""

    positions: ir.Value
    """Of the new tokens, by batch and token."""
    sources: ir.Value
    """For each place of the new cache, its place in the old one with the new tokens after it."""
    filled: ir.Value
    bias: ir.Value


def _cache(
    new: Writer, key: ir.Value, past: ir.Value, last: ir.Value, total: ir.Value, window: int
) -> _Cache:
    count, room = new.size(key, 2), new.size(past, 2)
    last, total = (new("Cast", each, to=ir.DataType.INT64) for each in (last, total))
    last = new("Reshape", last, [-1, 1, 1, 1])
    before = new("Max", new("Sub", last, new("Sub", count, 1)), 0)
    places = new.count_to(new("Max", room, total))
    steps = new("Add", before, new("Unsqueeze", new.count_to(count), [1]))
    visible = new("LessOrEqual", places, new("Min", steps, last))
    if window >= 0:
        visible = new("And", visible, new("Greater", places, new("Sub", steps, window)))
    offsets = new("Sub", rows := new("Unsqueeze", places, [1]), before)
    own = new("Add", new("Min", offsets, new("Sub", count, 1)), room)
    sources = new("Where", new("Less", offsets, 0), rows, own)
    every = new("Concat", [1], new.size(key, 1), [1], new.size(key, 3), axis=0)
    return _Cache(
        positions=new("Squeeze", steps, [1, 3]),
        sources=new("Expand", sources, every),
        filled=new("Less", offsets, count),
        bias=as_bias(new, visible, key),
    )


def group_query_attention(
    new: Writer,
    query: ir.Value,
    key: ir.Value | None,
    value: ir.Value | None,
    past_key: ir.Value | None,
    past_value: ir.Value | None,
    last: ir.Value,
    total: ir.Value,
    cos: ir.Value | None = None,
    sin: ir.Value | None = None,
    positions: ir.Value | None = None,
    scores_bias: ir.Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
) -> Results:
    """`last` is the position of each row's last token, and `total` the longest row's length."""
    if smooth_softmax > 0:
        raise Unwritable("smooth_softmax")
    if positions:  # ONNX Runtime reads only the first of a prompt's positions.
        raise Unwritable("position_ids")
    heads = num_heads, kv_num_heads, kv_num_heads
    if key and value:
        parts = list(map(split_heads, [new] * 3, (query, key, value), heads))
    else:
        parts = list(new.split(split_heads(new, query, sum(heads)), heads, axis=1))
    query, key, value = parts
    pasts = [past or new("Slice", key, [0], [0], [2]) for past in (past_key, past_value)]
    sizes = pasts[0] if pasts[0].shape is None else tuple(pasts[0].shape)
    cache = new.once(
        (last, total, sizes, local_window_size),
        lambda: _cache(new, parts[1], pasts[0], last, total, local_window_size),
    )
    if do_rotary and cos and sin:
        cos, sin = [angles(new, table, cache.positions) for table in (cos, sin)]
        query, key = (rotated(new, each, cos, sin, rotary_interleaved) for each in (query, key))
    present = []
    for past, own in zip(pasts, (key, value), strict=True):
        placed = new("GatherElements", after(new, past, own), cache.sources, axis=2)
        present.append(new("Where", cache.filled, placed, new.number(0, own)))
    key, value = (for_each_query_head(new, each, num_heads, kv_num_heads) for each in present)
    result = attend(new, query, key, value, cache.bias, scores_bias, scale=scale, softcap=softcap)
    return join_heads(new, result), *present


def rotary_embedding(
    new: Writer,
    value: ir.Value,
    positions: ir.Value,
    cos: ir.Value,
    sin: ir.Value,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1,
) -> Results:
    if scale != 1 or rotary_embedding_dim not in (0, 2 * (size_of(cos, 1) or 0)):
        raise Unwritable("a scale, or a rotary_embedding_dim that its tables do not have")
    if None in map(rank_of, (value, positions)):
        raise Unwritable("inputs of unknown rank")
    if flat := rank_of(value) != 4:
        width = new("Mul", new.size(cos, 1), [2])
        heads = [[num_heads, -1]] if num_heads else [[-1], width]
        shape = new("Concat", [0, 0], *heads, axis=0)
        value = new("Transpose", new("Reshape", value, shape), perm=[0, 2, 1, 3])
    if rank_of(positions) in (0, 1):  # It is that of the first token.
        steps = new("Add", positions, new.count_to(new.size(value, 2)))
        positions = new("Unsqueeze", steps, [0])
    result = rotated(
        new, value, angles(new, cos, positions), angles(new, sin, positions), interleaved
    )
    return [join_heads(new, result) if flat else result]
