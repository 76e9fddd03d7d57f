"""The parts that every attention operator is written out with. Heads are on the second axis."""

from math import inf

import onnx_ir as ir

from trtq.graph.lowering.writing_out import Writer

LAST = 2**62
"""A Slice that ends here takes all the rest."""


def split_heads(new: Writer, value: ir.Value, heads: int) -> ir.Value:
    return new("Transpose", new("Reshape", value, [0, 0, heads, -1]), perm=[0, 2, 1, 3])


def join_heads(new: Writer, value: ir.Value) -> ir.Value:
    return new("Reshape", new("Transpose", value, perm=[0, 2, 1, 3]), [0, 0, -1])


def after(new: Writer, past: ir.Value | None, value: ir.Value) -> ir.Value:
    return new("Concat", past, value, axis=2) if past else value


def for_each_query_head(new: Writer, value: ir.Value, heads: int, own_heads: int) -> ir.Value:
    if heads == own_heads:
        return value
    copies = new("Expand", new("Unsqueeze", value, [2]), [1, 1, heads // own_heads, 1, 1])
    shape = new("Concat", [0, heads], new("Shape", value, start=2), axis=0)
    return new("Reshape", copies, shape)


def as_bias(new: Writer, visible: ir.Value, like: ir.Value, fill: float = -inf) -> ir.Value:
    if fill == -inf:  # For a Where with that fill, TensorRT-RTX adds six kernels.
        return new("Log", new("CastLike", visible, like))
    return new("Where", visible, new.number(0, like), new.number(fill, like))


def causal(
    new: Writer, query: ir.Value, past: ir.Value | None, keys: ir.Value | None = None
) -> ir.Value:
    """Which keys each query sees: the past, and the new ones up to its own.

    With no number of `keys`, TensorRT refuses all but one new key for each query.
    """
    count, before = new.size(query, 2), past and new.size(past, -2)
    steps = new("Unsqueeze", new.plus(new.count_to(count), before), [1])
    return new("LessOrEqual", new.count_to(keys or new.plus(count, before)), steps)


def attend(
    new: Writer,
    query: ir.Value,
    key: ir.Value,
    value: ir.Value,
    *biases: ir.Value | None,
    scale: float,
    softcap: float = 0,
) -> ir.Value:
    """In the form that gets TensorRT's fast kernel. A `scale` of 0 stands for the usual one."""
    if scale:
        factor = new.number(scale, query)
    else:
        width = new("Cast", new("Squeeze", new.size(query, 3), [0]), to=ir.DataType.FLOAT)
        factor = new("CastLike", new("Reciprocal", new("Sqrt", width)), query)
    scores = new("MatMul", new("Mul", query, factor), new("Transpose", key, perm=[0, 1, 3, 2]))
    if softcap:
        cap = new.number(softcap, query)
        scores = new("Mul", new("Tanh", new("Div", scores, cap)), cap)
    if terms := list(filter(None, biases)):
        scores = new("Add", scores, new.plus(*terms))
    return new("MatMul", new("Softmax", scores, axis=-1), value)


def angles(new: Writer, table: ir.Value, positions: ir.Value) -> ir.Value:
    """The rows of a table of cosines or sines, for positions by batch and token."""
    return new.once(
        (table, positions), lambda: new("Unsqueeze", new("Gather", table, positions), [1])
    )


def rotated(
    new: Writer, value: ir.Value, cos: ir.Value, sin: ir.Value, interleaved: int
) -> ir.Value:
    """The rotary embedding. It turns as many pairs of channels as there are angles."""
    half = new.size(cos, -1)
    end = new("Mul", half, [2])
    if interleaved:
        one, other = (new("Slice", value, [at], end, [3], [2]) for at in (0, 1))
    else:
        one, other = new("Slice", value, [0], half, [3]), new("Slice", value, half, end, [3])
    parts = [
        new("Sub", new("Mul", one, cos), new("Mul", other, sin)),
        new("Add", new("Mul", other, cos), new("Mul", one, sin)),
    ]
    if interleaved:
        pairs = new("Concat", *(new("Unsqueeze", part, [4]) for part in parts), axis=4)
        parts = [new("Reshape", pairs, [0, 0, 0, -1])]
    return new("Concat", *parts, new("Slice", value, end, [LAST], [3]), axis=3)
