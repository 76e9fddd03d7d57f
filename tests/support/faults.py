"""Plants faults in small models, and rounds right ones, to count what verification says.

The "engine" is a product whose weights, inputs and scores are rounded to the precision, so no
figure here depends on a GPU.
"""

from collections import Counter

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto as T

from support.verification_cases import Graph
from trtq.shared.verification.accuracy import compare_outputs
from trtq.shared.verification.expected import Expected
from trtq.shared.verification.tolerance import Tolerance
from trtq.workers.runner.onnxruntime.loading import LoadedModel
from trtq.workers.runner.onnxruntime.oracle import Oracle

SCORES = ("plain", "masked", "biased")
KINDS = (*SCORES, "ranked", "class map")
FAULTS = ("changed weight", "swapped channel", "zeroed block", "shifted index")
PRECISIONS = ("fp32", "fp16", "bf16", "int8", "fp8")
FEATURES, BEST = 16, 5


def _model(kind, shape):
    """What follows the scores. Each row is a sample or a pixel, and each column a channel."""
    g = Graph(0, scores=list(shape))
    scores = g.Identity("scores")
    if kind == "ranked":
        g.TopK(scores, g.ints(BEST), out=["best", "y"])
        return g.model(y=(T.INT64, [shape[0], BEST]))
    if kind == "class map":
        g.ArgMax(scores, axis=1, keepdims=0, out="y")
        return g.model(y=(T.INT64, [shape[0]]))
    g.Identity(scores, out="y")
    return g.model(y=(T.FLOAT, list(shape)))


def _added(kind, shape, size, rng):
    """A bias of 3 to 15 times the scores' size, or a mask on one value to nine in ten."""
    if kind == "biased":
        return np.float32(rng.choice([-1, 1]) * rng.uniform(3, 15) * size)
    mask = np.zeros(shape, "f")
    if kind == "masked":
        counts = [1, 10, mask.size // 2, mask.size * 9 // 10]
        count = rng.choice(counts if mask.size > 1000 else counts[:2])
        level = rng.choice([-30, -100, -1e4, -1e9, np.finfo("f").min])
        mask.flat[rng.choice(mask.size, count, replace=False)] = level
    return mask


def _rounded(values, precision):
    """A value that is too large for the type stays in FP32, as trtq's conversion leaves it."""
    with np.errstate(over="ignore"):
        narrow = values.astype({"fp32": "f", "bf16": ml_dtypes.bfloat16}.get(precision, "e"))
    return np.where(np.isfinite(narrow), narrow, values).astype("f")


def _quantized(values, precision):
    if precision == "int8":
        step = np.abs(values).max() / 127
        return (np.rint(values / step) * step).astype("f")
    if precision == "fp8":
        step = np.abs(values).max() / 448
        return ((values / step).astype(ml_dtypes.float8_e4m3fn).astype("f") * step).astype("f")
    return _rounded(values, precision)


def _scores(x, weights, precision):
    # The order of a sum differs between runtimes, which moves even FP32's last bits.
    product = _quantized(x, precision)[:, ::-1] @ _quantized(weights, precision)[::-1]
    return _rounded(product, precision)


def _with_fault(fault, x, weights, precision, rng):
    rows, channels = len(x), weights.shape[1]
    first, second = rng.choice(channels, 2, replace=False)
    height, width = min(16, rows // 2), min(16, channels // 2)
    row, column = rng.integers(rows - height), rng.integers(channels - width)
    weights = weights.copy()
    if fault == "changed weight":
        weights[rng.integers(FEATURES), first] += rng.choice([-4, 4]) * weights.std()
    scores = _scores(x, weights, precision)
    if fault == "swapped channel":
        scores[:, [first, second]] = scores[:, [second, first]]
    if fault == "zeroed block":
        scores[row : row + height, column : column + width] = 0
    if fault == "shifted index":
        scores[row : row + height] = np.roll(scores[row : row + height], 1, axis=1)
    return scores


def count_verdicts(kind, precision, models, folder, shape=(256, 24), repeats=5):
    """Counts (fault, verdict) over seeded models. The fault None is rounding alone."""
    onnx.save(_model(kind, shape), path := folder / "model.onnx")
    loaded, counts = LoadedModel(path, intra_op_num_threads=1), Counter()
    oracle = Oracle(path, Tolerance.of(precision))
    for seed in range(models):
        rng = np.random.default_rng([seed, KINDS.index(kind), *shape])
        x = rng.uniform(-1, 1, (shape[0], FEATURES))
        weights = rng.normal(0, 10 ** rng.uniform(-2, 1), (FEATURES, shape[1]))
        exact = (x @ weights).astype("f")
        added = _added(kind, shape, exact.std(), rng)
        expected = Expected.from_arrays(oracle.expect({"scores": exact + added}).to_arrays())
        for fault in (None, *FAULTS * repeats):
            scores = _rounded(_with_fault(fault, x, weights, precision, rng) + added, precision)
            outputs = loaded.run({"scores": scores})
            counts[fault, compare_outputs(outputs, expected, precision).passed] += 1
    return counts
