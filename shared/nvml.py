"""Reads GPUs through NVML, which needs no CUDA context. It never changes a setting."""

import os
from contextlib import suppress
from functools import cache
from typing import Any

from trtq.shared.model.routing import Gpu
from trtq.shared.values import Json

# NVML's bits for why clocks are held down. Idleness and a user's own clock setting are not faults.
_THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}


@cache
def _library(pid: int) -> Any:
    """Initializes NVML once per process, since it does not survive a fork."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


def _ask(query: str, *arguments: object) -> Any:
    """Calls nvmlDeviceGet<query>. None where there is no driver, or this GPU does not answer."""
    if (nvml := _library(os.getpid())) is None or None in arguments:
        return None
    try:
        return getattr(nvml, f"nvmlDeviceGet{query}")(*arguments)
    except nvml.NVMLError:
        return None


def all_gpus() -> list[Gpu]:
    """The host's GPUs, whatever CUDA_VISIBLE_DEVICES says.

    One in MIG mode stands for its instances. The first has its index, as it does in CUDA, and the
    others are numbered after the host's last GPU.
    """
    if (nvml := _library(os.getpid())) is None:
        return []
    parts, count = [], nvml.nvmlDeviceGetCount()
    for index in range(count):
        with suppress(nvml.NVMLError):  # A GPU that has failed must not hide the others.
            parts.append(_describe(nvml, index))
    further = enumerate((gpu for each in parts for gpu in each[1:]), count)
    renumbered = [gpu.model_copy(update={"index": index}) for index, gpu in further]
    return [each[0] for each in parts if each] + renumbered


def _describe(nvml: Any, index: int) -> list[Gpu]:
    whole = nvml.nvmlDeviceGetHandleByIndex(index)
    cuda, handles = nvml.nvmlSystemGetCudaDriverVersion(), [whole]
    current_mode, _pending = _ask("MigMode", whole) or (None, None)
    if current_mode == nvml.NVML_DEVICE_MIG_ENABLE:
        places = range(nvml.nvmlDeviceGetMaxMigDeviceCount(whole))
        handles = [_ask("MigDeviceHandleByIndex", whole, place) for place in places]
    return [
        Gpu(
            name=nvml.nvmlDeviceGetName(handle),
            uuid=nvml.nvmlDeviceGetUUID(handle),
            index=index,
            compute_capability=".".join(map(str, nvml.nvmlDeviceGetCudaComputeCapability(whole))),
            memory_bytes=getattr(_ask("MemoryInfo", handle), "total", 0),
            driver=nvml.nvmlSystemGetDriverVersion(),
            cuda=f"{cuda // 1000}.{cuda % 1000 // 10}",
        )
        for handle in handles
        if handle is not None
    ]


def free_memory(gpu: Gpu) -> int | None:
    memory = _ask("MemoryInfo", _ask("HandleByUUID", gpu.uuid))
    return None if memory is None else int(memory.free)


def takes_one_process(gpu: Gpu) -> bool:
    """Whether its compute mode is other than the default, in which processes share it."""
    return bool(_ask("ComputeMode", _ask("HandleByUUID", gpu.uuid)))


def joules_used(gpu: Gpu) -> float | None:
    """By the whole GPU, since its driver was loaded. None where it has no such counter."""
    millijoules = _ask("TotalEnergyConsumption", _ask("HandleByUUID", gpu.uuid))
    return None if millijoules is None else float(millijoules) / 1000


def read_state(gpu: Gpu) -> Json:
    """The fields of an Environment, as seen by a process that has the GPU open itself."""
    state: Json = {"gpu": gpu.name, "gpu_uuid": gpu.uuid, "driver": gpu.driver, "cuda": gpu.cuda}
    if (nvml := _library(os.getpid())) is None:
        return state
    whole = handle = nvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
    if gpu.is_mig:  # An instance has processes of its own, and the clocks of its GPU.
        whole = _ask("DeviceHandleFromMigDeviceHandle", handle) or handle
    power, limit = _ask("PowerUsage", whole), _ask("EnforcedPowerLimit", whole)
    reasons = _ask("CurrentClocksEventReasons", whole) or 0
    processes = _ask("ComputeRunningProcesses", handle)
    return state | {
        "sm_clock_mhz": _ask("ClockInfo", whole, nvml.NVML_CLOCK_SM),
        "max_sm_clock_mhz": _ask("MaxClockInfo", whole, nvml.NVML_CLOCK_SM),
        "memory_clock_mhz": _ask("ClockInfo", whole, nvml.NVML_CLOCK_MEM),
        "temperature_c": _ask("Temperature", whole, nvml.NVML_TEMPERATURE_GPU),
        "power_w": power and power / 1000,
        "power_limit_w": limit and limit / 1000,
        "throttle_reasons": [name for bit, name in _THROTTLES.items() if reasons & bit],
        # In a container NVML reports the host's process ids, so ours is counted, not matched.
        "other_processes": len(processes) - 1 if processes else None,
    }
