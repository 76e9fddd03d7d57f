"""Options of TensorRT's builder configuration."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from trtq.shared.options.declare import (
    CLASSIC,
    RTX,
    TEN,
    FileList,
    Group,
    Names,
    PerName,
    Switch,
    Toggles,
    one_of,
    option,
    per_name,
)
from trtq.shared.text import redact
from trtq.shared.units import parse_size

Count = Annotated[int | None, Field(ge=0, lt=2**31)]
CountOrAuto = Annotated[int | None, Field(ge=-1, lt=2**31)]


def _weak(text: str, flag: str = "") -> Any:
    return option(text, flag=flag, only=TEN, weak=True)


class BuilderFlags(Group):
    title = "Builder flags"
    sets_flags = True

    refittable: Switch = option("Allow the weights to be replaced later.", "--refit", flag="REFIT")
    strip_weights: Switch = option(
        "Leave the weights out of the engine. Unless it is also refittable, only the same "
        "weights can be put back.",
        "--stripWeights",
        flag="STRIP_PLAN",
    )
    refit_identical: Switch = option("Allow a refit with the same weights only.")
    refit_individual: Switch = option("Allow a refit of the marked weights only.")
    tf32: Switch = option("Let FP32 layers use TF32. TensorRT's default is on.")
    sparse_weights: Switch = option("Use sparse tactics where the weights allow.")
    debug_sync: Switch = option("Synchronize after every layer.", flag="DEBUG")
    direct_io: Switch = option("Forbid reformatting of inputs and outputs.", "--directIO")
    strict_nans: Switch = option("Forbid optimizations that lose a NaN.")
    weight_streaming: Switch = option(
        "Allow weights to stream from the host.", "--allowWeightStreaming"
    )
    monitor_memory: Switch = option("Log the build's memory use.", "--monitorMemory")
    distributive_independence: Switch = option(
        "Give equal results for equal slices along a distributive axis.",
        "--distributiveIndependence",
    )
    version_compatible: Switch = option(
        "Build an engine that later versions can load. It holds host code.",
        "--versionCompatible",
        only=CLASSIC,
    )
    # TensorRT accepts this flag only after VERSION_COMPATIBLE, and flags are set in this order.
    exclude_lean_runtime: Switch = option(
        "Leave the runtime out of a version-compatible engine.",
        "--excludeLeanRuntime",
        only=CLASSIC,
    )
    gpu_fallback: Switch = option(
        "Run on the GPU what DLA cannot.", "--allowGPUFallback", only=CLASSIC
    )
    safety_scope: Switch = option("Check against the safety scope.", only=CLASSIC)
    disable_timing_cache: Switch = option(
        "Time every layer anew, even identical ones.", "--noBuilderCache", only=CLASSIC
    )
    editable_timing_cache: Switch = option("Log each tactic with its cache key.", only=CLASSIC)
    error_on_timing_cache_miss: Switch = option(
        "Fail rather than time a tactic that the cache lacks.",
        "--errorOnTimingCacheMiss",
        only=CLASSIC,
    )
    disable_compilation_cache: Switch = option(
        "Keep compiled kernels out of the timing cache.", "--noCompilationCache", only=CLASSIC
    )
    require_user_allocation: Switch = option(
        "Take all run-time memory from the application.", only=RTX
    )
    allow_fp16: Switch = _weak("Let the builder choose FP16.", "FP16")
    allow_bf16: Switch = _weak("Let the builder choose BF16.", "BF16")
    allow_int8: Switch = _weak("Let the builder choose INT8.", "INT8")
    allow_fp8: Switch = _weak("Let plugins use FP8.", "FP8")
    allow_int4: Switch = _weak("Let plugins use INT4.", "INT4")
    allow_fp4: Switch = _weak("Let plugins use FP4.", "FP4")
    obey_precision_constraints: Switch = _weak("Fail if a layer's precision cannot be met.")
    prefer_precision_constraints: Switch = _weak("Warn if a layer's precision cannot be met.")
    reject_empty_algorithms: Switch = option("Fail if a selector leaves no algorithm.", only=TEN)


def _size(value: Any) -> Any:
    return parse_size(value) if isinstance(value, str) and value != "-1" else value


def _pool_size(text: str) -> str:
    """Keeps the unit, so that a stored limit is not taken for MiB when it is read again."""
    return f"{parse_size(text, bare_unit='mib')}B"


def _without_password(url: str | None) -> str | None:
    if url and redact(url) != url:
        raise ValueError("the URL holds a password, which would be stored; use an SSH key")
    return url


def _build_route(text: str | None) -> str | None:
    settings = [] if text == "default" else (text or "").split()
    for setting in settings:
        if not re.fullmatch(r"-[^-=][^=]*=.+", setting):
            raise ValueError(f"'{setting}' is not -KNOB=VALUE, such as -conv_use_long_w=off")
    return " ".join(settings) or None


def _libraries(text: str, trtexec: str) -> Any:
    return option(text, trtexec, "FILE", path=True, code=True)


class BuilderSettings(Group):
    title = "Builder settings"

    optimization_level: Annotated[int | None, Field(ge=0, le=5)] = option(
        "How long to search for fast kernels, from 0 to 5.",
        "--builderOptimizationLevel",
        attribute="builder_optimization_level",
    )
    avg_timing_iterations: Count = option(
        "Timings to average per tactic.", "--avgTiming", attribute="avg_timing_iterations"
    )
    max_tactics: CountOrAuto = option(
        "Tactics to time per layer.", "--maxTactics", attribute="max_num_tactics"
    )
    tactic_sources: Toggles = option(
        "Tactic sources to add or remove.", "--tacticSources", "+NAME,-NAME", enum="TacticSource"
    )
    memory_pools: Annotated[dict[str, str], per_name(_pool_size)] = option(
        "Limits of memory pools. A bare number is MiB.",
        "--memPoolSize",
        "workspace:2048MiB,…",
        enum="MemoryPoolType",
    )
    max_aux_streams: CountOrAuto = option(
        "Extra CUDA streams that TensorRT may use.", "--maxAuxStreams", attribute="max_aux_streams"
    )
    profiling_verbosity: str = option(
        "What the engine tells about its layers. Snapshots and layer matching need detailed.",
        "--profilingVerbosity",
        choices=("detailed", "layer_names_only", "none"),
        attribute="profiling_verbosity",
        enum="ProfilingVerbosity",
        default="detailed",
    )
    profile_stream: Switch = option("Time tactics on a CUDA stream of their own. Needs a GPU.")
    preview_features: Toggles = option(
        "Preview features to add or remove.", "--preview", "+NAME,-NAME", enum="PreviewFeature"
    )
    engine_capability: str | None = option(
        "The runtime that the engine is for.",
        choices=("standard", "safety", "dla_standalone"),
        only=CLASSIC,
        attribute="engine_capability",
        enum="EngineCapability",
    )
    hardware_compatibility: str | None = option(
        "Other GPUs that may run the engine.",
        "--hardwareCompatibilityLevel",
        choices=("none", "ampere_plus", "same_compute_capability"),
        only=CLASSIC,
        attribute="hardware_compatibility_level",
        enum="HardwareCompatibilityLevel",
    )
    runtime_platform: str | None = option(
        "The platform that will run the engine.",
        "--runtimePlatform",
        choices=("same_as_build", "windows_amd64"),
        only=CLASSIC,
        attribute="runtime_platform",
        enum="RuntimePlatform",
    )
    compute_capabilities: Names = option(
        "The GPU generations to build for.",
        "--computeCapabilities",
        "86,89,120|current",
        only=RTX,
        enum="ComputeCapability",
    )
    tiling_level: Annotated[
        str | None,
        one_of("none", "fast", "moderate", "full", _0="none", _1="fast", _2="moderate", _3="full"),
    ] = option(
        "How long to search for a tiling.",
        "--tilingOptimizationLevel",
        "none|fast|moderate|full",
        attribute="tiling_optimization_level",
        enum="TilingOptimizationLevel",
    )
    tiling_l2_limit: Annotated[int | None, Field(ge=-1, lt=2**63), BeforeValidator(_size)] = option(
        "L2 cache that tiling may count on.",
        "--l2LimitForTiling",
        "SIZE",
        attribute="l2_limit_for_tiling",
    )
    build_route: Annotated[str | None, AfterValidator(_build_route)] = option(
        "Settings of the compiler's knobs, from TensorRT 11.1 on. `default` sets none, for "
        "a sweep. The builder's snapshot lists the knobs.",
        "--setBuildRoute",
        "'-KNOB=VALUE …'",
        only=("11",),
        attribute="build_route",
    )
    remote_auto_tuning: Annotated[str | None, AfterValidator(_without_password)] = option(
        "Time the tactics of a safety engine on another device.",
        "--remoteAutoTuningConfig",
        "URL",
        only=CLASSIC,
        attribute="remote_auto_tuning_config",
    )
    default_device_type: str | None = option(
        "Where layers run unless told otherwise.",
        choices=("gpu", "dla"),
        only=CLASSIC,
        attribute="default_device_type",
        enum="DeviceType",
    )
    dla_core: Count = option(
        "The DLA core to use.", "--useDLACore", only=CLASSIC, attribute="DLA_core"
    )
    layer_device_types: PerName = option(
        "Where single layers run.", "--layerDeviceTypes", "LAYER:gpu|dla,…", only=CLASSIC
    )
    calibration_profile: Count = option(
        "The profile, by number, for implicit INT8 calibration.",
        "--calibProfile",
        only=TEN,
        weak=True,
    )
    plugins: FileList = _libraries("A plugin library to load; repeat it.", "--staticPlugins")
    dynamic_plugins: FileList = _libraries(
        "A plugin library to load through the registry.", "--dynamicPlugins"
    )
    serialize_plugins: FileList = _libraries(
        "A plugin library to put in the engine.", "--setPluginsToSerialize"
    )
