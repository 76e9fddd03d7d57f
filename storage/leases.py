"""Jobs from the worker's side. Every write after a claim holds only while its lease does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import func, update
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from trtq.shared.formats.grammar import format_shapes
from trtq.shared.model.results import LIVE, Engine, Error, Outcome
from trtq.shared.model.routing import Offer, Route
from trtq.shared.text import printable
from trtq.shared.values import Json
from trtq.storage import queue
from trtq.storage.database import Database, Queries, clock
from trtq.storage.matrix import entry_columns
from trtq.storage.names import awaited_name, move_name
from trtq.storage.queue import MAX_ATTEMPTS, LogEntry, ReadyJob, ReadyJobs, lock_family
from trtq.storage.records import jobs_of_run
from trtq.storage.tables import EngineRow, JobRow, RunRow, SampleRow
from trtq.storage.wrong_engines import record_check

_WAITING = (col(JobRow.status) == "queued", col(JobRow.ready) == True)  # noqa: E712


@dataclass(frozen=True)
class Claim:
    job_id: str
    run_id: str
    lease: str
    spec: Json
    route: Route
    engine_id: str | None
    kind: str
    attempt: int
    started_at: float
    priority: int

    def as_ready(self) -> ReadyJob:
        return ReadyJob(self.job_id, self.route.key, self.kind)


class EarlierRound(NamedTuple):
    job_id: str
    in_hand: str | None
    """The job that the worker has: this one, or its build. With None it is still queued."""


@dataclass
class Ending:
    """All that a job's last transaction writes."""

    outcome: Outcome
    error: Error | None = None
    samples: Mapping[str, bytes] = field(default_factory=dict)
    new_engine: Engine | None = None
    reuse_key: str | None = None
    engine_route: Route | None = None
    """Where the jobs that depend on this one may run."""
    engine_snapshot: Json | None = None


@lru_cache(maxsize=1024)
def parse_route(key: str) -> Route:
    return Route.model_validate_json(key)


class Leases(Queries):
    def __init__(self, database: Database, seconds: float) -> None:
        super().__init__(database)
        self._expiry = database.now + seconds

    def peek(self, offer: Offer, run_id: str | None = None) -> Claim | None:
        """The most urgent job that the offer can run, and among those the oldest. It is not taken."""
        with self._database.read() as session:
            job = _most_urgent(session, offer, run_id)
            return _claim(job) if job else None

    def claim(
        self, offer: Offer, run_id: str | None = None, only: str | None = None
    ) -> Claim | None:
        """Takes the job that `peek` would find, unless a rival is quicker or its id is not `only`."""
        with self._database.write() as session:
            first = _most_urgent(session, offer, run_id)
            if first is None or only not in (None, first.id):
                return None
            # This waits for a rival, so the loser's next look already shows the job as taken.
            same = col(JobRow.id) == first.id, col(JobRow.route) == first.route
            locking = select(JobRow).where(*_WAITING, *same).with_for_update()
            if not (job := session.exec(locking.execution_options(populate_existing=True)).first()):
                return None
            job.status, job.lease, job.started_at = "running", queue.new_id(), clock(session)
            job.worker, job.gpu = offer.name, offer.gpu.name if offer.gpu else None
            job.attempts, job.attempts_left = job.attempts + 1, job.attempts_left - 1
            job.lease_expires = self._expiry  # type: ignore[assignment]
            attempt = f", attempt {job.attempts}" if job.attempts > 1 else ""
            queue.log_state(session, job, f"Started on {offer.name}{attempt}.")
            return _claim(job)

    def earlier_rounds(self, claim: Claim, offer: Offer) -> list[EarlierRound]:
        """The benchmarks of this one's series that the worker is to measure before it."""
        series = func.coalesce(col(JobRow.spec)["series"].as_string(), JobRow.model)
        build = aliased(JobRow)
        # A queued job has no worker. Its build has one from when it starts.
        query = (
            select(JobRow.id, JobRow.route, func.coalesce(JobRow.worker, build.worker), build.id)
            .outerjoin(build, (col(build.id) == JobRow.depends_on) & (build.status == "running"))
            .where(JobRow.run_id == claim.run_id, JobRow.kind == "benchmark")
            .where(col(JobRow.status).in_(LIVE))
        )
        [(seq, own)] = self._rows(select(JobRow.seq, series).where(JobRow.id == claim.job_id))
        found = self._rows(query.where(JobRow.seq < seq, series == own))
        return [
            EarlierRound(job_id, in_hand=(running_build or job_id) if worker else None)
            for job_id, route, worker, running_build in found
            if (worker or offer.name) == offer.name and parse_route(route).admits(offer)
        ]

    def renew(self, claim: Claim, progress: list[Json], lines: Sequence[LogEntry]) -> bool:
        """Extends the lease. False once the job was cancelled or given to another worker."""
        held = update(JobRow).filter_by(id=claim.job_id, lease=claim.lease)
        with self._database.write() as session:
            changes = held.values(lease_expires=self._expiry, progress=progress)
            if not session.connection().execute(changes).rowcount:
                return False
            queue.log(session, claim.run_id, claim.job_id, lines)
            return True

    def hand_back(
        self, claim: Claim, route: Route, reason: str, lines: Sequence[LogEntry]
    ) -> ReadyJobs | None:
        """Queues the job for `route` as if it had never started. None if the lease was lost."""
        with self._database.write() as session:
            job = lock_family(session, claim.run_id, claim.job_id)[0]
            if job.lease != claim.lease:
                return None
            queue.log(session, job.run_id, job.id, lines)
            queue.requeue(session, job, reason)
            job.attempts, job.attempts_left = job.attempts - 1, job.attempts_left + 1
            job.route, job.gpu = route.key, None
            return [ReadyJob(job.id, job.route, job.kind)]

    def finish(self, claim: Claim, ending: Ending, lines: Sequence[LogEntry]) -> ReadyJobs | None:
        """Returns the jobs that became ready, or None if the result came too late to count."""
        with self._database.write() as session:
            job, *dependents = lock_family(session, claim.run_id, claim.job_id)
            if job.lease != claim.lease:
                return None
            queue.log(session, job.run_id, job.id, lines)
            _record(session, job, ending)
            if ending.error:
                _fail(session, job, dependents, ending.error)
                return []
            queue.end(session, job, "succeeded", None)
            if request := awaited_name(session, job.run_id):
                move_name(session, request, jobs_of_run(session, job.run_id))
            ready = []
            for dependent in dependents:
                route = parse_route(dependent.route).narrowed(ending.engine_route or Route())
                dependent.route = route.key
                dependent.ready, dependent.engine_id = True, job.engine_id
                if dependent.status == "queued":
                    ready.append(ReadyJob(dependent.id, route.key, dependent.kind))
            return ready

    def reap(self, taken_back: Callable[[str, Error | None], None] | None = None) -> int:
        """Takes back the jobs whose workers fell silent. Returns how many.

        `taken_back` is told each job's id, and its error if it had no attempt left.
        """
        expired = col(JobRow.status) == "running", col(JobRow.lease_expires) < self._database.now
        query = select(JobRow.run_id, JobRow.id, JobRow.lease_expires).where(*expired)
        for run_id, job_id, expiry in (found := self._rows(query)):
            with self._database.write() as session:
                job, *dependents = lock_family(session, run_id, job_id)
                if job.lease_expires != expiry:
                    continue
                error = None
                if job.attempts_left > 0:
                    queue.requeue(session, job, f"Lost its worker {job.worker}; queued again.")
                else:
                    error = Error(
                        kind="worker_lost",
                        message=f"its worker died or froze in each of {MAX_ATTEMPTS} attempts.",
                        hint=f"look at the log of {job.worker}, then trtq retry {job.id[:8]}",
                    )
                    _fail(session, job, dependents, error)
            if taken_back:
                taken_back(job_id, error)
        return len(found)


def _most_urgent(session: Session, offer: Offer, run_id: str | None) -> JobRow | None:
    waiting = (*_WAITING, col(JobRow.run_id) == run_id) if run_id else _WAITING
    routes = session.exec(select(JobRow.route).where(*waiting).distinct()).all()
    if not (admitted := [key for key in routes if parse_route(key).admits(offer)]):
        return None
    query = select(JobRow).where(*waiting, col(JobRow.route).in_(admitted)).limit(1)
    return session.exec(query.order_by(col(JobRow.priority).desc(), col(JobRow.seq))).first()


def _claim(job: JobRow) -> Claim:
    return Claim(
        job.id,
        job.run_id,
        job.lease or "",
        job.spec,
        parse_route(job.route),
        job.engine_id,
        job.kind,
        job.attempts,
        job.started_at or 0,
        job.priority,
    )


def _fail(session: Session, job: JobRow, dependents: Sequence[JobRow], error: Error) -> None:
    queue.end(session, job, "failed", error)
    for dependent in dependents:
        if dependent.status == "queued":
            reason = Error(kind="dependency_failed", message=f"its {job.kind} failed.")
            queue.end(session, dependent, "skipped", reason)


def _record(session: Session, job: JobRow, ending: Ending) -> None:
    outcome = ending.outcome
    job.outcome = outcome.to_json()
    job.toolchain = outcome.toolchain.name if outcome.toolchain else None
    job.verified = outcome.accuracy.passed if outcome.accuracy else None
    if outcome.engine:
        job.engine_id = outcome.engine.id
    if benchmark := outcome.benchmark:
        job.median_ms, job.p99_ms = benchmark.median_ms, benchmark.p99_ms
        job.throughput_qps = benchmark.throughput_qps
        job.shapes = printable(format_shapes(benchmark.shapes))
    trial = session.exec(select(RunRow.trial).where(RunRow.id == job.run_id)).one()
    if record_check(session, job):
        job.sqlmodel_update(entry_columns(job, outcome, trial=trial))
    for series, data in ending.samples.items():
        session.add(SampleRow(job_id=job.id, series=series, milliseconds=data))
    if engine := ending.new_engine:
        stored: Json = {"id": engine.id, "sha256": engine.sha256, "engine": engine.to_json()}
        session.add(EngineRow(**stored, reuse_key=ending.reuse_key, created_at=clock(session)))
    elif ending.engine_snapshot and job.engine_id:
        row = session.exec(select(EngineRow).where(EngineRow.id == job.engine_id)).one()
        snapshots = row.engine["snapshots"] | {"engine": ending.engine_snapshot}
        row.engine = row.engine | {"snapshots": snapshots}
