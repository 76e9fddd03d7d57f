"""Gives the other actions the converted model. It imports neither ONNX nor ONNX Runtime."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from trtq.shared.errors import JobFailure
from trtq.shared.model.conversion import CONVERSION, Conversion, Kept, Unquantized
from trtq.shared.model.lowerings import LOWERINGS
from trtq.shared.model.protocol import CONVERTED
from trtq.shared.model.rewrites import EXACT, FOLD, REWRITES
from trtq.shared.text import counted, quoted
from trtq.workers.runner.work import Work

_KEPT = {
    Kept.REQUESTED: "named by --keep-fp32",
    Kept.RANDOM: "for random values",
    Kept.NORM: "in norms",
    Kept.RANGE: "for masks or other values out of range",
    Kept.INDEX: "for shapes, scales or indices",
    Kept.OPERATOR: "whose operators lack the type",
    Kept.BETWEEN: "that only move or compare fp32 values",
}
_UNQUANTIZED = {
    Unquantized.OPERATOR: "only Conv, ConvTranspose, Gemm and MatMul can be",
    Unquantized.OUTLIERS: "one huge weight would crowd out the others",
    Unquantized.SLOWER: "TensorRT has no fast 8-bit kernel for their sizes",
    Unquantized.SUBGRAPH: "calibration cannot see into subgraphs",
    Unquantized.TOOLCHAIN: "this version of TensorRT cannot build them in 8 bits",
}


def conversion_of(work: Work) -> Conversion:
    return Conversion.model_validate_json((work.folder / CONVERSION).read_bytes())


def model_to_run(work: Work) -> Path:
    """The model in the requested precision. Any conversion has been made by now."""
    assert work.spec.model
    if not work.graph_change:
        return work.folder / work.spec.model.entry
    conversion = conversion_of(work)
    work.snapshot("conversion", conversion.snapshot())
    for note in (
        *_notes_on_lowering(conversion),
        *_notes_on_rewrites(work, conversion),
        *_notes(work, conversion),
    ):
        work.note(note)
    return work.folder / CONVERTED


def our_fault(work: Work, problem: str) -> JobFailure:
    hint = f"--keep-fp32 the nodes in question, or export the model in {work.spec.converts_to}"
    return JobFailure(
        "conversion_failed",
        f"trtq's {work.graph_change} is at fault, not the model: {problem.rstrip('.')}.",
        f"{'leave out --rewrite' if work.spec.rewrites else hint}; please report it",
    )


@contextmanager
def assigning_blame(work: Work, attempt: Callable[[Path], object]) -> Iterator[None]:
    """If a converted model is refused, `attempt` tries the original, and raises its own refusal."""
    try:
        yield
    except JobFailure as failure:
        # The original of a lowered model has been refused already.
        converted = work.spec.graph_change and not work.task.lower
        if failure.kind != "unsupported_model" or not (converted and work.spec.model):
            raise
        attempt(work.folder / work.spec.model.entry)
        raise our_fault(work, failure.message) from None


def _notes_on_lowering(conversion: Conversion) -> Iterator[str]:
    for name, nodes in conversion.lowered.items():
        yield f"Lowered by {name}, so that TensorRT takes it: {LOWERINGS[name]} ({quoted(nodes, 3)})."
    yield from notes_on_nodes_left(conversion.not_lowered)


def notes_on_nodes_left(not_lowered: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for what, nodes in not_lowered.items():
        yield f"Not lowered, since trtq cannot write out {what}: {quoted(nodes, 3)}."


def _notes_on_rewrites(work: Work, conversion: Conversion) -> Iterator[str]:
    done = {name: len(nodes) for name, nodes in conversion.passes.items() if name in REWRITES}
    if done:
        listed = ", ".join(f"{name} ({counted(count, 'node')})" for name, count in done.items())
        yield f"Rewritten by {listed}."
    asked = [name for name in work.options.rewrite if name != FOLD]
    if idle := [name for name in asked if name not in done and not (name == EXACT and done)]:
        yield f"Nothing in the model matches --rewrite {', '.join(idle)}."


def _notes(work: Work, conversion: Conversion) -> Iterator[str]:
    to = conversion.to
    if conversion.rounded_on_cpu:
        yield (
            f"On a CPU, ONNX Runtime computes in fp32 wherever it has no {to} kernel, so each "
            f"node's result is rounded to {to}. That shows overflow and lost digits, but the times "
            "say nothing of a GPU's."
        )
    if conversion.rest == "fp32":
        yield "On a CPU, what is not quantized stays in fp32. On a GPU it would run in fp16."
    if opset := conversion.opset:
        reason = f"the {work.graph_change}" if work.spec.rewrites or work.task.lower else to
        yield f"The model's opset was raised from {opset['from']} to {opset['to']} for {reason}."
    if kept := conversion.kept_fp32:
        parts = ", ".join(f"{len(kept[why]):,} {_KEPT[why]}" for why in Kept if why in kept)
        yield f"Kept in fp32: {counted(sum(map(len, kept.values())), 'node')} ({parts})."
    for why, words in _UNQUANTIZED.items():
        if names := conversion.not_quantized.get(why):
            yield f"Not quantized, since {words}: {quoted(names, 4)}."
    if conversion.rest and not conversion.quantized:
        yield f"No node was quantized, so nothing computes in {to}."
    elif to and not conversion.converted_nodes:
        yield f"No node was converted, so nothing computes in {to}."
    if conversion.unchecked:
        yield (
            "The converted model's validity could not be checked, since ONNX's checker rejects "
            f"the original too: {conversion.unchecked}"
        )
