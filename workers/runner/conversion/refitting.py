"""Converts a refit's model to the very graph that its engine was built from."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from trtq.shared.errors import BadInput
from trtq.shared.formats.onnx.analysis import first_difference
from trtq.shared.formats.onnx.outline import Outline, read_outline
from trtq.shared.model.conversion import PARENT_CONVERSION, PARENT_GRAPH, REVISION, Conversion
from trtq.shared.model.protocol import CONVERTED
from trtq.workers.runner.conversion.action import convert
from trtq.workers.runner.work import Work

_REBUILD = "trtq build MODEL --refittable makes an engine that takes this model"


def convert_for_refit(work: Work, source: Path) -> None:
    """TensorRT reports success for a refit from another graph, so this refuses one."""
    if not (path := work.folder / PARENT_CONVERSION).exists():
        # An engine file has no record, so its refit rests on verification alone.
        convert(work, source)
        return
    parent = Conversion.model_validate_json(path.read_bytes())
    convert(work, source, parent.out_of_range)
    if (graph := work.folder / PARENT_GRAPH).exists():
        if difference := first_difference(_outline(graph), _outline(work.folder / CONVERTED)):
            other = " Another version of trtq converted that." * (parent.revision != REVISION)
            raise BadInput(
                f"after its {work.graph_change}, the model is not the graph that the engine "
                "was built from: "
                f"{difference}.{other}",
                _REBUILD,
            )
    elif (parent.revision, parent.version) != (REVISION, version("onnx")):
        raise BadInput(
            "the engine's converted graph is no longer stored, and another version of trtq or of "
            "onnx made it. This worker may make another.",
            _REBUILD,
        )


def _outline(path: Path) -> Outline:
    """With its nodes in the order of their results' names, since a cast may stand anywhere."""
    outline = read_outline(path)
    nodes = sorted(outline.nodes + outline.nested_nodes, key=lambda node: node.outputs)
    return replace(outline, nodes=nodes, nested_nodes=[])
