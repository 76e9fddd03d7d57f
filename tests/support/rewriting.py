"""Small models in the forms that PyTorch's exporters write, and a check of their rewrites."""

import numpy as np
import onnxruntime

from support.converting import Converted
from support.models import T, value
from support.verification_cases import Graph
from trtq.shared.model.rewrites import expanded

LOWEST = float(np.finfo("f").min)


class Rewritten(Converted):
    def __init__(self, proto, *rewrites, precision=None, **recipe):
        super().__init__(proto, precision, batches=[{}], rewrites=expanded(rewrites), **recipe)
        self.ops = [node.op_type for node in self.model.graph.node]

    def assert_same(self, feed, tolerance=2e-5):
        for got, expected in zip(outputs(self.path, feed), outputs(self.source, feed), strict=True):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


def outputs(path, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, feed)


def attention(g, x, heads, width, mask=None, exporter="dynamo"):
    """`mask` is added to the scores."""

    def split():
        product = g.Add(
            g.MatMul(x, g.weight(heads * width, heads * width)), g.weight(heads * width)
        )
        return g.Reshape(product, g.ints(0, 0, heads, width))

    query, key, values = g.Transpose(split(), perm=[0, 2, 1, 3]), split(), split()
    if exporter == "dynamo":
        key = g.Transpose(key, perm=[0, 2, 1, 3])
        shape = g.Shape(key)
        lead, rows, columns = (
            g.Slice(shape, g.ints(a), g.ints(b)) for a, b in [(0, 2), (2, 3), (3, 4)]
        )
        swapped = g.Transpose(
            g.Reshape(key, g.Concat(g.ints(-1), rows, columns, axis=0)), perm=[0, 2, 1]
        )
        key = g.Reshape(swapped, g.Concat(lead, columns, rows, axis=0))
    else:
        key = g.Transpose(key, perm=[0, 2, 3, 1])
    root = g.constant(width**-0.25)
    scores = g.MatMul(g.Mul(query, root), g.Mul(key, root))
    shares = g.Softmax(g.Add(scores, mask) if mask else scores, axis=-1)
    if mask:
        shares = g.Where(g.IsNaN(shares), g.constant(0), shares)
    mixed = g.MatMul(shares, g.Transpose(values, perm=[0, 2, 1, 3]))
    return g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), g.ints(0, 0, -1))


def gelu(g, x):
    error = g.Erf(g.Div(x, g.constant(2**0.5)))
    return g.Mul(g.Mul(x, g.Add(error, g.constant(1))), g.constant(0.5))


def block(g, x, heads, width, **how):
    size = heads * width
    x = g.Add(g.MatMul(attention(g, x, heads, width, **how), g.weight(size, size)), x)
    normal = g.LayerNormalization(x, g.weight(size), g.weight(size))
    hidden = gelu(g, g.Add(g.MatMul(normal, g.weight(size, 4 * size)), g.weight(4 * size)))
    return g.Add(g.MatMul(hidden, g.weight(4 * size, size, size=0.05)), x)


def vision_transformer(seed=0, side=32, heads=2, width=16, exporter="dynamo"):
    """Every rewrite but space_to_depth matches it."""
    g, size = Graph(seed, image=["batch", 3, side, side]), heads * width
    patches = g.Conv(
        "image", g.weight(size, 3, 4, 4), g.weight(size), strides=[4, 4], name="patches"
    )
    x = g.Transpose(g.Reshape(patches, g.ints(0, size, -1)), perm=[0, 2, 1])
    x = block(g, x, heads, width, exporter=exporter)
    g.MatMul(g.Gather(x, g.constant(0, "q"), axis=1), g.weight(size, 10), out="y")
    return g.model(y=(T.FLOAT, ["batch", 10]))


def stem(seed=0, side=32, filters=16):
    """ResNet's first convolution."""
    g = Graph(seed, image=["batch", 3, side, side])
    first = g.Conv("image", g.weight(filters, 3, 7, 7), strides=[2, 2], pads=[3] * 4, name="first")
    g.Relu(first, out="y")
    return g.model(y=(T.FLOAT, ["batch", filters, side // 2, side // 2]))


def with_a_mask(g):
    g.inputs.append(value("mask", T.BOOL, ["batch", 1, "rows", "tokens"]))
    return "mask"
