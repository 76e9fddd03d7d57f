"""Loads and runs a model with ONNX Runtime on the CPU."""

import ctypes
import math
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import Array, numpy_type, pack, stored_size, unpack
from trtq.shared.formats.onnx.outline import DTYPES, read_outline
from trtq.shared.model.compatibility import converting_command
from trtq.shared.model.complaints import Refused, from_onnxruntime
from trtq.workers.runner.session import Feed, Outputs
from trtq.workers.runner.work import Work

_NARROW = ("tensor(bfloat16", "tensor(float8", "tensor(float4", "tensor(int4", "tensor(uint4")
"""The types that NumPy lacks. ONNX Runtime takes and gives them only as its own values."""
_FLOATS = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(bfloat16)": "bfloat16"}
_NUMBERS = {name: number for number, name in DTYPES.items()}
_OLDEST_OPSET = 7


def _bytes_of(value: Any, dtype: np.dtype[Any]) -> Array:
    size = stored_size(math.prod(value.shape()), dtype)
    memory = (ctypes.c_char * size).from_address(value.data_ptr()) if size else bytearray()
    return np.frombuffer(memoryview(memory), np.uint8)


def _to_value(array: Array) -> Any:
    if array.dtype.isbuiltin == 1:
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    number = _NUMBERS[array.dtype.name]
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, number)
    _bytes_of(value, array.dtype)[:] = pack(array)
    return value


def _to_array(value: Any) -> Any:
    if not isinstance(value, onnxruntime.OrtValue):
        return value
    if not value.data_type().startswith(_NARROW):
        return value.numpy().copy() if value.is_tensor() else value
    dtype = numpy_type(DTYPES[value.element_type()])
    return unpack(_bytes_of(value, dtype), dtype, tuple(value.shape()))


class LoadedModel:
    def __init__(
        self, path: Path, tensors_only: Collection[str] | None = None, **settings: Any
    ) -> None:
        """`settings` are attributes of ONNX Runtime's SessionOptions.

        The outputs in `tensors_only`, or else all, may not be sequences or maps.
        """
        self._path, options = path, onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its errors are raised as well.
        # Otherwise signed INT8 products can saturate on a processor without VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        for name, value in settings.items():
            setattr(options, name, value)
        try:
            self.session = onnxruntime.InferenceSession(
                str(path), options, ["CPUExecutionProvider"]
            )
        except Exception as error:
            raise _version_at_fault(path, str(error)) or self._refusal(error) from None
        self._inputs = {each.name: each.type for each in self.session.get_inputs()}
        self._outputs = {each.name: each.type for each in self.session.get_outputs()}
        for name, kind in self._outputs.items():
            if not kind.startswith("tensor") and name in (tensors_only or self._outputs):
                raise JobFailure(
                    "unsupported_model", f"the output '{name}' is not a tensor.", "drop it"
                )

    def fed(self, feed: Feed) -> Feed:
        """Floats take the model's types, which widening or --convert-io may have changed."""
        types = {name: _FLOATS.get(self._inputs.get(name, "")) for name in feed}
        return {
            n: feed[n].astype(numpy_type(t), copy=False) if t else feed[n] for n, t in types.items()
        }

    def bind(self, feed: Feed) -> Callable[[], list[Any]]:
        """A call that runs the feed and converts nothing, as timing needs."""
        feed = self.fed(feed)
        kinds = *self._inputs.values(), *self._outputs.values()
        if not any(kind.startswith(_NARROW) for kind in kinds):
            return partial(self.session.run, None, feed)
        values = {name: _to_value(array) for name, array in feed.items()}
        return partial(self.session.run_with_ort_values, None, values)

    def run(self, feed: Feed) -> Outputs:
        try:
            results = self.bind(feed)()
        except Exception as error:
            raise self._refusal(error) from None
        return dict(zip(self._outputs, map(_to_array, results), strict=True))

    def _refusal(self, error: Exception) -> JobFailure:
        reason = " ".join(str(error).replace(str(self._path), "the model").split())[:500]
        failure = _cannot_run(reason, "check the model's operators, and the values of its inputs")
        return Refused(failure, [from_onnxruntime(error)])


def _cannot_run(reason: str, hint: str) -> JobFailure:
    return JobFailure("unsupported_model", f"ONNX Runtime cannot run the model: {reason}", hint)


def _version_at_fault(path: Path, refusal: str) -> JobFailure | None:
    """The error for a model whose opset or IR version this ONNX Runtime does not read."""
    opset, upgrade = read_outline(path).opset, "upgrade onnxruntime on the worker"
    if 0 < opset < _OLDEST_OPSET:
        reason = f"its opset is {opset}, and ONNX Runtime reads opset {_OLDEST_OPSET} and later."
        return _cannot_run(reason, converting_command(17))
    if newest := re.search(r"ai\.onnx is till opset (\d+)", refusal):
        reason = f"its opset is {opset}, and this ONNX Runtime reads up to opset {newest[1]}."
        return _cannot_run(reason, f"{upgrade}, or {converting_command(int(newest[1]))}")
    if found := re.search(r"IR version: (\d+), max supported IR version: (\d+)", refusal):
        reason = f"its IR version is {found[1]}, and this ONNX Runtime reads up to {found[2]}."
        return _cannot_run(reason, f"{upgrade}, or save the model with ir_version={found[2]}")
    return None


def with_marked_outputs(work: Work, path: Path) -> Path:
    """Writes it beside `path`, where it finds the same external weights."""
    import onnx

    model = onnx.load(path, "protobuf", load_external_data=False)
    present = {output.name for output in model.graph.output}
    for name in dict.fromkeys(work.options.mark_outputs + work.options.mark_shape_outputs):
        if name not in present:
            model.graph.output.add(name=name)
    target = path.with_name(f".marked-for-{work.task.action}.onnx")
    target.write_bytes(model.SerializeToString())
    return target
