"""Puts QuantizeLinear and DequantizeLinear before convolutions and matrix products.

TensorRT takes only symmetric scales, and fuses the pairs into the node that follows them.
"""

import numpy as np
import onnx_ir as ir

from trtq.graph.draft import Recipe
from trtq.graph.editing import Editor
from trtq.graph.nodes import inputs_at, set_constant
from trtq.graph.precision.calibration import Calibration
from trtq.graph.precision.formats import FP8, FP16, FP32, INT8, UINT8, NumberFormat
from trtq.graph.precision.targets import Companion, Operand, Quantizable
from trtq.graph.tensors import computed
from trtq.shared.formats.arrays import Array


class Pairs:
    def __init__(
        self, editor: Editor, found: Calibration, to: NumberFormat, recipe: Recipe
    ) -> None:
        self._editor, self._found, self._to, self._on_cpu = editor, found, to, recipe.on_cpu
        # The fast 8-bit kernels need each output channel's weights side by side in memory. On a
        # toolchain with 8-bit faults, only INT8 is known to be right in that form.
        self._transposes = not (recipe.on_cpu or (recipe.has_8_bit_faults and to is FP8))
        self._activations: dict[tuple[ir.Value, bool], ir.Value] = {}
        self._weights: dict[tuple[ir.Value, int | None], ir.Value] = {}

    def add(self, target: Quantizable, kind: NumberFormat) -> None:
        """`kind` is the type that the node computes in."""
        node, at = target.node, target.weight_at
        activation, weight = inputs_at(node, [1 - at, at])
        node.replace_input_with(1 - at, self._activation(target.activation, activation, kind))
        node.replace_input_with(at, self._weight(target, weight, kind))

    def add_companion(self, companion: Companion, kind: NumberFormat) -> None:
        node, at, operand = companion
        node.replace_input_with(at, self._activation(operand, inputs_at(node, [at])[0], kind))

    def _activation(self, operand: Operand, value: ir.Value, kind: NumberFormat) -> ir.Value:
        editor = self._editor
        if (key := (value, operand.smoothed)) not in self._activations:
            if operand.smoothed:
                factors = kind.cast(self._found.multipliers[operand])
                inputs = [value, editor.constant(f"{value.name}_smoothing", factors)]
                value = editor.node("Mul", inputs, f"{value.name}_smoothed")
            clip = np.array(self._found.clips[operand])
            self._activations[key] = self._pair(value, clip, None, kind)
        return self._activations[key]

    def _weight(self, target: Quantizable, value: ir.Value, kind: NumberFormat) -> ir.Value:
        tensor = self._found.weights[target.weight]
        # One FP8 scale spans a weight's whole range.
        axis = target.channel_axis(len(tensor.shape)) if self._to is INT8 else None
        if self._transposes and target.has_own_matrix and not target.transposed:
            shape = tensor.shape.numpy()[::-1]
            set_constant(value, computed(tensor, lambda w: kind.cast(w.T.copy()), kind.code, shape))
            clip = _peaks(tensor.numpy(), axis)
            rows = self._pair(value, clip, None if axis is None else 0, kind)
            return self._editor.node("Transpose", [rows], f"{value.name}_transposed")
        if (key := (value, axis)) not in self._weights:
            if target.activation.smoothed:
                set_constant(value, computed(tensor, kind.cast, kind.code))
            self._weights[key] = self._pair(value, _peaks(tensor.numpy(), axis), axis, kind)
        return self._weights[key]

    def _pair(self, value: ir.Value, clip: Array, axis: int | None, kind: NumberFormat) -> ir.Value:
        editor, to, name = self._editor, self._to, value.name
        scale = editor.constant(f"{name}_scale", _scales(clip, to, kind))
        narrow_name, result = f"{name}_{to.name}", f"{name}_dequantized"
        if self._on_cpu and to is FP8:
            # The same arithmetic, spelled out: ONNX Runtime drops a Relu before an FP8 pair.
            scaled = editor.node("Div", [value, scale], f"{name}_scaled")
            narrow = editor.node("Cast", [scaled], narrow_name, to=to.code)
            wide = editor.node("Cast", [narrow], f"{narrow.name}_fp32", to=FP32.code)
            return editor.node("Mul", [wide, scale], result)
        # The same 256 levels, unsigned: without VNNI, a CPU's signed products saturate.
        stored, middle = (UINT8, 128) if self._on_cpu else (to, 0)
        zero = editor.constant(f"{name}_zero", stored.cast(np.full(clip.shape, middle)))
        narrow = editor.node("QuantizeLinear", [value, scale, zero], narrow_name, axis=axis)
        return editor.node("DequantizeLinear", [narrow, scale, zero], result, axis=axis)


def _peaks(weight: Array, axis: int | None) -> Array:
    others = tuple(each for each in range(weight.ndim) if each != axis)
    return np.asarray(np.abs(weight).max(others, initial=0, where=np.isfinite(weight)))


def _scales(clip: Array, to: NumberFormat, kind: NumberFormat) -> Array:
    # A channel of zeros can have any scale but zero.
    exact = np.where(clip > 0, clip, clip.max(initial=0) or 1) / to.largest
    limits = np.finfo(kind.dtype)
    subnormal = kind is FP16 and to is INT8
    rounded = kind.cast(np.maximum(exact, limits.smallest_subnormal if subnormal else limits.tiny))
    # A scale that was rounded down would clip the largest values.
    return kind.cast(np.where(rounded < exact, np.nextafter(rounded, limits.max), rounded))
