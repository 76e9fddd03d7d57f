"""The names of engines. A name is its history, and stands for what its newest move says.

A run moves its name in the transaction that ends its last job. So the move needs no caller, and
happens once or not at all.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import func
from sqlmodel import Session, col, select

from trtq.shared.errors import BadInput, NotAllowed, NotFound, suggest
from trtq.shared.model.access import Caller
from trtq.shared.model.names import NamedEngine, NameMove, NameQuery, engines_of, on_gpu, why_unfit
from trtq.shared.model.results import LIVE, Job, Naming
from trtq.shared.text import printable, quoted
from trtq.shared.values import Json
from trtq.storage.database import Queries, clock, lock
from trtq.storage.tables import JobRow, NameMoveRow, NameRequestRow, PlanRow, RunRow
from trtq.storage.wrong_engines import found_wrong_by

PROTECTED_VERSIONS = 5
"""gc keeps the engines of this many versions, those that a name stood for last."""


class Names(Queries):
    def current(self) -> list[NameMove]:
        with self._database.read() as session:
            return [_value(session, row) for row in _current(session)]

    def history(self, name: str) -> list[NameMove]:
        """A name's moves, the newest first."""
        with self._database.read() as session:
            return [_value(session, row) for row in _History(session, name).existing()]

    def require_own(self, name: str, caller: Caller) -> None:
        with self._database.read() as session:
            _History(session, name).require_own(caller)

    def find(self, text: str) -> NameMove | None:
        """What `NAME[@VERSION][:GPU]` stands for. None if there has never been such a name."""
        query = NameQuery.parse(text)
        with self._database.read() as session:
            if query is None or not (history := _History(session, query.name)).moves:
                return None
            row = history.standing() if query.version is None else history.version(query.version)
            move = _value(session, row)
        if query.gpu is None:
            return move
        if len(engines := on_gpu(move.engines, query.gpu)) != 1:
            raise NotFound(
                f"'{query.name}' has {'several engines' if engines else 'no engine'} "
                f"for the GPU '{query.gpu}'.",
                f"one of {quoted(engine.gpu or 'no GPU' for engine in move.engines)}",
            )
        return move.model_copy(update={"engines": tuple(engines)})

    def set(
        self, name: str, run_id: str, engines: Sequence[NamedEngine], caller: Caller, to: str | None
    ) -> NameMove:
        with self._moving(name, caller) as history:
            successor = history.successor(run_id, engines)
            return history.append("set", caller.name, given_to=to, **successor)

    def roll_back(self, name: str, version: int, caller: Caller) -> NameMove:
        with self._moving(name, caller) as history:
            old = history.version(version)
            same = old.model_dump(include={"version", "replaces", "engines", "run_id"})
            return history.append("rollback", caller.name, **same)

    def remove(self, name: str, caller: Caller) -> NameMove:
        with self._moving(name, caller) as history:
            last = history.standing()
            return history.append("remove", caller.name, replaces=last.version, engines=[])

    @contextmanager
    def _moving(self, name: str, caller: Caller) -> Iterator["_History"]:
        with self._database.write() as session:
            lock(session, f"name {name}")
            (history := _History(session, name)).require_own(caller)
            yield history


class _History:
    """A name's moves within one transaction, the newest first. Lock the name before you `append`."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self._name = session, name
        query = select(NameMoveRow).where(NameMoveRow.name == printable(name))
        self.moves = session.exec(query.order_by(col(NameMoveRow.seq).desc())).all()
        self.last = self.moves[0] if self.moves else None

    def require_own(self, caller: Caller) -> None:
        """A name belongs to whoever moved it last, so nobody but an admin undoes another's move."""
        name, user = self._name, caller.name
        if self.last and not caller.may_steer(owner := self.last.owner):
            raise NotAllowed(
                f"the name '{name}' belongs to '{owner}', and '{user}' may move only its own.",
                f"another name, or ask an admin for: trtq name set {name} {name} --give-to {user}",
            )

    def existing(self) -> Sequence[NameMoveRow]:
        if not self.moves:
            near = suggest(self._name, [row.name for row in _current(self._session)])
            raise NotFound(f"no engine has the name '{self._name}'.{near}", "trtq name list")
        return self.moves

    def standing(self) -> NameMoveRow:
        if (last := self.existing()[0]).version is None:
            raise NotFound(
                f"the name '{last.name}' was removed by {last.submitter}.",
                f"trtq name rollback {last.name} brings it back",
            )
        return last

    def version(self, number: int) -> NameMoveRow:
        for row in self.existing():
            if row.version == number:
                return row
        raise BadInput(f"'{row.name}' has no version {number}.", f"trtq name history {row.name}")

    def successor(self, run_id: str, engines: Sequence[NamedEngine]) -> Json:
        """The columns of a move to these engines."""
        last, stored = self.last, [engine.to_json() for engine in engines]
        if last and {old["id"] for old in last.engines} == {new.id for new in engines}:
            # The same engines stay the same version, so that a rollback always changes something.
            version, replaces = last.version, last.replaces
        else:
            version = 1 + max((row.version or 0 for row in self.moves), default=0)
            replaces = last.version or last.replaces if last else None
        return {"version": version, "replaces": replaces, "run_id": run_id, "engines": stored}

    def append(self, action: str, user: str, **columns: Any) -> NameMove:
        row = NameMoveRow(name=self._name, action=action, submitter=printable(user), **columns)
        row.moved_at = clock(self._session)
        row.asked_at = row.asked_at or row.moved_at
        self._session.add(row)
        return _value(self._session, row)


def awaited_name(session: Session, run_id: str) -> NameRequestRow | None:
    """The run's request, if it has one and none of its jobs is left. Call it as a job succeeds."""
    # Of two last jobs that end at once, the second waits for this lock, and then sees the first.
    request = session.get(NameRequestRow, run_id, with_for_update=True)
    if request is None or request.outcome or session.get(PlanRow, run_id):
        return None  # A run with a plan moves its name when it decides.
    left = select(JobRow.id).where(JobRow.run_id == run_id, col(JobRow.status).in_(LIVE))
    return None if session.exec(left.limit(1)).first() else request


def move_name(session: Session, request: NameRequestRow, jobs: Sequence[Job]) -> None:
    """Moves the name to the engines of a run that has ended, if they are fit for it."""
    if why_unfit(jobs, must_verify=True):
        return  # A retry may yet succeed.
    name = request.name
    lock(session, f"name {name}")
    run = session.exec(select(RunRow).where(RunRow.id == request.run_id)).one()
    last = (history := _History(session, name)).last
    # A slow or retried run must not undo a later request, nor what another has done meanwhile.
    if last and (last.asked_at if last.owner == run.submitter else last.moved_at) > run.created_at:
        reason = f"a later {last.action} by {last.submitter} has moved it already."
        request.outcome = Naming(name=name, moved=False, reason=reason).to_json()
        return
    successor = history.successor(run.id, engines_of(jobs))
    move = history.append(run.kind, run.submitter, asked_at=run.created_at, **successor)
    before = _value(session, last).engines if last else ()
    lost = {old.gpu for old in before if old.gpu} - {new.gpu for new in move.engines}
    naming = Naming(name=name, moved=True, version=move.version, lost_gpus=tuple(sorted(lost)))
    request.outcome = naming.to_json()


def naming_of(session: Session, run_id: str, jobs: Sequence[Job]) -> Naming | None:
    """What came of a run's --name. Read the jobs first, so that an ended run never lacks its move."""
    if (request := session.get(NameRequestRow, run_id)) is None:
        return None
    if request.outcome:
        return Naming.model_validate(request.outcome)
    plan = session.get(PlanRow, run_id)
    if plan.state == "open" if plan else any(job.status in LIVE for job in jobs):
        return Naming(name=request.name, moved=None)
    reason = "the run chose no verified engine." if plan else why_unfit(jobs, must_verify=True)
    return Naming(name=request.name, moved=False, reason=reason)


def protected_jobs(session: Session) -> set[str]:
    """The jobs whose files gc must keep. A name that was removed keeps none."""
    jobs: set[str] = set()
    for current in _current(session):
        # By versions, so that a move which is repeated cannot push out what a rollback needs.
        moves = [move for move in _History(session, current.name).moves if move.version]
        versions = list(dict.fromkeys(move.version for move in moves))[:PROTECTED_VERSIONS]
        jobs.update(e["job_id"] for move in moves if move.version in versions for e in move.engines)
    return jobs


def _current(session: Session) -> Sequence[NameMoveRow]:
    newest = select(func.max(NameMoveRow.seq)).group_by(col(NameMoveRow.name))
    query = select(NameMoveRow).where(col(NameMoveRow.seq).in_(newest))
    query = query.where(col(NameMoveRow.version).is_not(None))
    return session.exec(query.order_by(col(NameMoveRow.name))).all()


def _value(session: Session, row: NameMoveRow) -> NameMove:
    """The move, in which the engines that were since found wrong are marked."""
    engines = []
    for engine in row.engines:
        wrong = session.exec(select(found_wrong_by(engine["id"]))).one()
        engines.append(engine | ({"verified": False, "found_wrong_by": wrong} if wrong else {}))
    facts = {"engines": engines, "user": row.submitter, "owner": row.owner, "at": row.moved_at}
    return NameMove.model_validate(row.model_dump() | facts)
