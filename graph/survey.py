"""Finds the narrow nodes that a job's own values make suspect, for `repair`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from trtq.graph import files, pipeline
from trtq.graph import operators as ops
from trtq.graph.draft import ModelDraft, Recipe
from trtq.graph.nodes import floats, name_of, nodes_in, op_of, values_of
from trtq.graph.origins import origin_of, origins_of
from trtq.graph.precision.flow import Flow, moves
from trtq.graph.precision.formats import FORMATS, FP16
from trtq.graph.precision.fp32_nodes import split_nodes
from trtq.graph.precision.measuring import MEASURING_OPSET
from trtq.graph.precision.narrowing import narrow
from trtq.graph.precision.opsets import raise_to
from trtq.graph.precision.quantizing import choose_8_bits
from trtq.graph.precision.ranges import constants_out_of_range
from trtq.graph.precision.twins import Twins
from trtq.graph.tidying import tidy, untidy
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.survey import NarrowNode, Overflow

_PASSED_BACK = 0.5
"""A difference of nearly equal values is wrong for how they were rounded, so their nodes share it."""
# An infinity in any input of these, or in the first, always leaves a result that is not finite.
_SPOILED_BY_ANY = frozenset({
    "Add", "Concat", "Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", "Mean", "Mul", "Sub", "Sum",
})  # fmt: skip
_SPOILED_BY_FIRST = frozenset({
    "Abs", "AveragePool", "BatchNormalization", "Cast", "Div", "Dropout", "Expand", "Flatten",
    "GlobalAveragePool", "GroupNormalization", "Identity", "InstanceNormalization",
    "LayerNormalization", "Neg", "ReduceMean", "ReduceSum", "Reshape", "RMSNormalization", "Sqrt",
    "Squeeze", "Tile", "Transpose", "Unsqueeze",
})  # fmt: skip


class Surveyor:
    """It chooses nodes as the conversion does, and then narrows their twins in their place.

    Its answers rest on the batches that `twins` has taken in by then.
    """

    def __init__(self, source: Path, recipe: Recipe, scratch: Path) -> None:
        draft = ModelDraft(files.load(source), replace(recipe, on_cpu=True), scratch)
        tidy(draft.model)
        before = pipeline.PASSES[: pipeline.PASSES.index(narrow)]
        pipeline.apply([*before, lambda draft: raise_to(draft, MEASURING_OPSET)], draft)
        self._flow = flow = Flow(draft)
        eight = choose_8_bits(draft, flow) if recipe.precision in QUANTIZED else None
        self._to = FP16 if eight else FORMATS[str(recipe.precision)]
        self._out_of_range = eight.out_of_range if eight else constants_out_of_range(flow, self._to)
        self._quantized = eight.targets if eight else {}
        # On a CPU, what is not quantized stays as it is.
        self._rounded = set() if eight and recipe.on_cpu else self._in_16_bits()
        chosen = self._rounded | self._quantized.keys()
        self._narrow = {node: None for node in flow.nodes if node in chosen and origin_of(node)}
        self.twins = Twins(flow, self._narrow, self._to, eight)
        untidy(self.twins.model)

    def _in_16_bits(self, wide: Collection[ir.Node] = ()) -> set[ir.Node]:
        return set(split_nodes(self._flow, self._to, self._out_of_range, wide)[0])

    def _large(self) -> dict[ir.Value, None]:
        """The tensors that overflow, in the graph's order."""
        names = [name for name, peak in self.twins.peaks.items() if peak > self._to.largest]
        return dict.fromkeys(self._flow.named(names if self._rounded else ()))

    def overflows(self) -> list[Overflow]:
        if not (large := self._large()):
            return []
        groups, certain = list(_streams(self._flow, large)), _certain_to_spoil(self._flow, large)
        # The conversion itself keeps a node that only moves values between kept ones.
        computing = {node for group in groups for node in group if not moves(node)}
        wanted = computing | self._in_16_bits(computing)
        found: list[Overflow] = []
        taken = set[str]()  # Several nodes may have one name.
        for group in groups:
            members = (wanted & group).union(nodes_in(group & self._flow.controls))
            nodes = [node for node in self._narrow if node in members]
            if names := [name for name in origins_of(nodes) if name not in taken]:
                sure = set(origins_of(certain.intersection(nodes)))
                found.append(Overflow(nodes=names, certain=[n for n in names if n in sure]))
                taken.update(names)
        return found

    def nodes(self) -> list[NarrowNode]:
        large, peaks, errors = self._large().keys(), self.twins.peaks, self.twins.errors
        # An overflow has been followed already, and says nothing of the nodes before it.
        own = {node: error for node, error in errors.items() if large.isdisjoint(values_of(node))}
        suspicion = dict(own)
        for node in own.keys() - self._quantized.keys():
            for source in self._sources(node):
                suspicion[source] = max(suspicion.get(source, 0), _PASSED_BACK * own[node])
        found: dict[str, NarrowNode] = {}
        for node in self._narrow:
            one = NarrowNode(
                name=origin_of(node),
                op=op_of(node),
                computes=not moves(node),
                heavy=op_of(node) in ops.HEAVY,
                peak=max(peaks.get(name_of(value), 0) for value in values_of(node)),
                error=errors.get(node, 0),
                suspicion=suspicion.get(node, 0),
            )
            found[one.name] = max(
                found.get(one.name, one), one, key=lambda n: (n.computes, n.suspicion)
            )
        return list(found.values())

    def _sources(self, node: ir.Node) -> set[ir.Node]:
        return self._flow.upstream(floats(node.inputs), moves)[0]

    def around(self, tensor: str) -> tuple[str, ...]:
        """The narrow nodes that marking this tensor would bear on, its writer first."""
        flow, values = self._flow, self._flow.named([tensor])
        writers = [node for value in values for node in flow.writers(value)]
        near = flow.downstream(values, moves)[0] | flow.upstream(values, moves)[0]
        near.update(*map(self._sources, writers))
        nodes = [*writers, *sorted(near, key=origin_of)]
        return origins_of(node for node in nodes if node in self._narrow)


def _streams(flow: Flow, large: Collection[ir.Value]) -> Iterator[set[ir.Node]]:
    """The main graph's nodes that touch these tensors, in groups that the tensors connect."""
    main, left = set(flow.main), dict.fromkeys(large)
    while left:
        pending, group = [next(iter(left))], set[ir.Node]()
        while pending:
            if (value := pending.pop()) in left:
                del left[value]
                group |= (touching := main.intersection([value.producer(), *value.consumers()]))
                pending += (each for node in touching for each in values_of(node))
        yield group


def _certain_to_spoil(flow: Flow, large: Collection[ir.Value]) -> set[ir.Node]:
    """The nodes that, if narrow, would make an infinity that nothing absorbs before an output."""
    reaching, certain = set(floats(flow.model.graph.outputs)), set()
    for node in reversed(flow.main):
        if results := reaching.intersection(node.outputs):
            first = node.inputs[:1] if op_of(node) in _SPOILED_BY_FIRST else ()
            sources = floats(node.inputs if op_of(node) in _SPOILED_BY_ANY else first)
            reaching.update(sources)
            if any(value in large for value in (*results, *sources)):
                certain.add(node)
    return certain
