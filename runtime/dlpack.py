"""Reads and writes DLPack's description of an array on the GPU."""

import ctypes
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import numpy_type
from trtq.shared.formats.grammar import Shape

ON_THE_GPU = 2, 0
"""DLPack's number for CUDA, and the device's."""
_DEFAULT_STREAM = 1
_TYPES = {
    (0, 8): "int8", (0, 32): "int32", (0, 64): "int64", (1, 8): "uint8", (2, 16): "float16",
    (2, 32): "float32", (2, 64): "float64", (4, 16): "bfloat16", (6, 8): "bool",
    (10, 8): "float8_e4m3fn",
}  # fmt: skip
"""By DLPack's code and bits."""
_CODES = {name: code for (code, _), name in _TYPES.items()}
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_Describe = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(_DLTensor))
_CurrentStream = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p)
)


class _ExchangeApi(ctypes.Structure):
    """The C functions that a library may offer beside `__dlpack__`."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("unused", ctypes.c_void_p * 4),
        ("describe", _Describe),
        ("current_stream", _CurrentStream),
    )


class DeviceView(NamedTuple):
    address: int
    shape: Shape
    dtype: np.dtype[Any]


def view_of(name: str, array: Any) -> DeviceView:
    """Work that is queued for the array comes before later work on CUDA's default stream."""
    try:
        if (tensor := _described_in_c(array)) is None:
            capsule = array.__dlpack__(stream=_DEFAULT_STREAM)
            tensor = _DLTensor.from_address(_pointer_in(capsule, b"dltensor"))
    except (AttributeError, AssertionError, BufferError, RuntimeError) as error:
        problem = f"'{name}' is neither a NumPy array nor one on the GPU: {error}."
        raise BadInput(problem, "give numpy.asarray(…) of it, or move it to the GPU") from None
    dtype, shape = _TYPES.get((tensor.code, tensor.bits)), tuple(tensor.shape[: tensor.ndim])
    if (tensor.device_type, tensor.device_id) != ON_THE_GPU or dtype is None:
        raise BadInput(
            f"'{name}' is not on the first GPU, or has a type that TensorRT lacks.",
            "move or cast it, or give a NumPy array",
        )
    if tensor.strides and not _is_dense(shape, tensor.strides[: tensor.ndim]):
        raise BadInput(f"'{name}' is not contiguous.", "give a contiguous copy")
    return DeviceView(tensor.data + tensor.byte_offset, shape, numpy_type(dtype))


def _described_in_c(array: Any) -> _DLTensor | None:
    """None unless its library works on the default stream, so that nothing needs ordering.

    This takes 2 µs, where PyTorch's `__dlpack__` takes 14.
    """
    if (api := _exchange_api(array.__class__)) is None:
        return None
    api.current_stream(*ON_THE_GPU, stream := ctypes.c_void_p())
    api.describe(array, tensor := _DLTensor())
    return None if stream.value else tensor


@cache
def _exchange_api(kind: Any) -> _ExchangeApi | None:
    if (capsule := getattr(kind, "__dlpack_c_exchange_api__", None)) is None:
        return None
    api = _ExchangeApi.from_address(_pointer_in(capsule, b"dlpack_exchange_api"))
    return api if api.major == 1 and api.describe else None


def _is_dense(shape: Shape, strides: list[int]) -> bool:
    step = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size > 1 and stride != step:
            return 0 in shape
        step *= size
    return True


def capsule_of(view: DeviceView, owner: object) -> object:
    """It keeps `owner` alive. NumPy makes the capsule, and never reads the memory."""
    kind, data = f"<u{view.dtype.itemsize}", (view.address, False)
    interface = {"version": 3, "data": data, "shape": view.shape, "typestr": kind}
    capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).__dlpack__()
    tensor = _DLTensor.from_address(_pointer_in(capsule, b"dltensor"))
    tensor.device_type, tensor.device_id = ON_THE_GPU
    tensor.code = _CODES[view.dtype.name]
    return capsule
