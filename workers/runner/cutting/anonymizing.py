"""Replaces a model's names and values, so that it can be shown to others."""

import math
from collections.abc import Iterator

import numpy as np
from onnx import FunctionProto, GraphProto, ModelProto, TensorProto

from trtq.shared.formats.arrays import Array
from trtq.shared.formats.onnx.outline import DTYPES
from trtq.workers.runner.conversion import operators as ops
from trtq.workers.runner.conversion.protos import all_nodes, all_scopes
from trtq.workers.runner.conversion.weights import WeightStore, tensors_in

_MOST_SIZES = 64
"""An integer tensor of up to this many values gives sizes or axes, without which nothing runs."""
_PACKED = {"int4": 2, "uint4": 2, "float4_e2m1fn": 2, "int2": 4, "uint2": 4}
"""Values to a byte."""


class NewNames(dict[str, str]):
    """Gives each name a new one, as it is asked for."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __missing__(self, name: str) -> str:
        self[name] = name and f"{self._prefix}{len(self)}"
        return self[name]


def replace_names(model: ModelProto) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the new names of the tensors, and of the nodes. Operators keep theirs."""
    tensors, nodes, dimensions = NewNames("t"), NewNames("n"), NewNames("d")
    for scope in all_scopes(model):
        _strip(scope)
        values = list(scope.value_info)
        if isinstance(scope, FunctionProto):
            scope.input[:] = [tensors[name] for name in scope.input]
            scope.output[:] = [tensors[name] for name in scope.output]
        else:
            scope.name = "graph"
            scope.ClearField("quantization_annotation")
            values += [*scope.input, *scope.output]
        for value in values:
            value.name = tensors[value.name]
            _strip(value)
            value.type.ClearField("denotation")
            for axis in value.type.tensor_type.shape.dim:
                axis.ClearField("denotation")
                if axis.dim_param:
                    axis.dim_param = dimensions[axis.dim_param]
    for tensor in _all_tensors(model):
        tensor.name = tensors[tensor.name]
        _strip(tensor)
    for node in all_nodes(model):
        node.name = nodes[node.name]
        node.input[:] = [tensors[name] for name in node.input]
        node.output[:] = [tensors[name] for name in node.output]
        _strip(node)
        for attribute in node.attribute:
            attribute.ClearField("doc_string")
    return dict(tensors), dict(nodes)


def _strip(proto: object) -> None:
    """Exporters leave stack traces and module names here."""
    for field in ("doc_string", "metadata_props"):
        proto.ClearField(field)  # type: ignore[attr-defined]


def _all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    yield from tensors_in(model)
    sparse = [
        t for s in all_scopes(model) if isinstance(s, GraphProto) for t in s.sparse_initializer
    ]
    for attribute in (attribute for node in all_nodes(model) for attribute in node.attribute):
        sparse += [attribute.sparse_tensor] * attribute.HasField("sparse_tensor")
    yield from (tensor.values for tensor in sparse)


def replace_weights(model: ModelProto, store: WeightStore, rng: np.random.Generator) -> None:
    exact = {
        node.input[position]
        for node in all_nodes(model)
        for position in ops.EXACT_ARGUMENTS.get(node.op_type, ())
        if position < len(node.input)
    }
    for tensor in _all_tensors(model):
        dtype, dims, code = DTYPES.get(tensor.data_type), list(tensor.dims), tensor.data_type
        size = math.prod(dims)
        sizes = dtype in ("int32", "int64") and size <= _MOST_SIZES
        if sizes or size <= 1 or tensor.name in exact or dtype in (None, "string"):
            continue
        if dtype in _PACKED:
            store.write(tensor, rng.integers(0, 256, -(-size // _PACKED[dtype]), np.uint8), code)
            tensor.dims[:] = dims
        else:
            store.write(tensor, lookalike(store.read(tensor), rng), code)


def attributes_with_data(model: ModelProto) -> list[str]:
    """Those that may hold what was trained, as in ai.onnx.ml or a plugin. They are not replaced."""
    found = (
        f"{node.op_type}.{each.name}"
        for node in all_nodes(model)
        for each in node.attribute
        if each.floats or each.strings or max(len(each.ints), len(each.s)) > _MOST_SIZES
    )
    return list(dict.fromkeys(found))


def lookalike(values: Array, rng: np.random.Generator) -> Array:
    """Random values with about the same mean, spread and range, on which an overflow may depend."""
    if values.dtype.kind == "b":
        return np.asarray(rng.random(values.shape) < round(float(np.mean(values)), 1))
    if values.dtype.kind in "iu":
        low, high = (values.min(), values.max()) if values.size else (0, 0)
        return np.asarray(rng.integers(low, high, values.shape, values.dtype, endpoint=True))
    wide = values.astype(np.float64)
    finite = wide[np.isfinite(wide)]
    if not finite.size:
        return values
    figures = finite.mean(), finite.std(), finite.min(), finite.max()
    # Rounded towards zero, so that they give away no value and stay within the type.
    mean, spread, low, high = map(_two_digits, figures)
    drawn = np.clip(rng.normal(mean, spread, values.shape), low, high)
    return np.where(np.isfinite(wide), drawn, wide).astype(values.dtype)


def _two_digits(value: float) -> float:
    if not (value and math.isfinite(value)):
        return 0
    unit = 10.0 ** (math.floor(math.log10(abs(value))) - 1)
    return math.trunc(value / unit) * unit
