"""Converts a refit's model to the very graph that its engine was built from."""

from importlib.metadata import version
from pathlib import Path

from trtq.shared.errors import BadInput
from trtq.shared.formats.onnx.analysis import first_difference
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.conversion import PARENT_CONVERSION, PARENT_GRAPH, REVISION, Conversion
from trtq.shared.model.protocol import CONVERTED
from trtq.workers.runner.conversion.action import convert
from trtq.workers.runner.conversion.first_revision import convert_as_first_revision
from trtq.workers.runner.work import Work

_REBUILD = "trtq build MODEL --refittable makes an engine that takes this model"


def convert_for_refit(work: Work, source: Path) -> None:
    if not (path := work.folder / PARENT_CONVERSION).exists():
        # An engine file has no record, so its refit rests on verification alone.
        convert(work, source)
        return
    parent = Conversion.model_validate_json(path.read_bytes())
    if 1 < parent.revision <= REVISION:
        convert(work, source, parent.out_of_range)
    elif parent.revision == 1:
        convert_as_first_revision(work, source)
    else:
        raise BadInput("another version of trtq converted the engine's model.", _REBUILD)
    _require_same_graph(work, parent)


def _require_same_graph(work: Work, parent: Conversion) -> None:
    """TensorRT reports success for a refit from another graph."""
    if (graph := work.folder / PARENT_GRAPH).exists():
        new = read_outline(work.folder / CONVERTED)
        if difference := first_difference(read_outline(graph), new):
            raise BadInput(
                f"in {parent.to}, the model is not the graph that the engine was built from: "
                f"{difference}.",
                _REBUILD,
            )
    elif (installed := version(package := parent.library.partition(".")[0])) != parent.version:
        raise BadInput(
            f"the engine's converted graph is no longer stored. {package} {parent.version} made "
            f"it, and this worker's {installed} may make another.",
            _REBUILD,
        )
