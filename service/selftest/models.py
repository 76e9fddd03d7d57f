"""The self-test's models. They are small, so that a build takes seconds."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, parser

_NONZERO = """
nonzero (float[4, 16] scores) => (int64[2, found] indices) <float threshold = {0.5}> {
    above = Greater(scores, threshold)
    indices = NonZero(above)
}"""


class Samples(NamedTuple):
    classifier: Path
    retrained: Path
    """The classifier's graph with other weights."""
    narrower: Path
    """It shares no layer with the classifier, and so no entry of a timing cache."""
    nonzero: Path
    """The size of its output depends on the input's values."""


def write_samples(folder: Path) -> Samples:
    graphs = (
        _classifier(0, 3, 16),
        _classifier(1, 3, 16),
        _classifier(0, 1, 8),
        parser.parse_graph(_NONZERO),
    )
    paths = [folder / f"{name}.onnx" for name in Samples._fields]
    for graph, path in zip(graphs, paths, strict=True):
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return Samples(*paths)


def _classifier(seed: int, blocks: int, width: int) -> onnx.GraphProto:
    rng = np.random.default_rng(seed)
    nodes, weights, tensor, channels = [], {}, "image", 3
    for block in range(blocks):
        kernel, bias, conv = f"kernel{block}", f"bias{block}", f"conv{block}"
        weights[kernel] = rng.normal(0, (9 * channels) ** -0.5, (width, channels, 3, 3))
        weights[bias] = rng.uniform(0.1, 0.5, width)
        nodes.append(helper.make_node("Conv", [tensor, kernel, bias], [conv], conv, pads=[1] * 4))
        tensor, channels = f"relu{block}", width
        nodes.append(helper.make_node("Relu", [conv], [tensor], tensor))
    weights["head"] = rng.normal(0, 0.25, (width, 10))
    nodes += [
        helper.make_node("GlobalAveragePool", [tensor], ["pooled"], "pool"),
        helper.make_node("Flatten", ["pooled"], ["flat"], "flatten"),
        helper.make_node("MatMul", ["flat", "head"], ["logits"], "classify"),
    ]
    return helper.make_graph(
        nodes,
        "classifier",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 32, 32])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(array.astype("f"), name) for name, array in weights.items()],
    )
