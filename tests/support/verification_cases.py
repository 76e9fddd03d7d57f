"""Small models whose outputs are hard to judge: choices, masks, infinities, chance, narrow types.

Each takes a seed for its weights, so that another seed gives a model that is really different.
"""

import numpy as np
import onnx
from onnx import TensorProto as T
from onnx import helper

from support.models import const, model, node, value


class Graph:
    """Builds a model from calls such as `g.MatMul("x", g.weight(4, 4))`."""

    def __init__(self, seed, **inputs):
        self.rng, self.nodes, self.weights = np.random.default_rng(seed), [], []
        self.inputs = [value(name, T.FLOAT, shape) for name, shape in inputs.items()]

    def constant(self, values, dtype="f"):
        self.weights.append(const(f"c{len(self.weights)}", values, dtype))
        return self.weights[-1].name

    def ints(self, *values):
        return self.constant(values, "q")

    def weight(self, *shape, size=0.25):
        return self.constant(self.rng.normal(0, size, shape))

    def __getattr__(self, op):
        def add(*inputs, out=None, name=None, **attributes):
            outputs = out or f"{op.lower()}{len(self.nodes)}"
            names = [outputs] if isinstance(outputs, str) else outputs
            self.nodes.append(node(op, inputs, names, name or f"n{len(self.nodes)}", **attributes))
            return outputs

        return add

    def model(self, opset=17, ir=8, **outputs):
        """Each output is given as (type, shape)."""
        values = [value(name, *about) for name, about in outputs.items()]
        return model(self.nodes, self.inputs, values, self.weights, opset, ir)


def _pixel_scores(g, classes):
    return g.Conv("x", g.weight(classes, 3, 3, 3), out="scores", name="score", pads=[1] * 4)


def class_map(seed=0):
    g = Graph(seed, x=[1, 3, 96, 96])
    g.ArgMax(_pixel_scores(g, 21), axis=1, out="y", name="pick")
    return g.model(y=(T.INT64, [1, 1, 96, 96]))


def painted_map(seed=0):
    """No output is an index: the classes are looked up in a palette, where they are sure enough."""
    g = Graph(seed, x=[1, 3, 64, 64])
    scores = _pixel_scores(g, 8)
    colours = g.Gather(g.constant(np.arange(24).reshape(8, 3) ** 2), g.ArgMax(scores, axis=1))
    sure = g.Greater(g.ReduceMax(scores, axes=[1]), g.constant(0.9))
    g.Where(g.Unsqueeze(sure, g.ints(4)), colours, g.constant(-500), out="y")
    return g.model(y=(T.FLOAT, [1, 1, 64, 64, 3]))


def binary_mask(seed=0):
    g = Graph(seed, x=[1, 3, 96, 96])
    mask = g.Cast(g.Greater(g.Sigmoid(_pixel_scores(g, 4)), g.constant(0.5)), to=T.FLOAT, out="y")
    g.ReduceSum(mask, g.ints(2, 3), out="area")
    return g.model(y=(T.FLOAT, [1, 4, 96, 96]), area=(T.FLOAT, [1, 4, 1, 1]))


def rounded_image(seed=0):
    g = Graph(seed, x=[1, 3, 32, 32])
    levels = g.Mul(g.Sigmoid(_pixel_scores(g, 3)), g.constant(255))
    g.Cast(g.Round(levels), to=T.INT32, out="y")
    return g.model(y=(T.INT32, [1, 3, 32, 32]))


def ranking(seed=0, k=500):
    g = Graph(seed, x=[1, 64])
    scores = g.MatMul("x", g.weight(64, 4000), out="scores", name="score")
    g.TopK(scores, g.ints(k), out=["best", "at"], name="rank")
    return g.model(best=(T.FLOAT, [1, k]), at=(T.INT64, [1, k]))


def two_best_classes(seed=0):
    g = Graph(seed, x=[1, 3, 48, 48])
    g.TopK(_pixel_scores(g, 12), g.ints(2), axis=1, out=["best", "y"])
    return g.model(y=(T.INT64, [1, 2, 48, 48]))


def _anchors(g, count, classes):
    """Scores as (1, count, classes), and boxes as (1, count, 4) with their corners in order."""
    features = g.Reshape(g.MatMul("x", g.weight(32, count * 8)), g.ints(1, count, 8))
    scores = g.Sigmoid(g.MatMul(features, g.weight(8, classes, size=0.4)))
    middle = g.Mul(g.Sigmoid(g.MatMul(features, g.weight(8, 2, size=0.6))), g.constant(200))
    half = g.Mul(g.Sigmoid(g.MatMul(features, g.weight(8, 2))), g.constant(40))
    return scores, g.Concat(g.Sub(middle, half), g.Add(middle, half), axis=2)


def _rows(g, table, at, width):
    index = g.Tile(g.Unsqueeze(at, g.ints(2)), g.ints(1, 1, width))
    return g.GatherElements(table, index, axis=1)


def top_boxes(seed=0):
    """A head without NMS: the best anchors, then the best of their classes, as one table."""
    g, classes, k = Graph(seed, x=[1, 32]), 6, 100
    scores, boxes = _anchors(g, 1000, classes)
    _, kept = g.TopK(g.ReduceMax(scores, axes=[2], keepdims=0), g.ints(k), out=["top", "kept"])
    flat = g.Flatten(_rows(g, scores, kept, classes))
    best, at = g.TopK(flat, g.ints(k), out=["best", "at"], name="rank")
    chosen = _rows(g, _rows(g, boxes, kept, 4), g.Div(at, g.ints(classes)), 4)
    g.Concat(chosen, g.Unsqueeze(best, g.ints(2)), axis=2, out="boxes")
    g.Mod(at, g.ints(classes), out="labels")
    return g.model(boxes=(T.FLOAT, [1, k, 5]), labels=(T.INT64, [1, k]))


def suppressed_boxes(seed=0, overlap=0.45):
    g = Graph(seed, x=[1, 32])
    scores, boxes = _anchors(g, 400, 2)
    limits = g.ints(400), g.constant([overlap]), g.constant([0.55])
    kept = g.NonMaxSuppression(boxes, g.Transpose(scores, perm=[0, 2, 1]), *limits, name="nms")
    g.Gather(boxes, g.Gather(kept, g.constant(2, "q"), axis=1), axis=1, out="boxes")
    g.Gather(kept, g.constant(1, "q"), axis=1, out="labels")
    g.Slice(g.Shape(kept), g.ints(0), g.ints(1), out="count")
    return g.model(boxes=(T.FLOAT, [1, "n", 4]), labels=(T.INT64, ["n"]), count=(T.INT64, [1]))


def confident_boxes(seed=0):
    g = Graph(seed, x=[1, 32])
    scores, boxes = _anchors(g, 3000, 1)
    where = g.NonZero(g.Greater(g.Reshape(scores, g.ints(-1)), g.constant(0.55)))
    g.Gather(boxes, g.Squeeze(where, g.ints(0)), axis=1, out="boxes")
    return g.model(boxes=(T.FLOAT, [1, "n", 4]))


def refined_queries(seed=0):
    """The best anchors go through attention, so each row follows from all that were chosen."""
    g = Graph(seed, x=[1, 32])
    features = g.Reshape(g.MatMul("x", g.weight(32, 600 * 16)), g.ints(1, 600, 16))
    scores = g.Flatten(g.MatMul(features, g.weight(16, 1)))
    _, kept = g.TopK(scores, g.ints(150), out=["top", "kept"])
    queries = _rows(g, features, kept, 16)
    looks = g.MatMul(
        g.MatMul(queries, g.weight(16, 16, size=0.03)), g.Transpose(queries, perm=[0, 2, 1])
    )
    g.MatMul(g.Add(queries, g.MatMul(g.Softmax(looks), queries)), g.weight(16, 8), out="y")
    return g.model(y=(T.FLOAT, [1, 150, 8]))


def code_book(seed=0):
    """Each vector is replaced by a code, and a convolution spreads that over its neighbours."""
    g = Graph(seed, x=[1, 3, 48, 48])
    codes = g.Gather(g.weight(16, 4, size=1), g.ArgMin(_pixel_scores(g, 16), axis=1, keepdims=0))
    g.Conv(g.Transpose(codes, perm=[0, 3, 1, 2]), g.weight(3, 4, 3, 3), pads=[1] * 4, out="y")
    return g.model(y=(T.FLOAT, [1, 3, 48, 48]))


def choice_in_branch(seed=0):
    g = Graph(seed, x=[1, 3, 64, 64])
    scores = _pixel_scores(g, 2)

    def branch(op):
        result = value(op, T.INT64, [1, 1, 64, 64])
        return helper.make_graph([node(op, [scores], [op], axis=1)], op, [], [result])

    always = g.Greater(g.Size("x"), g.constant(0, "q"))
    g.If(always, then_branch=branch("ArgMax"), else_branch=branch("ArgMin"), out="y")
    return g.model(y=(T.INT64, [1, 1, 64, 64]))


def masked_logits(seed=0, mask=(-1e9,), size=256):
    g = Graph(seed, x=[1, size])
    raw = g.MatMul("x", g.weight(size, size), out="raw")
    g.Add(raw, g.constant([*mask, *[0] * (size - len(mask))]), out="y")
    return g.model(y=(T.FLOAT, [1, size]))


def banned_token(seed=0):
    return masked_logits(seed, [-np.inf], 16)


def noise(seed=0):
    g = Graph(seed, x=[1, 16])
    mean = g.MatMul("x", g.weight(16, 16), out="mean")
    g.Add(mean, g.RandomNormalLike(mean, name="draw", dtype=T.FLOAT), out="y")
    return g.model(y=(T.FLOAT, [1, 16]), mean=(T.FLOAT, [1, 16]))


def bf16_io(seed=0):
    g = Graph(seed)
    g.inputs = [value("x", T.BFLOAT16, [3, 16])]
    g.Cast(g.MatMul(g.Cast("x", to=T.FLOAT), g.weight(16, 8)), to=T.BFLOAT16, out="y")
    return g.model(y=(T.BFLOAT16, [3, 8]))


def bf16_nodes(seed=0):
    """ONNX Runtime has no kernel for these on a CPU."""
    g, bf16 = Graph(seed), helper.tensor_dtype_to_np_dtype(T.BFLOAT16)
    g.inputs = [value("x", T.BFLOAT16, [3, 16])]
    product = g.MatMul("x", g.constant(g.rng.normal(0, 0.25, (16, 8)), bf16))
    g.Tanh(g.Add(product, g.Constant(value=const("", 0.5, bf16))), out="y")
    return g.model(y=(T.BFLOAT16, [3, 8]))


def quantized_io(seed=0, element_type=T.INT4, takes_it=False):
    """Gives a type of eight or four bits. With `takes_it`, its input has that type too."""
    g, dtype = Graph(seed, x=[4, 32]), helper.tensor_dtype_to_np_dtype(element_type)
    scale, zero, source = g.constant(0.5), g.constant(0, dtype), "x"
    if takes_it:
        g.inputs = [value("x", element_type, [4, 32])]
        moved = g.Reshape(g.Transpose("x"), g.ints(4, 32))
        source = g.DequantizeLinear(moved, scale, zero)
    g.QuantizeLinear(g.MatMul(source, g.weight(32, 16)), scale, zero, out="y")
    return g.model(21, 10, y=(element_type, [4, 16]))


def save(make, folder, **options):
    """Writes the case, and another with other weights. Returns both paths."""
    paths = [folder / f"{make.__name__}{suffix}.onnx" for suffix in ("", "_other")]
    for seed, path in enumerate(paths):
        onnx.save(make(seed, **options), path)
    return paths


def erased_scores(fill, size):
    """Adding 20,000 leaves FP16 no digit for the scores, which stand beside a fill value."""
    g = Graph(0, x=[8, 400])
    offset = g.constant(20000)
    scores = g.Mul(g.Sub(g.Add("x", offset), offset), g.constant(size))
    g.Where(g.constant(np.arange(400) < 20, "?"), scores, g.constant(fill), out="y")
    return g.model(y=(T.FLOAT, [8, 400]))


def biased_classifier(bias):
    g = Graph(0, x=["rows", 32])
    g.Add(g.MatMul("x", g.weight(32, 10, size=0.18)), g.constant(bias), out="y")
    return g.model(y=(T.FLOAT, ["rows", 10]))


def four_products():
    g, tensor = Graph(0, x=["rows", 32]), "x"
    for last in (False, False, False, True):
        tensor = g.MatMul(tensor, g.weight(32, 32, size=0.2), out="y" if last else None)
    return g.model(y=(T.FLOAT, ["rows", 32]))


def frames_up_to_a_length():
    g = Graph(0, x=[5000, 32])
    g.inputs.append(value("input_lengths", T.INT64, [1]))
    valid = g.Less(g.constant(np.arange(5000), "q"), "input_lengths")
    g.MatMul(g.Compress("x", valid, axis=0), g.weight(32, 32), out="y")
    return g.model(y=(T.FLOAT, ["kept", 32]))
