"""The plans of runs that decide, and the steps that are taken on them.

Whatever changes a plan and its jobs locks the plan's row first, so writers cannot deadlock.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import func, update
from sqlmodel import Session, col, select

from trtq.shared.model.decisions import Decision
from trtq.shared.model.results import LIVE, NOT_NEEDED, Error, Job
from trtq.shared.model.suites import Baseline, HistoryPoint
from trtq.shared.values import Json
from trtq.storage import queue
from trtq.storage.baselines import record_history
from trtq.storage.database import Queries, clock, insert_rows
from trtq.storage.names import move_name
from trtq.storage.queue import CANCELLED, NewJob, NewRun, ReadyJobs
from trtq.storage.tables import JobRow, NameRequestRow, PlanRow, RunRow

STEP_LINE = "decision"
"""The kind of a log line that a step wrote. Its `job_id` is the run's id."""
_STOPPED = ("cancelled", "failed")


@dataclass(frozen=True)
class Drop:
    """Ends a job that is still queued or running."""

    job_id: str
    reason: Error = NOT_NEEDED
    status: Literal["skipped", "failed"] = "skipped"


@dataclass(frozen=True)
class MoreJobs:
    """A step that leaves the run open. With nothing in it, the run just waits."""

    jobs: Sequence[NewJob] = ()
    drops: Sequence[Drop] = ()
    messages: Sequence[str] = ()


@dataclass(frozen=True)
class Decided:
    """The last step. Any job that is still live, and not in `drops`, is skipped."""

    decision: Decision
    drops: Sequence[Drop] = ()
    points: Sequence[HistoryPoint] = ()
    first_baselines: Sequence[Baseline] = ()
    """Each is set only if its cell has none."""
    to_name: Sequence[Job] = ()
    """The jobs whose engines the run's --name moves to."""


@dataclass(frozen=True)
class StoredPlan:
    run_id: str
    kind: str
    state: str
    revision: int
    plan: Json | None


class Plans(Queries):
    def add(
        self, run: NewRun, plan: Json, jobs: Sequence[NewJob], name: str | None = None
    ) -> ReadyJobs:
        with self._database.write() as session:
            ready = add_planned_run(session, run, plan, jobs)
            if name:
                session.add(NameRequestRow(run_id=run.id, name=name))
            return ready

    def add_decided(self, run: NewRun, decision: Decision) -> None:
        """Saves a decision that needed no job."""
        with self._database.write() as session:
            add_planned_run(session, run, None, ())
            _decide(session, run.id, Decided(decision))

    def get(self, run_id: str) -> StoredPlan | None:
        """A run's plan, or None if it decides nothing."""
        query = select(RunRow.kind, PlanRow.state, PlanRow.revision, PlanRow.plan).join(PlanRow)
        found = self._rows(query.where(PlanRow.run_id == run_id))
        return StoredPlan(run_id, *found[0]) if found else None

    def due(self, idle_seconds: float, run_id: str | None = None) -> Sequence[str]:
        """The open runs that need a step, the oldest first.

        Either a job has ended since the last step, or none is running and that step was over
        `idle_seconds` ago: the run may be waiting for a worker that has gone, or just come.
        """
        own = col(JobRow.run_id) == PlanRow.run_id
        ended = select(func.count()).where(own, col(JobRow.status).not_in(LIVE)).scalar_subquery()
        running = select(JobRow.id).where(own, JobRow.status == "running").exists()
        idle = ~running & (col(PlanRow.stepped_at) < self._database.now - idle_seconds)
        query = select(PlanRow.run_id).join(RunRow).order_by(col(RunRow.seq))
        query = query.where(self._awaits_a_step(), idle | (ended != PlanRow.ended_jobs))
        return self._all(query.where(PlanRow.run_id == run_id) if run_id else query)

    def begin_step(self, run_id: str, seconds: float) -> int | None:
        """Takes the lease on an open run's next step, and returns which attempt at it this is."""
        begun = {"attempts": PlanRow.attempts + 1, "lease_expires": self._database.now + seconds}
        return self._change_lease(run_id, self._awaits_a_step(), **begun)

    def renew_step(self, run_id: str, seconds: float) -> None:
        held = col(PlanRow.lease_expires).is_not(None)
        self._change_lease(run_id, held, lease_expires=self._database.now + seconds)

    def end_step(self, run_id: str) -> None:
        self._change_lease(run_id, attempts=0, lease_expires=None)

    def _awaits_a_step(self) -> Any:
        free = func.coalesce(PlanRow.lease_expires, 0) < self._database.now
        return (col(PlanRow.state) == "open") & free

    def _change_lease(self, run_id: str, *conditions: Any, **values: Any) -> int | None:
        statement = update(PlanRow).where(col(PlanRow.run_id) == run_id, *conditions).values(values)
        with self._database.write() as session:
            return session.connection().scalar(statement.returning(col(PlanRow.attempts)))

    def store_step(
        self, read: StoredPlan, step: MoreJobs | Decided, ended_jobs: int
    ) -> ReadyJobs | None:
        """Stores a step, all or nothing. None if the plan has changed since it was read."""
        waits = isinstance(step, MoreJobs) and not (step.jobs or step.drops)
        with self._database.write() as session:
            # A step that only waits keeps the revision, so that it never voids a real one.
            seen = {"ended_jobs": ended_jobs, "stepped_at": clock(session)}
            if not _change_as_read(session, read, revision=read.revision + (not waits), **seen):
                return None
            drops = {drop.job_id: drop for drop in step.drops}
            for job in queue.lock_family(session, read.run_id, None) if drops else ():
                if job.status in LIVE and (drop := drops.get(job.id)):
                    queue.end(session, job, drop.status, drop.reason)
            if isinstance(step, Decided):
                _decide(session, read.run_id, step)
                return []
            lines = [(clock(session), STEP_LINE, text) for text in step.messages]
            queue.log(session, read.run_id, read.run_id, lines)
            return queue.add_jobs(session, read.run_id, step.jobs)

    def fail(self, read: StoredPlan, error: Error) -> None:
        """Ends a run whose step cannot be taken. A retry queues its live jobs again."""
        changes = {"state": "failed", "error": error.to_json(), "revision": read.revision + 1}
        with self._database.write() as session:
            if _change_as_read(session, read, **changes):
                queue.end_live(session, read.run_id, None, "cancelled", CANCELLED)

    def cancel(self, run_id: str, job_id: str | None = None) -> bool:
        """Cancels any run with its plan, or a job with its dependents. False if it had ended.

        Cancelling the run or job that was retried ends the retry, and gives the run its decision back.
        """
        with self._database.write() as session:
            row = session.get(PlanRow, run_id, with_for_update=True)
            before = (row and row.before_retry) or {}
            family = [job.id for job in queue.lock_family(session, run_id, job_id)]
            only_the_job = job_id and before.get("job") not in family
            if row is None or row.state != "open" or only_the_job:
                return bool(queue.end_live(session, run_id, job_id, "cancelled", CANCELLED))
            queue.end_live(session, run_id, None, "cancelled", CANCELLED)
            row.revision += 1
            if before:
                _store_decision(session, run_id, before["decision"], before["verdict"])
            else:
                row.state, row.error = "cancelled", CANCELLED.to_json()
            return True

    def would_retry(
        self, run_id: str, job_id: str | None, statuses: Container[str]
    ) -> list[str] | None:
        """The ids of the jobs that `retry` would queue. None if it would do nothing."""
        with self._database.read() as session:
            family = session.exec(queue.family_of(run_id, None)).all()
            jobs = _to_retry(session.get(PlanRow, run_id), family, job_id, statuses)
            return None if jobs is None else [job.id for job in jobs]

    def retry(self, run_id: str, job_id: str | None, statuses: Container[str]) -> ReadyJobs | None:
        """Queues again the jobs of any run that ended with one of `statuses`, and reopens its plan.

        None if there was nothing to retry.
        """
        with self._database.write() as session:
            row = session.get(PlanRow, run_id, with_for_update=True)
            family = queue.lock_family(session, run_id, None)
            if (jobs := _to_retry(row, family, job_id, statuses)) is None:
                return None
            # One job does not bring back the others that were cancelled.
            if row and not (job_id and row.state in _STOPPED):
                run = session.exec(select(RunRow).where(RunRow.id == run_id)).one()
                if run.decision:
                    earlier = {"decision": run.decision, "verdict": row.verdict}
                    row.before_retry = earlier | {"job": job_id}
                elif row.before_retry:  # It is now the retry of more than one job.
                    row.before_retry = row.before_retry | {"job": None}
                run.decision = row.verdict = row.error = None
                row.state, row.stepped_at, row.attempts = "open", 0, 0
                row.revision += 1
            return queue.retry(session, jobs, family)


def _to_retry(
    plan: PlanRow | None, family: Sequence[JobRow], job_id: str | None, statuses: Container[str]
) -> list[JobRow] | None:
    """None if there is nothing to retry. A run that was stopped may lack only its next step."""
    jobs = queue.to_retry(family, job_id, statuses)
    return jobs if jobs or (plan and plan.state in _STOPPED and not job_id) else None


def add_planned_run(
    session: Session, run: NewRun, plan: Json | None, jobs: Sequence[NewJob]
) -> ReadyJobs:
    queue.add_run(session, run)
    fresh = {"state": "open", "revision": 0, "ended_jobs": 0, "stepped_at": 0}
    insert_rows(session, PlanRow, [{"run_id": run.id, "plan": plan, **fresh}])
    return queue.add_jobs(session, run.id, jobs)


def _change_as_read(session: Session, read: StoredPlan, **values: Any) -> bool:
    as_read = col(PlanRow.run_id) == read.run_id, col(PlanRow.revision) == read.revision
    statement = update(PlanRow).where(*as_read, col(PlanRow.state) == "open").values(**values)
    return bool(session.connection().execute(statement).rowcount)


def _decide(session: Session, run_id: str, step: Decided) -> None:
    queue.end_live(session, run_id, None, "skipped", NOT_NEEDED)
    _store_decision(session, run_id, step.decision.to_json(), step.decision.headline)
    record_history(session, run_id, step.points, step.first_baselines)
    if step.to_name and (request := session.get(NameRequestRow, run_id)) and not request.outcome:
        move_name(session, request, step.to_name)


def _store_decision(session: Session, run_id: str, decision: Json, verdict: str) -> None:
    plan = update(PlanRow).where(col(PlanRow.run_id) == run_id)
    session.exec(plan.values(state="decided", verdict=verdict, before_retry=None))
    session.exec(update(RunRow).where(col(RunRow.id) == run_id).values(decision=decision))
