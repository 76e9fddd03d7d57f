"""The configurations that a sweep tries, each as a checked request."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from trtq.service.decisions.repetition import without
from trtq.service.decisions.reruns import with_options
from trtq.service.decisions.sweep.result import Trial
from trtq.service.planning.checks import without_unused_calibration
from trtq.service.planning.draft import Shaping
from trtq.service.planning.requests import Planner, Request
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.profiles import as_requested, plan_shapes
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import Model
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options, ShapeOptions, declared, flag_of
from trtq.shared.values import Json

DEFAULT_BATCHES = (1, 2, 4, 8, 16, 32)
MOST_TRIALS = 1000
_OF_THE_RUN = ("rounds", "label", "commit", "tag")


@dataclass(frozen=True)
class Axes:
    """What a sweep varies. Where one is empty, its default applies."""

    batches: Sequence[int]
    precisions: Sequence[str]
    vary: Mapping[str, Sequence[Any]]
    dynamic_batch: bool = False
    """Each engine takes any batch from 1 up to its size."""


def variants(
    planner: Planner, model: PathLike, options: Options, axes: Axes
) -> Iterator[tuple[Trial, Request]]:
    about = planner.open(model).model
    precisions, notes = _precisions(about, options, axes)
    varied = without(dict(axes.vary), "precision")
    varied = {"precision": precisions, **varied} if precisions else varied
    if refused := [name for name, _ in declared(ShapeOptions) if name in axes.vary]:
        raise BadInput(f"--vary cannot take '{refused[0]}'.", "--batch varies the shapes")
    if options.at or "at" in axes.vary:
        raise BadInput(
            "--at times one engine at many shapes, and a sweep ranks its engines by one time each.",
            "--batch varies the shapes; then trtq bench ID --at … for the winner",
        )
    notes += tuple(
        f"Varying {flag_of(name)} changes nothing, since it is the same for the whole sweep."
        for name in _OF_THE_RUN
        if name in axes.vary
    )
    if axes.dynamic_batch and not _with_batch_axis(about):
        raise BadInput(
            "--dynamic-batch needs an ONNX model with an input whose first axis is dynamic.",
            "export the model with a dynamic batch, or leave out --dynamic-batch",
        )
    sized = _batches(planner, about, options, axes.batches)
    if not 0 < (count := len(sized) * math.prod(map(len, varied.values()))) <= MOST_TRIALS:
        raise BadInput(f"that makes {count:,} configurations.", f"try from 1 to {MOST_TRIALS:,}")
    for values, (batch, shaping) in product(product(*varied.values()), sized.items()):
        own = dict(zip(varied, values, strict=True))
        labels = [str(v) if k == "precision" else f"{k}={v}" for k, v in own.items()]
        asked = without_unused_calibration(options.replace(**own | shaping))
        request = planner.model_request("submit", model, asked, resize=True)
        request = replace(request, notes=request.notes + notes)
        if axes.dynamic_batch:
            request = _from_batch_one(request)
        shown = Options.of(own | shaping).model_dump(mode="json", exclude_unset=True)
        name = " / ".join([f"batch {batch}", *labels])
        yield Trial(name=name, options=shown, batch=batch), request


def _precisions(model: Model, options: Options, axes: Axes) -> tuple[list[str], tuple[str, ...]]:
    """Returns them, and notes on what is left out."""
    quantized = ["int8", "fp8"] if options.calibration_data else []
    notes: tuple[str, ...] = ()
    asked = [*axes.precisions, *axes.vary.get("precision", ())]
    chosen: list[str] = []
    for precision in asked:
        chosen += ["fp32", "fp16", "bf16", *quantized] if precision == "all" else [precision]
    if "all" in asked and not quantized:
        notes = ("int8 and fp8 were not tried, since they need --calibration-data.",)
    convertible = model.precision == "fp32" and not model.function
    unsaid = not (chosen or options.precision)
    if unsaid and convertible and RUNTIMES[options.runtime].builds_engines:
        chosen = ["fp32", "fp16", *quantized]
    if quantized and not {*(chosen or [options.precision or ""])} & set(QUANTIZED):
        notes = ("--calibration-data was not used, since neither int8 nor fp8 was tried.",)
    return list(dict.fromkeys(chosen)), notes


def _with_batch_axis(model: Model) -> list[Tensor]:
    data = (tensor for tensor in model.inputs if tensor.shape and not tensor.holds_shape)
    return [tensor for tensor in data if not isinstance(tensor.shape[0], int)]


def _from_batch_one(request: Request) -> Request:
    """Lowers the profiles' smallest batch. What is tuned and timed stays as it is."""
    model, plan = request.spec.model, request.spec.plan
    assert model and plan
    batched = _with_batch_axis(model)
    names = {tensor.shape[0] for tensor in batched} - {None}
    inputs = {tensor.name: tensor for tensor in model.inputs}

    def lowered(tensor: Tensor, low: Shape) -> Shape:
        if tensor.holds_shape:
            return low
        return tuple(
            min(size, 1) if extent in names or (axis == 0 and tensor in batched) else size
            for axis, (extent, size) in enumerate(zip(tensor.shape, low, strict=True))
        )

    profiles = tuple(
        {name: (lowered(inputs[name], low), best, high) for name, (low, best, high) in each.items()}
        for each in plan.profiles
    )
    # The options must say the same, since the command that repeats a trial is spelled from them.
    ranges = list(map(as_requested, profiles))
    asked = Options.of(ranges[0] if len(ranges) == 1 else {"profiles": ranges}).given()
    lowered_plan = plan.model_copy(update={"profiles": profiles})
    return with_options(request.with_spec(plan=lowered_plan), without=["dim"], **asked)


def _batches(
    planner: Planner, model: Model, options: Options, batches: Sequence[int]
) -> dict[int, Json]:
    """Each batch size, and the options that give it. The batch is the inputs' first axis."""
    data = [tensor for tensor in model.inputs if tensor.shape and not tensor.holds_shape]
    free = _with_batch_axis(model)
    named = {extent for tensor in free if isinstance(extent := tensor.shape[0], str)}
    pinned = options.shapes or options.raw_inputs or named & options.dim.keys()
    if batches and (pinned or not free):
        raise BadInput(
            "--batch cannot apply: no input has a dynamic first axis that is not sized yet.",
            "leave out --batch, or size only the other axes, with --dim",
        )
    if any(batch < 1 for batch in batches):
        raise BadInput("a batch size must be 1 or more.", "--batch 1,2,4,8")
    if not data:
        return {1: {}}
    own = next(planner.data_set(options, model.inputs).each_shape())[1] if options.inputs else None
    if pinned or not free or (own and not batches):
        shaping = Shaping(model.inputs, partial(plan_shapes, model.inputs), resize=True)
        plan = planner.draft(options, model, shaping).plan
        assert plan
        return {plan.shapes[(free or data)[0].name][0]: {}}
    unnamed = [tensor.name for tensor in free if tensor.shape[0] is None]
    sized: dict[int, Json] = {}
    for batch in batches or DEFAULT_BATCHES:
        sized[batch] = {"dim": options.dim | dict.fromkeys(named, (batch,) * 3)}
        if unnamed:
            shapes = own or plan_shapes(model.inputs, options.replace(**sized[batch])).shapes
            sized[batch]["shapes"] = {name: (batch, *shapes[name][1:]) for name in unnamed}
    return sized
