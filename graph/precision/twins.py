"""Measures what narrowing does to each node alone, in one run of the FP32 model.

Beside each node runs a twin, which reads the exact inputs rounded, and rounds its result. So one
fault hides no later one, as it would in the narrow model.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

import onnx_ir as ir

from trtq.graph import operators as ops
from trtq.graph.draft import Recipe
from trtq.graph.inference import forget_types
from trtq.graph.nodes import bodies, floats, inputs_at, is_float, name_of, op_of
from trtq.graph.precision.flow import Flow
from trtq.graph.precision.formats import FP32, NumberFormat
from trtq.graph.precision.fp32_nodes import narrowed_positions
from trtq.graph.precision.measuring import Meter
from trtq.graph.precision.pairs import Pairs
from trtq.graph.precision.quantizing import EightBits
from trtq.graph.precision.targets import Quantizable
from trtq.shared.formats.arrays import Array

LOST = 1.0
"""The error of a result that has nothing in common with the exact one, or is not finite."""
_TINY = 1e-30
_NO_TWIN = ops.RANDOM | {"Unique"}
"""A twin's result could not be set against theirs."""


class Twins:
    """`model` has the twins. Each follows its node, so that a tensor is freed once it is measured."""

    def __init__(
        self, flow: Flow, rounded: Collection[ir.Node], to: NumberFormat, eight: EightBits | None
    ) -> None:
        self.model = flow.model.clone()
        self.peaks: dict[str, float] = {}
        """The largest finite magnitude of each float tensor in the main graph."""
        self.errors: dict[ir.Node, float] = defaultdict(float)
        """For each node with a twin, the largest relative error on any batch."""
        self._meter, self._to = Meter(self.model), to
        self._editor, self._tiny = self._meter.editor, self._meter.number(_TINY)
        self._rounded: dict[ir.Value, ir.Value] = {}
        self._norms: list[tuple[ir.Node, str, str]] = []
        self._means: dict[ir.Node, str] = {}
        graph = self.model.graph
        copies = dict(zip(flow.model.graph, graph, strict=True))
        pairs = eight and Pairs(self._editor, eight.calibration, eight.to, Recipe(on_cpu=True))
        self._peaks = {name_of(value): self._meter.peak(value) for value in floats(graph.inputs)}
        for node, copy in copies.items():
            graph.append(copy)
            if flow.constants.keys().isdisjoint(node.outputs):
                self._peaks |= {name_of(v): self._meter.peak(v) for v in floats(copy.outputs)}
            if eight and pairs and node in eight.targets:
                self._add_quantized(copy, eight.targets[node], pairs)
            elif node in rounded and op_of(node) not in _NO_TWIN and not bodies(node):
                self._add_rounded(copy, node)
        forget_types(self.model)

    def take_in(self, outputs: Mapping[str, Array]) -> None:
        """`outputs` are those of `model` on one batch."""
        found = {name: float(value) for name, value in outputs.items()}
        self.peaks = {n: max(self.peaks.get(n, 0), found[out]) for n, out in self._peaks.items()}
        for node, difference, size in self._norms:
            if 0 < found[size] < math.inf:
                error = found[difference] / found[size]
                if node in self._means:
                    error = max(error, found[self._means[node]])
                self.errors[node] = max(self.errors[node], error if error < LOST else LOST)

    def _add_rounded(self, copy: ir.Node, node: ir.Node) -> None:
        twin = self._twin(copy)
        for at in narrowed_positions(copy):
            [value] = inputs_at(copy, [at])
            self._rounded[value] = self._rounded.get(value) or self._round(value)
            twin.replace_input_with(at, self._rounded[value])
        self.model.graph.append(twin)
        for exact, result in zip(copy.outputs, twin.outputs, strict=True):
            if is_float(exact):
                self._compare(node, exact, self._round(result))

    def _add_quantized(self, copy: ir.Node, target: Quantizable, pairs: Pairs) -> None:
        twin, add = self._twin(copy), self._editor.node
        if target.activation.smoothed:
            # Smoothing rewrites the weight, which the exact node still needs.
            twin.replace_input_with(target.weight_at, self._meter.number(0))
        pairs.add(target._replace(node=twin), FP32)
        self.model.graph.append(twin)
        exact = copy.outputs[0]
        difference = add("Abs", [self._compare(target.node, exact, twin.outputs[0])])
        # A few large values take all of a scale's levels, and hide the others' loss in a norm.
        shares = add("Div", [difference, add("Sum", [difference, add("Abs", [exact]), self._tiny])])
        self._means[target.node] = self._meter.figure("ReduceMean", shares, exact)

    def _twin(self, node: ir.Node) -> ir.Node:
        names = [value.name and self._editor.name(f"{value.name}_twin") for value in node.outputs]
        outputs = [ir.Value(name=name) for name in names]
        return ir.Node(
            node.domain, node.op_type, node.inputs, node.attributes, outputs=outputs, name=""
        )

    def _compare(self, node: ir.Node, exact: ir.Value, result: ir.Value) -> ir.Value:
        difference = self._editor.node("Sub", [result, exact])
        error, size = (self._meter.figure("ReduceL2", each, exact) for each in (difference, exact))
        self._norms.append((node, error, size))
        return difference

    def _round(self, value: ir.Value) -> ir.Value:
        narrow = self._editor.node("Cast", [value], to=self._to.code)
        return self._editor.node("Cast", [narrow], to=FP32.code)
