"""The register of workers."""

from sqlalchemy import update
from sqlmodel import col, select

from trtq.shared.model.results import Worker
from trtq.shared.model.routing import Offer
from trtq.shared.text import printable
from trtq.storage.database import Database, Queries
from trtq.storage.tables import JobRow, WorkerRow


class Fleet(Queries):
    def __init__(self, database: Database, lease_seconds: float) -> None:
        super().__init__(database)
        self._beat = {
            "heartbeat_at": database.now,
            "heartbeat_expires": database.now + lease_seconds,
        }

    def register(self, offer: Offer, pid: int) -> None:
        values = {"pid": pid, "state": "up", "offer": offer.to_json(), **self._beat}
        values |= {"problem": None, "up_at": self._database.now}
        self._put(WorkerRow, {"name": offer.name}, values)

    def heartbeat(
        self, offer: Offer, pid: int, state: str = "up", problem: str | None = None
    ) -> None:
        """`state` is `up`, `draining`, `unhealthy` or `offline`. A worker that has left stays away."""
        own = col(WorkerRow.name) == offer.name, col(WorkerRow.pid) == pid
        statement = update(WorkerRow).where(*own, col(WorkerRow.state) != "offline")
        statement = statement.values(state=state, offer=offer.to_json(), **self._beat)
        if state == "up":
            statement = statement.values(up_at=self._database.now)
        self._change(statement.values(problem=problem and printable(problem)))

    def running_on(self, worker: str) -> int:
        # In this form, the index on the status is used, and not that on the worker's whole history.
        running = select(JobRow.status, JobRow.worker).where(JobRow.status == "running")
        return sum(job.worker == worker for job in self._rows(running))

    def workers(self) -> list[Worker]:
        """Every worker that ever registered."""
        everyone = select(WorkerRow, self._database.now).order_by(WorkerRow.name)
        running = select(JobRow.worker, JobRow.id).where(JobRow.status == "running")
        rows = self._rows(everyone)
        jobs = self._rows(running.order_by(col(JobRow.seq))) if rows else []
        workers = []
        for row, now in rows:
            state = "offline" if row.heartbeat_expires < now else row.state
            job_ids = [job_id for name, job_id in jobs if name == row.name and state != "offline"]
            facts = {
                "state": ("busy" if job_ids else "idle") if state == "up" else state,
                "job_id": job_ids[0] if job_ids else None,
                "job_ids": job_ids,
                "pid": row.pid,
                "problem": None if state == "offline" else row.problem,
                "seconds_since_up": round(max(now - row.up_at, 0), 1),
                "seconds_since_heartbeat": round(max(now - row.heartbeat_at, 0), 1),
            }
            workers.append(Worker.model_validate(row.offer | facts))
        return workers

    def lost_workers(self, since: float) -> set[str]:
        """Those that stopped reporting without taking their leave."""
        lost = col(WorkerRow.heartbeat_expires).between(since, self._database.now)
        return set(self._all(select(WorkerRow.name).where(lost, WorkerRow.state != "offline")))
