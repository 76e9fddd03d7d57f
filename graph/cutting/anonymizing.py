"""Replaces a model's names and values, so that it can be shown to others."""

import math

import numpy as np
import onnx_ir as ir

from trtq.graph import operators as ops
from trtq.graph.nodes import all_graphs, all_nodes, defined_in, inputs_at, name_of
from trtq.graph.tensors import holders_in
from trtq.shared.formats.arrays import Array

_MOST_SIZES = 64
"""An integer tensor of up to this many values gives sizes or axes, without which nothing runs."""


class NewNames(dict[str, str]):
    """Gives each name a new one, as it is asked for."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __missing__(self, name: str) -> str:
        self[name] = name and f"{self._prefix}{len(self)}"
        return self[name]


def replace_names(model: ir.Model) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the new names of the tensors, and of the nodes. Operators keep theirs."""
    tensors, nodes, dimensions = NewNames("t"), NewNames("n"), NewNames("d")
    graphs = all_graphs(model)
    values = [value for graph in graphs for value in defined_in(graph)]
    ir.convenience.rename_values(values, [tensors[name_of(value)] for value in values])
    for value in values:
        value.meta.clear()
        if value.shape is not None:
            axes = [
                a if isinstance(a, int) else dimensions[a.value or ""] or None for a in value.shape
            ]
            value.shape = ir.Shape(axes)
    for graph in graphs:
        graph.name = "graph"
    for node in all_nodes(model):
        node.name = nodes[node.name or ""]
    described: list[ir.Graph | ir.Value | ir.Node] = [*graphs, *values, *all_nodes(model)]
    for each in described:
        each.doc_string = None
        each.metadata_props.clear()
    return dict(tensors), dict(nodes)


def replace_weights(model: ir.Model, rng: np.random.Generator) -> None:
    exact = {
        id(value.const_value)
        for node in all_nodes(model)
        for value in inputs_at(node, ops.EXACT_ARGUMENTS.get(node.op_type, ()))
    }

    def replaced(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        sizes = (
            tensor.dtype in (ir.DataType.INT32, ir.DataType.INT64) and tensor.size <= _MOST_SIZES
        )
        if sizes or tensor.size <= 1 or id(tensor) in exact or tensor.dtype is ir.DataType.STRING:
            return tensor
        return ir.Tensor(lookalike(tensor.numpy(), rng))

    for tensor, put in holders_in(model):
        put(replaced(tensor))


def attributes_with_data(model: ir.Model) -> list[str]:
    """Those that may hold what was trained, as in ai.onnx.ml or a plugin. They are not replaced."""
    found = (
        f"{node.op_type}.{each.name}"
        for node in all_nodes(model)
        for each in node.attributes.values()
        if each.type in (ir.AttributeType.FLOATS, ir.AttributeType.STRINGS)
        or (isinstance(each.value, str | tuple) and len(each.value) > _MOST_SIZES)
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
