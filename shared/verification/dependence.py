"""Finds a graph's discrete choices and random operators, and the tensors that follow from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import onnx
from onnx import GraphProto, NodeProto, TensorProto

from trtq.shared.verification import operators as ops

_EXACT_RESULT = ops.COMPARISONS | (ops.SELECTIONS - {"TopK"}) | {"IsInf", "IsNaN", "NonZero"}


@dataclass(frozen=True)
class Dependence:
    """How a tensor follows from the choices before it."""

    choices: frozenset[int] = frozenset()
    """Their positions among the graph's nodes."""
    blended: bool = False
    """One of its elements may follow from many choices, as a sum over a mask does."""
    costly: bool = False
    """Layers of the network lie between a choice and this tensor."""
    counted: bool = False
    """It follows only from how many were chosen."""


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def nodes_within(nodes: Sequence[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from nodes_within(graph.node)


def reads(node: NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {tensor.name for tensor in graph.input} | {each.name for each in graph.initializer}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in reads(inner)]
        names += [name for name in used + [t.name for t in graph.output] if name not in own]
    return list(dict.fromkeys(filter(None, names)))


def label(node: NodeProto) -> str:
    return f"the {node.op_type} node '{node.name or node.output[0]}'"


def cast_target(node: NodeProto) -> str:
    """NumPy's name for the type that a Cast gives, and '' for any other node."""
    targets = [a.i for a in node.attribute if a.name == "to" and node.op_type == "Cast"]
    return onnx.helper.tensor_dtype_to_np_dtype(targets[0]).name if any(targets) else ""


def _is_float(element_type: int) -> bool:
    name = TensorProto.DataType.Name(element_type)
    return "FLOAT" in name or name == "DOUBLE"


class Analysis:
    """Walks a graph once. The graph's functions must have been inlined."""

    def __init__(self, graph: GraphProto, outer: "Analysis | None" = None) -> None:
        """A subgraph is given the analysis of the `outer` graph so far."""
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._constants[node.output[0]] = node.attribute[0].t
        inputs = [tensor for tensor in graph.input if tensor.name not in self._constants]
        self.inexact: set[str] = {t.name for t in inputs if _is_float(t.type.tensor_type.elem_type)}
        """The floats that follow from the inputs, and that rounding therefore moves."""
        self.from_inputs: set[str] = {tensor.name for tensor in inputs}
        if outer:
            self.inexact |= outer.inexact
            self.from_inputs |= outer.from_inputs
        self.choices: set[int] = set()
        self.dependence: dict[str, Dependence] = {}
        self.random: dict[str, str] = {}
        """For each tensor that is random, a random node that it follows from."""
        self.levels: dict[str, int] = {}
        """For each tensor, the most choices on any path to it."""
        self._outputs = {tensor.name for tensor in graph.output}
        self._readers: dict[str, list[NodeProto]] = {}
        for node in graph.node:
            for name in reads(node):
                self._readers.setdefault(name, []).append(node)
        self._sized: set[str] = set()
        """The tensors whose shape follows from a choice."""
        for position, node in enumerate(graph.node):
            self._visit(position, node, reads(node), list(filter(None, node.output)))

    def _visit(self, position: int, node: NodeProto, given: list[str], made: list[str]) -> None:
        if is_choice := self._is_choice(node, given):
            self.choices.add(position)
        level = max((self.levels.get(name, 0) for name in given), default=0) + is_choice
        self.levels |= dict.fromkeys(made, level)
        if node.op_type in ("Shape", "Size"):
            if given[0] in self._sized:
                counted = Dependence(self.dependence[given[0]].choices, counted=True)
                self.dependence |= dict.fromkeys(made, counted)
            return
        if self.from_inputs.intersection(given):
            self.from_inputs.update(made)
            self.inexact.update(self._inexact_results(node, given, made))
        inherited = (self.random[name] for name in given if name in self.random)
        drawn = (label(each) for each in nodes_within([node]) if self._is_random(each))
        if source := next(inherited, None) or next(drawn, None):
            self.random |= dict.fromkeys(made, source)
        if dependence := self._dependence(position, node, given, is_choice):
            self.dependence |= dict.fromkeys(made, dependence)
            resizes = any(each.op_type in ops.LISTS - {"TopK"} for each in nodes_within([node]))
            if resizes or dependence.counted or self._sized.intersection(given):
                self._sized.update(made)

    def _dependence(
        self, position: int, node: NodeProto, given: list[str], is_choice: bool
    ) -> Dependence | None:
        before = [self.dependence[name] for name in given if name in self.dependence]
        if not (before or is_choice):
            return None
        by_value = [each for each in before if not each.counted]
        inner = {each.op_type for each in nodes_within([node])}
        blends = node.op_type not in ops.POSITION_WISE
        return Dependence(
            frozenset([position] * is_choice).union(*(each.choices for each in before)),
            blended=blends or any(each.blended for each in by_value),
            costly=bool(inner & ops.COSTLY) or any(each.costly for each in by_value),
            counted=not (by_value or is_choice or self.from_inputs.intersection(given)),
        )

    def _inexact_results(self, node: NodeProto, given: list[str], made: list[str]) -> list[str]:
        if node.op_type in _EXACT_RESULT or "float" not in (cast_target(node) or "float"):
            return []
        tables = [self._constants[name] for name in given if name in self._constants]
        if (
            self.inexact.intersection(given)
            or node.op_type in {*ops.COSTLY, "DequantizeLinear"}
            or any(table.dims and _is_float(table.data_type) for table in tables)
        ):
            return made[:1] if node.op_type in ("TopK", "MaxPool") else made
        return []

    def _is_choice(self, node: NodeProto, given: list[str]) -> bool:
        op, inexact = node.op_type, self.inexact
        if op in ops.LISTS and any(name in self.dependence for name in given):
            return op != "TopK" or self._shows_places(node)
        if inner := list(subgraphs(node)):
            return any(Analysis(graph, self).choices for graph in inner)
        if not inexact.intersection(node.input):
            return False
        readers = self._readers.get(node.output[0], [])
        match op:
            case "TopK" | "MaxPool":
                return self._shows_places(node)
            case "Equal":
                return inexact.issuperset(node.input)  # As in `x == MaxPool(x)`, to find peaks.
            case "Relu":
                return any(r.op_type == "NonZero" or cast_target(r) == "bool" for r in readers)
            case "QuantizeLinear":
                return node.output[0] in self._outputs
            case "Cast":
                return "int" in cast_target(node)
        return op in ops.SELECTIONS or op in ops.COMPARISONS or op in ops.ROUNDINGS

    def _shows_places(self, node: NodeProto) -> bool:
        """The largest values alone are continuous in the scores: only their places jump."""
        if any(attribute.name == "sorted" and not attribute.i for attribute in node.attribute):
            return True  # Then the values' own order is open.
        return any(name in self._readers or name in self._outputs for name in node.output[1:])

    def _is_random(self, node: NodeProto) -> bool:
        if node.op_type != "Dropout":
            return node.op_type in ops.RANDOM
        if not any(node.input[2:]):
            return False
        training = self._constants.get(node.input[2])
        return training is None or any(training.raw_data) or any(training.int32_data)
