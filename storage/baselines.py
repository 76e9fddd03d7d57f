"""Named baselines, and the history of every suite's cells."""

from collections.abc import Iterable, Sequence

from sqlalchemy import delete, func, update
from sqlmodel import Session, col, select

from trtq.shared.model.suites import Baseline, HistoryPoint
from trtq.shared.text import printable
from trtq.storage.database import Queries, insert_rows, lock
from trtq.storage.tables import BaselineRow, PointRow, RunRow


class Baselines(Queries):
    def set(self, baselines: Sequence[Baseline], retire: Iterable[tuple[str, str]] = ()) -> None:
        """`retire` names, as (name, cell), the baselines that end with no successor."""
        with self._database.write() as session:
            _set(session, baselines, retire)

    def list(self, name: str | None = None, history: bool = False) -> Sequence[Baseline]:
        """By name and cell, and within those the newest first."""
        query = select(BaselineRow).order_by(
            col(BaselineRow.name), col(BaselineRow.cell), col(BaselineRow.seq).desc()
        )
        if name is not None:
            query = query.where(BaselineRow.name == printable(name))
        if not history:
            query = query.where(col(BaselineRow.current))
        return [Baseline(**row.model_dump(), user=row.submitter) for row in self._all(query)]

    def points(self, suite: str, cell: str, limit: int) -> Sequence[HistoryPoint]:
        """The latest `limit` points of a cell, the oldest first."""
        query = select(PointRow.point).where(PointRow.suite == suite, PointRow.cell == cell)
        found = self._all(query.order_by(col(PointRow.at).desc()).limit(limit))
        return [HistoryPoint.model_validate(point) for point in reversed(found)]

    def latest_points(self, suite: str | None = None) -> Sequence[HistoryPoint]:
        latest = select(PointRow.suite, PointRow.cell, func.max(PointRow.at).label("at"))
        if suite is not None:
            latest = latest.where(PointRow.suite == printable(suite))
        last = latest.group_by(col(PointRow.suite), col(PointRow.cell)).subquery()
        query = select(PointRow.point).where(
            PointRow.suite == last.c.suite, PointRow.cell == last.c.cell, PointRow.at == last.c.at
        )
        found = self._all(query.order_by(col(PointRow.suite), col(PointRow.cell)))
        return [HistoryPoint.model_validate(point) for point in found]

    def latest_run(
        self, kind: str, suite: str | None = None, trial: bool | None = None
    ) -> str | None:
        """The newest run of a suite, or of any. `trial` narrows that to trials, or to the others."""
        query = select(RunRow.id).where(RunRow.kind == kind)
        if suite is not None:
            query = query.where(RunRow.name == suite)
        if trial is not None:
            query = query.where(RunRow.trial == trial)
        return self._first(query.order_by(col(RunRow.seq).desc()))

    def project(self, kind: str, suite: str) -> str | None:
        """The project that the suite's runs record, trials aside."""
        project = col(RunRow.request)["project"].as_string()
        query = select(project).filter_by(kind=kind, name=suite, trial=False)
        return self._first(query.where(project.is_not(None)).order_by(col(RunRow.seq).desc()))

    def owner(self, kind: str, suite: str) -> str | None:
        """Who started its first run that was not a trial."""
        query = select(RunRow.submitter).filter_by(kind=kind, name=suite, trial=False)
        return self._first(query.order_by(col(RunRow.seq)))


def record_history(
    session: Session, run_id: str, points: Sequence[HistoryPoint], first: Sequence[Baseline]
) -> None:
    """Replaces a run's points, and sets those of `first` whose cells have no baseline."""
    session.exec(delete(PointRow).where(col(PointRow.run_id) == run_id))
    rows = [
        {"suite": p.suite, "cell": p.cell, "run_id": p.run_id}
        | {"at": p.at.timestamp(), "point": p.to_json()}
        for p in points
    ]
    insert_rows(session, PointRow, rows)
    if first:
        lock(session, first[0].name)  # Two first runs of a suite may decide at once.
        current = col(BaselineRow.name).in_({new.name for new in first}), col(BaselineRow.current)
        taken = {*session.exec(select(BaselineRow.name, BaselineRow.cell).where(*current))}
        _set(session, [new for new in first if (new.name, new.cell) not in taken])


def _set(
    session: Session, baselines: Sequence[Baseline], retire: Iterable[tuple[str, str]] = ()
) -> None:
    for name, cell in sorted({*retire, *((new.name, new.cell) for new in baselines)}):
        session.exec(update(BaselineRow).filter_by(name=name, cell=cell).values(current=False))
    rows = [
        new.model_dump(exclude={"user", "replaces"})
        | {"set_at": new.set_at.timestamp(), "submitter": new.user}
        for new in baselines
    ]
    insert_rows(session, BaselineRow, rows)
