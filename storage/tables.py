"""The schema. Times are Unix seconds; lease and heartbeat times come from the database's clock."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer
from sqlmodel import Field, SQLModel


def _serial() -> Any:
    # SQLite numbers rows only in a column declared INTEGER.
    kind = BigInteger().with_variant(Integer, "sqlite")
    return Field(default=None, sa_column=Column(kind, primary_key=True))


def _json(nullable: bool = False) -> Any:
    return Field(default=None, sa_column=Column(JSON(none_as_null=True), nullable=nullable))


def _time() -> Any:
    return Field(default=None, sa_type=Double)


class RunRow(SQLModel, table=True):
    __tablename__ = "runs"

    seq: int = _serial()
    id: str = Field(unique=True)
    kind: str = Field(index=True)
    name: str
    submitter: str
    created_at: float = _time()
    request: dict[str, Any] = _json()
    decision: dict[str, Any] | None = _json(nullable=True)
    notes: list[str] = _json()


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

    seq: int = _serial()
    id: str = Field(unique=True)
    run_id: str = Field(foreign_key="runs.id")
    kind: str
    status: str
    depends_on: str | None = None
    ready: bool
    """False until the job that it depends on has succeeded."""
    priority: int
    route: str
    spec: dict[str, Any] = _json()
    model: str
    cell: str
    round: int
    runtime: str
    precision: str
    attempts: int = 0
    attempts_left: int
    lease: str | None = None
    lease_expires: float | None = _time()
    worker: str | None = None
    gpu: str | None = None
    toolchain: str | None = None
    engine_id: str | None = None
    progress: list[Any] | None = _json(nullable=True)
    outcome: dict[str, Any] | None = _json(nullable=True)
    error: dict[str, Any] | None = _json(nullable=True)
    # Copies of what the outcome holds, for SQL to filter and aggregate.
    shapes: str | None = None
    verified: bool | None = None
    median_ms: float | None = Field(default=None, sa_type=Double)
    p99_ms: float | None = Field(default=None, sa_type=Double)
    throughput_qps: float | None = Field(default=None, sa_type=Double)
    created_at: float = _time()
    started_at: float | None = _time()
    finished_at: float | None = _time()


class EventRow(SQLModel, table=True):
    __tablename__ = "events"
    __table_args__ = (
        Index("ix_events_run", "run_id", "seq"),
        Index("ix_events_job", "job_id", "seq"),
    )

    seq: int = _serial()
    run_id: str
    job_id: str
    at: float = _time()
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

    seq: int = _serial()
    id: str = Field(unique=True)
    reuse_key: str | None = Field(index=True)
    sha256: str
    engine: dict[str, Any] = _json()
    created_at: float = _time()


class WorkerRow(SQLModel, table=True):
    __tablename__ = "workers"

    name: str = Field(primary_key=True)
    pid: int
    state: str
    offer: dict[str, Any] = _json()
    heartbeat_expires: float = _time()
    heartbeat_at: float = _time()


class CacheRow(SQLModel, table=True):
    __tablename__ = "caches"

    key: str = Field(primary_key=True)
    kind: str
    description: str
    sha256: str
    size: int = Field(sa_type=BigInteger)
    updated_at: float = _time()


class ArtifactRow(SQLModel, table=True):
    __tablename__ = "artifacts"

    sha256: str = Field(primary_key=True)
    size: int = Field(sa_type=BigInteger)
    used_at: float = _time()
