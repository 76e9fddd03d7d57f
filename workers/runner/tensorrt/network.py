"""Applies the options about tensors to a network, and describes the network."""

from collections.abc import Mapping
from typing import Any

from trtq.runtime.library import DTYPES
from trtq.shared.errors import BadInput, suggest
from trtq.shared.formats.grammar import format_shape
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import Options, flag_of
from trtq.shared.text import one_line, quoted
from trtq.shared.values import Json
from trtq.workers.runner.tensorrt.adapter import TensorRT

_MARKS = {
    "mark_outputs": "mark_output",
    "unmark_outputs": "unmark_output",
    "mark_shape_outputs": "mark_output_for_shapes",
    "unmark_shape_outputs": "unmark_output_for_shapes",
    "mark_debug": "mark_debug",
    "unmark_debug": "unmark_debug",
}


def inputs_of(network: Any) -> list[Any]:
    return [network.get_input(index) for index in range(network.num_inputs)]


def outputs_of(network: Any) -> list[Any]:
    return [network.get_output(index) for index in range(network.num_outputs)]


def layers_of(network: Any) -> list[Any]:
    return [network.get_layer(index) for index in range(network.num_layers)]


def _results(layer: Any) -> list[Any]:
    return [tensor for i in range(layer.num_outputs) if (tensor := layer.get_output(i))]


def pick(option: str, name: str, among: Mapping[str, Any], what: str) -> Any:
    if name not in among:
        raise BadInput(
            f"{flag_of(option)} names '{name}', which is not {what}.{suggest(name, list(among))}",
            f"one of {quoted(among)}",
        )
    return among[name]


def debug_names(options: Options) -> list[str]:
    return [name for name in options.mark_debug if name not in options.unmark_debug]


def edit_network(adapter: TensorRT, network: Any) -> None:
    options = adapter.work.options
    tensors = {tensor.name: tensor for tensor in inputs_of(network) + outputs_of(network)}
    if options.dynamic_ranges or any(getattr(options, option) for option in _MARKS):
        tensors |= {t.name: t for layer in layers_of(network) for t in _results(layer)}
    for option, method in _MARKS.items():
        for name in getattr(options, option):
            outputs = {tensor.name: tensor for tensor in outputs_of(network)}
            among = outputs if option == "unmark_outputs" else tensors
            tensor = pick(option, name, among, "such a tensor of the network")
            if option == "mark_outputs" and tensor.is_network_output:
                continue
            with adapter.applying(option):
                accepted = getattr(network, method)(tensor) is not False
                _require(accepted, f"'{name}' was not accepted")
    if adapter.toolchain.family == "rtx" and (names := debug_names(options)):
        adapter.work.note(
            "TensorRT-RTX does not report marked debug tensors, so they are outputs too."
        )
        for name in names:
            if not (tensors[name].is_network_output or tensors[name].is_network_input):
                network.mark_output(tensors[name])
    if options.mark_unfused_debug:
        with adapter.applying("mark_unfused_debug"):
            _require(network.mark_unfused_tensors_as_debug_tensors(), "it was not accepted")
    for name in options.refittable_weights:
        with adapter.applying("refittable_weights"):
            _require(network.mark_weights_refittable(name), f"no weights are named '{name}'")
    for name, (low, high) in options.dynamic_ranges.items():
        tensor = pick("dynamic_ranges", name, tensors, "a tensor of the network")
        with adapter.applying("dynamic_ranges"):
            _require(tensor.set_dynamic_range(low, high), f"the range of '{name}' was not accepted")
    _edit_boundary(adapter, network)


def _require(held: object, problem: str) -> None:
    if not held:
        raise ValueError(problem)


def _edit_boundary(adapter: TensorRT, network: Any) -> None:
    options = adapter.work.options
    inputs, outputs = inputs_of(network), outputs_of(network)
    boundary = {tensor.name: tensor for tensor in inputs + outputs}
    for option, attribute, enum in (
        ("tensor_types", "dtype", "DataType"),
        ("tensor_locations", "location", "TensorLocation"),
    ):
        for name, text in getattr(options, option).items():
            tensor = pick(option, name, boundary, "an input or output")
            with adapter.applying(option):
                setattr(tensor, attribute, value := adapter.member(enum, text))
                _require(getattr(tensor, attribute) == value, f"it was ignored for '{name}'")
    for option, tensors in (("input_formats", inputs), ("output_formats", outputs)):
        formats = getattr(options, option)
        if len(formats) not in (0, 1, len(tensors)):
            raise BadInput(
                f"{flag_of(option)} has {len(formats)} entries for {len(tensors)} tensors.",
                "give one for each, or one for all",
            )
        for tensor, text in zip(tensors, formats * len(tensors), strict=False):
            _set_format(adapter, option, tensor, text)
    for name, text in options.tensor_formats.items():
        tensor = pick("tensor_formats", name, boundary, "an input or output")
        _set_format(adapter, "tensor_formats", tensor, text)
    for name, axes in options.dimension_names.items():
        tensor = pick("dimension_names", name, {t.name: t for t in inputs}, "an input")
        with adapter.applying("dimension_names"):
            _require(len(axes) <= len(tensor.shape), f"'{name}' has {len(tensor.shape)} axes")
            for axis, label in enumerate(axes):
                if label:
                    # Renaming is accepted, and then the build fails with an internal error.
                    old = tensor.get_dimension_name(axis) or label
                    _require(old == label, f"axis {axis} of '{name}' is already named '{old}'")
                    tensor.set_dimension_name(axis, label)


def _set_format(adapter: TensorRT, option: str, tensor: Any, text: str) -> None:
    dtype, _, layouts = text.rpartition(":")
    with adapter.applying(option):
        if dtype and (wanted := adapter.member("DataType", dtype)) != tensor.dtype:
            if not adapter.work.options.needs_weak_typing:
                raise adapter.refuse(
                    option,
                    f"'{tensor.name}' is {DTYPES[tensor.dtype.name]} in the model, and only a "
                    "weakly typed network can change that",
                    f"leave out '{dtype}:', or export the model with that type, since --precision "
                    "keeps the types of inputs and outputs; on TensorRT 10, add --weakly-typed",
                )
            tensor.dtype = wanted
        bits = {1 << int(adapter.member("TensorFormat", name)) for name in layouts.split("+")}
        tensor.allowed_formats = sum(bits)


def _shape(tensor: Any) -> list[int]:
    # A tensor whose shape could not be inferred has rank -1, on which len() raises.
    return [tensor.shape[axis] for axis in range(tensor.shape.__len__())]


def _dimension_names(tensor: Any) -> list[str | None]:
    return [tensor.get_dimension_name(axis) or None for axis in range(len(_shape(tensor)))]


def read_input(tensor: Any) -> Tensor:
    axes = zip(_shape(tensor), _dimension_names(tensor), strict=True)
    shape = tuple(size if size >= 0 else name for size, name in axes)
    dtype = DTYPES[tensor.dtype.name]
    return Tensor(name=tensor.name, dtype=dtype, shape=shape, holds_shape=tensor.is_shape_tensor)


def describe_network(adapter: TensorRT, network: Any) -> Json:
    def describe(tensor: Any) -> Json:
        location = getattr(tensor, "location", None)
        return {
            "name": tensor.name,
            "dtype": DTYPES[tensor.dtype.name],
            "shape": _shape(tensor),
            "dimension_names": _dimension_names(tensor),
            "formats": adapter.names_in("TensorFormat", tensor.allowed_formats),
            "location": None if location is None else location.name,
            "is_shape_tensor": tensor.is_shape_tensor,
            "is_execution_tensor": tensor.is_execution_tensor,
        }

    return {
        "name": network.name,
        "flags": adapter.names_in("NetworkDefinitionCreationFlag", network.flags),
        "num_layers": network.num_layers,
        "layers": [{"name": layer.name, "type": layer.type.name} for layer in layers_of(network)],
        "inputs": [describe(tensor) for tensor in inputs_of(network)],
        "outputs": [describe(tensor) for tensor in outputs_of(network)],
    }


def network_text(network: Any) -> str:
    def line(role: str, tensor: Any) -> str:
        shape = tuple(None if size < 0 else size for size in _shape(tensor))
        return f"{role} {tensor.name}: {DTYPES[tensor.dtype.name]} {format_shape(shape)}"

    lines = [f"network {network.name}"]
    lines += [line("input", tensor) for tensor in inputs_of(network)]
    lines += [line("output", tensor) for tensor in outputs_of(network)]
    for index, layer in enumerate(layers_of(network)):
        lines.append(f"layer {index} {layer.type.name} {layer.name} {layer.metadata}".rstrip())
        arguments = filter(None, map(layer.get_input, range(layer.num_inputs)))
        lines += [line("  in ", tensor) for tensor in arguments]
        lines += [line("  out", tensor) for tensor in _results(layer)]
    return "".join(f"{one_line(each)}\n" for each in lines)
