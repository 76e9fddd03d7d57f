"""Follows runs for the clients of a server.

A client asks what is new, and gets its answer when something is. While its run is only waiting,
it costs the database one look at an index each tick.
"""

import math
import threading
import time

from trtq.service.context import Context
from trtq.service.waiting import RunProgress, Watch
from trtq.shared.model.access import Role
from trtq.storage.records import Records, Target

MOST_FOLLOWERS = 100
"""Each holds one of the server's threads. Any more are answered at once, and ask again."""
_TICK_SECONDS = 0.25
_BUSY_SECONDS = 0.5
_IDLE_SECONDS = 5
_FORGET_SECONDS = 60


class Followers:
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
