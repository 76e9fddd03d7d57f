"""What a worker does beside its jobs, five times a lease."""

import logging
import math
import os
import signal
import time
from collections.abc import Callable
from threading import Thread

from trtq.shared.errors import SchemaMismatch, TrtqError
from trtq.shared.model.results import Error
from trtq.storage.schema import ensure_current
from trtq.workers.identity import Identity
from trtq.workers.scratch import remove_abandoned
from trtq.workers.slot import Slot

logger = logging.getLogger("trtq.worker")


class Housekeeping:
    def __init__(self, worker: Identity, open_slot: Callable[[], Slot]) -> None:
        self._worker, self._open_slot = worker, open_slot
        self._keeps_house = False
        self._had_work = True
        self._in_touch_since = time.monotonic()

    def start(self) -> None:
        Thread(target=self._keep_house, daemon=True).start()
        Thread(target=self._repeat, args=[self._rest], daemon=True).start()

    def _rest(self) -> None:
        slot = self._open_slot()
        if not self._keeps_house:
            slot.rest()

    def _keep_house(self) -> None:
        """One process of the pool does it. When that one ends, as in a drain, another takes over."""
        with self._worker.housekeeper.edit():
            self._keeps_house, self._in_touch_since = True, time.monotonic()
            # Two threads, since the heartbeat must wait neither for a measurement nor for a decision.
            Thread(target=self._repeat, args=[self._catch_up], daemon=True).start()
            self._repeat(self._keep_in_touch)

    def _catch_up(self) -> None:
        worker, slot = self._worker, self._open_slot()
        slot.catch_up()
        if worker.draining or math.isinf(worker.idle_seconds):
            return
        # It looks twice, since a decision has no job between two steps, or until it sees a worker.
        had_work, self._had_work = self._had_work, slot.has_work()
        if worker.idle_for_too_long and not (had_work or self._had_work):
            logger.info("Leaving: no job for %g s.", worker.idle_seconds)
            with worker.messages.edit() as last:
                last["left_unhealthy"] = None if slot.health.fit else slot.health.problem
            worker.drain()
            os.kill(worker.pid, signal.SIGTERM)

    def _repeat(self, chore: Callable[[], None]) -> None:
        worker = self._worker
        while True:
            draining = worker.draining
            try:
                chore()
            except SchemaMismatch as error:
                logger.error("Stopping: %s Try: %s", error.message, error.hint)
                os.kill(worker.pid, signal.SIGTERM)
                return
            except TrtqError as error:
                logger.warning("%s", error.message)
            except Exception:
                logger.exception("Unexpected error in the housekeeping")
            ended = time.monotonic()
            while time.monotonic() - ended < worker.interval and worker.draining == draining:
                time.sleep(0.2)

    def _show(self, state: str) -> None:
        try:
            self._worker.show_state(state)
        except OSError as error:
            logger.warning("Cannot write the state file: %s.", error.strerror)

    def _keep_in_touch(self) -> None:
        """Heartbeats, and takes back jobs from dead workers."""
        interval, began = self._worker.interval, time.monotonic()
        remove_abandoned(self._worker.settings.home)
        try:
            slot = self._open_slot()
            ensure_current(slot.store.database)
            state = slot.heartbeat()
        except Exception:
            self._in_touch_since = time.monotonic()
            self._show("unreachable")
            raise
        self._show(state)
        if time.monotonic() - began > interval:
            self._in_touch_since = time.monotonic()

        def taken_back(job_id: str, error: Error | None) -> None:
            logger.info("Took back %s from a silent worker", job_id)
            if error:
                slot.events.failed(job_id, error)
            else:
                slot.events.queued_again(job_id, "its worker fell silent.")

        # After the database was away, the other workers get time to renew their leases.
        if began - self._in_touch_since >= 2 * interval:
            slot.store.leases.reap(taken_back)
