"""Options about the model: its shapes, its precision, how it is parsed, and its tensors."""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from trtq.shared.formats.grammar import unquote
from trtq.shared.model.rewrites import EXACT, REWRITES
from trtq.shared.options.declare import (
    AS_LIST,
    CLASSIC,
    TEN,
    File,
    Group,
    Names,
    PerName,
    Ranges,
    Shapes,
    Switch,
    numbers_in,
    one_of,
    option,
    per_name,
)

SHAPES = "NAME:1x3x224x224,…"


class ProfileRequest(Group):
    """One optimization profile, as it was asked for."""

    dim: Ranges = {}
    min_shapes: Shapes = {}
    opt_shapes: Shapes = {}
    max_shapes: Shapes = {}


def _profiles(value: Any) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value]
    return [
        (json.loads(item) if item.startswith("{") else {"dim": item})
        if isinstance(item, str)
        else item
        for item in items
    ]


class ShapeOptions(Group):
    title = "Shapes"

    shapes: Shapes = option(
        "The shapes to benchmark, and to build for when no range is given. For an input "
        "whose values are a shape, those values.",
        "--shapes",
        SHAPES,
    )
    dim: Ranges = option(
        "The size or range of a named dimension, in every input, or a formula of others, such as "
        "total=past+new.",
        metavar="NAME=N|MIN:OPT:MAX",
    )
    min_shapes: Shapes = option("The smallest shapes.", "--minShapes", SHAPES)
    opt_shapes: Shapes = option("The shapes to tune for.", "--optShapes", SHAPES)
    max_shapes: Shapes = option("The largest shapes.", "--maxShapes", SHAPES)
    profiles: Annotated[tuple[ProfileRequest, ...], BeforeValidator(_profiles)] = option(
        "One of several optimization profiles; repeat it. In TOML, a list of tables with "
        "dim, min_shapes, opt_shapes and max_shapes.",
        metavar="NAME=MIN:OPT:MAX,…",
        name="--profile",
    )
    use_profile: Annotated[int, Field(ge=0)] = option(
        "The profile to benchmark, counted from 0.", "--useProfile", default=0
    )


class PrecisionOptions(Group):
    title = "Precision"

    precision: str | None = option(
        "Convert the graph before building. The result is verified against the original. "
        "A model that already carries reduced types passes through, but one in FP16 can be quantized.",
        choices=("fp32", "fp16", "bf16", "int8", "fp8"),
    )
    keep_fp32: Names = option(
        "Leave these nodes in FP32: a node's name, a glob, or op:TYPE. Repeat it. A node with "
        "no name goes by that of its first output.",
        metavar="PATTERN",
    )
    convert_io: Names = option(
        "Give these inputs and outputs the converted precision, as a decoder's cache should have: "
        "a name or a glob. Repeat it.",
        metavar="PATTERN",
    )
    calibration_data: File = option(
        "For int8 and fp8: a folder of .npz or .npy files, one batch each.",
        metavar="DIR",
        path=True,
    )
    calibration_method: str = option(
        "Where an activation's scale ends: at its largest value, at a percentile, or where "
        "the least information is lost.",
        choices=("minmax", "percentile", "entropy"),
        default="minmax",
    )
    calibration_percentile: Annotated[float, Field(gt=50, le=100)] = option(
        "For the percentile method: the share of values that are not clipped.", default=99.99
    )


def _constants(given: Any) -> dict[str, str]:
    """Takes `NAME=1,2`, a table of numbers or their lists, or several of those."""
    found = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        before, _, after = str(item).rpartition("=")
        for name, values in (item if isinstance(item, dict) else {unquote(before): after}).items():
            if not name:
                raise ValueError(f"'{item}' is not NAME=VALUES")
            listed = values if isinstance(values, list | tuple) else str(values).split(",")
            found[name] = numbers_in("/".join(str(each).strip() for each in listed))
    return found


class RewriteOptions(Group):
    title = "Changes to the graph"

    rewrite: Annotated[tuple[Annotated[str, one_of(EXACT, *REWRITES)], ...], AS_LIST] = option(
        f"Rewrite the graph before building, with no search: {', '.join(REWRITES)}, or {EXACT} for "
        "all exact ones that match. Repeat it. The result is verified against the original.",
        metavar="NAME",
    )
    fix: Annotated[dict[str, str], BeforeValidator(_constants)] = option(
        "Make an input a constant of the graph: one number for all, or one for each place on its "
        "last axis. Repeat it.",
        metavar="NAME=V[,V…]",
    )
    as_is: Switch = option(
        "If TensorRT refuses the graph, fail, and do not lower it to one that builds. bisect "
        "has this on."
    )


class ParserOptions(Group):
    title = "Parser"
    sets_flags = True

    native_instancenorm: Switch = option(
        "Use TensorRT's own InstanceNormalization, not the plugin."
    )
    plugin_override: Switch = option(
        "Let a plugin replace a standard operator of the same name.",
        "--enablePluginOverride",
        flag="ENABLE_PLUGIN_OVERRIDE",
    )
    dla_asymmetric_quantization: Switch = option(
        "Accept UINT8 and asymmetric quantization for DLA.",
        "--uint8AsymmetricQuantizationDLA",
        only=CLASSIC,
        flag="ENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA",
    )
    report_dla_capability: Switch = option(
        "Judge each node by whether DLA can run it.",
        "--reportCapabilityDLA",
        only=CLASSIC,
        flag="REPORT_CAPABILITY_DLA",
    )
    adjust_for_dla: Switch = option("Rewrite layers to suit DLA.", "--adjustForDLA", only=CLASSIC)


def _bounds(text: str) -> list[str]:
    if ".." not in text:
        raise ValueError(f"'{text}' is not MIN..MAX")
    return text.split("..")


def _by_name(text: str, trtexec: str = "") -> Any:
    return option(text, trtexec, "NAME,…")


class NetworkOptions(Group):
    title = "Network and tensors"

    weakly_typed: Switch = option(
        "Let the builder choose each layer's type. The options that need this imply it.",
        only=TEN,
        weak=True,
    )
    input_formats: Names = option(
        "Memory layouts of the inputs, in order, or one for all.",
        "--inputIOFormats",
        "[TYPE:]FORMAT[+FORMAT],…",
    )
    output_formats: Names = option(
        "The same for the outputs.", "--outputIOFormats", "[TYPE:]FORMAT[+FORMAT],…"
    )
    tensor_formats: PerName = option(
        "Memory layouts of inputs or outputs, by name.", metavar="NAME:FORMAT[+FORMAT],…"
    )
    tensor_types: PerName = option(
        "Data types of inputs or outputs.", metavar="NAME:TYPE,…", only=TEN, weak=True
    )
    tensor_locations: PerName = option(
        "Where inputs or outputs live. Only an input that holds a shape can be on the host.",
        metavar="NAME:device|host,…",
        only=CLASSIC,
    )
    dimension_names: Annotated[
        dict[str, tuple[str, ...]], per_name(lambda text: text.split("/"))
    ] = option(
        "Names for an input's unnamed axes, which --dim can then use.", metavar="NAME:batch//h/w,…"
    )
    dynamic_ranges: Annotated[dict[str, tuple[float, float]], per_name(_bounds)] = option(
        "Ranges for implicit INT8.", metavar="NAME:MIN..MAX,…", only=TEN, weak=True
    )
    mark_outputs: Names = _by_name("Make these tensors outputs. They are verified too.")
    unmark_outputs: Names = _by_name("Drop these outputs.")
    mark_shape_outputs: Names = _by_name("Make these shape tensors outputs.")
    unmark_shape_outputs: Names = _by_name("Drop these shape outputs.")
    mark_debug: Names = _by_name("Record these tensors' values when benchmarking.", "--markDebug")
    unmark_debug: Names = _by_name("Stop recording these tensors.")
    mark_unfused_debug: Switch = option(
        "Record every tensor that survives fusion.", "--markUnfusedTensorsAsDebugTensors"
    )
    refittable_weights: Names = _by_name("Make only these weights refittable.")
