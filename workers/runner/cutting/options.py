"""A job's options and shapes, for a cut of its model."""

from collections.abc import Mapping, Sequence

import numpy as np

from trtq.shared.formats.grammar import Shape
from trtq.shared.model.profiles import Profile, ShapePlan, as_requested
from trtq.shared.model.specs import INPUTS_FILE, Model, Spec
from trtq.shared.options import AccuracyOptions, Options, ShapeOptions
from trtq.shared.values import Json

Shapes = Mapping[str, Shape]

_REPLACED = (
    *ShapeOptions.model_fields, "inputs", "raw_inputs", "input_values", "keep_fp32", "fix",
    "convert_io", "mark_outputs", "unmark_outputs", "dimension_names", "seed", "label", "commit", "tag",
)  # fmt: skip
_PRIVATE = (
    *AccuracyOptions.model_fields, "plugins", "dynamic_plugins", "serialize_plugins",
    "remote_auto_tuning",
)  # fmt: skip
"""They hold the user's code, labels or addresses, and so go with the names."""
_NAME_TENSORS = (
    "mark_shape_outputs", "unmark_shape_outputs", "mark_debug", "unmark_debug", "refittable_weights",
    "dynamic_ranges",
)  # fmt: skip
_NAME_THE_BOUNDARY = ("tensor_formats", "tensor_types", "tensor_locations")


def plan_for_cut(
    model: Model, timed: Shapes, ends: Sequence[Sequence[Shapes]], used: int
) -> ShapePlan:
    """`ends` has the inputs' shapes at the smallest, tuned and largest end of each profile."""
    profiles: list[Profile] = []
    for index, (low, tuned, high) in enumerate(ends or [[timed] * 3]):
        # An inner tensor need not grow with the inputs.
        seen = [low, tuned, high, *[timed] * (index == used)]
        profile = {}
        for name in (tensor.name for tensor in model.inputs if tensor.dynamic):
            sizes = np.array([shapes[name] for shapes in seen], np.int64)
            profile[name] = tuple(sizes.min(0).tolist()), tuned[name], tuple(sizes.max(0).tolist())
        profiles += [profile] * bool(profile)
    return ShapePlan(profiles=profiles, shapes=timed)


def options_for_cut(
    original: Spec,
    model: Model,
    plan: ShapePlan,
    tensors: Mapping[str, str],
    nodes: Mapping[str, str],
    in_fp32: Sequence[str],
) -> Json:
    """`tensors` and `nodes` have the name in the cut of each that is left."""
    assert original.model and original.cut
    dropped = _REPLACED + _PRIVATE * ("names" in original.cut.hidden)
    options = {name: value for name, value in original.requested.items() if name not in dropped}
    on_the_boundary = {tensor.name for tensor in (*model.inputs, *model.outputs)}
    boundary = {old: new for old, new in tensors.items() if new in on_the_boundary}
    renamed = dict.fromkeys(_NAME_TENSORS, tensors) | dict.fromkeys(_NAME_THE_BOUNDARY, boundary)
    for name, left in (renamed | {"layer_device_types": nodes}).items():
        if isinstance(given := options.get(name), dict):
            options[name] = {left[old]: value for old, value in given.items() if old in left}
        elif given:
            options[name] = [left[old] for old in given if old in left]
    for name, before, after in (
        ("input_formats", original.model.inputs, model.inputs),
        ("output_formats", original.model.outputs, model.outputs),
    ):
        if len(formats := options.get(name, ())) > 1:
            by_name = {tensors.get(t.name): f for t, f in zip(before, formats, strict=False)}
            options[name] = [by_name.get(tensor.name, "chw") for tensor in after]
    options |= {"keep_fp32": in_fp32, "inputs": INPUTS_FILE if model.inputs else None}
    if plan.profiles:
        options["profiles"] = list(map(as_requested, plan.profiles))
        options["use_profile"] = original.options.use_profile if len(plan.profiles) > 1 else 0
        options["shapes"] = {name: plan.shapes[name] for name in plan.profiles[0]}
    return Options.of(options).given()
