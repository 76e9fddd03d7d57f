"""Writes a small image classifier with seeded weights: python make_model.py convnet.onnx"""

import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CHANNELS = (3, 32, 64, 128)
CLASSES = 10


def classifier() -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    nodes, weights = [], []

    def weight(name: str, *shape: int) -> str:
        values = rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape)
        weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def apply(op: str, name: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    x = "image"
    for stage in range(1, len(CHANNELS)):
        kernel = weight(f"kernel{stage}", CHANNELS[stage], CHANNELS[stage - 1], 3, 3)
        x = apply("Conv", f"conv{stage}", x, kernel, pads=[1] * 4, strides=[2, 2])
        x = apply("Relu", f"relu{stage}", x)
    x = apply("Flatten", "flatten", apply("GlobalAveragePool", "pool", x))
    apply("Gemm", "logits", x, weight("head", CLASSES, CHANNELS[-1]), transB=1)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 96, 96])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", CLASSES])
    graph = helper.make_graph(nodes, "classifier", [image], [logits], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    onnx.save(classifier(), sys.argv[1])
