"""Finds the constants that a 16-bit type cannot hold."""

import numpy as np

from trtq.graph.nodes import floats, name_of, op_of
from trtq.graph.precision.flow import Flow
from trtq.graph.precision.formats import NumberFormat
from trtq.shared.formats.arrays import Array
from trtq.shared.model.conversion import OutOfRange

_MOST_ROUNDING = 0.01


def constants_out_of_range(flow: Flow, to: NumberFormat) -> OutOfRange:
    """A constant is too small if even its largest value fades, as an epsilon of 1e-12 does."""
    tensors = {value: flow.constants[value] for value in floats(flow.constants) if value.uses()}
    for node in flow.nodes:
        if op_of(node) == "ConstantOfShape" and floats(node.outputs):
            tensors[node.outputs[0]] = node.attributes["value"].as_tensor()
    large, small = [], []
    for value, tensor in tensors.items():
        peak = largest_finite(tensor.numpy())
        if peak > to.largest:
            large.append(name_of(value))
        elif abs(float(to.cast(np.array(peak))) - peak) > _MOST_ROUNDING * peak:
            small.append(name_of(value))
    return OutOfRange(large=tuple(large), small=tuple(small))


def largest_finite(values: Array) -> float:
    """The largest magnitude, leaving out NaN and the infinities, which every float type has."""
    peak = float(np.maximum(values.max(initial=0), -values.min(initial=0)))
    return peak if np.isfinite(peak) else largest_finite(values[np.isfinite(values)])
