"""Measures what narrowing does to each node alone, in one run of the FP32 model.

Beside each node runs a twin, which reads the exact inputs rounded, and rounds its result. So one
fault hides no later one, as it would in the narrow model.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnxruntime
from onnx import GraphProto, NodeProto, helper

from trtq.shared.formats.arrays import Array
from trtq.workers.runner.conversion import operators as ops
from trtq.workers.runner.conversion.flow import Flow, Operation
from trtq.workers.runner.conversion.formats import FP32, NumberFormat
from trtq.workers.runner.conversion.protos import FreshNames, bodies
from trtq.workers.runner.conversion.quantizing import Quantizing
from trtq.workers.runner.conversion.targets import Quantizable
from trtq.workers.runner.conversion.weights import WeightStore
from trtq.workers.runner.onnxruntime.loading import LoadedModel

LOST = 1.0
"""The error of a result that has nothing in common with the exact one, or is not finite."""
_TINY = 1e-30
_NO_TWIN = ops.RANDOM | {"Unique"}
"""A twin's result could not be set against theirs."""


class Twins:
    """It adds to the model itself, which is good for nothing else afterwards."""

    def __init__(self, flow: Flow, store: WeightStore) -> None:
        self._flow, self._store, self._graph = flow, store, flow.model.graph
        self._fresh, self._own = FreshNames(flow.model), len(self._graph.node)
        self._rounded: dict[str, str] = {}
        self._added: dict[str, list[int]] = defaultdict(list)
        """The positions of the new nodes, by a tensor whose node they are to follow."""
        self._placed = self._own
        self._peaks: dict[str, str] = {}
        self._norms: list[tuple[Operation, str, str]] = []
        self._means: dict[Operation, str] = {}
        self.peaks: dict[str, float] = defaultdict(float)
        """The largest finite magnitude of each float tensor in the main graph."""
        self.errors: dict[Operation, float] = defaultdict(float)
        """For each node with a twin, the largest relative error on any batch."""

    def add_peaks(self) -> None:
        flow = self._flow
        names = [value.name for value in self._graph.input]
        names += [name for node in flow.nodes if flow.in_main(node) for name in node.outputs]
        for name in flow.floats(names):
            self._peaks[name] = self._node(
                "ReduceMax", self._node("Abs", self._where_finite(name, name)), keepdims=0
            )
            self._follows(name)

    def add_rounding(self, node: Operation, to: NumberFormat) -> None:
        if node.op in _NO_TWIN or any(bodies(node.proto)) or not self._flow.floats(node.outputs):
            return
        twin, exact = self._copy(node), ops.EXACT_ARGUMENTS.get(node.op, ())
        for position, name in enumerate(node.inputs):
            if position not in exact and self._flow.floats([name]):
                self._rounded[name] = self._rounded.get(name) or self._round(name, to)
                twin.input[position] = self._rounded[name]
        pairs = zip(node.outputs, twin.output, strict=True)
        self._compare(node, {n: self._round(t, to) for n, t in pairs if self._flow.floats([n])})

    def add_quantizing(self, target: Quantizable, quantizing: Quantizing) -> None:
        twin, constants = self._copy(target.node), self._flow.constants
        if target.activation.smoothed:
            # Smoothing rewrites the weight, which the exact node still needs.
            weight = self._graph.initializer.add()
            weight.CopyFrom(constants[target.weight])
            twin.input[target.weight_at] = weight.name = self._fresh.like(target.weight)
            constants[weight.name] = weight
        own = target._replace(node=replace(target.node, proto=twin))
        quantizing.apply({target.activation: [own]}, in_fp16=())
        self._compare(target.node, {target.node.outputs[0]: twin.output[0]})
        self._compare_elements(target.node, twin.output[0])

    def run(self, batches: Iterable[Mapping[str, Array]], path: Path) -> None:
        self._finish_graph()
        self._store.save(self._flow.model, path)
        model = LoadedModel(
            path,
            graph_optimization_level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
            # In the file's order, so that each tensor is freed once it has been measured.
            execution_order=onnxruntime.ExecutionOrder.PRIORITY_BASED,
        )
        for batch in batches:
            found = {name: float(value) for name, value in model.run(batch).items()}
            for name, output in self._peaks.items():
                self.peaks[name] = max(self.peaks[name], found[output])
            for node, difference, size in self._norms:
                if 0 < found[size] < math.inf:
                    error = found[difference] / found[size]
                    if node in self._means:
                        error = max(error, found[self._means[node]])
                    self.errors[node] = max(self.errors[node], error if error < LOST else LOST)

    def _finish_graph(self) -> None:
        nodes = list(self._graph.node)
        order = [at for value in self._graph.input for at in self._added[value.name]]
        for position, node in enumerate(nodes[: self._own]):
            order += [position, *(at for name in node.output for at in self._added[name])]
        ordered = GraphProto(node=[nodes[position] for position in order])
        del self._graph.node[:], self._graph.output[:]
        self._graph.node.extend(ordered.node)
        norms = [name for _, *pair in self._norms for name in pair]
        for name in (*self._peaks.values(), *self._means.values(), *norms):
            self._graph.output.add(name=name)

    def _copy(self, node: Operation) -> NodeProto:
        twin: NodeProto = self._graph.node.add()
        twin.CopyFrom(node.proto)
        twin.ClearField("name")
        twin.output[:] = [name and self._fresh.like(f"{name}_twin") for name in node.outputs]
        return twin

    def _compare(self, node: Operation, twins: Mapping[str, str]) -> None:
        for name, twin in twins.items():
            error, size = (
                self._node("ReduceL2", self._where_finite(name, each), keepdims=0)
                for each in (self._node("Sub", twin, name), name)
            )
            self._norms.append((node, error, size))
        self._follows(next(iter(twins)))

    def _compare_elements(self, node: Operation, twin: str) -> None:
        """A few large values take all of a scale's levels, and hide the others' loss in a norm."""
        exact = node.outputs[0]
        difference = self._node("Abs", self._node("Sub", twin, exact))
        size = self._node("Sum", difference, self._node("Abs", exact), self._number(_TINY))
        shares = self._where_finite(exact, self._node("Div", difference, size))
        self._means[node] = self._node("ReduceMean", shares, keepdims=0)
        self._follows(exact)

    def _where_finite(self, exact: str, values: str) -> str:
        """`values`, with 0 wherever `exact` is NaN or infinite, as under a mask."""
        finite = self._node("Less", self._node("Abs", exact), self._number(math.inf))
        return self._node("Where", finite, values, self._number(0))

    def _number(self, number: float) -> str:
        name = self._fresh.like(f"number_{len(self._graph.initializer)}")
        self._graph.initializer.append(helper.make_tensor(name, FP32.code, [], [number]))
        return name

    def _follows(self, tensor: str) -> None:
        self._added[tensor] += range(self._placed, len(self._graph.node))
        self._placed = len(self._graph.node)

    def _round(self, name: str, to: NumberFormat) -> str:
        return self._node("Cast", self._node("Cast", name, to=to.code), to=FP32.code)

    def _node(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = self._fresh.like(f"{inputs[0]}/{op}")
        self._graph.node.append(helper.make_node(op, inputs, [output], **attributes))
        return output
