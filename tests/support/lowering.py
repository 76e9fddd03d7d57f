"""Lowers a model in this process, and holds it to its original on ONNX Runtime."""

import numpy as np
from onnx import helper

from support.models import model
from support.rewriting import Rewritten
from support.verification_cases import Graph

MS = {"domain": "com.microsoft"}


class Fed(Graph):
    """A graph that knows the values of its inputs."""

    def __init__(self, seed):
        super().__init__(seed)
        self.feed = {}

    def given(self, values, dtype="f", dynamic=()):
        name, values = f"x{len(self.feed)}", np.asarray(values, dtype)
        shape = [f"{name}_{at}" if at in dynamic else size for at, size in enumerate(values.shape)]
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        self.feed[name] = values
        return name

    def normal(self, *shape, dynamic=()):
        return self.given(self.rng.normal(size=shape), dynamic=dynamic)

    def proto(self, *outputs, opset=17):
        values = [helper.make_tensor_value_info(name, 1, None) for name in outputs]
        return model(self.nodes, self.inputs, values, self.weights, opset, 10, MS.values())

    def lowered(self, *outputs, opset=17, tolerance=2e-5, **recipe):
        """It has only operators that TensorRT's parser takes, and the original's results."""
        done = Rewritten(self.proto(*outputs, opset=opset), lower=True, **recipe)
        assert not {node.domain for node in done.model.graph.node} - {""}
        done.assert_same(self.feed, tolerance)
        done.tensorrt_output_shape()
        return done
