"""Reads runs, jobs, engines, logs and samples."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import String, column, func, table
from sqlalchemy import select as sa_select
from sqlalchemy.orm import defer
from sqlmodel import Session, col, select

from trtq.shared.errors import BadInput, NotFound
from trtq.shared.model.results import LIVE, Engine, Error, Job, LogLine, Run, Step
from trtq.shared.model.specs import Spec
from trtq.storage.database import Database
from trtq.storage.filters import job_conditions
from trtq.storage.names import find_name, naming_of, similar_name
from trtq.storage.tables import EngineRow, EventRow, JobRow, PlanRow, RunRow, SampleRow, TagRow
from trtq.storage.wrong_engines import found_wrong_by

_NO_SPEC = defer(JobRow.spec)  # type: ignore[arg-type]
_JOBS = select(JobRow, found_wrong_by(JobRow.engine_id)).options(_NO_SPEC)
_ENGINES = select(EngineRow.engine, found_wrong_by(EngineRow.id))
_RUNS = table("trtq_runs", column("run_id"), column("status", String))


class Target(NamedTuple):
    """What an id turned out to name. An engine's `job_id` is the job that made it."""

    kind: Literal["run", "job", "engine"]
    id: str
    run_id: str
    job_id: str | None


@dataclass(frozen=True)
class JobFilter:
    status: str | None = None
    kind: str | None = None
    model: str | None = None
    worker: str | None = None
    gpu: str | None = None
    toolchain: str | None = None
    precision: str | None = None
    runtime: str | None = None
    run_id: str | None = None
    commit: str | None = None
    tag: str | None = None


class JobType(NamedTuple):
    """Jobs of one type take about equally long."""

    model: str
    kind: str
    precision: str
    runtime: str
    route: str


@dataclass(frozen=True)
class Activity:
    """What a run, or one job, is doing now."""

    counts: dict[str, int]
    running: list[tuple[str, str, tuple[Step, ...]]]
    """Each running job's id, title and progress."""
    deciding: bool = False
    """The run has a decision still to make, for which it may add jobs."""
    seconds_left: int | None = None
    """About how long the live jobs will take, where history tells."""

    @property
    def live(self) -> int:
        return sum(self.counts.get(status, 0) for status in LIVE)

    @property
    def ended(self) -> bool:
        return not (self.live or self.deciding)


class Records:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, prefix: str) -> Target:
        """Takes a unique prefix of any id, `last` for the newest run, or an engine's name.

        A name is the job that gave it its engine, or the run if it has one for several GPUs.
        """
        with self._database.read() as session:
            if prefix == "last":
                last = session.exec(
                    select(RunRow.id).order_by(col(RunRow.seq).desc()).limit(1)
                ).first()
                if last is None:
                    raise NotFound("there is no run yet.", "trtq submit MODEL")
                return Target("run", last, last, None)
            if (move := find_name(session, prefix)) and move.run_id:
                if len(move.engines) > 1:
                    return Target("run", move.run_id, move.run_id, None)
                return Target("job", move.engines[0].job_id, move.run_id, move.engines[0].job_id)
            found = (
                _matches(session, prefix.lower()) if re.fullmatch("[0-9a-fA-F]+", prefix) else []
            )
            if not found:
                raise NotFound(
                    f"no run, job or engine has the id or name '{prefix}'."
                    + similar_name(session, prefix),
                    "trtq jobs, or trtq name list",
                )
        if len(found) > 1:
            names = ", ".join(f"{match.kind} {match.id}" for match in found)
            raise BadInput(f"'{prefix}' begins more than one id: {names}.", "give more of the id")
        return found[0]

    def run(self, run_id: str, snapshots: bool = False) -> Run:
        # One statement, before the jobs: a status that has ended never comes without its decision.
        status = select(_RUNS.c.status).where(_RUNS.c.run_id == run_id).scalar_subquery()
        head = select(RunRow, status, PlanRow.error).outerjoin(PlanRow).where(RunRow.id == run_id)
        with self._database.read() as session:
            row, found_status, error = session.exec(head).one()
            jobs = jobs_of_run(session, run_id, snapshots)
            naming = naming_of(session, run_id, jobs)
            tags = session.exec(
                select(TagRow.name, TagRow.value).where(TagRow.run_id == run_id)
            ).all()
        return Run(
            id=row.id,
            status=found_status,
            kind=row.kind,
            name=row.name,
            user=row.submitter,
            created_at=_moment(row.created_at),
            jobs=jobs,
            request=row.request,
            decision=row.decision,
            notes=tuple(row.notes),
            commit=row.commit_sha,
            tags=dict(tags),
            trial=row.trial,
            error=Error.model_validate(error) if error else None,
            naming=naming,
        )

    def owner(self, run_id: str) -> str | None:
        """Who started the run. None if there is no such run."""
        with self._database.read() as session:
            return session.exec(select(RunRow.submitter).where(RunRow.id == run_id)).first()

    def job(self, job_id: str, snapshots: bool = False) -> Job:
        with self._database.read() as session:
            row, wrong = session.exec(_JOBS.where(JobRow.id == job_id)).one()
            return _job(row, wrong, session if snapshots else None)

    def spec(self, job_id: str) -> Spec:
        with self._database.read() as session:
            return Spec.model_validate(
                session.exec(select(JobRow.spec).where(JobRow.id == job_id)).one()
            )

    def input_hashes(self, run_id: str) -> list[str]:
        """Without a timing cache, which is there to be written back."""
        files: set[tuple[str, str]] = set()
        with self._database.read() as session:
            for spec in session.exec(select(JobRow.spec).where(JobRow.run_id == run_id)):
                for owner in (spec, spec.get("model") or {}):
                    files.update(owner.get("files", {}).items())
                files.update(("original", digest) for digest in spec.get("originals", ()))
        return sorted({digest for name, digest in files if not name.startswith("caches/")})

    def jobs(self, where: JobFilter, limit: int, before: str | None = None) -> list[Job]:
        """The newest first. `before` is the id of the last job of the previous page."""
        query = _JOBS.where(*job_conditions(asdict(where)))
        if before:
            cursor = select(JobRow.seq).where(JobRow.id == before).scalar_subquery()
            query = query.where(col(JobRow.seq) < cursor.correlate(None))
        query = query.order_by(col(JobRow.seq).desc()).limit(limit)
        with self._database.read() as session:
            return [_job(*row) for row in session.exec(query)]

    def activity(self, run_id: str, job_id: str | None = None) -> Activity:
        scope = col(JobRow.id) == job_id if job_id else col(JobRow.run_id) == run_id
        totals = select(JobRow.status, func.count()).where(scope).group_by(col(JobRow.status))
        current = select(JobRow).where(scope, JobRow.status == "running").options(_NO_SPEC)
        with self._database.read() as session:
            counts = dict(session.exec(totals).all())
            rows = session.exec(current).all() if "running" in counts else []
            running = [
                (row.id, f"{row.kind} {row.model} on {row.worker}", _steps(row)) for row in rows
            ]
            state = session.exec(select(PlanRow.state).where(PlanRow.run_id == run_id)).first()
        return Activity(counts, running, deciding=state == "open" and not job_id)

    def live_types(self, run_id: str) -> dict[JobType, int]:
        """How many jobs of each type are queued or running."""
        columns = [getattr(JobRow, name) for name in JobType._fields]
        query = sa_select(func.count(), *columns).group_by(*columns)
        query = query.where(col(JobRow.run_id) == run_id, col(JobRow.status).in_(LIVE))
        with self._database.read() as session:
            return {JobType(*row): count for count, *row in session.connection().execute(query)}

    def waiting_routes(self, run_id: str) -> set[str]:
        """The routes of the jobs that wait only for a worker."""
        query = select(JobRow.route).distinct()
        query = query.where(JobRow.run_id == run_id, JobRow.status == "queued", col(JobRow.ready))
        with self._database.read() as session:
            return set(session.exec(query).all())

    def routes(self, run_id: str) -> dict[str, str]:
        """By job."""
        query = select(JobRow.id, JobRow.route).where(JobRow.run_id == run_id)
        with self._database.read() as session:
            return dict(session.exec(query).all())

    def abandoned_jobs(self) -> set[str]:
        """Those whose lease has run out, and that nobody has taken back yet."""
        expired = JobRow.status == "running", col(JobRow.lease_expires) < self._database.now
        with self._database.read() as session:
            return set(session.exec(select(JobRow.id).where(*expired)).all())

    def log_end(self, run_id: str | None = None) -> int:
        """The place of a run's last line, or of any run's."""
        query = select(func.max(EventRow.seq))
        with self._database.read() as session:
            return (
                session.exec(query.where(EventRow.run_id == run_id) if run_id else query).one() or 0
            )

    def runs_logged(self, after: int) -> dict[str, int]:
        """The runs with lines after a place, TensorRT's own aside, and the last place of each."""
        query = select(EventRow.run_id, EventRow.seq).where(EventRow.seq > after)
        with self._database.read() as session:
            found = session.exec(query.where(EventRow.kind != "log").order_by(col(EventRow.seq)))
            return dict(found.all())

    def log(
        self, run_id: str, job_id: str | None = None, after: int = 0, brief: bool = False
    ) -> list[LogLine]:
        """`brief` leaves out TensorRT's own lines."""
        scope = col(EventRow.job_id) == job_id if job_id else col(EventRow.run_id) == run_id
        query = select(EventRow).where(scope, EventRow.seq > after).order_by(col(EventRow.seq))
        with self._database.read() as session:
            return [
                LogLine(seq=e.seq, job_id=e.job_id, at=_moment(e.at), kind=e.kind, text=e.text)
                for e in session.exec(query.where(EventRow.kind != "log") if brief else query)
            ]

    def samples(self, job_id: str) -> dict[str, bytes]:
        with self._database.read() as session:
            rows = session.exec(select(SampleRow).where(SampleRow.job_id == job_id))
            return {row.series: row.milliseconds for row in rows}

    def engine(self, engine_id: str) -> Engine:
        with self._database.read() as session:
            return _engine(*session.exec(_ENGINES.where(EngineRow.id == engine_id)).one())

    def jobs_on(self, engine_id: str) -> list[Job]:
        """Those that have verified or measured an engine, the newest first."""
        query = _JOBS.where(JobRow.engine_id == engine_id, JobRow.kind != "build")
        with self._database.read() as session:
            jobs = [_job(*row) for row in session.exec(query.order_by(col(JobRow.seq).desc()))]
        # A refit that failed still holds the id of the engine that it started from.
        return [job for job in jobs if job.kind == "benchmark" or job.engine]

    def reusable_engine(self, key: str) -> Engine | None:
        query = _ENGINES.where(EngineRow.reuse_key == key)
        with self._database.read() as session:
            found = session.exec(query.order_by(col(EngineRow.seq).desc()).limit(1)).first()
        return _engine(*found) if found else None


def jobs_of_run(session: Session, run_id: str, snapshots: bool = False) -> tuple[Job, ...]:
    rows = session.exec(_JOBS.where(JobRow.run_id == run_id).order_by(col(JobRow.seq))).all()
    return tuple(_job(row, wrong, session if snapshots else None) for row, wrong in rows)


def _matches(session: Session, prefix: str) -> list[Target]:
    def starts(column: Any) -> Any:
        # A range, unlike LIKE, uses the index under any collation.
        return column.between(prefix.ljust(16, "0"), prefix.ljust(16, "f"))

    def jobs(condition: Any) -> Sequence[tuple[str, str]]:
        return session.exec(select(JobRow.id, JobRow.run_id).where(condition).limit(3)).all()

    runs = session.exec(select(RunRow.id).where(starts(RunRow.id)).limit(3)).all()
    found = [Target("run", run_id, run_id, None) for run_id in runs]
    found += [Target("job", job, run_id, job) for job, run_id in jobs(starts(JobRow.id))]
    for engine in session.exec(select(EngineRow.engine).where(starts(EngineRow.id)).limit(3)).all():
        [(job, run_id)] = jobs(JobRow.id == engine["job_id"])
        found.append(Target("engine", engine["id"], run_id, job))
    return found


def _engine_json(session: Session, engine_id: str) -> dict[str, Any]:
    return dict(session.exec(select(EngineRow.engine).where(EngineRow.id == engine_id)).one())


def _engine(stored: Mapping[str, Any], wrong: str | None) -> Engine:
    return Engine.model_validate({**stored, "found_wrong_by": wrong})


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _steps(row: JobRow) -> tuple[Step, ...]:
    return tuple(Step.model_validate(step) for step in row.progress or ())


def _job(row: JobRow, wrong: str | None, snapshots_from: Session | None = None) -> Job:
    copied = (
        "id", "run_id", "kind", "status", "attempts", "worker", "error", "gpu", "model", "cell",
        "round", "runtime", "precision", "priority", "depends_on", "engine_id",
    )  # fmt: skip
    values = (row.outcome or {}) | {name: getattr(row, name) for name in copied}
    for name in ("created_at", "started_at", "finished_at"):
        values[name] = (seconds := getattr(row, name)) and _moment(seconds)
    if snapshots_from and row.engine_id and row.kind != "benchmark" and row.status == "succeeded":
        values["snapshots"] = _engine_json(snapshots_from, row.engine_id)["snapshots"]
    return Job.model_validate(values | {"progress": row.progress or (), "found_wrong_by": wrong})
