"""Converts a model in this process, and asks ONNX Runtime and TensorRT what they make of it."""

import itertools
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from support.conversion_cases import batches_for
from trtq.graph.draft import Calibrator, Recipe
from trtq.graph.pipeline import run_passes

_numbers = itertools.count()


class Converted:
    def __init__(self, proto, precision, batches=None, method="minmax", **recipe):
        (folder := Path(f"conversion{next(_numbers)}")).mkdir()
        self.source, self.path = folder / "source.onnx", folder / "converted/model.onnx"
        onnx.save(proto, self.source)
        self.batches = batches or batches_for(proto)
        calibrator = Calibrator(lambda: self.batches, method)
        self.record = run_passes(
            self.source, self.path, Recipe(precision, calibrator=calibrator, **recipe)
        )
        self.kept = {why.value: set(names) for why, names in self.record.kept_fp32.items()}
        self.model = onnx.load(self.path)

    def node(self, name):
        return next(node for node in self.model.graph.node if node.name == name)

    def type_of(self, tensor):
        graph = onnx.shape_inference.infer_shapes(self.model).graph
        types = {
            v.name: v.type.tensor_type.elem_type
            for v in (*graph.input, *graph.value_info, *graph.output)
        }
        types |= {weight.name: weight.data_type for weight in graph.initializer}
        return onnx.TensorProto.DataType.Name(types[tensor])

    def error(self, feed=None):
        """The first output's distance from the original's, relative to its size."""
        got, expected = (run(path, feed or self.batches[0]) for path in (self.path, self.source))
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        return np.linalg.norm(got - expected) / np.linalg.norm(expected)

    def tensorrt_output_shape(self):
        """Also shows that TensorRT's parser takes the graph, strongly typed."""
        trt, builder, logger = _tensorrt()
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, logger)
        assert parser.parse_from_file(str(self.path)), parser.get_error(0).desc()
        return tuple(network.get_output(0).shape)


def run(path, feed):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options).run(None, feed)[0]


@cache
def _tensorrt():
    import tensorrt_rtx as trt

    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    return trt, trt.Builder(logger), logger
