"""The names of engines. A name is its history, and stands for what its newest move says.

A run moves its name in the transaction that ends its last job. So the move needs no caller, and
happens once or not at all.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Index, func
from sqlmodel import Field, Session, SQLModel, col, select

from trtq.shared.errors import BadInput, NotAllowed, NotFound, suggest
from trtq.shared.model.access import Caller
from trtq.shared.model.names import (
    NamedEngine,
    NameMove,
    NameQuery,
    engines_of,
    on_gpu,
    why_unfit,
)
from trtq.shared.model.results import LIVE, Job, Naming
from trtq.shared.text import printable, quoted
from trtq.storage.database import Database, clock
from trtq.storage.tables import JobRow, RunRow, json_column, serial_column, time_column
from trtq.storage.wrong_engines import found_wrong_by

KEPT_VERSIONS = 5
"""gc keeps the engines of this many versions, those that a name stood for last."""


class NameMoveRow(SQLModel, table=True):
    __tablename__ = "name_moves"
    __table_args__ = (Index("ix_name_moves_name", "name", "seq"),)

    seq: int = serial_column()
    name: str
    version: int | None = None
    replaces: int | None = None
    action: str
    engines: list[Any] = json_column()
    run_id: str | None = Field(default=None, foreign_key="runs.id")
    submitter: str
    asked_at: float = time_column()
    """For a run's move, when the run was submitted."""
    moved_at: float = time_column()
    given_to: str | None = None

    @property
    def owner(self) -> str:
        return self.given_to or self.submitter


class NameRequestRow(SQLModel, table=True):
    """A run that was given --name."""

    __tablename__ = "name_requests"

    run_id: str = Field(primary_key=True, foreign_key="runs.id")
    name: str
    outcome: dict[str, Any] | None = json_column(nullable=True)
    """A `Naming`, once the run's jobs have all succeeded."""


class Names:
    def __init__(self, database: Database) -> None:
        self._database = database

    def current(self) -> list[NameMove]:
        with self._database.read() as session:
            return [_value(session, row) for row in _current(session)]

    def history(self, name: str) -> list[NameMove]:
        """The newest first."""
        with self._database.read() as session:
            return [_value(session, row) for row in _known_history(session, name)]

    def require_own(self, name: str, caller: Caller) -> None:
        with self._database.read() as session:
            _require_own(session, name, caller)

    def find(self, text: str) -> NameMove | None:
        """What `NAME[@VERSION][:GPU]` stands for. None if there has never been such a name."""
        with self._database.read() as session:
            return find_name(session, text)

    def set(
        self, name: str, run_id: str, engines: Sequence[NamedEngine], caller: Caller, to: str | None
    ) -> NameMove:
        with self._moving(name, caller) as session:
            row = _successor(_history(session, name), name, run_id, engines)
            row.given_to = to
            return _append(session, row, "set", caller.name)

    def roll_back(self, name: str, version: int, caller: Caller) -> NameMove:
        with self._moving(name, caller) as session:
            old = _version(_known_history(session, name), version)
            kept = old.model_dump(include={"name", "version", "replaces", "engines", "run_id"})
            return _append(session, NameMoveRow(**kept), "rollback", caller.name)

    def remove(self, name: str, caller: Caller) -> NameMove:
        with self._moving(name, caller) as session:
            last = _standing(_known_history(session, name))
            row = NameMoveRow(name=name, replaces=last.version, engines=[])  # type: ignore[call-arg]
            return _append(session, row, "remove", caller.name)

    @contextmanager
    def _moving(self, name: str, caller: Caller) -> Iterator[Session]:
        with self._database.write() as session:
            _lock(session, name)
            _require_own(session, name, caller)
            yield session


def _require_own(session: Session, name: str, caller: Caller) -> None:
    """A name belongs to whoever moved it last, so nobody but an admin undoes another's move."""
    if (history := _history(session, name)) and not caller.may_steer(owner := history[0].owner):
        raise NotAllowed(
            f"the name '{name}' belongs to '{owner}', and '{caller.name}' may move only its own.",
            f"another name, or ask an admin for: trtq name set {name} {name} --give-to {caller.name}",
        )


def find_name(session: Session, text: str) -> NameMove | None:
    query = NameQuery.parse(text)
    if query is None or not (history := _history(session, query.name)):
        return None
    move = _value(
        session, _standing(history) if query.version is None else _version(history, query.version)
    )
    if query.gpu is None:
        return move
    if len(engines := on_gpu(move.engines, query.gpu)) != 1:
        raise NotFound(
            f"'{query.name}' has {'several engines' if engines else 'no engine'} "
            f"for the GPU '{query.gpu}'.",
            f"one of {quoted(engine.gpu or 'no GPU' for engine in move.engines)}",
        )
    return move.model_copy(update={"engines": tuple(engines)})


def similar_name(session: Session, text: str) -> str:
    """As `suggest`."""
    return suggest(text, [row.name for row in _current(session)])


def request_name(session: Session, run_id: str, name: str) -> None:
    session.add(NameRequestRow(run_id=run_id, name=name))


def awaited_name(session: Session, run_id: str) -> NameRequestRow | None:
    """The run's request, if it has one and none of its jobs is left. Call it as a job succeeds."""
    # Of two last jobs that end at once, the second waits for this lock, and then sees the first.
    request = session.get(NameRequestRow, run_id, with_for_update=True)
    if request is None or request.outcome:
        return None
    left = select(JobRow.id).where(JobRow.run_id == run_id, col(JobRow.status).in_(LIVE))
    return None if session.exec(left.limit(1)).first() else request


def move_name(session: Session, request: NameRequestRow, jobs: Sequence[Job]) -> None:
    """Moves the name to the engines of a run that has ended, if they are fit for it."""
    if why_unfit(jobs, must_verify=True):
        return  # A retry may yet mend that.
    name = request.name
    _lock(session, name)
    run = session.exec(select(RunRow).where(RunRow.id == request.run_id)).one()
    history = _history(session, name)
    last = history[0] if history else None
    # A slow or retried run must not undo a later request, nor what another has done meanwhile.
    if last and (last.asked_at if last.owner == run.submitter else last.moved_at) > run.created_at:
        reason = f"a later {last.action} by {last.submitter} has moved it already."
        request.outcome = Naming(name=name, moved=False, reason=reason).to_json()
        return
    row = _successor(history, name, run.id, engines_of(jobs))
    move = _append(session, row, run.kind, run.submitter, asked_at=run.created_at)
    before = _value(session, last).engines if last else ()
    lost = {old.gpu for old in before if old.gpu} - {new.gpu for new in move.engines}
    naming = Naming(name=name, moved=True, version=move.version, lost_gpus=tuple(sorted(lost)))
    request.outcome = naming.to_json()


def naming_of(session: Session, run_id: str, jobs: Sequence[Job]) -> Naming | None:
    """Read this after the jobs, so that a run that has ended never comes without its move."""
    if (request := session.get(NameRequestRow, run_id)) is None:
        return None
    if request.outcome:
        return Naming.model_validate(request.outcome)
    if any(job.status in LIVE for job in jobs):
        return Naming(name=request.name, moved=None)
    reason = why_unfit(jobs, must_verify=True) or "the run's last job ended on an older worker."
    return Naming(name=request.name, moved=False, reason=reason)


def kept_jobs(session: Session) -> set[str]:
    """The jobs whose files gc must keep. A name that was removed keeps none."""
    kept: set[str] = set()
    for current in _current(session):
        # By versions, so that a move which is repeated cannot push out what a rollback needs.
        moves = [move for move in _history(session, current.name) if move.version]
        versions = list(dict.fromkeys(move.version for move in moves))[:KEPT_VERSIONS]
        kept.update(e["job_id"] for move in moves if move.version in versions for e in move.engines)
    return kept


def _lock(session: Session, name: str) -> None:
    # A new name has no row to lock. On SQLite, writers take turns anyway.
    if session.connection().dialect.name == "postgresql":
        session.exec(select(func.pg_advisory_xact_lock(func.hashtext(f"name {name}"))))


def _current(session: Session) -> Sequence[NameMoveRow]:
    newest = select(func.max(NameMoveRow.seq)).group_by(col(NameMoveRow.name))
    query = select(NameMoveRow).where(col(NameMoveRow.seq).in_(newest))
    query = query.where(col(NameMoveRow.version).is_not(None))
    return session.exec(query.order_by(col(NameMoveRow.name))).all()


def _history(session: Session, name: str) -> Sequence[NameMoveRow]:
    query = select(NameMoveRow).where(NameMoveRow.name == printable(name))
    return session.exec(query.order_by(col(NameMoveRow.seq).desc())).all()


def _known_history(session: Session, name: str) -> Sequence[NameMoveRow]:
    if not (history := _history(session, name)):
        near = similar_name(session, name)
        raise NotFound(f"no engine has the name '{name}'.{near}", "trtq name list")
    return history


def _standing(history: Sequence[NameMoveRow]) -> NameMoveRow:
    if (last := history[0]).version is None:
        raise NotFound(
            f"the name '{last.name}' was removed by {last.submitter}.",
            f"trtq name rollback {last.name} brings it back",
        )
    return last


def _version(history: Sequence[NameMoveRow], version: int) -> NameMoveRow:
    for row in history:
        if row.version == version:
            return row
    name = history[0].name
    raise BadInput(f"'{name}' has no version {version}.", f"trtq name history {name}")


def _successor(
    history: Sequence[NameMoveRow], name: str, run_id: str, engines: Sequence[NamedEngine]
) -> NameMoveRow:
    last = history[0] if history else None
    if last and {old["id"] for old in last.engines} == {new.id for new in engines}:
        # The same engines stay the same version, so that a rollback always changes something.
        version, replaces = last.version, last.replaces
    else:
        version = 1 + max((row.version or 0 for row in history), default=0)
        replaces = last.version or last.replaces if last else None
    return NameMoveRow(  # type: ignore[call-arg]
        name=name,
        version=version,
        replaces=replaces,
        run_id=run_id,
        engines=[engine.to_json() for engine in engines],
    )


def _append(
    session: Session, row: NameMoveRow, action: str, user: str, asked_at: float | None = None
) -> NameMove:
    row.action, row.submitter, row.moved_at = action, printable(user), clock(session)
    row.asked_at = asked_at or row.moved_at
    session.add(row)
    return _value(session, row)


def _value(session: Session, row: NameMoveRow) -> NameMove:
    """With what is known of its engines by now."""
    engines = []
    for engine in row.engines:
        wrong = session.exec(select(found_wrong_by(engine["id"]))).one()
        engines.append(engine | ({"verified": False, "found_wrong_by": wrong} if wrong else {}))
    return NameMove(
        **row.model_dump(include={"name", "version", "replaces", "action", "run_id"}),
        engines=tuple(engines),
        user=row.submitter,
        owner=row.owner,
        at=datetime.fromtimestamp(row.moved_at, UTC),
    )
