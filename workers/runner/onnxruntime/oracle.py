"""Says what a model's outputs should be, on any feed."""

from itertools import count
from pathlib import Path

import onnx.inliner
import onnxruntime

from trtq.shared.datasets.rows import Fit
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import write_arrays
from trtq.shared.formats.batches import Batch, write_pack
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.protocol import REFERENCE, REFERENCE_BATCHES, REFERENCE_ROWS
from trtq.shared.model.specs import BATCHES_FILE
from trtq.shared.verification.dependence import Analysis
from trtq.shared.verification.expected import Expected
from trtq.shared.verification.operators import may_choose_or_draw
from trtq.shared.verification.ties import Ties
from trtq.shared.verification.tolerance import Tolerance, widened
from trtq.workers.runner.dataset import run_pieces
from trtq.workers.runner.inputs import make_feed, patch_model
from trtq.workers.runner.more_rows import stacked, with_few_rows
from trtq.workers.runner.onnxruntime.loading import LoadedModel, with_marked_outputs
from trtq.workers.runner.onnxruntime.replay import Replay
from trtq.workers.runner.session import Feed
from trtq.workers.runner.shape_range import write_shape_references
from trtq.workers.runner.work import Work

_NARROW = ("float16", "bfloat16", "float8", "float4", "int4", "uint4")
_ROUNDING = "accuracy_level"
"""It lets MatMulNBits round its activations to 8 bits, which no other runtime does alike."""
_AS_WRITTEN = {"graph_optimization_level": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL}


class Oracle:
    """Runs the model node by node as written: no fusion stands between it and the answer."""

    def __init__(self, path: Path, tolerance: Tolerance) -> None:
        """Writes its own models beside `path`, where they find the same external weights."""
        self._path, self._tolerance, self._numbers = path, tolerance, count()
        outline = read_outline(path)
        self._names = [tensor.name for tensor in outline.outputs]
        self._analysed = may_choose_or_draw(outline)
        self._rounds_inputs = any(node.attributes.get(_ROUNDING) for node in outline.nodes)
        self._random: dict[str, str] = {}
        self._replay: Replay | None = None
        try:
            self._model = self._load(wide=False)
        except JobFailure:
            if not any(dtype.startswith(_NARROW) for dtype in outline.dtypes):
                raise
            self._model = self._load(wide=True)

    def expect(self, feed: Feed) -> Expected:
        values = self._model.run(feed)
        outputs = {name: widened(values[name]) for name in self._names}
        ties = self._replay.ties({**self._model.fed(feed), **values}) if self._replay else Ties()
        return Expected(outputs, ties, self._random)

    def _load(self, wide: bool) -> LoadedModel:
        if not (wide or self._analysed or self._rounds_inputs):
            return LoadedModel(self._path, **_AS_WRITTEN)
        model = onnx.load(self._path, load_external_data=False)
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        for attribute in (each for node in model.graph.node for each in node.attribute):
            if attribute.name == _ROUNDING:
                attribute.i = 0
        if wide:
            from trtq.workers.runner.onnxruntime.widening import widen  # onnx-ir loads slowly.

            model = widen(model)
        analysis = Analysis(model.graph)
        self._random = {n: analysis.random[n] for n in self._names if n in analysis.random}
        if any(name in analysis.dependence and name not in self._random for name in self._names):
            self._replay = Replay(model, analysis, self._tolerance, self._load_part)
            weights = {tensor.name for tensor in model.graph.initializer}
            at_hand = {tensor.name for tensor in model.graph.input} - weights | set(self._names)
            for name in sorted(self._replay.watched - at_hand):
                model.graph.output.add(name=name)
        return self._load_part(model)

    def _load_part(self, model: onnx.ModelProto, threads: int = 0) -> LoadedModel:
        path = self._path.with_name(f".reference-{next(self._numbers)}.onnx")
        path.write_bytes(model.SerializeToString())
        try:
            return LoadedModel(path, self._names, intra_op_num_threads=threads, **_AS_WRITTEN)
        finally:
            path.unlink()


def reference(work: Work) -> None:
    """Writes the outputs that an engine is verified against, from the unconverted model."""
    assert work.spec.model and work.spec.plan
    path = work.folder / work.spec.model.entry
    if work.spec.files_in("weights/"):
        path = patch_model(work)
    if work.options.mark_outputs or work.options.mark_shape_outputs:
        path = with_marked_outputs(work, path)
    feed = make_feed(work, work.spec.model.inputs, work.spec.plan.shapes)
    options = work.options
    oracle = Oracle(path, Tolerance.of(work.spec.tolerated, options.rtol, options.atol))
    write_arrays(work.folder / REFERENCE, (first := oracle.expect(feed)).to_arrays())
    if not work.spec.files_in("inputs/"):
        rows = stacked(
            work.spec, first.outputs, with_few_rows(first), lambda f: oracle.expect(f).outputs
        )
        write_arrays(work.folder / REFERENCE_ROWS, rows)
    if BATCHES_FILE in work.spec.files:
        fit = Fit(work.spec.model.inputs, work.spec.plan.shapes, work.spec.profile)
        runs = run_pieces(work, fit, "Computing the reference", oracle.expect)
        batches = (Batch(piece.name, expected.to_arrays()) for piece, expected in runs)
        write_pack(work.folder / REFERENCE_BATCHES, batches)
    write_shape_references(work, oracle.expect)
