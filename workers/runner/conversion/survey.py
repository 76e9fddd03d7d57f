"""The runner's `survey` action: which narrow nodes the job's own values make suspect."""

from collections.abc import Iterator

import onnxruntime

from trtq.graph import files
from trtq.graph.survey import Surveyor
from trtq.shared.datasets.rows import Fit
from trtq.shared.errors import JobFailure
from trtq.shared.formats.onnx.analysis import computed_tensors
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.formats.onnx.patterns import node_names, select
from trtq.shared.model.other_shapes import ends_to_verify, points_of
from trtq.shared.model.protocol import SURVEY
from trtq.shared.model.specs import BATCHES_FILE
from trtq.shared.model.survey import Markable, Survey
from trtq.workers.runner.conversion.action import recipe_for
from trtq.workers.runner.dataset import pieces
from trtq.workers.runner.inputs import make_feed
from trtq.workers.runner.onnxruntime.loading import LoadedModel
from trtq.workers.runner.session import Feed
from trtq.workers.runner.shape_range import feed_at
from trtq.workers.runner.work import Work


def survey(work: Work) -> None:
    assert work.spec.model
    source = work.folder / work.spec.model.entry
    with work.phase("Surveying the values"):
        surveyor = Surveyor(source, recipe_for(work, None), work.folder)
        files.save(surveyor.twins.model, path := work.folder / "twins" / "model.onnx")
        try:
            model = LoadedModel(
                path,
                graph_optimization_level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
                execution_order=onnxruntime.ExecutionOrder.PRIORITY_BASED,  # That of the file.
            )
            for feed in _feeds(work):
                surveyor.twins.take_in(model.run(feed))
        except JobFailure as failure:
            work.note(f"No values guide the search, since {failure.message}")
    outline = read_outline(source)
    names = node_names(outline)
    requested = select(work.options.keep_fp32, names, "--keep-fp32")
    found = Survey(
        nodes=surveyor.nodes(),
        requested={node.name: node.op for node in names if node in requested},
        overflows=surveyor.overflows(),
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
    yield from (feed_at(spec, each.shapes) for each in ends_to_verify(spec))
    yield from (feed_at(spec, point.shapes) for point in points_of(spec))
