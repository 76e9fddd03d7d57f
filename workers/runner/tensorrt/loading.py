"""Imports a toolchain and starts it, or says what is wrong with it or with the driver."""

import ctypes
import shlex
import sys
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import UUID

from trtq.shared.errors import JobFailure, TrtqError
from trtq.shared.formats.distributions import Distribution, distributions_in
from trtq.shared.model.compatibility import OLDEST_DRIVER, Obstacle, old_driver
from trtq.shared.model.routing import Toolchain, without_suffix


def _folder_of(trt: Any) -> Path:
    return Path(trt.__file__).parents[1]


def _distribution_of(trt: Any) -> Distribution | None:
    found = distributions_in(_folder_of(trt))
    return next((each for each in found if each.toolchain.flavour == trt.__name__), None)


def import_toolchain(toolchain: Toolchain, on_gpu: bool) -> Any:
    try:
        trt = import_module(toolchain.flavour)
    except OSError as error:  # The package opens its libraries itself.
        raise JobFailure(
            "toolchain",
            f"a library of TensorRT cannot be opened: {error}.",
            "install it again, on that worker",
        ) from None
    if not toolchain.matches(without_suffix(trt.__version__).removesuffix(".0")):
        raise JobFailure(
            "toolchain",
            f"{toolchain.name} was asked for, but version {trt.__version__} loaded.",
            "install it again, on that worker",
        )
    if (
        on_gpu
        and (installed := _distribution_of(trt))
        and installed.cuda
        and (driver := _newest_cuda())
        and (obstacle := old_driver(toolchain, installed.cuda, driver))
    ):
        raise JobFailure("toolchain", f"{obstacle.cause}.", obstacle.hint)
    return trt


def load_lean_runtime(trt: Any) -> Obstacle | None:
    """A version-compatible build opens this library by name, which finds one that is loaded.

    pip has it in a package of its own, and in a folder that the dynamic linker does not search.
    """
    name, folder = f"libnvinfer_lean.so.{trt.__version__.partition('.')[0]}", _folder_of(trt)
    for candidate in (str(folder / "tensorrt_lean_libs" / name), name):
        try:
            ctypes.CDLL(candidate)
        except OSError:
            continue
        return None
    installed = _distribution_of(trt)
    cuda = installed.cuda if installed and installed.cuda else max(OLDEST_DRIVER)
    package = f"tensorrt-lean-cu{cuda}-libs=={trt.__version__}"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", str(folder)]
    return Obstacle(
        f"--version-compatible needs the lean runtime ({name}), which pip's tensorrt leaves out",
        f"on that worker: {shlex.join([*pip, package])}",
    )


def _driver() -> ctypes.CDLL | None:
    """The CUDA driver through ctypes, since cuda-python may be what does not fit it."""
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _newest_cuda() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs. Unlike its own number, this counts cuda-compat."""
    version = ctypes.c_int()
    if not (library := _driver()) or library.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None


def device_uuids() -> list[str]:
    """Of the GPUs and MIG instances that this process sees, in CUDA's order."""
    if not (library := _driver()):
        raise TrtqError("the driver's libcuda.so.1 does not load")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, name)(*arguments):
            raise TrtqError(f"{name} failed with CUDA error {status}")

    count, device, uuid = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    found = []
    for ordinal in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), ordinal)
        call("cuDeviceGetUuid_v2", uuid, device)  # The first version names an instance's parent.
        found.append(str(UUID(bytes=uuid.raw)))
    return found
