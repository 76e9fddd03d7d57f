"""Follows a run until it ends."""

import threading
import time
from contextlib import nullcontext

from trtq.service.context import Context
from trtq.service.dispatch import why_stranded
from trtq.service.estimates import TimeLeft
from trtq.shared.errors import SchemaMismatch, TrtqError, Unreachable
from trtq.storage.plans import STEP_LINE
from trtq.storage.records import Activity

_OUTAGE_SECONDS = 60
_FLEET_CHECK_SECONDS = 2


class WaitTimeout(TrtqError):
    """The run goes on."""

    kind = "timeout"


class LeftToCaller(Exception):
    """No error: a server has come to where a command would wait. Its client does the rest."""

    def __init__(self, run_id: str, after: int) -> None:
        super().__init__(run_id, after)
        self.run_id, self.after = run_id, after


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

    The observer gets the log from the position `after`.
    """
    if context.serving:
        raise LeftToCaller(run_id, after)
    watch, idle = _Watch(context, run_id, job_id, after), threading.Event()
    local = work and context.foreground and not watch.activity().ended
    started = answered = time.monotonic()
    try:
        with context.local.working_on(run_id, idle) if local else nullcontext() as check:
            while True:
                now = time.monotonic()
                try:
                    if watch.has_ended():
                        return
                    answered = now
                except Unreachable as error:
                    if isinstance(error, SchemaMismatch) or now - answered > _OUTAGE_SECONDS:
                        raise
                    watch.stand_in.wait_anew()  # The workers could not reach it either.
                if check:
                    check()
                if timeout is not None and now - started >= timeout:
                    raise WaitTimeout(
                        f"still not done after {timeout:g} s.", f"trtq wait {run_id[:8]}"
                    )
                idle.wait(0.1 if local else min(0.05 + (now - started) / 100, 0.5))
                idle.clear()
    finally:
        context.observer.activity(None)


class _Watch:
    def __init__(self, context: Context, run_id: str, job_id: str | None, after: int) -> None:
        self._context, self._run_id, self._job_id, self._after = context, run_id, job_id, after
        self._warned: set[str] = set()
        self._time_left = TimeLeft(context, run_id)
        self.stand_in, self._next_fleet_check = StandIn(context, run_id), time.monotonic()

    def activity(self) -> Activity:
        return self._context.store.records.activity(self._run_id, self._job_id)

    def has_ended(self) -> bool:
        """Takes one look, and tells the observer what is new."""
        observer, records = self._context.observer, self._context.store.records
        activity = self.activity()
        for line in records.log(self._run_id, self._job_id, self._after, not observer.wants_log):
            (observer.step if line.kind == STEP_LINE else observer.line)(line)
            self._after = line.seq
        if activity.ended:
            return True
        observer.activity(activity if self._job_id else self._time_left.added_to(activity))
        if time.monotonic() >= self._next_fleet_check:
            self._next_fleet_check = time.monotonic() + _FLEET_CHECK_SECONDS
            stranded = {} if activity.running else why_stranded(self._context, self._run_id)
            for route in stranded.keys() - self._warned:
                self._warned.add(route)
                observer.message(stranded[route])
            if activity.deciding:
                self.stand_in.look()
        return False


class StandIn:
    """With the whole fleet gone, nobody else could end a run that has waited long enough."""

    def __init__(self, context: Context, run_id: str) -> None:
        self._context, self._run_id = context, run_id
        self.wait_anew()

    def wait_anew(self) -> None:
        """Gives the workers a whole lease to show that they live."""
        self._since = time.monotonic()

    def look(self) -> None:
        if self._context.fleet().live:
            self.wait_anew()
        elif time.monotonic() - self._since > self._context.settings.lease:
            from trtq.service.decisions.driver import advance_due

            self._context.store.leases.reap()
            advance_due(self._context, self._run_id)
