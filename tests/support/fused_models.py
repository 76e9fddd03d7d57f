"""Transformers with seeded weights, as ONNX Runtime's optimizer and its model builder write them."""

import numpy as np

from support.models import T, model, value
from support.verification_cases import Graph

MS = {"domain": "com.microsoft"}
CACHE = {"convert_io": ["past*", "present*"], "precision": "fp16"}
TOTAL = "total_sequence_length=past_sequence_length+sequence_length"


def _product(g, x, rows, columns):
    return g.MatMul(x, g.weight(rows, columns, size=rows**-0.5))


def _ones(g, width):
    return g.constant(g.rng.normal(1, 0.1, width))


def encoder(layers=2, heads=2, width=64, words=100):
    g = Graph(0)
    g.inputs += [value(n, T.INT64, ["batch", "length"]) for n in ("input_ids", "attention_mask")]
    ids, mask = (g.Cast(each.name, to=T.INT32) for each in g.inputs)

    def norm():
        return _ones(g, width), g.weight(width)

    tables = g.weight(words, width), g.weight(512, width), ""
    x, lengths = g.EmbedLayerNormalization(ids, "", *tables, *norm(), mask, out=["x", "n"], **MS)
    for _ in range(layers):
        packed = g.weight(width, 3 * width, size=width**-0.5), g.weight(3 * width)
        attended = g.Attention(
            x, *packed, lengths, num_heads=heads, mask_filter_value=-3.4e38, **MS
        )
        mixed = _product(g, attended, width, width)
        x = g.SkipLayerNormalization(mixed, x, *norm(), g.weight(width), **MS)
        hidden = g.BiasGelu(_product(g, x, width, 4 * width), g.weight(4 * width), **MS)
        mixed = _product(g, hidden, 4 * width, width)
        x = g.SkipLayerNormalization(mixed, x, *norm(), g.weight(width), **MS)
    outputs = [value(x, T.FLOAT, ["batch", "length", width])]
    return model(g.nodes, g.inputs, outputs, g.weights, domains=MS.values())


def decoder(layers=2, heads=4, own_heads=2, head=16, hidden=96, words=100):
    g, width = Graph(0), heads * head
    g.inputs += [value("input_ids", T.INT64, ["batch_size", "sequence_length"])]
    g.inputs += [value("attention_mask", T.INT64, ["batch_size", "total_sequence_length"])]
    last = g.Sub(g.ReduceSum("attention_mask", g.ints(1)), g.ints(1))
    total = g.Gather(g.Shape("attention_mask"), g.constant(1, "q"))
    sizes = [g.Cast(each, to=T.INT32) for each in (last, total)]
    turns = np.outer(np.arange(1024), 1e4 ** -np.linspace(0, 1, head // 2))
    tables = g.constant(np.cos(turns)), g.constant(np.sin(turns))
    residual = g.Gather(g.weight(words, width, size=1), "input_ids")
    x, outputs = g.SimplifiedLayerNormalization(residual, _ones(g, width)), []

    def add_and_norm(term, name):
        names = [name, "", "", f"{name}_sum"]
        g.SkipSimplifiedLayerNormalization(residual, term, _ones(g, width), out=names, **MS)
        return names[::3]

    for layer in range(layers):
        past, present = (
            [f"{kind}.{layer}.{part}" for part in ("key", "value")]
            for kind in ("past_key_values", "present")
        )
        for values, names, length in ((g.inputs, past, "past"), (outputs, present, "total")):
            shape = ["batch_size", own_heads, f"{length}_sequence_length", head]
            values += [value(name, T.FLOAT, shape) for name in names]
        parts = [_product(g, x, width, count * head) for count in (heads, own_heads, own_heads)]
        attended, *_ = g.GroupQueryAttention(
            *parts, *past, *sizes, *tables, out=[f"attended{layer}", *present],
            num_heads=heads, kv_num_heads=own_heads, do_rotary=1, **MS,
        )  # fmt: skip
        x, residual = add_and_norm(_product(g, attended, width, width), f"middle{layer}")
        gate, up = (_product(g, x, width, hidden) for _ in range(2))
        gated = g.Mul(g.Mul(gate, g.Sigmoid(gate)), up)
        x, residual = add_and_norm(_product(g, gated, hidden, width), f"end{layer}")
    g.Identity(_product(g, x, width, words), out="logits")
    outputs.insert(0, value("logits", T.FLOAT, ["batch_size", "sequence_length", words]))
    return model(g.nodes, g.inputs, outputs, g.weights, domains=MS.values())
