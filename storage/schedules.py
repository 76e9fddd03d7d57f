"""Suites that run on a cron expression. A conditional write lets one scheduler win each turn."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Update, delete, update
from sqlmodel import col, select

from trtq.shared.model.suites import Schedule
from trtq.shared.values import Json
from trtq.storage.database import Queries
from trtq.storage.plans import add_planned_run
from trtq.storage.queue import NewJob, NewRun, ReadyJobs
from trtq.storage.tables import ScheduleRow

REPORT_SECONDS = 30
"""How long a scheduler has to send a result, which is longer than a webhook may take."""
_GRACE_SECONDS = 60
"""How long a scheduler has to start a run that is due."""


class Schedules(Queries):
    def put(self, schedule: Schedule) -> None:
        values = schedule.model_dump(exclude={"name", "last_run_id", "overdue_seconds"})
        values["next_at"] = schedule.next_at.timestamp()
        self._put(ScheduleRow, {"name": schedule.name}, values)

    def remove(self, name: str) -> bool:
        return bool(self._change(delete(ScheduleRow).where(col(ScheduleRow.name) == name)))

    def list(self, *conditions: Any) -> Sequence[Schedule]:
        late = self._database.now - col(ScheduleRow.next_at)
        query = select(ScheduleRow, late).where(*conditions).order_by(col(ScheduleRow.name))
        return [
            Schedule(**row.model_dump(), overdue_seconds=seconds if seconds > _GRACE_SECONDS else 0)
            for row, seconds in self._rows(query)
        ]

    def due(self) -> Sequence[Schedule]:
        return self.list(col(ScheduleRow.next_at) <= self._database.now)

    def unreported(self) -> Sequence[Schedule]:
        return self.list(~col(ScheduleRow.reported))

    def now(self) -> datetime:
        return datetime.fromtimestamp(self._database.time(), UTC)

    def start_turn(
        self, schedule: Schedule, next_at: datetime, run: NewRun, plan: Json, jobs: Sequence[NewJob]
    ) -> ReadyJobs | None:
        """Claims a due time and saves its run, all or nothing. None if another caller had it first."""
        started = {"last_run_id": run.id, "last_error": None, "reported": False}
        with self._database.write() as session:
            turn = _turn(schedule, next_at).values(reporting_until=None, **started)
            if not session.exec(turn).rowcount:
                return None
            return add_planned_run(session, run, plan, jobs)

    def fail_turn(self, schedule: Schedule, next_at: datetime, error: str) -> bool:
        """True for exactly one of the callers that saw this due time."""
        return bool(self._change(_turn(schedule, next_at).values(last_error=error)))

    def claim_report(self, schedule: Schedule) -> bool:
        """True for one caller at a time. If it dies before `reported`, another gets its turn."""
        now, until = self._database.now, col(ScheduleRow.reporting_until)
        free = ~col(ScheduleRow.reported), until.is_(None) | (until < now)
        claim = _as_read(schedule).where(*free).values(reporting_until=now + REPORT_SECONDS)
        return bool(self._change(claim))

    def reported(self, schedule: Schedule) -> None:
        self._change(_as_read(schedule).values(reported=True))


def _turn(schedule: Schedule, next_at: datetime) -> Update:
    """Claims a due time. The last run is reported first, since the next takes its place in the row."""
    free = col(ScheduleRow.next_at) == schedule.next_at.timestamp(), col(ScheduleRow.reported)
    return _as_read(schedule).where(*free).values(next_at=next_at.timestamp())


def _as_read(schedule: Schedule) -> Update:
    """Changes a schedule only while its last run is the one that the caller read."""
    return update(ScheduleRow).filter_by(name=schedule.name, last_run_id=schedule.last_run_id)
