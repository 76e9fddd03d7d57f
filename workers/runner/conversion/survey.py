"""The runner's `survey` action: which narrow nodes the job's own values make suspect."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from trtq.shared.datasets.rows import Fit
from trtq.shared.errors import JobFailure
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.formats.onnx.patterns import node_names, select
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.protocol import SURVEY
from trtq.shared.model.repairs import Markable, NarrowNode, Overflow, Survey
from trtq.shared.model.specs import BATCHES_FILE
from trtq.shared.stats.tensors import computed_tensors
from trtq.workers.runner.conversion import operators as ops
from trtq.workers.runner.conversion import pipeline, preparation
from trtq.workers.runner.conversion.action import recipe_for
from trtq.workers.runner.conversion.flow import Operation
from trtq.workers.runner.conversion.formats import FORMATS, FP16
from trtq.workers.runner.conversion.keeping import is_convertible, nodes_to_keep
from trtq.workers.runner.conversion.overflows import certain_to_spoil, streams
from trtq.workers.runner.conversion.protos import nodes_in
from trtq.workers.runner.conversion.quantizing import Quantizing
from trtq.workers.runner.conversion.ranges import constants_out_of_range
from trtq.workers.runner.conversion.twins import Twins
from trtq.workers.runner.conversion.weights import WeightStore
from trtq.workers.runner.dataset import pieces
from trtq.workers.runner.inputs import make_feed
from trtq.workers.runner.session import Feed
from trtq.workers.runner.shape_range import range_cases
from trtq.workers.runner.work import Work

_WITH_WHERE = 9
"""The first opset with the operators that measure a tensor."""
_PASSED_BACK = 0.5
"""A difference of nearly equal values is wrong for how they were rounded, so their nodes share it."""


def survey(work: Work) -> None:
    assert work.spec.model
    source = work.folder / work.spec.model.entry
    with work.phase("Surveying the values"):
        surveyor = _Surveyor(work)
        try:
            surveyor.measure()
        except JobFailure as failure:
            work.note(f"No values guide the search, since {failure.message}")
    outline = read_outline(source)
    names = node_names(outline)
    requested = select(work.options.keep_fp32, names, "--keep-fp32")
    overflows = surveyor.overflows()
    found = Survey(
        nodes=surveyor.nodes(),
        requested={node.name: node.op for node in names if node in requested},
        overflows=overflows,
        tensors={
            name: Markable(inputs=node.inputs, suspects=surveyor.around(name))
            for name, node in computed_tensors(outline).items()
        },
    )
    (work.folder / SURVEY).write_text(found.model_dump_json(exclude_defaults=True), "utf-8")


def _feeds(work: Work) -> Iterator[Feed]:
    """All that the job verifies."""
    spec = work.spec
    assert spec.model and spec.plan
    if BATCHES_FILE in spec.files:
        fit = Fit(spec.model.inputs, spec.plan.shapes, spec.profile)
        yield from (piece.feed for piece in pieces(work, fit, "Running the data set"))
    else:
        yield make_feed(work, spec.model.inputs, spec.plan.shapes)
    if work.options.verify_range:
        yield from (feed for _, feed in range_cases(spec))


def _moves(node: Operation, _: str = "") -> bool:
    return node.op in ops.MOVING


class _Surveyor:
    """It chooses nodes as the conversion does, and then narrows their twins in their place."""

    def __init__(self, work: Work) -> None:
        assert work.spec.model
        self._work, self._store, recipe = work, WeightStore(), recipe_for(work, None)
        model = self._store.load(work.folder / work.spec.model.entry)
        preparation.tidy(model)
        self._flow = flow = pipeline.prepared(model, replace(recipe, on_cpu=True), _WITH_WHERE)
        self._eight = None
        if recipe.precision in QUANTIZED:
            self._eight = pipeline.choose_8_bits(flow, self._store, recipe, work.folder)
            self._to, self._out_of_range = FP16, self._eight.out_of_range
        else:
            self._to = FORMATS[recipe.precision]
            self._out_of_range = constants_out_of_range(flow, self._store, self._to)
        self._quantized = self._eight.quantized if self._eight else set()
        # On a CPU, what is not quantized stays as it is.
        self._rounded = set() if self._eight and recipe.on_cpu else self._in_16_bits()
        narrow = self._rounded | self._quantized
        self._narrow = {node: None for node in flow.nodes if node in narrow and node.origin.name}
        self._inside = {
            node: {preparation.origin_of(inner).name for inner in nodes_in([node.proto])}
            for node in flow.nodes
            if node.op in ops.CONTROL
        }
        self._peaks: dict[str, float] = {}
        self._errors: dict[Operation, float] = {}

    def _in_16_bits(self, wide: Collection[Operation] = ()) -> set[Operation]:
        flow = self._flow
        kept = nodes_to_keep(flow, self._store, self._to, self._out_of_range, wide)
        return {node for node in flow.nodes if is_convertible(flow, node) and node not in kept}

    def measure(self) -> None:
        flow = self._flow.copy()
        same = dict(zip(self._flow.nodes, flow.nodes, strict=True))
        twins = Twins(flow, self._store)
        twins.add_peaks()
        for node in filter(self._flow.in_main, self._narrow):
            if node not in self._quantized:
                twins.add_rounding(same[node], self._to)
        if eight := self._eight:
            to = FORMATS[self._work.spec.converts_to or ""]
            quantizing = Quantizing(flow, self._store, eight.calibration, to, on_cpu=True)
            targets = {target.node: target for group in eight.targets.values() for target in group}
            for node in filter(targets.__contains__, self._flow.nodes):
                twins.add_quantizing(targets[node]._replace(node=same[node]), quantizing)
        twins.run(_feeds(self._work), self._work.folder / "twins" / "model.onnx")
        self._peaks = dict(twins.peaks)
        self._errors = {node: twins.errors[same[node]] for node in self._narrow}

    def _large(self) -> dict[str, float]:
        """In the graph's order."""
        return {name: peak for name, peak in self._peaks.items() if peak > self._to.largest}

    def overflows(self) -> list[Overflow]:
        if not (self._rounded and (large := self._large())):
            return []
        groups, certain = list(streams(self._flow, large)), certain_to_spoil(self._flow, large)
        # The conversion itself keeps a node that only moves values between kept ones.
        computing = {node for group in groups for node in group if not _moves(node)}
        wanted = (computing | self._in_16_bits(computing)) & self._narrow.keys()
        found: list[Overflow] = []
        taken = set[str]()  # Several nodes may have one name.
        for group in groups:
            inside = set[str]().union(*(self._inside.get(node, ()) for node in group))
            members = wanted.intersection(group)
            nodes = [n for n in self._narrow if n in members or n.origin.name in inside]
            if names := [name for name in _names(nodes) if name not in taken]:
                sure = set(_names([node for node in nodes if node in certain]))
                found.append(Overflow(nodes=names, certain=[n for n in names if n in sure]))
                taken.update(names)
        return found

    def nodes(self) -> list[NarrowNode]:
        large = self._large() if self._rounded else {}
        # An overflow has been followed already, and says nothing of the nodes before it.
        own = {
            node: error
            for node, error in self._errors.items()
            if large.keys().isdisjoint(node.inputs + node.outputs)
        }
        suspicion = dict(own)
        for node in own.keys() - self._quantized:
            for source in self._sources(node):
                suspicion[source] = max(suspicion.get(source, 0), _PASSED_BACK * own[node])
        found: dict[str, NarrowNode] = {}
        for node in self._narrow:
            one = NarrowNode(
                name=node.origin.name,
                op=node.op,
                computes=not _moves(node),
                heavy=node.op in ops.HEAVY,
                peak=max(self._peaks.get(name, 0) for name in node.inputs + node.outputs),
                error=self._errors.get(node, 0),
                suspicion=suspicion.get(node, 0),
            )
            found[one.name] = max(
                found.get(one.name, one), one, key=lambda n: (n.computes, n.suspicion)
            )
        return list(found.values())

    def _sources(self, node: Operation) -> set[Operation]:
        return self._flow.upstream(self._flow.floats(node.inputs), _moves)[0]

    def around(self, tensor: str) -> list[str]:
        flow = self._flow
        writers = flow.writers.get(tensor, [])
        near = flow.downstream([tensor], _moves)[0].union(*map(self._sources, writers))
        others = sorted(near & self._narrow.keys(), key=lambda node: node.origin.name)
        return _names([node for node in writers if node in self._narrow] + others)


def _names(nodes: Collection[Operation]) -> list[str]:
    return list(dict.fromkeys(node.origin.name for node in nodes))
