"""The GPUs that this process may use: those that CUDA would give it, as NVML describes them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from trtq.shared.errors import BadInput, JobFailure, TrtqError
from trtq.shared.model.routing import Gpu
from trtq.shared.nvml import all_gpus

_VARIABLE = "CUDA_VISIBLE_DEVICES"
_NONE_ON_PURPOSE = ("", "-1", "none", "void", "nodevfiles")
"""The last is what Slurm sets for a job with no GPU."""


def visible_gpus() -> list[Gpu]:
    if (names := os.environ.get(_VARIABLE)) is not None and _wants_none(names):
        return []
    gpus = all_gpus()
    if names is not None:
        chosen = _named(names, gpus)
        return [gpu.model_copy(update={"ordinal": n}) for n, gpu in enumerate(chosen)]
    ordinals = {gpu.uuid: n for n, gpu in enumerate(_in_cuda_order(gpus))}
    return [gpu.model_copy(update={"ordinal": ordinals.get(gpu.uuid)}) for gpu in gpus]


def missing_gpu() -> BadInput | None:
    """The error for a CUDA_VISIBLE_DEVICES that asks for a GPU and gives none."""
    if _wants_none(names := os.environ.get(_VARIABLE, "")) or visible_gpus():
        return None
    present = ", ".join(f"{gpu.uuid} ({gpu.name})" for gpu in all_gpus())
    return BadInput(
        f"{_VARIABLE} is '{names}', which gives no GPU. "
        + (f"This host has: {present}." if present else "NVIDIA's driver shows none here."),
        f"{'set it to one of those UUIDs' if present else 'nvidia-smi'}; to go without a GPU, "
        f"set {_VARIABLE}= or start the worker with --gpu none",
    )


def refuse_mps() -> None:
    """Raises if CUDA would make a new process a client of NVIDIA's Multi-Process Service."""
    pipe = Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"), "control")
    if os.path.exists(pipe):  # noqa: PTH110  It never raises.
        raise JobFailure(
            "toolchain",
            f"CUDA would use MPS ('{pipe}' exists), where stopping a job can hang or corrupt "
            "other programs.",
            "stop MPS, or set CUDA_MPS_PIPE_DIRECTORY to an empty folder to run outside it",
        )


def _wants_none(names: str) -> bool:
    return names.partition(",")[0].strip().lower() in _NONE_ON_PURPOSE


def _named(names: str, gpus: Sequence[Gpu]) -> list[Gpu]:
    """As CUDA reads the list: it ends at the first entry that is not exactly one new device."""
    chosen: list[Gpu] = []
    for name in map(str.strip, names.split(",")):
        if name.isascii() and name.isdigit():
            matching = _in_cuda_order(gpus)[int(name) : int(name) + 1]
        else:
            is_uuid = name.startswith(("GPU-", "MIG-"))
            matching = [gpu for gpu in gpus if is_uuid and gpu.uuid.startswith(name)]
        if len(matching) != 1 or matching[0] in chosen:
            break
        chosen += matching
    return chosen


def _in_cuda_order(gpus: Sequence[Gpu]) -> list[Gpu]:
    """NVML goes by the PCI bus. CUDA puts the fastest first, and only it knows which that is."""
    order = os.environ.get("CUDA_DEVICE_ORDER")
    by_bus = order == "PCI_BUS_ID" or len({gpu.name for gpu in gpus}) < 2
    if len(gpus) < 2 or (by_bus and not any(gpu.is_mig for gpu in gpus)):
        return list(gpus)
    by_uuid = {gpu.uuid[len("GPU-") :]: gpu for gpu in gpus}
    return [by_uuid[uuid] for uuid in _ask_cuda(order, tuple(by_uuid)) if uuid in by_uuid]


@cache
def _ask_cuda(_order: str | None, _present: tuple[str, ...]) -> list[str]:
    """The arguments are what the answer depends on. It is empty if CUDA does not start."""
    from trtq.workers.host.probes import run_probe

    everything_visible = {name: value for name, value in os.environ.items() if name != _VARIABLE}
    with suppress(TrtqError):
        return run_probe(["devices"], everything_visible).split()
    return []
