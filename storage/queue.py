"""Jobs from the client's side: adding, cancelling and retrying them.

Whatever changes several jobs locks them in the order of `seq`, so writers cannot deadlock.
"""

import os
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import or_
from sqlalchemy.orm import defer
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from trtq.shared.model.results import LIVE, Error
from trtq.shared.model.routing import Route
from trtq.shared.model.specs import Spec
from trtq.shared.text import printable
from trtq.shared.values import Json
from trtq.storage.database import Queries, clock, insert_rows
from trtq.storage.tables import EventRow, JobRow, NameRequestRow, RunRow, TagRow

MAX_ATTEMPTS = 3


def new_id() -> str:
    return os.urandom(8).hex()


@dataclass(frozen=True)
class NewJob:
    spec: Spec
    route: Route
    model: str
    priority: int
    cell: str = ""
    round: int = 1
    depends_on: str | None = None
    skipped: Error | None = None
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class NewRun:
    kind: str
    name: str
    user: str
    request: Json
    notes: Sequence[str] = ()
    commit: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    trial: bool = False
    id: str = field(default_factory=new_id)


class ReadyJob(NamedTuple):
    """One that waits only for a worker."""

    id: str
    route: str
    kind: str


ReadyJobs = list[ReadyJob]
LogEntry = tuple[float, str, str]
"""The time, kind and text of a line in a job's log."""
CANCELLED = Error(kind="cancelled", message="cancelled on request.")


class Queue(Queries):
    def add(self, run: NewRun, jobs: Sequence[NewJob], name: str | None = None) -> ReadyJobs:
        """Saves a run with its jobs, all or nothing. `name` is to move to its engines."""
        with self._database.write() as session:
            add_run(session, run)
            if name:
                session.add(NameRequestRow(run_id=run.id, name=name))
            return add_jobs(session, run.id, jobs)

    def cancel(self, run_id: str, job_id: str | None = None) -> int:
        """Ends live jobs and their dependents. A running one's worker finds its lease gone."""
        with self._database.write() as session:
            return end_live(session, run_id, job_id, "cancelled", CANCELLED)


def add_run(session: Session, run: NewRun) -> None:
    row = {
        "id": run.id,
        "kind": run.kind,
        "name": printable(run.name),
        "submitter": printable(run.user),
        "created_at": clock(session),
        "request": run.request,
        "notes": list(run.notes),
        "commit_sha": run.commit,
        "trial": run.trial,
    }
    insert_rows(session, RunRow, [row])
    tags = {printable(name): printable(value) for name, value in sorted(run.tags.items())}
    session.add_all(TagRow(run_id=run.id, name=name, value=value) for name, value in tags.items())


def add_jobs(session: Session, run_id: str, jobs: Sequence[NewJob]) -> ReadyJobs:
    # The rounds of a cell share one spec and route, which are dear to serialize.
    alike = {(id(job.spec), id(job.route)): job for job in jobs}
    shared = {key: _request_columns(job) for key, job in alike.items()}
    now = clock(session)
    rows = [_row(job, run_id, now) | shared[id(job.spec), id(job.route)] for job in jobs]
    insert_rows(session, JobRow, rows)
    return [
        ReadyJob(row["id"], row["route"], row["kind"])
        for row in rows
        if row["ready"] and row["status"] == "queued"
    ]


def end_live(session: Session, run_id: str, job_id: str | None, status: str, error: Error) -> int:
    jobs = [job for job in lock_family(session, run_id, job_id) if job.status in LIVE]
    for job in jobs:
        end(session, job, status, error)
    return len(jobs)


def to_retry(jobs: Sequence[JobRow], job_id: str | None, statuses: Container[str]) -> list[JobRow]:
    """Those of a run's jobs that ended with one of `statuses`, and those that they held up.

    A wrong output stays on record: an engine that is wrong only at times would pass in the end.
    """
    wanted = {id for job in jobs if job_id in (None, job.id) for id in (job.id, job.depends_on)}
    found: dict[str, JobRow] = {}
    for job in jobs:
        cause = (job.error or {}).get("kind")
        ended_so = job.status in statuses and cause != "verification_failed"
        after_parent = job.depends_on in found and (cause == "dependency_failed" or ended_so)
        if after_parent or (job.id in wanted and ended_so):
            found[job.id] = job
    return list(found.values())


def retry(session: Session, jobs: Sequence[JobRow], family: Sequence[JobRow]) -> ReadyJobs:
    """Queues `jobs` again. `family` holds the jobs that they depend on."""
    succeeded = {job.id for job in family if job.status == "succeeded"}
    for job in jobs:
        requeue(session, job, "Queued again on request.")
        job.attempts_left = MAX_ATTEMPTS
        job.ready = job.depends_on is None or job.depends_on in succeeded
    return [ReadyJob(job.id, job.route, job.kind) for job in jobs]


def _request_columns(job: NewJob) -> dict[str, Any]:
    return {
        "route": job.route.key,
        "spec": job.spec.model_dump(mode="json", exclude_defaults=True) | {"version": 1},
        "runtime": job.spec.requested.get("runtime", "tensorrt"),
        "precision": job.spec.precision,
    }


def _row(job: NewJob, run_id: str, now: float) -> dict[str, Any]:
    return {
        "id": job.id,
        "run_id": run_id,
        "kind": job.spec.kind,
        "status": "skipped" if job.skipped else "queued",
        "depends_on": job.depends_on,
        "ready": job.depends_on is None,
        "priority": job.priority,
        "model": printable(job.model),
        "cell": printable(job.cell),
        "round": job.round,
        "attempts": 0,
        "attempts_left": MAX_ATTEMPTS,
        "engine_id": job.spec.engine_id,
        "error": job.skipped and job.skipped.to_json(),
        "created_at": now,
        "finished_at": now if job.skipped else None,
    }


def family_of(run_id: str, job_id: str | None) -> SelectOfScalar[JobRow]:
    """A job and those that depend on it, or with no `job_id` all jobs of the run."""
    query = select(JobRow).where(JobRow.run_id == run_id).order_by(col(JobRow.seq))
    if job_id:
        query = query.where(or_(col(JobRow.id) == job_id, col(JobRow.depends_on) == job_id))
    return query.options(defer(JobRow.spec), defer(JobRow.outcome))  # type: ignore[arg-type]


def lock_family(session: Session, run_id: str, job_id: str | None) -> Sequence[JobRow]:
    return session.exec(family_of(run_id, job_id).with_for_update()).all()


def log(session: Session, run_id: str, job_id: str, lines: Iterable[LogEntry]) -> None:
    rows = [
        {"run_id": run_id, "job_id": job_id, "at": at, "kind": kind, "text": printable(text)}
        for at, kind, text in lines
    ]
    insert_rows(session, EventRow, rows)


def log_state(session: Session, job: JobRow, text: str) -> None:
    log(session, job.run_id, job.id, [(clock(session), "state", text)])


def end(session: Session, job: JobRow, status: str, error: Error | None) -> None:
    job.status, job.error = status, error.to_json() if error else None
    job.finished_at = clock(session)
    job.lease = job.lease_expires = job.progress = None
    if (route := Route.model_validate_json(job.route)).too_big_for:
        job.route = route.model_copy(update={"too_big_for": ()}).key  # A retry asks them again.
    reason = f": {error.message}" if error and status != "cancelled" else "."
    log_state(session, job, status.capitalize() + reason)


def requeue(session: Session, job: JobRow, reason: str) -> None:
    job.status = "queued"
    job.lease = job.lease_expires = job.started_at = job.finished_at = None
    job.progress = job.error = job.outcome = job.verified = job.worker = None
    job.entry = job.entry_facts = None
    log_state(session, job, reason)
