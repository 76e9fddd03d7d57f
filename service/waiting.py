"""Follows a run until it ends, for a command or for the clients of a server."""

import math
import threading
import time
from contextlib import nullcontext

from trtq.service.context import Context
from trtq.service.dispatch import why_stranded
from trtq.service.estimates import TimeLeft
from trtq.service.observer import Observer
from trtq.shared.api.messages import as_lines
from trtq.shared.errors import SchemaMismatch, TrtqError, Unreachable
from trtq.shared.model.access import Role
from trtq.shared.model.results import LogLine
from trtq.shared.text import shown
from trtq.shared.values import Value, fingerprint
from trtq.storage.plans import STEP_LINE
from trtq.storage.records import Activity, Records, Target

MOST_FOLLOWERS = 100
"""Each holds one of the server's threads. Any more are answered at once, and ask again."""
_TICK_SECONDS = 0.25
_BUSY_SECONDS = 0.5
_IDLE_SECONDS = 5
_FORGET_SECONDS = 60
_OUTAGE_SECONDS = 60
_STAND_IN_SECONDS = 3


class WaitTimeout(TrtqError):
    """The run goes on."""

    kind = "timeout"


class LeftToCaller(Exception):
    """No error: a server has come to where a command would wait. Its client does the rest."""

    def __init__(self, run_id: str, after: int) -> None:
        super().__init__(run_id, after)
        self.run_id, self.after = run_id, after


class RunProgress(Value):
    run_id: str
    id: str
    """The whole id of the run or job."""
    ended: bool
    activity: Activity
    lines: tuple[LogLine, ...]
    warnings: tuple[str, ...]
    """Why it is not running, if no live worker can take it."""
    state: str
    """Give it back as `seen` to be answered only when something has changed."""

    def tell(self, observer: Observer, warned: set[str]) -> None:
        """A warning is given only if its first line is not yet in `warned`."""
        for line in self.lines:
            (observer.step if line.kind == STEP_LINE else observer.line)(line)
        if not self.ended:
            observer.activity(self.activity)
        for warning in self.warnings:
            if (needs := warning.partition("\n")[0]) not in warned:
                warned.add(needs)
                observer.message(as_lines(warning))


def follow(
    context: Context,
    run_id: str,
    job_id: str | None = None,
    *,
    timeout: float | None = None,
    after: int = 0,
    work: bool = True,
) -> None:
    """Waits for a run or one of its jobs. With no broker it does the work too, if `work` is set.

    It then gives up on a run that nothing has been able to take for a lease. The observer gets the
    log from the position `after`.
    """
    if context.serving:
        raise LeftToCaller(run_id, after)
    watch, idle, observer = Watch(context, run_id), threading.Event(), context.observer
    warned: set[str] = set()
    local = work and context.foreground and not context.store.records.activity(run_id, job_id).ended
    started = answered = could_move = time.monotonic()
    try:
        with context.local.working_on(run_id, idle) if local else nullcontext() as check:
            while True:
                now = time.monotonic()
                try:
                    found = watch.look(context, job_id, after, observer.wants_log)
                    found.tell(observer, warned)
                    if found.ended:
                        return
                    after = found.lines[-1].seq if found.lines else after
                    watch.stand_in(context, found.activity)
                    answered = now
                    if not (local and found.warnings):
                        could_move = now
                    elif now - could_move > context.settings.lease:
                        raise WaitTimeout(
                            f"run {run_id[:8]} stays queued, since this machine cannot run it.",
                            f"start a worker that can, or trtq cancel {run_id[:8]}",
                        )
                except Unreachable as error:
                    if isinstance(error, SchemaMismatch) or now - answered > _OUTAGE_SECONDS:
                        raise
                    watch.waiting_since = time.monotonic()  # The workers could not reach it either.
                if check:
                    check()
                if timeout is not None and now - started >= timeout:
                    raise WaitTimeout(
                        f"still not done after {timeout:g} s.", f"trtq wait {run_id[:8]}"
                    )
                idle.wait(0.1 if local else min(0.05 + (now - started) / 100, 0.5))
                idle.clear()
    finally:
        observer.activity(None)


class Watch:
    """Takes looks at one run, and remembers between them how long it has waited and will take."""

    def __init__(self, context: Context, run_id: str) -> None:
        self._run_id, self._time_left = run_id, TimeLeft(context, run_id)
        self.looked_at = self._stood_in_at = self.waiting_since = time.monotonic()
        self._lock = threading.Lock()

    def look(self, context: Context, job_id: str | None, after: int, log: bool) -> RunProgress:
        """The lines are those from the position `after`. With `log`, TensorRT's own are too."""
        records, run_id, warnings = context.store.records, self._run_id, []
        self.looked_at = time.monotonic()
        # In this order, so that the log of a run that has ended is whole.
        activity = records.activity(run_id, job_id)
        lines = records.log(run_id, job_id, after, brief=not log)
        if activity.running and not job_id:
            activity = self._time_left.added_to(activity)
        if activity.live and not activity.running:
            warnings = sorted(map(shown, why_stranded(context, run_id)))
        return RunProgress(
            run_id=run_id,
            id=job_id or run_id,
            ended=activity.ended,
            activity=activity,
            lines=tuple(lines),
            warnings=tuple(warnings),
            state=fingerprint(repr(activity), warnings)[:16],
        )

    def stand_in(self, context: Context, activity: Activity) -> None:
        """With the whole fleet gone for a lease, nobody else could end a run that decides."""
        with self._lock:
            if (now := time.monotonic()) - self._stood_in_at < _STAND_IN_SECONDS:
                return
            self._stood_in_at = now
        if context.foreground and context.serving:
            context.local.keep_going(self._run_id)
        elif not activity.deciding or context.fleet().live:
            self.waiting_since = now
        elif now - self.waiting_since > context.settings.lease:
            from trtq.service.decisions.driver import advance_due

            context.store.leases.reap()
            advance_due(context, self._run_id)


class Followers:
    """The clients of a server that ask what is new in a run, and are answered when something is.

    One whose run is only waiting costs the database one look at an index each tick.
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._seats = threading.Semaphore(MOST_FOLLOWERS)
        self._watches: dict[str, Watch] = {}

    def progress(
        self, context: Context, found: Target, after: int, log: bool, seen: str, wait: float
    ) -> RunProgress:
        watch = self._watch(context, found.run_id)
        seated = self._seats.acquire(blocking=False)
        deadline = time.monotonic() + (wait if seated else 0)
        try:
            while True:
                position = self._records.log_end(found.run_id)
                now = watch.look(context, found.job_id, after, log)
                if not now.ended and context.caller.may(Role.SUBMIT):
                    watch.stand_in(context, now.activity)
                left = deadline - time.monotonic()
                changed = now.ended or now.lines or now.state != seen
                if changed or left <= 0 or self._stopped.is_set():
                    return now
                # A running job's steps, and a decision, change without a line in the log.
                busy = now.activity.running or not now.activity.live
                pause = min(left, _BUSY_SECONDS if busy else _IDLE_SECONDS)
                for _ in range(math.ceil(pause / _TICK_SECONDS)):
                    stopped = self._stopped.wait(_TICK_SECONDS)
                    if stopped or self._records.log_end(found.run_id) > position:
                        break
        finally:
            if seated:
                self._seats.release()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self, context: Context, run_id: str) -> Watch:
        """A run's watch lasts from one request to the next."""
        with self._lock:
            oldest = time.monotonic() - _FORGET_SECONDS
            self._watches = {id: w for id, w in self._watches.items() if w.looked_at > oldest}
            return self._watches.setdefault(run_id, Watch(context, run_id))
