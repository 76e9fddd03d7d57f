"""Every table. Times are Unix seconds, by the database's clock. `schema.py` says how to change one."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer, String, false
from sqlmodel import Field, SQLModel, UniqueConstraint

# SQLite numbers rows only in a column declared INTEGER.
_SERIAL: Any = BigInteger().with_variant(Integer, "sqlite")
_IN_BYTE_ORDER = String().with_variant(String(collation="C"), "postgresql")
_JOBS_LISTED_BY = "status", "kind", "model", "gpu", "toolchain", "precision", "worker", "entry"


def _json_column(nullable: bool = False) -> Any:
    return Field(default=None, sa_column=Column(JSON(none_as_null=True), nullable=nullable))


def _time_column() -> Any:
    return Field(default=None, sa_type=Double)


class _Row(SQLModel):
    model_config = {"defer_build": True}  # Few commands need a validator, and each takes time.


class _NumberedRow(_Row):
    seq: int = Field(default=None, primary_key=True, sa_type=_SERIAL)


class RevisionRow(_Row, table=True):
    # Every release looks under this name, and so refuses a database that a later one has upgraded.
    __tablename__ = "alembic_version"

    version_num: str = Field(primary_key=True, max_length=32)


class RunRow(_NumberedRow, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        Index("ix_runs_kind_seq", "kind", "seq"),
        Index("ix_runs_name", "name", "seq"),
        Index("ix_runs_nights", "kind", "trial", "name", "seq"),
    )

    id: str = Field(unique=True)
    kind: str = Field(index=True)
    name: str
    submitter: str
    created_at: float = _time_column()
    commit_sha: str | None = Field(default=None, index=True)
    trial: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    request: dict[str, Any] = _json_column()
    notes: list[str] = _json_column()
    decision: dict[str, Any] | None = _json_column(nullable=True)


class TagRow(_Row, table=True):
    __tablename__ = "tags"
    __table_args__ = (Index("ix_tags_value", "name", "value"),)

    run_id: str = Field(primary_key=True, foreign_key="runs.id")
    name: str = Field(primary_key=True)
    value: str


class PlanRow(_Row, table=True):
    """How far a run that decides has come. Other runs have no such row."""

    __tablename__ = "plans"

    run_id: str = Field(primary_key=True, foreign_key="runs.id")
    state: str = Field(index=True)
    """`open`, `decided`, `cancelled` or `failed`."""
    verdict: str | None = Field(default=None, index=True)
    revision: int
    """Rises with every change. A step is stored only on the revision that it read."""
    ended_jobs: int
    """How many of the run's jobs had ended at the last step."""
    stepped_at: float = _time_column()
    error: dict[str, Any] | None = _json_column(nullable=True)
    plan: dict[str, Any] | None = _json_column(nullable=True)
    """None where there is nothing to resume, as for a comparison of stored runs."""
    attempts: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    """How many steps in a row have begun and never ended."""
    lease_expires: float | None = _time_column()
    """Until then, a process is taking a step."""
    before_retry: dict[str, Any] | None = _json_column(nullable=True)
    """The `decision` and `verdict` that a retry is to replace, and the `job` that it named."""


class JobRow(_NumberedRow, table=True):
    __tablename__ = "jobs"
    __table_args__ = (
        Index("ix_jobs_claim", "status", "ready", "route"),
        Index("ix_jobs_run", "run_id", "seq"),
        Index("ix_jobs_engine", "engine_id"),
        Index("ix_jobs_finished", "finished_at"),
        # Finds the earlier runs from which a comparison of few rounds takes its spread.
        Index("ix_jobs_alike", "model", "kind", "precision", "seq"),
        *(Index(f"ix_jobs_{name}", name, "seq") for name in _JOBS_LISTED_BY),
    )

    id: str = Field(unique=True)
    run_id: str = Field(foreign_key="runs.id")
    kind: str
    status: str
    depends_on: str | None = None
    ready: bool
    """False until the job that it depends on has succeeded."""
    priority: int
    route: str
    model: str
    cell: str
    round: int
    runtime: str
    precision: str
    attempts: int = 0
    attempts_left: int
    lease: str | None = None
    lease_expires: float | None = _time_column()
    worker: str | None = None
    gpu: str | None = None
    toolchain: str | None = None
    engine_id: str | None = None
    # Copies of what the outcome holds, for SQL to filter and aggregate.
    shapes: str | None = None
    verified: bool | None = None
    median_ms: float | None = Field(default=None, sa_type=Double)
    p99_ms: float | None = Field(default=None, sa_type=Double)
    throughput_qps: float | None = Field(default=None, sa_type=Double)
    created_at: float = _time_column()
    started_at: float | None = _time_column()
    finished_at: float | None = _time_column()
    entry: str | None = Field(default=None, sa_column=Column(_IN_BYTE_ORDER))
    """Its place in the matrix, as `matrix.py` makes it."""
    entry_facts: dict[str, Any] | None = _json_column(nullable=True)
    # Long values go last, where SQLite need not read past them to reach the others.
    progress: list[Any] | None = _json_column(nullable=True)
    error: dict[str, Any] | None = _json_column(nullable=True)
    spec: dict[str, Any] = _json_column()
    outcome: dict[str, Any] | None = _json_column(nullable=True)


class EventRow(_NumberedRow, table=True):
    __tablename__ = "events"
    __table_args__ = (
        Index("ix_events_run", "run_id", "seq"),
        Index("ix_events_job", "job_id", "seq"),
    )

    run_id: str
    job_id: str
    at: float = _time_column()
    kind: str
    text: str


class SampleRow(_Row, table=True):
    __tablename__ = "samples"

    job_id: str = Field(primary_key=True, foreign_key="jobs.id")
    series: str = Field(primary_key=True)
    milliseconds: bytes
    """Little-endian float32, in the order taken."""


class EngineRow(_NumberedRow, table=True):
    __tablename__ = "engines"

    id: str = Field(unique=True)
    reuse_key: str | None = Field(index=True)
    sha256: str
    created_at: float = _time_column()
    engine: dict[str, Any] = _json_column()


class WorkerRow(_Row, table=True):
    __tablename__ = "workers"

    name: str = Field(primary_key=True)
    pid: int
    state: str
    offer: dict[str, Any] = _json_column()
    heartbeat_expires: float = _time_column()
    heartbeat_at: float = _time_column()
    problem: str | None = None
    """Why it is unhealthy."""
    up_at: float = Field(sa_type=Double, sa_column_kwargs={"server_default": "0"})
    """Its last heartbeat in the state `up`."""


class CacheRow(_Row, table=True):
    __tablename__ = "caches"

    key: str = Field(primary_key=True)
    kind: str
    description: str
    sha256: str
    size: int = Field(sa_type=BigInteger)
    updated_at: float = _time_column()


class ArtifactRow(_Row, table=True):
    __tablename__ = "artifacts"

    sha256: str = Field(primary_key=True)
    size: int = Field(sa_type=BigInteger)
    used_at: float = _time_column()


class WrongEngineRow(_Row, table=True):
    __tablename__ = "wrong_engines"

    engine_id: str = Field(primary_key=True)
    job_id: str
    """The first that found it wrong."""


class NameMoveRow(_NumberedRow, table=True):
    __tablename__ = "name_moves"
    __table_args__ = (Index("ix_name_moves_name", "name", "seq"),)

    name: str
    version: int | None = None
    replaces: int | None = None
    action: str
    engines: list[Any] = _json_column()
    run_id: str | None = Field(default=None, foreign_key="runs.id")
    submitter: str
    asked_at: float = _time_column()
    """For a run's move, when the run was submitted."""
    moved_at: float = _time_column()
    given_to: str | None = None

    @property
    def owner(self) -> str:
        return self.given_to or self.submitter


class NameRequestRow(_Row, table=True):
    """A run that was given --name."""

    __tablename__ = "name_requests"

    run_id: str = Field(primary_key=True, foreign_key="runs.id")
    name: str
    outcome: dict[str, Any] | None = _json_column(nullable=True)
    """A `Naming`, once the run's jobs have all succeeded."""


class BaselineRow(_NumberedRow, table=True):
    __tablename__ = "baselines"
    __table_args__ = (Index("ix_baselines_name", "name", "cell"),)

    name: str
    cell: str
    run_id: str = Field(foreign_key="runs.id")
    job_id: str | None = None
    current: bool
    """A baseline that is replaced or removed stays, as history."""
    set_at: float = _time_column()
    submitter: str
    note: str


class PointRow(_NumberedRow, table=True):
    __tablename__ = "points"
    __table_args__ = (
        UniqueConstraint("run_id", "cell", name="uq_points_run"),
        Index("ix_points_cell", "suite", "cell", "at"),
    )

    suite: str
    cell: str
    run_id: str = Field(foreign_key="runs.id")
    at: float = _time_column()
    point: dict[str, Any] = _json_column()


class ScheduleRow(_Row, table=True):
    __tablename__ = "schedules"

    name: str = Field(primary_key=True)
    cron: str
    timezone: str
    file: str
    rebuild: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    next_at: float = _time_column()
    last_run_id: str | None = None
    last_error: str | None = None
    reported: bool = True
    """False from when a run starts until a scheduler has sent its result."""
    reporting_until: float | None = _time_column()
    """Until then, a scheduler is sending that result."""
    files: dict[str, str] | None = _json_column(nullable=True)
    project: str | None = None


class TokenRow(_Row, table=True):
    __tablename__ = "tokens"

    name: str = Field(primary_key=True)
    role: str
    sha256: str = Field(unique=True)
    created_by: str
    created_at: float = _time_column()
    expires_at: float | None = _time_column()
