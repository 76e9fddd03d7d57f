"""Refuses, before anything is queued, the requirements that no run could evaluate."""

import ast
from pathlib import Path

from trtq.service.planning.checks import refuse_given, refuse_unknown
from trtq.shared.datasets.coverage import LabelKind, Unmeasurable, covered_outputs
from trtq.shared.errors import BadInput, suggest
from trtq.shared.files import readable
from trtq.shared.model.requirements import (
    BUILT_IN,
    FRACTIONS,
    NEED_A_REFERENCE,
    NEED_LABELS,
    OWN_METRIC_ARGUMENTS,
)
from trtq.shared.model.specs import Model
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options


def check_requirements(options: Options, model: Model | None) -> None:
    """What can be told without reading the data."""
    if options.labels and not options.inputs:
        raise BadInput("--labels needs the samples that it labels.", "add --inputs DIR")
    if not options.verify:
        checks = [name for name in ("require", "verify_range") if getattr(options, name)]
        refuse_given(options, checks, "and --no-verify were both given")
    onnx = model if model and not model.function else None
    names = [*BUILT_IN, *options.own_metrics]
    for wanted in options.requirements:
        if wanted.metric not in names:
            raise BadInput(
                f"there is no metric '{wanted.metric}'.{suggest(wanted.metric, names)}",
                f"one of {', '.join(names)}; --metric FILE.py:FUNCTION adds your own",
            )
        beyond_one = wanted.bound > 1 or (wanted.bound == 1 and wanted.operator == "<=")
        if wanted.metric in FRACTIONS and beyond_one:
            raise BadInput(
                f"{wanted.metric} is a fraction of 1, so '{wanted}' "
                f"{'always' if wanted.holds(0) else 'never'} holds.",
                f"give a percentage its sign: '{wanted}%'",
            )
        if wanted.metric in NEED_LABELS and not options.labels:
            raise BadInput(
                f"'{wanted}' needs labels.",
                "add --inputs DIR --labels FILE, or require top1_agreement with the reference",
            )
        if wanted.metric in NEED_A_REFERENCE and not onnx:
            raise BadInput(
                f"'{wanted}' needs a reference, and there is no ONNX model to compute one.",
                "give an engine file its --model, or require top1 with --labels",
            )
    if onnx:
        outputs = [*(tensor.name for tensor in _outputs(options, onnx)), *options.mark_outputs]
        for output in (*options.metric_outputs, *(each.output for each in options.requirements)):
            if output is not None:
                refuse_unknown(output, outputs, "output")
    for name, file in options.own_metrics.items():
        _check_function(readable(file, "metric's file"), name, options, bool(onnx))


def _outputs(options: Options, model: Model) -> list[Tensor]:
    return [tensor for tensor in model.outputs if tensor.name not in options.unmark_outputs]


def check_coverage(options: Options, model: Model, labels: LabelKind | None) -> None:
    """Each required metric must have an output to work on, and so must the labels."""
    outputs = _outputs(options, model)
    if model.function or options.mark_outputs or not all(tensor.shape for tensor in outputs):
        return  # Only running it tells what these outputs are.
    asked = [(f"'{wanted}'", wanted.metric, wanted.output) for wanted in options.requirements]
    if labels and not options.metric:
        asked.append(("top-1 accuracy", "top1", None))
    for subject, metric, output in asked:
        names = (output,) if output else options.metric_outputs
        try:
            covered_outputs(metric, [t for t in outputs if not names or t.name in names], labels)
        except Unmeasurable as why:
            raise BadInput(
                f"{subject} cannot be computed: {why}.",
                "give a class index, counted from 0, for each row (argmax turns one-hot rows into that)"
                if metric in NEED_LABELS and "top5" not in metric
                else "require another metric, or choose the output with --metric-outputs",
            ) from None


def _check_function(path: Path, name: str, options: Options, has_model: bool) -> None:
    """Reads the code without running it: that is for a worker that allows it."""
    try:
        module = ast.parse(path.read_bytes(), path.name)
    except (SyntaxError, ValueError) as error:
        raise BadInput(f"'{path}' is not valid Python: {error}.", "correct it") from None
    bound = [
        str(getattr(node, "asname", None) or getattr(node, "name", None) or getattr(node, "id", ""))
        for node in ast.walk(module)
    ]
    if name not in bound and "*" not in bound:
        raise BadInput(f"'{path}' has no function '{name}'.{suggest(name, bound)}", "define it")
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.name == name and not node.decorator_list:
            required = node.args.args[: len(node.args.args) - len(node.args.defaults)]
            _check_arguments(name, [argument.arg for argument in required], options, has_model)


def _check_arguments(name: str, arguments: list[str], options: Options, has_model: bool) -> None:
    if unknown := [argument for argument in arguments if argument not in OWN_METRIC_ARGUMENTS]:
        raise BadInput(
            f"the metric '{name}' takes '{unknown[0]}', and trtq passes its arguments by name.",
            f"name them among {', '.join(OWN_METRIC_ARGUMENTS)}",
        )
    if "labels" in arguments and not options.labels:
        raise BadInput(f"the metric '{name}' takes labels.", "add --inputs DIR --labels FILE")
    if "reference" in arguments and not (has_model and options.verify):
        raise BadInput(
            f"the metric '{name}' takes a reference, and none will be computed.",
            "give an ONNX model, and leave out --no-verify",
        )
