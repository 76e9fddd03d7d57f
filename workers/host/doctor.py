"""Checks that this installation can do its job, and says what to fix."""

import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from trtq.shared import VERSION
from trtq.shared.errors import Exit, TrtqError
from trtq.shared.model.compatibility import refuses_gpu
from trtq.shared.model.results import Worker
from trtq.shared.model.routing import Gpu
from trtq.shared.model.suites import Schedule
from trtq.shared.settings import Settings
from trtq.shared.text import lines, shown
from trtq.shared.units import format_size
from trtq.shared.values import Value
from trtq.storage.blobs import Folder, open_blobs
from trtq.storage.broker import Broker
from trtq.storage.schema import REVISION
from trtq.storage.store import Store
from trtq.workers.host.gpus import missing_gpu, visible_gpus
from trtq.workers.host.private_fleet import find_redis
from trtq.workers.host.toolchains import InstalledToolchain, find_toolchains, installed_version

_PATIENCE_SECONDS = 10


class Finding(Value):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    hint: str | None = None
    exit_code: int = Exit.OK


def _ok(name: str, detail: str) -> Finding:
    return Finding(name=name, status="ok", detail=shown(detail))


def _warning(name: str, detail: str, hint: str) -> Finding:
    return Finding(name=name, status="warning", detail=shown(detail), hint=hint)


def _tried(name: str, attempt: Callable[[], str]) -> Finding:
    try:
        return _ok(name, attempt())
    except TrtqError as error:
        detail, hint, code = shown(error.message), error.hint, error.exit_code
        return Finding(name=name, status="failed", detail=detail, hint=hint, exit_code=code)


def examine(settings: Settings, open_store: Callable[[], Store]) -> Iterator[Finding]:
    yield _ok("trtq", f"{VERSION} on Python {sys.version.split()[0]}, home {settings.home}")
    database = _tried("database", lambda: f"{open_store().database.name}, schema {REVISION}")
    yield database
    yield _tried("artifacts", lambda: _probe_artifacts(settings))
    if settings.broker_url:
        yield _tried("broker", lambda: _probe_broker(settings))
        if database.status == "ok":
            hint = "trtq worker, with the same database URL"
            yield from _examine_workers(open_store().fleet.workers(), hint)
    else:
        yield _ok("broker", "none: jobs run in the foreground")
        if not find_redis():
            hint = "apt-get install redis-server"
            yield _warning("redis-server", "not on PATH; only trtq up needs it", hint)
    if database.status == "ok":
        yield from map(_examine_schedule, open_store().schedules.list())
    yield from _examine_host(settings)


def examine_server(
    greet: Callable[[], str],
    workers: Callable[[], Sequence[Worker]],
    schedules: Callable[[], Sequence[Schedule]],
) -> Iterator[Finding]:
    """For a client of `trtq serve`, which needs nothing else. `greet` says who the server takes it for."""
    yield _ok("trtq", f"{VERSION} on Python {sys.version.split()[0]}")
    yield (server := _tried("server", greet))
    if server.status == "ok":
        hint = "start one, unless the server has no broker, and so runs the jobs itself"
        yield from _examine_workers(workers(), hint)
        yield from map(_examine_schedule, schedules())


def _examine_schedule(schedule: Schedule) -> Finding:
    if schedule.problem:
        detail = f"{schedule.name} did not start: {schedule.problem}"
        return _warning("schedule", detail, schedule.hint)
    return _ok("schedule", f"{schedule.name} is next due at {schedule.next_at:%Y-%m-%d %H:%M} UTC")


def _examine_workers(workers: Sequence[Worker], how_to_start_one: str) -> Iterator[Finding]:
    if live := [worker.describe() for worker in workers if worker.live]:
        yield _ok("workers", lines(*live))
    else:
        yield _warning("workers", "none is live", how_to_start_one)
    for worker in workers:
        if worker.problem:
            detail = f"{worker.name} is {worker.state}: {worker.problem}"
            yield _warning("worker", detail, f"fix that on {worker.host}; it needs no restart")


def _probe_artifacts(settings: Settings) -> str:
    blobs, digest = open_blobs(settings.artifacts_url), os.urandom(32).hex()
    blobs.size(digest)
    with tempfile.NamedTemporaryFile() as empty:
        blobs.put(digest, Path(empty.name))
    blobs.delete(digest)
    if isinstance(blobs, Folder):
        return f"{blobs.name}, {format_size(shutil.disk_usage(blobs.root).free)} free"
    return blobs.name


def _probe_broker(settings: Settings) -> str:
    (broker := Broker(settings)).publish({})
    return broker.name


def _examine_host(settings: Settings) -> Iterator[Finding]:
    from trtq.workers.host.probes import disk_problem

    if problem := disk_problem(settings.home / "scratch"):
        yield _warning("scratch", problem, "free some space; until then no job can run here")
    gpus, toolchains = visible_gpus(), find_toolchains(settings.home)
    for gpu in gpus:
        driver = f"driver {gpu.driver}, CUDA {gpu.cuda}"
        yield _ok(f"gpu {gpu.index}", f"{gpu.name}, {format_size(gpu.memory_bytes)}, {driver}")
    if error := missing_gpu():
        yield _warning("gpu", error.message, error.hint)
    elif not gpus:
        detail = "none found: TensorRT-RTX can build here, but no engine can run"
        yield _warning("gpu", detail, "nvidia-smi, if this host has one")
    # One GPU of each kind stands for the others.
    kinds: list[Gpu | None] = [*{gpu.name: gpu for gpu in reversed(gpus)}.values()] or [None]
    for installed in toolchains:
        yield from (_examine_toolchain(settings, installed, gpu) for gpu in kinds)
    if not toolchains:
        hint = "for a worker or a local run, install trtq's rtx or tensorrt extra"
        yield _warning("toolchain", "no TensorRT: this is a client only", hint)
    if gpus and toolchains:
        yield from _examine_cuda_python(gpus[0])
    yield _ok("reference", f"onnxruntime {installed_version('onnxruntime')}")


def _examine_cuda_python(gpu: Gpu) -> Iterator[Finding]:
    major = int(gpu.cuda.partition(".")[0])
    own = installed_version("cuda_python").partition(".")[0]
    # Up to 12.6.0, the package has no `cuda.bindings`.
    hint = f"pip install 'cuda-python>=12.6.2.post1,<{major + 1}'"
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        yield _warning("cuda-python", "missing, or too old: engines cannot run", hint)
    elif own.isdigit() and int(own) > major:
        yield _warning("cuda-python", f"it is for CUDA {own}, and the driver for {gpu.cuda}", hint)


def _examine_toolchain(
    settings: Settings, installed: InstalledToolchain, gpu: Gpu | None
) -> Finding:
    from trtq.workers.host.device_lock import sharing
    from trtq.workers.host.probes import try_runtime
    from trtq.workers.process import Installation

    toolchain, deadline = installed.toolchain, time.monotonic() + _PATIENCE_SECONDS
    name = installed.name + (f" for CUDA {installed.cuda}" if installed.cuda else "")

    def give_up_when_late() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    def create_builder() -> str:
        # A builder opens the GPU, which would disturb a measurement.
        with sharing(settings.lock_dir, gpu.uuid, give_up_when_late) if gpu else nullcontext():
            try_runtime(Installation(toolchain, installed.path), gpu)
        return f"{name} creates a builder" + (f" on {gpu.name}" if gpu else "")

    try:
        finding = _tried("toolchain", create_builder)
    except TimeoutError:
        detail = f"{name} was not tried: a job has the GPU to itself"
        return _warning("toolchain", detail, "again later")
    if finding.status == "failed":
        return finding.model_copy(update={"hint": finding.hint or "install it again"})
    if gpu is None and toolchain.family != "rtx":
        detail = f"{name} imports, but creates no builder without a GPU"
        return _warning("toolchain", detail, "a host with a GPU, or trtq's rtx extra")
    if issue := refuses_gpu(toolchain, gpu, refit=True):
        return _warning("toolchain", f"{finding.detail}, but {issue.cause}", issue.hint)
    return finding


def versions() -> dict[str, str]:
    """What a bug report needs to say of this installation, beside its toolchains and GPUs."""
    packages = ("onnx", "onnxruntime", "numpy", "cuda_python")
    return {
        "trtq": VERSION,
        "Python": platform.python_version(),
        platform.system(): f"{platform.release()} {platform.machine()}",
        **{name.replace("_", "-"): installed_version(name) for name in packages},
    }
