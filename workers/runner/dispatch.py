"""Reads the task, calls its action, and turns whatever happens into a report."""

import gc
import select
import sys
import threading
import traceback
from contextlib import suppress

from trtq.shared.errors import JobFailure, TrtqError
from trtq.shared.files import explain
from trtq.shared.model.complaints import complaints_in
from trtq.shared.model.protocol import (
    Clearance,
    Report,
    ReportEvent,
    StageEvent,
    Task,
    Turn,
)
from trtq.shared.model.results import Error
from trtq.shared.model.runtimes import ONNXRUNTIME, RUNTIMES, TENSORRT, Runtime
from trtq.shared.options import Options
from trtq.workers.runner.backend import Backend
from trtq.workers.runner.channel import Channel
from trtq.workers.runner.onnxruntime.backend import OnnxRuntimeBackend
from trtq.workers.runner.tensorrt.backend import TensorRTBackend
from trtq.workers.runner.work import Work

_BACKENDS: dict[Runtime, Backend] = {TENSORRT: TensorRTBackend(), ONNXRUNTIME: OnnxRuntimeBackend()}
_SHORT_SECONDS = 8
"""A measurement waits for a shorter task to end. To be paused it would need a CUDA context, and the
driver makes only a few of those a second."""


def serve(events: int, runtime: str, package: str, on_gpu: bool) -> None:
    channel, backend = Channel(events), _BACKENDS[RUNTIMES[runtime]]
    if not get_ready(backend, package, on_gpu):
        return
    gc.freeze()
    gc.enable()
    channel.send(StageEvent(event="ready"))
    if not (line := sys.stdin.readline()):
        return
    work = Work(Task.model_validate_json(line), channel)
    error = None
    if work.task.may_pause:
        timer = threading.Timer(_SHORT_SECONDS, _offer_to_pause, [backend, channel, on_gpu])
        timer.daemon = True
        timer.start()
    try:
        _perform(backend, work)
    except BaseException as raised:
        failure = _as_failure(raised)
        error = Error(
            kind=failure.kind,
            message=failure.message,
            hint=failure.hint or None,
            phase=work.failed_in,
            complaints=complaints_in(raised),
        )
    channel.send(ReportEvent(report=work.report(error)))
    if work.task.action == "benchmark":
        # Ending takes the GPU a while, so the worker chooses the moment.
        sys.stdin.readline()


def get_ready(backend: Backend, package: str, on_gpu: bool) -> bool:
    """Uses the time until the task comes. Returns whether this process is fit to run one."""
    for value in (Task, Options, Clearance, Turn, Report, ReportEvent):
        value.model_rebuild()
    # An import that fails is reported when the task repeats it.
    with suppress(Exception):
        try:
            # A conversion's task is there from the start, and may need none of this.
            for _ in () if _task_has_come() else backend.preload(package, on_gpu):
                if _task_has_come():
                    break
        except JobFailure:
            # CUDA would give this process the same error for ever, though the GPU may recover.
            # The worker replaces a spare that has ended.
            return _task_has_come()
    return True


def _task_has_come() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])


def _offer_to_pause(backend: Backend, channel: Channel, on_gpu: bool) -> None:
    """A measurement counts the paused runners among the GPU's processes, so each must be one."""
    with suppress(TrtqError, ImportError, RuntimeError):
        if on_gpu:
            backend.open_device()
        channel.send(StageEvent(event="pausable"))


def _perform(backend: Backend, work: Work) -> None:
    if (action := work.task.action) == "benchmark":
        from trtq.workers.runner.benchmark import benchmark

        benchmark(work, backend.load(work))
    elif handler := backend.handler(action):
        handler(work)
    else:
        raise JobFailure("internal", f"this runtime has no action '{action}'.", "please report it")


def _as_failure(error: BaseException) -> TrtqError:
    if isinstance(error, TrtqError):
        return error
    if isinstance(error, MemoryError):
        return JobFailure("out_of_memory", "the runner ran out of memory.", "use smaller shapes")
    if isinstance(error, OSError) and (full := explain(error, "write")).kind == "disk_full":
        return full
    if isinstance(error, ImportError):
        message = f"the worker cannot import a package: {error}."
        return JobFailure("toolchain", message, "trtq doctor, on that worker")
    traceback.print_exception(error)
    return JobFailure(
        "internal", f"{type(error).__name__}: {error}", "trtq logs shows where; please report it"
    )
