"""Follows runs for the clients of a server.

A client asks what is new, and gets its answer when something is. One thread watches the log for
all of them, so a client whose run is only waiting costs the database next to nothing.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from trtq.service.context import Context
from trtq.service.dispatch import why_stranded
from trtq.service.estimates import TimeLeft
from trtq.service.waiting import StandIn
from trtq.shared.errors import TrtqError
from trtq.shared.model.access import Role
from trtq.shared.model.results import LogLine
from trtq.shared.text import shown
from trtq.shared.values import Value, fingerprint
from trtq.storage.records import Activity, Records, Target

MOST_FOLLOWERS = 100
"""Each holds one of the server's threads. Any more are answered at once, and ask again."""
_TICK_SECONDS = 0.1
_BUSY_SECONDS = 0.5
_IDLE_SECONDS = 5
_FORGET_SECONDS = 60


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


@dataclass
class _Followed:
    time_left: TimeLeft
    stand_in: StandIn
    asked_at: float = field(default_factory=time.monotonic)
    tended_at: float = field(default_factory=time.monotonic)


class Followers:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._lock = threading.Lock()
        self._waiting: dict[threading.Event, str] = {}
        self._followed: dict[str, _Followed] = {}
        self._watching = self._stopped = False

    def progress(
        self, context: Context, found: Target, after: int, log: bool, seen: str, wait: float
    ) -> RunProgress:
        deadline = time.monotonic() + wait
        with self._woken_by(found.run_id, wanted=wait > 0) as news:
            while True:
                followed = self._about(context, found.run_id)
                now = _look(context, found, after, log, followed.time_left)
                if not now.ended and context.caller.may(Role.SUBMIT):
                    self._tend(context, found.run_id, followed, now.activity)
                left = deadline - time.monotonic()
                changed = now.ended or now.lines or now.state != seen
                if changed or left <= 0 or news is None or self._stopped:
                    return now
                # A running job's steps, and a decision, change without a line in the log.
                busy = now.activity.running or not now.activity.live
                news.wait(min(left, _BUSY_SECONDS if busy else _IDLE_SECONDS))
                news.clear()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for news in self._waiting:
                news.set()

    @contextmanager
    def _woken_by(self, run_id: str, wanted: bool) -> Iterator[threading.Event | None]:
        news = threading.Event()
        with self._lock:
            if room := wanted and len(self._waiting) < MOST_FOLLOWERS:
                if not self._watching:
                    position = self._records.log_end()
                    threading.Thread(target=self._watch, args=[position], daemon=True).start()
                self._watching, self._waiting[news] = True, run_id
        try:
            yield news if room else None
        finally:
            with self._lock:
                self._waiting.pop(news, None)

    def _watch(self, position: int) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            latest: dict[str, int] = {}
            with suppress(TrtqError):  # Each follower meets an outage at its own next look.
                latest = self._records.runs_logged(position)
            position = max([position, *latest.values()])
            with self._lock:
                for news, run_id in self._waiting.items():
                    if run_id in latest:
                        news.set()
                if not self._waiting:
                    self._watching = False
                    return

    def _about(self, context: Context, run_id: str) -> _Followed:
        """What is remembered of a run between one request and the next."""
        now = time.monotonic()
        with self._lock:
            if run_id not in self._followed:
                recent = {
                    id: each
                    for id, each in self._followed.items()
                    if now - each.asked_at < _FORGET_SECONDS
                }
                new = _Followed(TimeLeft(context, run_id), StandIn(context, run_id))
                self._followed = recent | {run_id: new}
            self._followed[run_id].asked_at = now
            return self._followed[run_id]

    def _tend(self, context: Context, run_id: str, followed: _Followed, activity: Activity) -> None:
        """Does for a run what a command that waits for it on this machine would do."""
        now = time.monotonic()
        with self._lock:
            if now - followed.tended_at < _IDLE_SECONDS:
                return
            followed.tended_at = now
        if context.foreground:
            context.local.keep_going(run_id)
        elif activity.deciding:
            followed.stand_in.look()
        else:
            followed.stand_in.wait_anew()


def _look(
    context: Context, found: Target, after: int, log: bool, time_left: TimeLeft
) -> RunProgress:
    records, warnings = context.store.records, []
    # In this order, so that the log of a run that has ended is whole.
    activity = records.activity(found.run_id, found.job_id)
    lines = records.log(found.run_id, found.job_id, after, brief=not log)
    if activity.running and not found.job_id:
        activity = time_left.added_to(activity)
    if activity.live and not activity.running:
        warnings = sorted(map(shown, why_stranded(context, found.run_id).values()))
    return RunProgress(
        run_id=found.run_id,
        id=found.job_id or found.run_id,
        ended=activity.ended,
        activity=activity,
        lines=tuple(lines),
        warnings=tuple(warnings),
        state=fingerprint(repr(activity), warnings)[:16],
    )
