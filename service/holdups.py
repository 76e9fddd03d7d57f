"""Why a live job does not move. Every page, and `trtq show`, says it in these words."""

import threading
import time
from functools import cached_property
from typing import Literal, NamedTuple

from trtq.service.context import Context
from trtq.shared.errors import BadInput, TrtqError, Unreachable
from trtq.shared.model.routing import Route
from trtq.storage.database import AnyRow
from trtq.storage.leases import parse_route


class Holdup(NamedTuple):
    kind: Literal["silent", "stranded", "local"]
    """A `local` job waits for no worker, and nothing is wrong with it."""
    text: str
    hint: str = ""

    @property
    def is_fault(self) -> bool:
        return self.kind != "local"


_FRESH_SECONDS = 1
_LOCAL = Holdup("local", "A local trtq process runs it, with no worker.")
_TAKEN_BACK = "A live worker will take it back, and it will run again."


class Holdups:
    """One look at the queue and the fleet."""

    def __init__(self, context: Context) -> None:
        self._context, self._overview = context, context.store.overview
        self.workers = context.store.fleet.workers()
        self.live_workers = [worker for worker in self.workers if worker.live]
        self.running = self._overview.running()
        self._of_queued: dict[tuple[str, str], Holdup | None] = {}

    @cached_property
    def run_locally(self) -> list[AnyRow]:
        """With no broker a command runs its own jobs, under the name that a worker there would have."""
        present = {worker.name for worker in self.workers if worker.state != "offline"}
        return [job for job in self.running if not job.silent and job.worker not in present]

    def of(self, job: AnyRow) -> Holdup | None:
        """Takes a live job's row. None if it only waits for its turn."""
        if job.status == "running" and job.silent:
            stranded = self._stranded(job)
            hint = stranded.hint if stranded else _TAKEN_BACK
            return Holdup("silent", "Its worker no longer reports.", hint)
        if job.status == "running" or not job.ready:
            return None
        if (key := (job.run_id, job.route)) not in self._of_queued:
            self._of_queued[key] = self._queued(job)
        return self._of_queued[key]

    def in_run(self, run_id: str) -> dict[str, Holdup]:
        """By job."""
        return {job.id: found for job in self._overview.live_in(run_id) if (found := self.of(job))}

    def _queued(self, job: AnyRow) -> Holdup | None:
        stranded = self._stranded(job)
        return _LOCAL if stranded and self._has_its_command(job) else stranded

    def _has_its_command(self, job: AnyRow) -> bool:
        """Whether the command that started its run is at work on it."""
        if any(other.run_id == job.run_id for other in self.run_locally):
            return True
        # A command holds no lease while it starts, nor between two jobs.
        return (
            self._runs_here(parse_route(job.route))
            and self._overview.idle_seconds(job.run_id) < self._context.settings.lease
        )

    def _runs_here(self, route: Route) -> bool:
        return self._context.foreground and any(map(route.admits, self._context.local.offers()))

    def _stranded(self, job: AnyRow) -> Holdup | None:
        """Why no worker will take it, and what to do. None if a live one can."""
        route, context = parse_route(job.route), self._context
        if any(map(route.admits, self.live_workers)):
            return None
        if self._runs_here(route):
            hint = f"trtq wait {job.run_id[:8]} runs it, and so does trtq up."
            return Holdup("stranded", "No worker fits, and no command is running it.", hint)
        if not context.foreground and all(worker.state == "offline" for worker in self.workers):
            start = "trtq up" if context.settings.private_broker else "trtq worker"
            return Holdup("stranded", "No worker is running.", f"Start one with {start}.")
        hint = f"It needs: {route.describe()}. Start such a worker, or cancel the run."
        return Holdup("stranded", "No live worker fits.", hint)


class BrokerWatch:
    """Whether the broker answers. Workers report to the database, so they read as idle without it."""

    def __init__(self) -> None:
        self._asking = threading.Lock()
        self._fault: TrtqError | None = None
        self._fresh_until = 0.0

    def fault(self, context: Context) -> TrtqError | None:
        """A frozen Redis takes seconds to time out. One request waits, and the rest get the last answer."""
        if time.monotonic() >= self._fresh_until and self._asking.acquire(blocking=False):
            try:
                if broker := context.broker():
                    broker.publish({})
                self._fault = None
            except (Unreachable, BadInput) as error:
                self._fault = error
            finally:
                self._fresh_until = time.monotonic() + _FRESH_SECONDS
                self._asking.release()
        return self._fault
