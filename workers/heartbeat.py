"""Renews a job's lease, and carries its progress and log to the database."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from trtq.shared.errors import DiskFull, SchemaMismatch, Unreachable
from trtq.shared.model.routing import Route
from trtq.shared.values import Json
from trtq.storage.leases import Claim, Ending, Leases
from trtq.storage.queue import LogEntry, ReadyJobs

T = TypeVar("T")

_BUSY_INTERVAL = 0.15
_QUIET_INTERVAL = 0.75  # Bounds how long a cancellation goes unnoticed.
_PATIENCE_SECONDS = 120
_MOST_LINES = 50_000

logger = logging.getLogger("trtq.worker")


class Abandoned(Exception):
    """The job was cancelled or given to another worker, or this process is stopping."""


def abandon_if(stopping: threading.Event) -> None:
    if stopping.is_set():
        raise Abandoned


class Heartbeat:
    def __init__(
        self, leases: Leases, claim: Claim, stopping: threading.Event, slots: int = 1
    ) -> None:
        self._leases, self._claim, self._stopping = leases, claim, stopping
        # The progress of many jobs at once must not keep SQLite's one writer busy.
        self._news_interval = min(_BUSY_INTERVAL * (slots // 4), _QUIET_INTERVAL)
        self.steps: list[Json] = []
        self._lines: list[LogEntry] = []
        self._logged = 0
        self._lost = False
        # The log is stamped by the database's clock, whatever this host's says.
        self._clock_offset = claim.started_at - time.monotonic()
        self._done = threading.Event()
        self._writing = threading.Lock()
        threading.Thread(target=self._beat, name="trtq-heartbeat", daemon=True).start()

    def log(self, kind: str, text: str) -> None:
        self._logged += 1
        if self._logged == _MOST_LINES:
            text = f"The log is cut here, after {_MOST_LINES:,} lines."
        if kind != "log" or self._logged <= _MOST_LINES:
            self._lines.append((self._clock_offset + time.monotonic(), kind, text))

    def check(self) -> None:
        if self._lost or self._stopping.is_set():
            raise Abandoned

    def _beat(self) -> None:
        sent: list[Json] = []
        last = time.monotonic()
        while not self._done.wait(_BUSY_INTERVAL):
            steps, count = self.steps, len(self._lines)
            interval = _QUIET_INTERVAL if steps == sent and not count else self._news_interval
            if time.monotonic() - last < interval:
                continue
            with self._writing:
                if self._done.is_set():
                    return
                try:
                    self._lost = not self._leases.renew(self._claim, steps, self._lines[:count])
                except (Unreachable, DiskFull):
                    # The work goes on: a database that is away cannot give the job to another.
                    self._done.wait(_QUIET_INTERVAL)
                    continue
                del self._lines[:count]
            sent, last = steps, time.monotonic()

    def patiently(self, action: Callable[[], T]) -> T:
        """Repeats the action while the database or the artifact store restarts."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return action()
            except Unreachable as error:
                if isinstance(error, SchemaMismatch) or time.monotonic() > deadline:
                    raise
                logger.warning("Waiting: %s", error.message)
                self._stopping.wait(1)
                self.check()

    def finish(self, ending: Ending) -> ReadyJobs:
        return self._last(lambda: self._leases.finish(self._claim, ending, self._lines))

    def hand_back(self, route: Route, reason: str) -> ReadyJobs:
        return self._last(lambda: self._leases.hand_back(self._claim, route, reason, self._lines))

    def _last(self, change: Callable[[], ReadyJobs | None]) -> ReadyJobs:
        """The write that ends the lease. Returns the jobs that it made ready."""

        def write() -> ReadyJobs | None:
            with self._writing:
                ready = change()
                self._done.set()
                return ready

        if (ready := self.patiently(write)) is None:
            raise Abandoned
        return ready

    def close(self) -> None:
        self._done.set()
