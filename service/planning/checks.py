"""Checks options, such as those about precision, against each other and the model."""

from collections.abc import Collection, Iterable, Sequence

from trtq.service.planning.models import LocalModel
from trtq.shared.errors import BadInput, suggest
from trtq.shared.formats.grammar import shell_pair
from trtq.shared.formats.onnx.patterns import node_names, select
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.profiles import ShapePlan
from trtq.shared.model.specs import Model
from trtq.shared.model.tensors import Tensor, describe, matching
from trtq.shared.options import DECLARATIONS, Options, flag_of, negated
from trtq.shared.text import quoted

_CALIBRATION = ("calibration_data", "calibration_method", "calibration_percentile")


def refuse_given(options: Options, names: Iterable[str], reason: str) -> None:
    """Names them all at once, since a line from trtexec may hold many."""
    given = options.given()
    if not (refused := [name for name in dict.fromkeys(names) if name in given]):
        return
    first, *rest = flags = [
        negated(flag_of(name)) if given[name] is False else flag_of(name) for name in refused
    ]
    also = f" The same goes for {', '.join(rest)}." * bool(rest)
    theirs = [flag for name in refused if (flag := DECLARATIONS[name].trtexec) not in ("", *flags)]
    pasted = f" (in trtexec's spelling: {', '.join(theirs)})" * bool(theirs)
    raise BadInput(f"{first} {reason}.{also}", f"leave {'them' if rest else 'it'} out{pasted}")


def refuse_unknown(word: str, choices: Collection[str], what: str) -> None:
    if word not in choices:
        near = suggest(word, list(choices))
        raise BadInput(f"there is no {what} '{word}'.{near}", f"one of {', '.join(choices)}")


def check_precision(local: LocalModel, options: Options) -> tuple[str, ...]:
    """Returns the notes for the request."""
    own = local.model.precision
    if options.precision not in QUANTIZED:
        refuse_given(options, _CALIBRATION, "is for --precision int8 or fp8")
    if options.calibration_method != "percentile":
        refuse_given(options, ["calibration_percentile"], "is for --calibration-method percentile")
    if options.keep_fp32:
        if not options.precision or local.outline is None or own != "fp32":
            raise BadInput(
                f"--keep-fp32 applies to a conversion, and this {own} model is not converted.",
                "submit an FP32 model, with --precision fp16, bf16, int8 or fp8",
            )
        select(options.keep_fp32, node_names(local.outline), "--keep-fp32")
    borders = (*local.model.inputs, *local.model.outputs)
    if options.convert_io and (options.precision in (None, "fp32") or own != "fp32"):
        raise BadInput(
            f"--convert-io applies to a conversion, and this {own} model is not converted.",
            "submit an FP32 model, with --precision fp16 or bf16",
        )
    for pattern in options.convert_io:
        if not matching([pattern], borders):
            problem = f"--convert-io '{pattern}' fits no input or output of float32."
            raise BadInput(problem, f"one of {quoted(t.name for t in matching(['*'], borders))}")
    if options.precision and own != "fp32" and not calibrates(local.model, options):
        return (
            f"The model already computes in {own}, so it is not converted to "
            f"{options.precision} and keeps its own types.",
        )
    if options.precision in QUANTIZED and not options.calibration_data:
        raise BadInput(
            f"--precision {options.precision} needs sample inputs, to choose its scales.",
            "add --calibration-data DIR, a folder of .npz files",
        )
    return ()


def calibrates(model: Model, options: Options) -> bool:
    quantizable = model.precision in ("fp32", "fp16")
    return quantizable and options.precision in QUANTIZED and bool(options.calibration_data)


def without_unused_calibration(options: Options) -> Options:
    """For a sweep or a comparison, whose other precisions need the calibration options."""
    if options.precision in QUANTIZED:
        return options
    return options.replace(**dict.fromkeys(_CALIBRATION))


def check_grid(options: Options, model: Model | None) -> None:
    if options.at and (model is None or model.function):
        raise BadInput(
            "--at needs an ONNX model, since that names the dimensions.",
            "--model MODEL.onnx for an engine file, or else --shapes, once for each shape",
        )


def check_values(options: Options, inputs: Sequence[Tensor], plan: ShapePlan) -> None:
    """What is generated must not set the amount of work: a length of 1 would time next to none."""
    given = options.input_values
    generates = options.verify_range or options.at
    if options.inputs and not generates:
        if given:
            raise BadInput("--inputs and --input-values were both given.", "use one of them")
        return
    open_ = {tensor.name: tensor for tensor in inputs if not tensor.holds_shape}
    for name, numbers in given.items():
        from trtq.shared.formats.arrays import filled

        if name not in open_:
            problem = f"--input-values cannot fill '{name}'.{suggest(name, list(open_))}"
            raise BadInput(problem, f"one of {describe(open_.values())}")
        for shapes in (plan.shapes, *(point.shapes for point in plan.points)):
            filled(open_[name], shapes[name], numbers)
    filled_in = {*given, *options.raw_inputs}
    if missing := [t for t in inputs if t.sets_work and t.name not in filled_in]:
        flags = " ".join(f"--input-values {shell_pair(t.name, '=', 'N')}" for t in missing)
        raise BadInput(
            f"how much the model computes depends on the values of {describe(missing)}, so trtq "
            "does not make them up.",
            f"add {flags}" + ", or give all inputs with --inputs" * (not generates),
        )
