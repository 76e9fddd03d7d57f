"""What the home page asks about: each suite's last night, failures, and workers that fell silent."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import false, select
from sqlalchemy.engine import Connection
from sqlmodel import col

from trtq.shared.model.results import LIVE, Error
from trtq.shared.model.suites import HistoryPoint
from trtq.storage.database import AnyRow, Queries
from trtq.storage.lists import RUN_STATES, distinct_values
from trtq.storage.overview import JOBS, RUNS
from trtq.storage.tables import PlanRow, PointRow, WorkerRow

_UNENDED = 3
"""How many of a suite's runs may be under way before its last night is given up on."""


class Night(NamedTuple):
    """The newest run of a suite that has ended, and was no trial."""

    run: AnyRow
    """The run under way, where none has ended."""
    points: Sequence[HistoryPoint]
    under_way: AnyRow | None


class Attention(Queries):
    def nights(self) -> list[Night]:
        with self._database.read() as session:
            connection = session.connection()
            names = distinct_values(connection, "runs", "name", "kind = 'suite' AND trial = false")
            newest = [_newest_runs(connection, name) for name in names]
            ended = [next((r for r in runs if r.status not in LIVE), runs[0]) for runs in newest]
            points = defaultdict(list)
            query = select(col(PointRow.point)).where(col(PointRow.run_id).in_(r.id for r in ended))
            for point in map(HistoryPoint.model_validate, connection.scalars(query)):
                points[point.run_id].append(point)
        return [
            Night(run, points[run.id], None if runs[0] is run else runs[0])
            for run, runs in zip(ended, newest, strict=True)
        ]

    def errors(self, run_ids: Sequence[str]) -> dict[str, Error]:
        """Why each run ended without its decision, or else why its first failed job did."""
        jobs = select(*JOBS.c["run_id", "status", "error"]).where(JOBS.c.run_id.in_(run_ids))
        plans = select(*map(col, (PlanRow.run_id, PlanRow.state, PlanRow.error)))
        plans = plans.where(col(PlanRow.run_id).in_(run_ids))
        rows = [*self._rows(jobs.order_by(JOBS.c.seq.desc())), *self._rows(plans)]
        failed = {run_id: error for run_id, state, error in rows if state == "failed" and error}
        return {run_id: Error.model_validate(error) for run_id, error in failed.items()}

    def lost_workers(self, since: float) -> set[str]:
        """Those that stopped reporting without taking their leave."""
        lost = col(WorkerRow.heartbeat_expires).between(since, self._database.now)
        query = select(col(WorkerRow.name)).where(lost, col(WorkerRow.state) != "offline")
        return {worker.name for worker in self._rows(query)}


def _newest_runs(connection: Connection, suite: str) -> Sequence[AnyRow]:
    own = RUNS.c.kind == "suite", RUNS.c.trial == false(), RUNS.c.name.between(suite, suite)
    runs = select(*RUNS.c["seq", "id", "name", "created_at"]).where(*own)
    last = runs.order_by(RUNS.c.name.desc(), RUNS.c.seq.desc()).limit(_UNENDED + 1).subquery()
    states = (
        select(each).where(RUN_STATES.c.seq == last.c.seq).scalar_subquery().label(each.name)
        for each in RUN_STATES.c["status", "verdict"]
    )
    return connection.execute(select(last, *states).order_by(last.c.seq.desc())).all()
