"""The schema. Times are Unix seconds, by the database's clock."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer, String, false
from sqlmodel import Field, SQLModel

_IN_BYTE_ORDER = String().with_variant(String(collation="C"), "postgresql")


def serial_column() -> Any:
    # SQLite numbers rows only in a column declared INTEGER.
    kind = BigInteger().with_variant(Integer, "sqlite")
    return Field(default=None, sa_column=Column(kind, primary_key=True))


def json_column(nullable: bool = False) -> Any:
    return Field(default=None, sa_column=Column(JSON(none_as_null=True), nullable=nullable))


def time_column() -> Any:
    return Field(default=None, sa_type=Double)


class RunRow(SQLModel, table=True):
    __tablename__ = "runs"

    seq: int = serial_column()
    id: str = Field(unique=True)
    kind: str = Field(index=True)
    name: str
    submitter: str
    created_at: float = time_column()
    request: dict[str, Any] = json_column()
    decision: dict[str, Any] | None = json_column(nullable=True)
    notes: list[str] = json_column()
    commit_sha: str | None = Field(default=None, index=True)
    trial: bool = Field(default=False, sa_column_kwargs={"server_default": false()})


class TagRow(SQLModel, table=True):
    __tablename__ = "tags"
    __table_args__ = (Index("ix_tags_value", "name", "value"),)

    run_id: str = Field(primary_key=True, foreign_key="runs.id")
    name: str = Field(primary_key=True)
    value: str


class PlanRow(SQLModel, table=True):
    """How far a run that decides has come. Other runs have no such row."""

    __tablename__ = "plans"

    run_id: str = Field(primary_key=True, foreign_key="runs.id")
    state: str = Field(index=True)
    """`open`, `decided`, `cancelled` or `failed`."""
    verdict: str | None = None
    revision: int
    """Rises with every change. A step is stored only on the revision that it read."""
    ended_jobs: int
    """How many of the run's jobs had ended at the last step."""
    stepped_at: float = time_column()
    error: dict[str, Any] | None = json_column(nullable=True)
    plan: dict[str, Any] | None = json_column(nullable=True)
    """None where there is nothing to resume, as for a comparison of stored runs."""
    attempts: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    """How many steps in a row have begun and never ended."""
    lease_expires: float | None = time_column()
    """Until then, a process is taking a step."""
    before_retry: dict[str, Any] | None = json_column(nullable=True)
    """The `decision` and `verdict` that a retry is to replace, and the `job` that it named."""


class JobRow(SQLModel, table=True):
    __tablename__ = "jobs"
    __table_args__ = (
        Index("ix_jobs_claim", "status", "ready", "route"),
        Index("ix_jobs_run", "run_id", "seq"),
        Index("ix_jobs_status", "status", "seq"),
        Index("ix_jobs_model", "model", "seq"),
        Index("ix_jobs_worker", "worker", "seq"),
        Index("ix_jobs_kind", "kind", "seq"),
    )

    seq: int = serial_column()
    id: str = Field(unique=True)
    run_id: str = Field(foreign_key="runs.id")
    kind: str
    status: str
    depends_on: str | None = None
    ready: bool
    """False until the job that it depends on has succeeded."""
    priority: int
    route: str
    spec: dict[str, Any] = json_column()
    model: str
    cell: str
    round: int
    runtime: str
    precision: str
    attempts: int = 0
    attempts_left: int
    lease: str | None = None
    lease_expires: float | None = time_column()
    worker: str | None = None
    gpu: str | None = None
    toolchain: str | None = None
    engine_id: str | None = None
    progress: list[Any] | None = json_column(nullable=True)
    outcome: dict[str, Any] | None = json_column(nullable=True)
    error: dict[str, Any] | None = json_column(nullable=True)
    # Copies of what the outcome holds, for SQL to filter and aggregate.
    shapes: str | None = None
    verified: bool | None = None
    median_ms: float | None = Field(default=None, sa_type=Double)
    p99_ms: float | None = Field(default=None, sa_type=Double)
    throughput_qps: float | None = Field(default=None, sa_type=Double)
    created_at: float = time_column()
    started_at: float | None = time_column()
    finished_at: float | None = time_column()
    entry: str | None = Field(default=None, sa_column=Column(_IN_BYTE_ORDER))
    """Its place in the matrix, as `entries.py` makes it."""
    entry_facts: dict[str, Any] | None = json_column(nullable=True)


class EventRow(SQLModel, table=True):
    __tablename__ = "events"
    __table_args__ = (
        Index("ix_events_run", "run_id", "seq"),
        Index("ix_events_job", "job_id", "seq"),
    )

    seq: int = serial_column()
    run_id: str
    job_id: str
    at: float = time_column()
    kind: str
    text: str


class SampleRow(SQLModel, table=True):
    __tablename__ = "samples"

    job_id: str = Field(primary_key=True, foreign_key="jobs.id")
    series: str = Field(primary_key=True)
    milliseconds: bytes
    """Little-endian float32, in the order taken."""


class EngineRow(SQLModel, table=True):
    __tablename__ = "engines"

    seq: int = serial_column()
    id: str = Field(unique=True)
    reuse_key: str | None = Field(index=True)
    sha256: str
    engine: dict[str, Any] = json_column()
    created_at: float = time_column()


class WorkerRow(SQLModel, table=True):
    __tablename__ = "workers"

    name: str = Field(primary_key=True)
    pid: int
    state: str
    offer: dict[str, Any] = json_column()
    heartbeat_expires: float = time_column()
    heartbeat_at: float = time_column()
    problem: str | None = None
    """Why it is unhealthy."""
    up_at: float = time_column()
    """Its last heartbeat in the state `up`."""


class CacheRow(SQLModel, table=True):
    __tablename__ = "caches"

    key: str = Field(primary_key=True)
    kind: str
    description: str
    sha256: str
    size: int = Field(sa_type=BigInteger)
    updated_at: float = time_column()


class ArtifactRow(SQLModel, table=True):
    __tablename__ = "artifacts"

    sha256: str = Field(primary_key=True)
    size: int = Field(sa_type=BigInteger)
    used_at: float = time_column()
