"""The queue as it stands, and what has just ended. No query reads more rows as the history grows."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import column, func, select, table
from sqlmodel import SQLModel, col

from trtq.shared.model.results import LIVE
from trtq.storage.database import AnyRow, Queries
from trtq.storage.tables import ArtifactRow
from trtq.storage.wrong_engines import found_wrong_by

PAGE = 50

JOBS, RUNS, _EVENTS = (SQLModel.metadata.tables[name] for name in ("jobs", "runs", "events"))
RUN_STATES = table(
    "trtq_runs", *map(column, ("seq", "run_id", "status", "jobs", "verdict", "change", "tags"))
)
FOUND_WRONG_BY = found_wrong_by(JOBS.c.engine_id)
LISTED = FOUND_WRONG_BY, *JOBS.c[
    "seq", "id", "run_id", "kind", "status", "ready", "priority", "route", "model", "cell", "round",
    "runtime", "precision", "worker", "gpu", "toolchain", "median_ms", "created_at", "started_at",
    "finished_at",
]  # fmt: skip


class QueueState(NamedTuple):
    queued: Sequence[AnyRow]
    depth: int
    finished: Sequence[AnyRow]


class Overview(Queries):
    def ping(self) -> None:
        self._rows(select(RUNS.c.seq).limit(1))

    def running(self) -> Sequence[AnyRow]:
        return self._with_leases(JOBS.c.status == "running")

    def live_in(self, run_id: str) -> Sequence[AnyRow]:
        return [job for job in self._with_leases(JOBS.c.run_id == run_id) if job.status in LIVE]

    def _with_leases(self, condition: Any) -> Sequence[AnyRow]:
        """A job is `silent` if its lease has run out, and nobody has taken it back yet."""
        silent = (JOBS.c.lease_expires < self._database.now).label("silent")
        query = select(*LISTED, JOBS.c.progress, silent).where(condition)
        return self._rows(query.order_by(JOBS.c.seq))

    def waiting(self) -> Sequence[AnyRow]:
        """For each run and route, the first job that waits only for a worker, and how many `jobs` do."""
        groups = select(func.min(JOBS.c.seq).label("first"), func.count().label("jobs"))
        groups = groups.where(JOBS.c.status == "queued", JOBS.c.ready == True)  # noqa: E712
        found = groups.group_by(JOBS.c.run_id, JOBS.c.route).subquery()
        query = select(*LISTED, found.c.jobs).join_from(found, JOBS, JOBS.c.seq == found.c.first)
        return self._rows(query.order_by(found.c.first))

    def idle_seconds(self, run_id: str) -> float:
        """Since anything was last added to a run, or logged in it."""
        added = select(JOBS.c.created_at).where(JOBS.c.run_id == run_id).order_by(JOBS.c.seq.desc())
        logged = select(_EVENTS.c.at).filter_by(run_id=run_id).order_by(_EVENTS.c.seq.desc())
        latest = (query.limit(1).scalar_subquery() for query in (added, logged))
        [(now, *moments)] = self._rows(select(self._database.now, *latest))
        return float(now - max(moment or 0 for moment in moments))

    def queue(self) -> QueueState:
        listed, waiting = select(*LISTED), JOBS.c.status == "queued"
        queued = listed.where(waiting).order_by(JOBS.c.priority.desc(), JOBS.c.seq).limit(PAGE)
        ended = listed.where(JOBS.c.finished_at > 0).order_by(JOBS.c.finished_at.desc()).limit(10)
        [(depth,)] = self._rows(select(func.count()).where(waiting))
        return QueueState(self._rows(queued), depth, self._rows(ended))

    def gone(self, hashes: Iterable[str]) -> set[str]:
        """Those of these artifacts that gc has deleted."""
        wanted, stored = set(hashes), col(ArtifactRow.sha256)
        return wanted.difference(self._all(select(stored).where(stored.in_(wanted))))

    def keeps(self, *hashes: str) -> bool:
        return not self.gone(hashes)

    def live_jobs(self) -> Sequence[AnyRow]:
        """How many jobs there are of each live status, kind and readiness, and their oldest."""
        groups = JOBS.c["status", "kind", "ready"]
        figures = func.count().label("jobs"), func.min(JOBS.c.created_at).label("oldest")
        live = select(*groups, *figures).where(JOBS.c.status.in_(LIVE))
        return self._rows(live.group_by(*groups))

    def recent_endings(self, jobs: int) -> Sequence[AnyRow]:
        """How many of the last jobs to end are of each kind and status."""
        last = select(*JOBS.c["kind", "status"]).where(JOBS.c.finished_at > 0)
        columns = last.order_by(JOBS.c.finished_at.desc()).limit(jobs).subquery().c
        return self._rows(select(*columns, func.count()).group_by(*columns))

    def finished_since(self, moment: float) -> Sequence[AnyRow]:
        """The id of each job that has ended since then, and when it did."""
        return self._rows(select(*JOBS.c["id", "finished_at"]).where(JOBS.c.finished_at >= moment))

    def endings(self, job_ids: Sequence[str]) -> Sequence[AnyRow]:
        """How these jobs ended, and when each became ready to start."""
        parent = JOBS.alias("parent")
        ready_at = func.coalesce(parent.c.finished_at, JOBS.c.created_at).label("ready_at")
        query = select(*JOBS.c["kind", "status", "attempts", "started_at", "outcome"], ready_at)
        query = query.outerjoin_from(JOBS, parent, parent.c.id == JOBS.c.depends_on)
        return self._rows(query.where(JOBS.c.id.in_(job_ids)))
