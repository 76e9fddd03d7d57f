"""Baselines, cell histories and schedules."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _serial() -> sa.Column[int]:
    return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _run() -> sa.Column[str]:
    return sa.Column("run_id", sa.String, sa.ForeignKey("runs.id"), nullable=False)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "baselines",
        _serial(),
        _run(),
        *_required(sa.String, "name", "cell", "submitter", "note"),
        *_required(sa.Boolean, "current"),
        *_required(sa.Double, "set_at"),
        sa.Column("job_id", sa.String),
    )
    op.create_index("ix_baselines_name", "baselines", ["name", "cell"])
    op.create_table(
        "points",
        _serial(),
        _run(),
        *_required(sa.String, "suite", "cell"),
        *_required(sa.Double, "at"),
        *_required(sa.JSON, "point"),
        sa.UniqueConstraint("run_id", "cell", name="uq_points_run"),
    )
    op.create_index("ix_points_cell", "points", ["suite", "cell", "at"])
    op.create_table(
        "schedules",
        sa.Column("name", sa.String, primary_key=True),
        *_required(sa.String, "cron", "timezone", "file"),
        *_required(sa.Double, "next_at"),
        *_required(sa.Boolean, "reported"),
        sa.Column("last_run_id", sa.String),
        sa.Column("last_error", sa.String),
    )
