"""Reads the task, calls its action, and turns whatever happens into a report."""

import gc
import select
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress

from trtq.shared.errors import JobFailure, TrtqError
from trtq.shared.files import explain
from trtq.shared.model.complaints import complaints_in
from trtq.shared.model.protocol import StageEvent, Task
from trtq.shared.model.results import Error
from trtq.workers.runner.actions import action_of, preload
from trtq.workers.runner.work import Channel, Work

_SHORT_SECONDS = 8
"""A measurement waits for a shorter task to end. To be paused it would need a CUDA context, and the
driver makes only a few of those a second."""


def serve(events: int, package: str, on_gpu: bool) -> None:
    channel = Channel(events)
    if not get_ready(preload(package, on_gpu)):
        return
    gc.freeze()
    gc.enable()
    channel.send(StageEvent(event="ready"))
    if not (line := sys.stdin.readline()):
        return
    work = Work(Task.model_validate_json(line), channel)
    error = None
    if work.task.may_pause:
        timer = threading.Timer(_SHORT_SECONDS, _offer_to_pause, [channel, on_gpu])
        timer.daemon = True
        timer.start()
    try:
        action_of(work.task)(work)
    except BaseException as raised:
        failure = _as_failure(raised)
        error = Error(
            kind=failure.kind,
            message=failure.message,
            hint=failure.hint or None,
            phase=work.failed_in,
            complaints=complaints_in(raised),
        )
    channel.send(work.report(error))
    if work.task.action == "benchmark":
        # Ending takes the GPU a while, so the worker chooses the moment.
        sys.stdin.readline()


def get_ready(stages: Iterator[None]) -> bool:
    """Uses the time until the task comes. Returns whether this process is fit to run one."""
    try:
        while not _task_has_come():
            next(stages)
    except JobFailure:
        # CUDA would give this process the same error for ever, though the GPU may recover.
        # The worker replaces a spare that has ended.
        return _task_has_come()
    except Exception:
        pass  # The stages have ended, or an import failed, which the task will repeat and report.
    return True


def _task_has_come() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])


def _offer_to_pause(channel: Channel, on_gpu: bool) -> None:
    """A measurement counts the paused runners among the GPU's processes, so each must be one."""
    with suppress(TrtqError, ImportError, RuntimeError):
        if on_gpu:
            from trtq.runtime import cuda

            cuda.primary_context()
        channel.send(StageEvent(event="pausable"))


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
