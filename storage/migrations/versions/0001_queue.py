"""Runs, jobs and what they produce."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _serial() -> sa.Column[int]:
    return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def upgrade() -> None:
    op.create_table(
        "runs",
        _serial(),
        sa.Column("id", sa.String, nullable=False, unique=True),
        *_required(sa.String, "kind", "name", "submitter"),
        *_required(sa.Double, "created_at"),
        *_required(sa.JSON, "request", "notes"),
        *_optional(sa.JSON, "decision"),
    )
    op.create_index("ix_runs_kind", "runs", ["kind"])
    op.create_table(
        "jobs",
        _serial(),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("run_id", sa.String, sa.ForeignKey("runs.id"), nullable=False),
        *_required(sa.String, "kind", "status", "route", "model", "cell", "runtime", "precision"),
        *_required(sa.Boolean, "ready"),
        *_required(sa.Integer, "priority", "round", "attempts", "attempts_left"),
        *_required(sa.Double, "created_at"),
        *_optional(sa.String, "depends_on", "lease", "worker", "gpu", "toolchain", "engine_id"),
        *_optional(sa.String, "shapes"),
        *_optional(sa.Boolean, "verified"),
        *_optional(sa.Double, "lease_expires", "started_at", "finished_at"),
        *_optional(sa.Double, "median_ms", "p99_ms", "throughput_qps"),
        # Long values go last, where SQLite need not read past them to reach the others.
        *_optional(sa.JSON, "progress", "error"),
        *_required(sa.JSON, "spec"),
        *_optional(sa.JSON, "outcome"),
    )
    op.create_index("ix_jobs_claim", "jobs", ["status", "ready", "route"])
    op.create_index("ix_jobs_run", "jobs", ["run_id", "seq"])
    for column in ("status", "model", "worker", "kind"):
        op.create_index(f"ix_jobs_{column}", "jobs", [column, "seq"])
    op.create_table(
        "events",
        _serial(),
        *_required(sa.String, "run_id", "job_id", "kind", "text"),
        *_required(sa.Double, "at"),
    )
    op.create_index("ix_events_run", "events", ["run_id", "seq"])
    op.create_index("ix_events_job", "events", ["job_id", "seq"])
    op.create_table(
        "samples",
        sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("series", sa.String, primary_key=True),
        *_required(sa.LargeBinary, "milliseconds"),
    )
    op.create_table(
        "engines",
        _serial(),
        sa.Column("id", sa.String, nullable=False, unique=True),
        *_optional(sa.String, "reuse_key"),
        *_required(sa.String, "sha256"),
        *_required(sa.Double, "created_at"),
        *_required(sa.JSON, "engine"),
    )
    op.create_index("ix_engines_reuse_key", "engines", ["reuse_key"])
    op.create_table(
        "workers",
        sa.Column("name", sa.String, primary_key=True),
        *_required(sa.Integer, "pid"),
        *_required(sa.String, "state"),
        *_required(sa.JSON, "offer"),
        *_required(sa.Double, "heartbeat_expires", "heartbeat_at"),
    )
    op.create_table(
        "caches",
        sa.Column("key", sa.String, primary_key=True),
        *_required(sa.String, "kind", "description", "sha256"),
        *_required(sa.BigInteger, "size"),
        *_required(sa.Double, "updated_at"),
    )
    op.create_table(
        "artifacts",
        sa.Column("sha256", sa.String, primary_key=True),
        *_required(sa.BigInteger, "size"),
        *_required(sa.Double, "used_at"),
    )
