"""Reads runs, jobs, engines, logs and samples."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import func
from sqlalchemy import select as sa_select
from sqlalchemy.orm import defer
from sqlmodel import Session, col, select

from trtq.shared.errors import BadInput, NotFound, suggest
from trtq.shared.model.explanations import PEAK_TAG
from trtq.shared.model.measurements import Environment, Mode
from trtq.shared.model.results import LIVE, Engine, Job, LogLine, Outcome, Run, Step
from trtq.shared.model.specs import Spec
from trtq.shared.values import Json
from trtq.storage.database import Queries
from trtq.storage.filters import job_conditions
from trtq.storage.names import Names, naming_of
from trtq.storage.overview import RUN_STATES
from trtq.storage.tables import EngineRow, EventRow, JobRow, PlanRow, RunRow, SampleRow, TagRow
from trtq.storage.wrong_engines import found_wrong_by

_NO_SPEC = defer(JobRow.spec)  # type: ignore[arg-type]
_JOBS = select(JobRow, found_wrong_by(JobRow.engine_id)).options(_NO_SPEC)
_ENGINES = select(EngineRow.engine, found_wrong_by(EngineRow.id))
_OWN_COLUMNS = (Job.model_fields.keys() - Outcome.model_fields) & JobRow.model_fields.keys()


class Target(NamedTuple):
    """What an id turned out to name. An engine's `job_id` is the job that made it."""

    kind: Literal["run", "job", "engine"]
    id: str
    run_id: str
    job_id: str | None


class JobType(NamedTuple):
    """Jobs of one type take about equally long."""

    model: str
    kind: str
    precision: str
    runtime: str
    route: str


class PastRound(NamedTuple):
    """A round that was measured earlier, in just the detail that its spread needs."""

    seq: int
    run_id: str
    cell: str
    engine_id: str | None
    model: str
    precision: str
    shapes: str
    median_ms: float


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


class Records(Queries):
    def find(self, prefix: str) -> Target:
        """Takes a unique prefix of any id, `last` for the newest run, or an engine's name.

        A name is the job that gave it its engine, or the run if it has one for several GPUs.
        """
        if prefix == "last":
            is_a_probe = select(TagRow).filter_by(run_id=RunRow.id, name=PEAK_TAG).exists()
            newest = select(RunRow.id).where(~is_a_probe).order_by(col(RunRow.seq).desc())
            if (last := self._first(newest)) is None:
                raise NotFound("there is no run yet.", "trtq submit MODEL")
            return Target("run", last, last, None)
        names = Names(self._database)
        if (move := names.find(prefix)) and move.run_id:
            if len(move.engines) > 1:
                return Target("run", move.run_id, move.run_id, None)
            return Target("job", move.engines[0].job_id, move.run_id, move.engines[0].job_id)
        found = self._matches(prefix.lower()) if re.fullmatch("[0-9a-fA-F]+", prefix) else []
        if not found:
            near = suggest(prefix, [move.name for move in names.current()])
            raise NotFound(
                f"no run, job or engine has the id or name '{prefix}'.{near}",
                "trtq jobs, or trtq name list",
            )
        if len(found) > 1:
            ids = ", ".join(f"{match.kind} {match.id}" for match in found)
            raise BadInput(f"'{prefix}' begins more than one id: {ids}.", "give more of the id")
        return found[0]

    def _matches(self, prefix: str) -> list[Target]:
        def starting(id: Any, *more: Any) -> Sequence[Any]:
            # A range, unlike LIKE, uses the index under any collation.
            starts = id.between(prefix.ljust(16, "0"), prefix.ljust(16, "f"))
            return self._rows(sa_select(id, *more).where(starts).limit(3))

        found = [Target("run", id, id, None) for (id,) in starting(RunRow.id)]
        found += [Target("job", id, run, id) for id, run in starting(JobRow.id, JobRow.run_id)]
        for id, engine in starting(EngineRow.id, EngineRow.engine):
            found.append(Target("engine", id, self.job(engine["job_id"]).run_id, engine["job_id"]))
        return found

    def run(self, run_id: str, snapshots: bool = False) -> Run:
        # One statement, before the jobs: a status that has ended never comes without its decision.
        status = select(RUN_STATES.c.status).where(RUN_STATES.c.run_id == run_id).scalar_subquery()
        head = select(RunRow, status, PlanRow.error).outerjoin(PlanRow).where(RunRow.id == run_id)
        with self._database.read() as session:
            row, found_status, error = session.exec(head).one()
            jobs = jobs_of_run(session, run_id, snapshots)
            naming = naming_of(session, run_id, jobs)
        tags = self._rows(select(TagRow.name, TagRow.value).where(TagRow.run_id == run_id))
        facts: Json = {"status": found_status, "error": error, "jobs": jobs, "naming": naming}
        facts |= {"user": row.submitter, "commit": row.commit_sha, "tags": dict(tags)}
        return Run.model_validate(dict(row) | facts)

    def owner(self, run_id: str) -> str | None:
        """Who started the run. None if there is no such run."""
        return self._first(select(RunRow.submitter).where(RunRow.id == run_id))

    def job(self, job_id: str, snapshots: bool = False) -> Job:
        with self._database.read() as session:
            row, wrong = session.exec(_JOBS.where(JobRow.id == job_id)).one()
            return _job(row, wrong, session if snapshots else None)

    def spec(self, job_id: str) -> Spec:
        return Spec.model_validate(self._first(select(JobRow.spec).where(JobRow.id == job_id)))

    def specs(self, run_id: str) -> list[Spec]:
        found = self._all(select(JobRow.spec).where(JobRow.run_id == run_id))
        return [Spec.model_validate(spec) for spec in found]

    def input_hashes(self, run_id: str) -> list[str]:
        """The hashes of the files that a run was given, but a timing cache, which it writes back."""
        files: set[tuple[str, str]] = set()
        for spec in self._all(select(JobRow.spec).where(JobRow.run_id == run_id)):
            for owner in (spec, spec.get("model") or {}):
                files.update(owner.get("files", {}).items())
            files.update(("original", digest) for digest in spec.get("originals", ()))
        return sorted({digest for name, digest in files if not name.startswith("caches/")})

    def jobs(self, limit: int, before: str | None = None, **filters: str | None) -> list[Job]:
        """The newest first. `before` is the id of the last job of the previous page."""
        query = _JOBS.where(*job_conditions(filters))
        if before:
            cursor = select(JobRow.seq).where(JobRow.id == before).scalar_subquery()
            query = query.where(col(JobRow.seq) < cursor.correlate(None))
        query = query.order_by(col(JobRow.seq).desc()).limit(limit)
        return [_job(*row) for row in self._rows(query)]

    def activity(self, run_id: str, job_id: str | None = None) -> Activity:
        scope = col(JobRow.id) == job_id if job_id else col(JobRow.run_id) == run_id
        totals = select(JobRow.status, func.count()).where(scope).group_by(col(JobRow.status))
        current = select(JobRow).where(scope, JobRow.status == "running").options(_NO_SPEC)
        with self._database.read() as session:
            counts = dict(session.exec(totals).all())
            rows = session.exec(current).all() if "running" in counts else []
            state = session.exec(select(PlanRow.state).where(PlanRow.run_id == run_id)).first()
        jobs = [_job(row, None) for row in rows]
        running = [
            (job.id, f"{job.kind} {job.model} on {job.worker}", job.progress) for job in jobs
        ]
        return Activity(counts, running, deciding=state == "open" and not job_id)

    def live_types(self, run_id: str) -> dict[JobType, int]:
        """How many jobs of each type are queued or running."""
        columns = [getattr(JobRow, name) for name in JobType._fields]
        query = sa_select(func.count(), *columns).group_by(*columns)
        query = query.where(col(JobRow.run_id) == run_id, col(JobRow.status).in_(LIVE))
        return {JobType(*row): count for count, *row in self._rows(query)}

    def waiting_routes(self, run_id: str) -> set[str]:
        """The routes of the jobs that wait only for a worker."""
        query = select(JobRow.route).distinct()
        query = query.where(JobRow.run_id == run_id, JobRow.status == "queued", col(JobRow.ready))
        return set(self._all(query))

    def routes(self, run_id: str) -> dict[str, str]:
        """The route of each of a run's jobs."""
        return dict(self._rows(select(JobRow.id, JobRow.route).where(JobRow.run_id == run_id)))

    def past_rounds(self, limit: int, **equal: str) -> list[PastRound]:
        """The newest first. `equal` holds columns of a job, such as `gpu`, and their values."""
        wanted = {"kind": "benchmark", "status": "succeeded", **equal}
        query = sa_select(*(getattr(JobRow, name) for name in PastRound._fields))
        query = query.where(*(getattr(JobRow, name) == value for name, value in wanted.items()))
        query = query.where(col(JobRow.median_ms) > 0).order_by(col(JobRow.seq).desc())
        return [PastRound(*row) for row in self._rows(query.limit(limit))]

    def undisturbed_modes(self, seqs: Collection[int]) -> dict[int, Mode]:
        """How these rounds were measured. Those that do not count are left out."""
        # A whole outcome is large, with the times of all its layers.
        parts = (col(JobRow.outcome)["benchmark", part] for part in ("mode", "environment"))
        rows = self._rows(sa_select(col(JobRow.seq), *parts).where(col(JobRow.seq).in_(seqs)))
        return {
            seq: Mode.model_validate(mode)
            for seq, mode, environment in rows
            if not Environment.model_validate(environment).disturbance
        }

    def log_end(self, run_id: str) -> int:
        """The place of a run's last line."""
        return self._first(select(func.max(EventRow.seq)).where(EventRow.run_id == run_id)) or 0

    def log(
        self, run_id: str, job_id: str | None = None, after: int = 0, brief: bool = False
    ) -> list[LogLine]:
        """The log of a run or of one job. `brief` leaves out TensorRT's own lines."""
        scope = col(EventRow.job_id) == job_id if job_id else col(EventRow.run_id) == run_id
        query = select(EventRow).where(scope, EventRow.seq > after).order_by(col(EventRow.seq))
        rows = self._all(query.where(EventRow.kind != "log") if brief else query)
        return [LogLine(**dict(row)) for row in rows]

    def log_tail(self, job_id: str, lines: int) -> Sequence[EventRow]:
        query = select(EventRow).filter_by(job_id=job_id).order_by(col(EventRow.seq).desc())
        return self._all(query.limit(lines))[::-1]

    def samples(self, job_id: str) -> dict[str, bytes]:
        query = select(SampleRow.series, SampleRow.milliseconds).where(SampleRow.job_id == job_id)
        return dict(self._rows(query))

    def engine(self, engine_id: str) -> Engine:
        [row] = self._rows(_ENGINES.where(EngineRow.id == engine_id))
        return _engine(*row)

    def jobs_on(self, engine_id: str) -> list[Job]:
        """The jobs that have verified or measured an engine, the newest first."""
        query = _JOBS.where(JobRow.engine_id == engine_id, JobRow.kind != "build")
        jobs = [_job(*row) for row in self._rows(query.order_by(col(JobRow.seq).desc()))]
        # A refit that failed still holds the id of the engine that it started from.
        return [job for job in jobs if job.kind == "benchmark" or job.engine]

    def reusable_engine(self, key: str) -> Engine | None:
        newest = _ENGINES.order_by(col(EngineRow.seq).desc()).limit(1)
        found = self._rows(newest.where(EngineRow.reuse_key == key))
        return _engine(*found[0]) if found else None


def jobs_of_run(session: Session, run_id: str, snapshots: bool = False) -> tuple[Job, ...]:
    rows = session.exec(_JOBS.where(JobRow.run_id == run_id).order_by(col(JobRow.seq))).all()
    return tuple(_job(row, wrong, session if snapshots else None) for row, wrong in rows)


def _engine(stored: Mapping[str, Any], wrong: str | None) -> Engine:
    return Engine.model_validate({**stored, "found_wrong_by": wrong})


def _job(row: JobRow, wrong: str | None, snapshots_from: Session | None = None) -> Job:
    values = (row.outcome or {}) | {name: getattr(row, name) for name in _OWN_COLUMNS}
    if snapshots_from and row.engine_id and row.kind != "benchmark" and row.status == "succeeded":
        engine = select(EngineRow.engine).where(EngineRow.id == row.engine_id)
        values["snapshots"] = snapshots_from.exec(engine).one()["snapshots"]
    return Job.model_validate(values | {"progress": row.progress or (), "found_wrong_by": wrong})
