"""Says which of a model's nodes TensorRT can take, with no build."""

from functools import partial
from itertools import groupby
from pathlib import Path

from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.results import Subgraph, Support
from trtq.workers.runner.conversion.result import assigning_blame, conversion_of, model_to_run
from trtq.workers.runner.tensorrt.adapter import TensorRT
from trtq.workers.runner.tensorrt.parsing import attach_parser, new_draft
from trtq.workers.runner.tensorrt.refusals import node_errors, unsupported
from trtq.workers.runner.work import Work


def check(work: Work) -> None:
    report_on = partial(_report_on, TensorRT(work))
    with assigning_blame(work, report_on):
        report_on(model_to_run(work))


def _report_on(adapter: TensorRT, path: Path) -> None:
    work, draft, outline = adapter.work, new_draft(adapter), read_outline(path)
    with work.phase("Parsing"):
        attach_parser(adapter, draft)
        parsed = draft.parser.parse_from_file(str(path))
    names = [node.name or f"#{index}" for index, node in enumerate(outline.nodes)]
    errors = node_errors(adapter, outline, draft.parser)
    faulty = {error.node for error in errors}
    # The parser knows all operators that it lacks at once. At any other fault, it stops.
    first = None if parsed or not draft.parser.num_errors else draft.parser.get_error(0)
    stopped = first and draft.network.num_layers and first.func() != "parseNodeStaticCheck"
    end = first.node() + 1 if first and stopped else len(names)
    judged = [name for at, name in enumerate(names) if at < end or name in faulty]
    subgraphs = [
        Subgraph(supported=not bad, nodes=tuple(nodes))
        for bad, nodes in groupby(judged, faulty.__contains__)
    ]
    good = sum(subgraph.supported for subgraph in subgraphs)
    work.found["support"] = support = Support(
        supported=parsed and not errors,
        supported_subgraphs=good,
        unsupported_subgraphs=len(subgraphs) - good,
        subgraphs=tuple(subgraphs),
        errors=errors,
        lowered=conversion_of(work).lowered if work.task.lower else {},
        not_reached=[name for name in names[end:] if name not in faulty],
    )
    if not support.supported:
        raise unsupported(adapter, outline, draft.parser)
