"""Adds nodes that sum up a tensor in one number, so that a run need not return it whole."""

import numpy as np
import onnx_ir as ir

from trtq.graph.editing import Editor
from trtq.graph.nodes import name_of

WITH_WHERE = 9
"""The first opset that has the operators for it."""


class Meter:
    """Each figure leaves out the places where a tensor is NaN or infinite, as under a mask."""

    def __init__(self, model: ir.Model) -> None:
        self.editor, self._outputs = Editor(model), model.graph.outputs
        self._outputs.clear()
        self._zero, self._infinity = self.number(0), self.number(np.inf)

    def number(self, number: float) -> ir.Value:
        return self.editor.constant("number", np.array(number, np.float32))

    def peak(self, value: ir.Value) -> str:
        """The largest finite magnitude. This returns the name of an output, as `figure` does."""
        size = self.editor.node("Abs", [value])
        return self._reduce("ReduceMax", size, size)

    def figure(self, reduction: str, values: ir.Value, where_finite: ir.Value) -> str:
        return self._reduce(reduction, values, self.editor.node("Abs", [where_finite]))

    def _reduce(self, reduction: str, values: ir.Value, size: ir.Value) -> str:
        finite = self.editor.node("Less", [size, self._infinity])
        counted = self.editor.node("Where", [finite, values, self._zero])
        self._outputs.append(result := self.editor.node(reduction, [counted], keepdims=0))
        return name_of(result)
