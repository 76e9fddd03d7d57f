"""Writes the trtexec arguments for a spec, as the parser of its TensorRT version takes them."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

from trtq.shared.formats.grammar import format_name, format_shapes
from trtq.shared.formats.trtexec_flags import PHRASES, RANGES
from trtq.shared.formats.trtexec_names import NoWord, word_for
from trtq.shared.model.routing import Toolchain
from trtq.shared.model.specs import Spec
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import (
    DECLARATIONS,
    TENSORRT_GROUPS,
    BenchmarkOptions,
    Options,
    flag_of,
    negated,
)
from trtq.shared.units import parse_size
from trtq.shared.values import Json

_WEAK_TYPES = {f"--allow-{name}": f"--{name}" for name in ("fp16", "bf16", "int8", "fp8", "int4")}
_PHRASES = {ours: theirs for theirs, ours in reversed(PHRASES.items())}
_SINCE = {
    "--uint8AsymmetricQuantizationDLA": (10, 11),
    "--distributiveIndependence": (10, 12),
    "--markUnfusedTensorsAsDebugTensors": (10, 12),
    "--remoteAutoTuningConfig": (10, 13),
    "--enablePluginOverride": (10, 15),
    "--adjustForDLA": (10, 16),
    "--reportCapabilityDLA": (10, 16),
    "--setBuildRoute": (11, 1),
}
_GONE_IN_11 = ("--restricted", "--calibProfile", "--precisionConstraints", *_WEAK_TYPES.values())
_UNSAID = {
    "tf32": True, "native_instancenorm": True, "engine_capability": "standard",
    "default_device_type": "gpu", "weakly_typed": True,
}  # fmt: skip
"""What trtexec does when it is told nothing. For every other switch, that is off."""
_FORMATS = ("input_formats", "output_formats", "tensor_formats", "tensor_types")
_AT_RUN_TIME = (
    "plugins", "dynamic_plugins", "use_profile", "raw_inputs", "dla_core", "version_compatible",
)  # fmt: skip
"""trtexec needs these with --loadEngine too. The last lets it run an engine's host code."""


def arguments_for(
    spec: Spec, toolchain: Toolchain | None, measures: bool, building: bool
) -> tuple[list[str], list[str]]:
    """trtexec's arguments for the same work, and the flags of ours that it has no word for."""
    options, family = spec.options, toolchain.family if toolchain else "11"
    arguments, lacking = _shape_arguments(spec, building), []
    given = {name: value for name, value in options.given().items() if name in _AT_RUN_TIME}
    if building:
        given |= _build_options(options)
        arguments += ["--stronglyTyped"] * (family == "10" and not options.needs_weak_typing)
        try:
            arguments += list(_format_arguments(spec, typed=family != "11"))
        except NoWord:
            lacking += [flag_of(name) for name in _FORMATS if getattr(options, name)]
    if measures:
        given |= options.given(BenchmarkOptions)
        arguments += _mode_arguments(options, family)
    else:
        arguments.append("--skipInference")
    for name, value in given.items():
        if name in ("include_copies", "cuda_graph", "layer_times", *_FORMATS):
            continue
        try:
            arguments += [_accepted(word, toolchain) for word in _words_for(name, value)]
        except NoWord:
            lacking.append(flag_of(name))
    return arguments, lacking


def _accepted(word: str, toolchain: Toolchain | None) -> str:
    """The word, if this version's trtexec has its flag."""
    flag = word.partition("=")[0]
    if toolchain and toolchain.family != "rtx":
        gone = toolchain.family == "11" and flag in _GONE_IN_11
        if gone or toolchain.order < _SINCE.get(flag, ()):
            raise NoWord
    return word


def _build_options(options: Options) -> Json:
    given = options.given(*TENSORRT_GROUPS) | {"profiling_verbosity": options.profiling_verbosity}
    if options.strip_weights:
        given.pop("refit_identical", None)  # --stripWeights implies it.
    if options.dla_core is not None and options.default_device_type == "dla":
        del given["default_device_type"]  # So does --useDLACore.
    if options.serialize_plugins:  # A build loads what it embeds.
        loaded = options.dynamic_plugins + options.serialize_plugins
        given["dynamic_plugins"] = list(dict.fromkeys(loaded))
    return given


def _mode_arguments(options: Options, family: str) -> list[str]:
    """The versions' defaults for copies and graphs differ, so the mode is always spelled out."""
    copies, graph = options.include_copies, options.cuda_graph
    if family == "11":
        arguments = ["--includeDataTransfers"] * copies + ["--noCudaGraph"] * (not graph)
    else:
        arguments = ["--noDataTransfers"] * (not copies) + ["--useCudaGraph"] * graph
    # For trtexec the iterations are a minimum, and it would go on for its 3 s.
    return arguments + ["--duration=0"] * bool(options.iterations and options.duration is None)


def _words_for(name: str, value: Any) -> list[str]:
    theirs, flag = DECLARATIONS[name].trtexec, flag_of(name)
    ours = flag if value is True else negated(flag) if value is False else f"{flag}={value}"
    if phrase := _WEAK_TYPES.get(ours) or _PHRASES.get(ours):
        return [phrase]
    if value is False or value == _UNSAID.get(name):
        return []
    if not theirs:
        raise NoWord
    if value is True:
        return [theirs]
    values = value if DECLARATIONS[name].path and isinstance(value, list) else [value]
    return [f"{theirs}={_spell(name, item)}" for item in values]


def _spell(name: str, value: Any) -> str:
    enum = DECLARATIONS[name].enum
    if name == "memory_pools":
        sizes = {word_for(enum, pool): parse_size(size) / 2**20 for pool, size in value.items()}
        return ",".join(f"{pool}:{size:.10g}M" for pool, size in sizes.items())
    if name in ("tactic_sources", "preview_features"):
        return ",".join(("+" if on else "-") + word_for(enum, key) for key, on in value.items())
    if name == "layer_device_types":
        value = {layer: word_for("DeviceType", device) for layer, device in value.items()}
    if isinstance(value, dict):
        return ",".join(f"{format_name(key)}:{item}" for key, item in value.items())
    if isinstance(value, list):
        return ",".join(f"{item:g}" if isinstance(item, float) else item for item in value)
    return (
        f"{value:g}" if isinstance(value, float) else word_for(enum, value) if enum else str(value)
    )


def _format_arguments(spec: Spec, typed: bool) -> Iterator[str]:
    """trtexec 10 wants `TYPE:FORMAT` for each tensor, and 11 wants the format alone."""
    options = spec.options
    by_name = options.tensor_formats.keys() | options.tensor_types.keys()
    inputs, outputs = (spec.model.inputs, spec.model.outputs) if spec.model else ((), ())
    if by_name - {tensor.name for tensor in (*inputs, *outputs)}:
        raise NoWord
    for flag, tensors, in_order in (
        ("--inputIOFormats", inputs, options.input_formats),
        ("--outputIOFormats", outputs, options.output_formats),
    ):
        if not in_order and by_name.isdisjoint(tensor.name for tensor in tensors):
            continue
        if not tensors or len(in_order) not in (0, 1, len(tensors)):
            raise NoWord  # Options that mark outputs, which trtexec lacks, changed their number.
        pairs = zip(tensors, cycle(in_order or ["chw"]))
        yield f"{flag}={','.join(_format(tensor, text, options, typed) for tensor, text in pairs)}"


def _format(tensor: Tensor, text: str, options: Options, typed: bool) -> str:
    dtype, _, layouts = text.rpartition(":")
    layouts = options.tensor_formats.get(tensor.name, layouts)
    words = "+".join(word_for("TensorFormat", layout) for layout in layouts.split("+"))
    dtype = dtype or options.tensor_types.get(tensor.name, tensor.dtype)
    return f"{word_for('DataType', dtype)}:{words}" if typed else words


def _shape_arguments(spec: Spec, building: bool) -> list[str]:
    if spec.plan is None or not spec.plan.profiles:
        return [f"--shapes={format_shapes(spec.options.shapes)}"] * bool(spec.options.shapes)
    arguments, profiles = [], spec.plan.profiles
    for index, profile in enumerate(profiles if building else ()):
        arguments += [f"--profile={index}"] * (len(profiles) > 1)
        for end, flag in enumerate(RANGES):
            shapes = {name: bounds[end] for name, bounds in profile.items()}
            arguments.append(f"{flag}={format_shapes(shapes)}")
    timed = {name: spec.plan.shapes[name] for name in profiles[0]}
    return [*arguments, f"--shapes={format_shapes(timed)}"]
