"""Adds nodes that sum up a tensor in one number, so that a run need not return it whole."""

import numpy as np
import onnx_ir as ir

from trtq.graph.editing import Editor
from trtq.graph.nodes import name_of

MEASURING_OPSET = 10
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
        """The name of an output with the largest finite magnitude, which is -inf for no values."""
        add = self.editor.node
        # It gives 0 for all that is not above -inf, in a third of the time that Where takes.
        finite = add("ThresholdedRelu", [add("Neg", [add("Abs", [value])])], alpha=-np.inf)
        return self._output(add("Neg", [add("ReduceMin", [finite], keepdims=0)]))

    def figure(self, reduction: str, values: ir.Value, where_finite: ir.Value) -> str:
        add = self.editor.node
        finite = add("Less", [add("Abs", [where_finite]), self._infinity])
        return self._output(
            add(reduction, [add("Where", [finite, values, self._zero])], keepdims=0)
        )

    def _output(self, value: ir.Value) -> str:
        self._outputs.append(value)
        return name_of(value)
