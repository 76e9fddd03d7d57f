"""The CUDA driver calls that trtq makes. Nothing is freed: the process ends with its task.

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
        raise JobFailure("cuda", f"CUDA failed with {status.name}.", "trtq logs; then trtq doctor")
    return result[1] if len(result) == 2 else result[1:]


def start_driver() -> None:
    """This creates no context, so the process is not yet one of the GPU's."""
    call(driver.cuInit(0))


def primary_context() -> Any:
    """The one that TensorRT uses too. The worker leaves one GPU visible."""
    start_driver()
    return call(driver.cuDevicePrimaryCtxRetain(call(driver.cuDeviceGet(0))))


@cache
def start() -> None:
    call(driver.cuCtxSetCurrent(primary_context()))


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


def new_stream() -> Any:
    return call(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))


def new_event() -> Any:
    return call(driver.cuEventCreate(0))


def elapsed_ms(start: Any, end: Any) -> float:
    return float(call(driver.cuEventElapsedTime(start, end)))


def free_bytes() -> int:
    return int(call(driver.cuMemGetInfo())[0])


def device_memory(size: int) -> int:
    return int(call(driver.cuMemAlloc(max(size, 1))))
