"""Applies options to the builder's configuration, and reads that back."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from trtq.shared.errors import BadInput, suggest
from trtq.shared.model.profiles import ShapePlan
from trtq.shared.options import BuilderFlags, BuilderSettings, Options, declared
from trtq.shared.options.conflicts import with_implied
from trtq.shared.text import quoted
from trtq.shared.units import parse_size
from trtq.shared.values import Json
from trtq.workers.runner.tensorrt.adapter import TensorRT
from trtq.workers.runner.tensorrt.network import inputs_of, layers_of, pick
from trtq.workers.runner.tensorrt.parsing import NetworkDraft

_Confirm = Callable[[str, object, Callable[[], object]], None]
"""Takes an option, the value that was set, and how to read it back."""
_NULL_WHILE_UNSET = ("remote_auto_tuning", "build_route")
"""Text, of which the bindings make a string without checking for a null pointer."""


def _confirm(wanted: object, found: object, problem: str = "it was ignored") -> None:
    if found != wanted:
        raise ValueError(f"{problem}, and reads back as {getattr(found, 'name', repr(found))}")


def configure(adapter: TensorRT, draft: NetworkDraft, plan: ShapePlan) -> None:
    options = with_implied(adapter.work.options)
    _refuse_missing_dla(adapter, draft, options)
    made: list[tuple[str, object, Callable[[], object]]] = []

    def confirm(option: str, wanted: object, read: Callable[[], object]) -> None:
        _confirm(wanted, read())
        made.append((option, wanted, read))

    _set_values(adapter, draft.config, options, confirm)
    _set_tables(adapter, draft, options, confirm)
    _add_profiles(adapter, draft, plan)
    # One setting may undo another with only a warning, as the refit flags do.
    for option, wanted, read in made:
        with adapter.applying(option):
            _confirm(wanted, read(), "another option undid it")


def _set_values(adapter: TensorRT, config: Any, options: Options, confirm: _Confirm) -> None:
    for name, option in declared(BuilderFlags, BuilderSettings):
        if (value := getattr(options, name)) is None:
            continue
        with adapter.applying(name):
            if option.flag:
                flag = adapter.member("BuilderFlag", option.flag)
                (config.set_flag if value else config.clear_flag)(flag)
                confirm(name, value, partial(config.get_flag, flag))
            elif option.attribute:
                if not _has(config, option.attribute):
                    raise ValueError("it came with a later version")
                if name == "build_route":
                    _check_knobs(value, build_knobs(config))
                value = adapter.member(option.enum, value) if option.enum else value
                setattr(config, option.attribute, value)
                if value != -1:  # -1 asks TensorRT to choose.
                    confirm(name, value, partial(getattr, config, option.attribute))


def _has(config: Any, attribute: str) -> bool:
    """Asks the class, since asking the object calls the getter."""
    return hasattr(type(config), attribute)


def build_knobs(config: Any) -> dict[str, str]:
    """What a build route may hold, from TensorRT 11.1 on: each knob, and its values as text."""
    if not _has(config, "all_build_routes"):
        return {}
    try:
        knobs = json.loads(config.all_build_routes)["tuner_options"]
        return {knob["option"]: knob.get("allowed_values", knob["option"]) for knob in knobs}
    except (KeyError, TypeError, ValueError):  # It is empty where the platform has no routes.
        return {}


def _check_knobs(route: str, knobs: Mapping[str, str]) -> None:
    for name in (setting.partition("=")[0] for setting in route.split()):
        if knobs and name not in knobs:
            raise ValueError(
                f"it has no knob '{name}', only {quoted(knobs, 40)}.{suggest(name, list(knobs))}"
            )


def _refuse_missing_dla(adapter: TensorRT, draft: NetworkDraft, options: Options) -> None:
    for name in ("dla_core", "default_device_type", "layer_device_types"):
        value = getattr(options, name)
        devices = value.values() if isinstance(value, dict) else [value]
        wants_dla = any(str(device).lower() not in ("none", "gpu") for device in devices)
        if wants_dla and not draft.builder.num_DLA_cores:
            raise adapter.refuse(name, "this worker has no DLA")


def _uses_source(config: Any, bit: int) -> bool:
    return bool(config.get_tactic_sources() & bit)


def _set_tables(
    adapter: TensorRT, draft: NetworkDraft, options: Options, confirm: _Confirm
) -> None:
    config = draft.config
    for name, enabled in options.tactic_sources.items():
        with adapter.applying(option := "tactic_sources"):
            bit = 1 << int(adapter.member("TacticSource", name))
            config.set_tactic_sources(config.get_tactic_sources() & ~bit | bit * enabled)
            confirm(option, enabled, partial(_uses_source, config, bit))
    for name, size in options.memory_pools.items():
        with adapter.applying(option := "memory_pools"):
            pool = adapter.member("MemoryPoolType", name)
            config.set_memory_pool_limit(pool, limit := parse_size(size))
            confirm(option, limit, partial(config.get_memory_pool_limit, pool))
    for name, enabled in options.preview_features.items():
        with adapter.applying(option := "preview_features"):
            feature = adapter.member("PreviewFeature", name)
            config.set_preview_feature(feature, enabled)
            confirm(option, enabled, partial(config.get_preview_feature, feature))
    for index, name in enumerate(options.compute_capabilities):
        with adapter.applying(option := "compute_capabilities"):
            config.num_compute_capabilities = len(options.compute_capabilities)
            target = adapter.member("ComputeCapability", name)
            config.set_compute_capability(target, index)
            confirm(option, target, partial(config.get_compute_capability, index))
    for name, device in options.layer_device_types.items():
        layers = {layer.name: layer for layer in layers_of(draft.network)}
        layer = pick(option := "layer_device_types", name, layers, "a layer")
        with adapter.applying(option):
            config.set_device_type(layer, wanted := adapter.member("DeviceType", device))
            confirm(option, wanted, partial(config.get_device_type, layer))
    if options.serialize_plugins:
        with adapter.applying("serialize_plugins"):
            folder = adapter.work.folder
            config.plugins_to_serialize = [str(folder / p) for p in options.serialize_plugins]
    if options.profile_stream:
        from trtq.runtime import cuda

        with adapter.applying("profile_stream"):
            cuda.start()
            config.profile_stream = stream = int(cuda.new_stream())
            confirm("profile_stream", stream, lambda: config.profile_stream)


def _add_profiles(adapter: TensorRT, draft: NetworkDraft, plan: ShapePlan) -> None:
    shape_inputs = {t.name for t in inputs_of(draft.network) if t.is_shape_tensor}
    profiles = []
    for bounds_by_name in plan.profiles:
        profiles.append(profile := draft.builder.create_optimization_profile())
        for name, bounds in bounds_by_name.items():
            (profile.set_shape_input if name in shape_inputs else profile.set_shape)(name, *bounds)
        if draft.config.add_optimization_profile(profile) < 0:
            raise adapter.failure("bad_input", "a profile was refused", "check the shape ranges")
    if (index := adapter.work.options.calibration_profile) is not None:
        if index >= len(profiles):
            raise BadInput(f"there is no profile {index} to calibrate with.", "count from 0")
        with adapter.applying("calibration_profile"):
            _confirm(True, draft.config.set_calibration_profile(profiles[index]))


def read_back(adapter: TensorRT, config: Any) -> Json:
    """The configuration as TensorRT reports it, with enums by name."""
    trt, family = adapter.trt, adapter.toolchain.family
    adapter.muted = True  # Some getters log that they are deprecated.
    flags = trt.BuilderFlag.__members__
    values: Json = {"flags": [name for name, flag in flags.items() if config.get_flag(flag)]}
    for name, option in declared(BuilderSettings):
        if name in _NULL_WHILE_UNSET and getattr(adapter.work.options, name) is None:
            continue
        if option.attribute and family in option.only and _has(config, option.attribute):
            value = getattr(config, option.attribute)
            values[name] = getattr(value, "name", value)
    values["tactic_sources"] = adapter.names_in("TacticSource", config.get_tactic_sources())
    values["memory_pools"] = {
        name: config.get_memory_pool_limit(pool)
        for name, pool in trt.MemoryPoolType.__members__.items()
        if family != "rtx" or not name.startswith("DLA")
    }
    features = trt.PreviewFeature.__members__
    values["preview_features"] = [n for n, f in features.items() if config.get_preview_feature(f)]
    if family == "rtx":
        targets = map(config.get_compute_capability, range(config.num_compute_capabilities))
        values["compute_capabilities"] = [target.name for target in targets]
    values["profile_stream"] = bool(config.profile_stream)
    values["serialize_plugins"] = [p.rpartition("/")[2] for p in config.plugins_to_serialize]
    values["optimization_profiles"] = config.num_optimization_profiles
    adapter.muted = False
    return values
