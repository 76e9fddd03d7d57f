"""The CUDA driver calls that trtq makes.

It imports no NumPy, so that the driver can start while that is imported.
"""

from functools import cache
from typing import Any

from cuda.bindings import driver

from trtq.shared.errors import JobFailure

__all__ = ["driver"]


def call(result: tuple[Any, ...]) -> Any:
    """Unwraps a driver call's (status, value)."""
    if status := result[0]:
        if "OUT_OF_MEMORY" in status.name:
            raise JobFailure("out_of_memory", "the GPU is out of memory.", "use smaller shapes")
        raise JobFailure("cuda", f"CUDA failed with {status.name}.", "trtq doctor, on that host")
    return result[1] if len(result) == 2 else result[1:]


def start_driver() -> None:
    """This creates no context, so the process is not yet one of the GPU's."""
    call(driver.cuInit(0))


@cache
def primary_context() -> Any:
    """The one that TensorRT uses too. It is on the first GPU that is visible."""
    start_driver()
    return call(driver.cuDevicePrimaryCtxRetain(call(driver.cuDeviceGet(0))))


def start() -> None:
    """Lets this thread use the GPU."""
    call(driver.cuCtxSetCurrent(primary_context()))


class InContext:
    """Lets this thread use the GPU for a while, and gives it back the one that it had."""

    def __enter__(self) -> None:
        call(driver.cuCtxPushCurrent(primary_context()))

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()


def switch_context() -> str | None:
    """Creates another context and destroys it. Returns why not, if it cannot.

    On an H100 or H200, a graph runs about 0.3 µs a kernel faster from then on. Any other process
    that opens the GPU does the same, so this is the state that can be kept.
    """
    own, device = call(driver.cuCtxGetCurrent()), call(driver.cuDeviceGet(0))
    call(driver.cuCtxSynchronize())
    parameters = (None,) if driver.CUDA_VERSION >= 13000 else ()
    status, other = driver.cuCtxCreate(*parameters, 0, device)
    if not status:
        call(driver.cuCtxDestroy(other))
    call(driver.cuCtxSetCurrent(own))
    return str(status.name) if status else None


def describe_gpu() -> tuple[str, str]:
    """Its name and its compute capability."""
    start_driver()
    device, asked = call(driver.cuDeviceGet(0)), driver.CUdevice_attribute
    major = asked.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    minor = asked.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
    parts = (str(call(driver.cuDeviceGetAttribute(each, device))) for each in (major, minor))
    name = call(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
    return name, ".".join(parts)


def new_stream(after_default: bool = False) -> Any:
    """With `after_default`, its work waits for what was queued on CUDA's default stream."""
    flags = driver.CUstream_flags
    kind = flags.CU_STREAM_DEFAULT if after_default else flags.CU_STREAM_NON_BLOCKING
    return call(driver.cuStreamCreate(kind))


def new_event() -> Any:
    return call(driver.cuEventCreate(0))


def elapsed_ms(start: Any, end: Any) -> float:
    return float(call(driver.cuEventElapsedTime(start, end)))


def free_bytes() -> int:
    return int(call(driver.cuMemGetInfo())[0])


def device_memory(size: int) -> int:
    return int(call(driver.cuMemAlloc(max(size, 1))))
