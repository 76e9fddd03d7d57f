"""What a decision's step may know. It is read from the store as the step asks for it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property

from trtq.service.cells import by_cell
from trtq.service.context import Context
from trtq.shared.model.results import Job, Run, Worker
from trtq.shared.model.routing import Offer, Route
from trtq.storage.leases import parse_route


class Results:
    def __init__(self, context: Context, run_id: str) -> None:
        self._context, self.run_id = context, run_id
        self.store = context.store
        """A step only reads it."""
        self._cells: dict[str, dict[str, list[Job]]] = {}
        activity = self.store.records.activity(run_id)
        self.live = activity.live
        """How many jobs are queued or running. Unlike `run`, this is cheap for a large run."""
        self._running = bool(activity.running)
        self.ended = sum(activity.counts.values()) - activity.live
        self.lease_seconds = context.settings.lease

    @cached_property
    def run(self) -> Run:
        return self.store.records.run(self.run_id)

    @cached_property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self.store.database.time(), UTC)

    @property
    def has_a_log(self) -> bool:
        return bool(self.store.records.log_end(self.run_id))

    def cell(self, name: str, run_id: str | None = None) -> list[Job]:
        """The jobs of one cell, of this run or of another."""
        run_id = run_id or self.run_id
        if run_id not in self._cells:
            run = self.run if run_id == self.run_id else self.store.records.run(run_id)
            self._cells[run_id] = by_cell(run.jobs)
        return self._cells[run_id].get(name, [])

    def file(self, digest: str) -> bytes:
        """A small file that a job has left."""
        return self.store.artifacts.fetch(digest).read_bytes()

    @property
    def stranded(self) -> bool:
        """No job is running, and some wait for a worker that is not live. This too is cheap."""
        keys = () if self._running else self.store.records.waiting_routes(self.run_id)
        return any(not any(map(parse_route(key).admits, self.live_workers)) for key in keys)

    @cached_property
    def routes(self) -> dict[str, Route]:
        """By job."""
        keys = self.store.records.routes(self.run_id)
        return {job_id: parse_route(key) for job_id, key in keys.items()}

    @cached_property
    def registered_workers(self) -> dict[str, Worker]:
        return {worker.name: worker for worker in self.store.fleet.workers()}

    @cached_property
    def live_workers(self) -> Sequence[Offer]:
        """With no broker, this machine's come first."""
        local = self._context.local.offers() if self._context.foreground else ()
        return [*local, *(worker for worker in self.registered_workers.values() if worker.live)]
