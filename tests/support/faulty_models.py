"""Models with planted faults, for `repair` and `shrink`."""

import os
from pathlib import Path

import numpy as np
from onnx import TensorProto as T

from support.models import const, value
from support.verification_cases import Graph


def t5_encoder(blocks=6, width=64, heads=4, tokens=16, scaled=None, weights=None):
    """T5's encoder, node for node as PyTorch exports its blocks.

    `scaled` multiplies the output weights of some feed-forward blocks. `weights` are those of a
    checkpoint, and otherwise seeded.
    """
    g, scaled = Graph(0), scaled or {}
    g.inputs.append(value("input_ids", T.INT64, [1, tokens]))

    def weight(name, *shape, size, factor=1):
        if weights is None:
            array = g.rng.normal(float(len(shape) == 1), size, shape)
        else:
            array = weights[f"encoder.{name}.weight"].T
        g.weights.append(const(name, array * factor))
        return name

    def linear(x, name, rows, columns, factor=1, gain=1):
        matrix = weight(name, rows, columns, size=gain * rows**-0.5, factor=factor)
        return g.MatMul(x, matrix, name=f"/{name}/MatMul")

    def norm(x, name):
        mean = g.ReduceMean(g.Pow(x, g.constant(2)), axes=[-1])
        unit = g.Mul(x, g.Div(g.constant(1), g.Sqrt(g.Add(mean, g.constant(1e-6)))))
        return g.Mul(weight(name, width, size=0.1), unit, name=f"/{name}/Mul")

    def attention(x, at):
        def split(part, order, gain=1):
            flat = linear(x, f"{at}.{part}", width, width, gain=gain)
            return g.Transpose(g.Reshape(flat, g.ints(1, tokens, heads, -1)), perm=order)

        query = split("q", [0, 2, 1, 3], gain=(width / heads) ** -0.5)
        shares = g.Softmax(g.Add(g.MatMul(query, split("k", [0, 2, 3, 1])), bias), axis=-1)
        mixed = g.Transpose(g.MatMul(shares, split("v", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        return linear(g.Reshape(mixed, g.ints(1, tokens, width)), f"{at}.o", width, width)

    table = g.rng.normal(0, 1, (256, width)) if weights is None else weights["shared.weight"]
    bias = g.constant(g.rng.normal(0, 1, (1, heads, tokens, tokens)))
    x = g.Gather(g.constant(table), "input_ids", name="/embed")
    for block in range(blocks):
        at = f"block.{block}.layer.0"
        mixed = attention(norm(x, f"{at}.layer_norm"), f"{at}.SelfAttention")
        x = g.Add(x, mixed, name=f"/{at}/Add")
        at = f"block.{block}.layer.1"
        inner = linear(norm(x, f"{at}.layer_norm"), f"{at}.DenseReluDense.wi", width, 4 * width)
        out = linear(
            g.Relu(inner), f"{at}.DenseReluDense.wo", 4 * width, width, scaled.get(block, 1)
        )
        x = g.Add(x, out, name=f"/{at}/Add")
    g.Identity(norm(x, "final_layer_norm"), out="hidden")
    return g.model(hidden=(T.FLOAT, [1, tokens, width]))


def two_faults(width=32, rows=32, layers=4):
    """In FP16, `large` overflows on one branch. On the other, `raise` rounds the signal away."""
    g = Graph(0, x=[rows, width])

    def dense(x, count):
        for _ in range(count):
            x = g.Tanh(g.MatMul(x, g.weight(width, width, size=1.5 * width**-0.5)))
        return x

    large = g.MatMul(dense("x", layers), g.weight(width, width, size=12_000), name="large")
    left = g.Mul(large, g.constant(1 / 8192), name="back")
    raised = g.Add(dense("x", layers), g.constant(4096), name="raise")
    right = g.Sub(raised, g.constant(4096), name="lower")
    g.Neg(left, out="left")
    g.Neg(dense(right, 1), out="right")
    return g.model(left=(T.FLOAT, [rows, width]), right=(T.FLOAT, [rows, width]))


def two_overflows(width=32, rows=32, layers=8):
    """In FP16, `large0` and `large1` overflow. Each is a product, which no fused kernel can spare."""
    g = Graph(0, x=[rows, width])

    def product(x, size=1, name=None):
        return g.MatMul(x, g.weight(width, width, size=size * width**-0.5), name=name)

    ends = []
    for branch in range(2):
        x = "x"
        for _ in range(layers):
            x = g.Tanh(product(x, 1.2))
        ends.append(product(product(x, 70_000, f"large{branch}"), 0.01, f"back{branch}"))
    g.Add(*ends, out="y")
    return g.model(y=(T.FLOAT, [rows, width]))


def with_an_outlier(layers=4, bad=2, spike=3000, width=32, rows=32):
    """In INT8, the product `dense{bad}` fails: one row takes all the levels of its input's scale."""
    g = Graph(0, x=[rows, width])
    x = "x"
    for layer in range(layers):
        if layer == bad:
            x = g.Add(x, g.constant(np.eye(rows, 1) * spike), name="spike")
        x = g.MatMul(x, g.weight(width, width, size=width**-0.5), name=f"dense{layer}")
        x = g.Tanh(x, out="y" if layer == layers - 1 else None)
    return g.model(y=(T.FLOAT, [rows, width]))


def branching(count, faults, seed=0, shape=(1, 4, 8, 8)):
    """`count` nodes in many branches that join at random.

    `faults` maps a position to a function of the graph and a tensor, which adds a node there.
    """
    g = Graph(seed, x=list(shape))
    tensors, unread = ["x"], {"x"}
    while len(g.nodes) < count - 1:
        first, second = (tensors[-1 - g.rng.integers(min(len(tensors), 12))] for _ in range(2))
        if fault := faults.get(len(g.nodes)):
            made = fault(g, first)
        elif g.rng.random() < 0.4:
            made = g.Mean(first, second)
            unread.discard(second)
        else:
            made = getattr(g, g.rng.choice(["Tanh", "Neg", "Relu"]))(first)
        unread = unread - {first} | {made}
        tensors.append(made)
    g.Sum(*sorted(unread), out="y")
    return g.model(y=(T.FLOAT, list(shape)))


def dilated_deconvolution(g, x):
    """TensorRT-RTX parses this and cannot build it. Its error names no node."""
    sizes = {"dilations": [2, 2], "strides": [3, 3], "pads": [9] * 4}
    return g.ConvTranspose(x, g.weight(4, 2, 3, 3), group=2, name="deconvolution", **sizes)


def int8_convolution(g, x):
    """TensorRT-RTX 1.4 cannot build this either, and gives the same error code."""
    scale, zero = g.constant(0.1), g.constant(0, "b")
    weight = g.constant(g.rng.integers(-9, 9, (4, 4, 1, 1)), "b")
    x = g.DequantizeLinear(g.QuantizeLinear(x, scale, zero), scale, zero)
    return g.Conv(x, g.DequantizeLinear(weight, scale, zero), name="convolution")


def fcn(width=2, size=32, classes=3):
    """FCN-ResNet-50's graph, with few channels: 16 bottlenecks, a head, and a computed resize."""
    g = Graph(0, image=[1, 3, size, size])

    def conv(x, before, after, kernel=1, stride=1, dilation=1, name=None):
        weight = g.weight(after, before, kernel, kernel, size=(before * kernel**2) ** -0.5)
        sizes = {"strides": [stride] * 2, "dilations": [dilation] * 2}
        pads = [dilation * (kernel // 2)] * 4
        return g.Conv(x, weight, g.weight(after), pads=pads, name=name, **sizes)

    x, channels = g.Relu(conv("image", 3, width, 7, stride=2)), width
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, (blocks, dilation) in enumerate([(3, 1), (4, 1), (6, 2), (3, 4)]):
        inner = width << stage
        for block in range(blocks):
            stride = 2 if (stage, block) == (1, 0) else 1
            y = g.Relu(conv(g.Relu(conv(x, channels, inner)), inner, inner, 3, stride, dilation))
            y = conv(y, inner, 4 * inner)
            x = g.Relu(g.Add(y, x if block else conv(x, channels, 4 * inner, 1, stride)))
            channels = 4 * inner
    x = conv(g.Relu(conv(x, channels, channels // 4, 3)), channels // 4, classes, name="classify")
    kept = g.Slice(g.Shape(x), g.ints(0), g.ints(2))
    sizes = g.Concat(kept, g.Slice(g.Shape("image"), g.ints(2), g.ints(4)), axis=0)
    g.Resize(x, "", "", sizes, mode="linear", name="resize", out="out")
    return g.model(out=(T.FLOAT, [1, classes, size, size]))


_PLANTED = """
import itertools, os, sys

if "trtq.workers.runner" in sys.orig_argv and "onnxruntime" in sys.orig_argv:
    from trtq.shared.formats.onnx.outline import read_outline
    from trtq.workers.runner.onnxruntime.session import CpuSession

    launch, numbers, has_it = CpuSession.launch, itertools.count(1), {{}}

    def faulty(self):
        if self._path not in has_it:
            nodes = read_outline(self._path).nodes
            made = {{node.outputs[0] for node in nodes if node.op == {first!r}}}
            has_it[self._path] = any(n.op == {second!r} and n.inputs[0] in made for n in nodes)
        launched = launch(self)
        return ({fault}) if has_it[self._path] else launched

    CpuSession.launch = faulty
"""
ON_SOME_LAUNCHES = "launched if next(numbers) % 9 else [{n: a + 1 for n, a in launched[0].items()}]"


def plant(monkeypatch, first, second, fault):
    """No runtime here crashes, or is wrong on some launches. This makes ONNX Runtime's session so,
    in each model where an operator `second` reads from a `first`, as if the two were fused."""
    (folder := Path("site").absolute()).mkdir()
    code = _PLANTED.format(first=first, second=second, fault=fault)
    (folder / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
