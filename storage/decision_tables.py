"""The tables of baselines, cell histories and schedules."""

from typing import Any

from sqlalchemy import Index, UniqueConstraint, false
from sqlmodel import Field, SQLModel

from trtq.storage.tables import json_column, serial_column, time_column


class BaselineRow(SQLModel, table=True):
    __tablename__ = "baselines"
    __table_args__ = (Index("ix_baselines_name", "name", "cell"),)

    seq: int = serial_column()
    name: str
    cell: str
    run_id: str = Field(foreign_key="runs.id")
    job_id: str | None = None
    current: bool
    """A baseline that is replaced or removed stays, as history."""
    set_at: float = time_column()
    submitter: str
    note: str


class PointRow(SQLModel, table=True):
    __tablename__ = "points"
    __table_args__ = (
        UniqueConstraint("run_id", "cell", name="uq_points_run"),
        Index("ix_points_cell", "suite", "cell", "at"),
    )

    seq: int = serial_column()
    suite: str
    cell: str
    run_id: str = Field(foreign_key="runs.id")
    at: float = time_column()
    point: dict[str, Any] = json_column()


class ScheduleRow(SQLModel, table=True):
    __tablename__ = "schedules"

    name: str = Field(primary_key=True)
    cron: str
    timezone: str
    file: str
    rebuild: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    next_at: float = time_column()
    last_run_id: str | None = None
    last_error: str | None = None
    reported: bool = True
    """False from when a run starts until a scheduler has sent its result."""
    reporting_until: float | None = time_column()
    """Until then, a scheduler is sending that result."""
    files: dict[str, str] | None = json_column(nullable=True)
    project: str | None = None
