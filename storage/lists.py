"""The dashboard's lists of runs and jobs. A page reads a bounded number of rows, however many are stored."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, get_args

from sqlalchemy import Select, String, cast, column, false, func, or_, select, table, text
from sqlalchemy.engine import Connection
from sqlmodel import col

from trtq.shared.model.results import LIVE, Error, Status
from trtq.shared.model.suites import HistoryPoint
from trtq.shared.text import printable
from trtq.storage.database import AnyRow, Queries
from trtq.storage.filters import JOB_COLUMNS, runs_with
from trtq.storage.overview import FOUND_WRONG_BY, JOBS, LISTED, PAGE, RUNS
from trtq.storage.tables import NameMoveRow, PlanRow, PointRow, TagRow

SEARCHED = 500
"""How many matches of its rarest indexed filter one page looks through, when it has other filters."""
SCANNED = 2000
"""How many rows one page looks through, when no filter has an index."""
MOST_CHOICES = 200
MOST_WORDS = 8
RUN_COLUMNS = ("kind", "name")
STATUSES: tuple[str, ...] = get_args(Status)

_RUN_STATES = table(
    "trtq_runs", *map(column, ("seq", "run_id", "status", "jobs", "verdict", "change"))
)
_RUN = RUNS.c["seq", "id", "kind", "name", "submitter", "created_at", "commit_sha", "trial"]
_UNENDED = 3
"""How many of a suite's runs may be under way before its last night is given up on."""


@dataclass(frozen=True)
class Page:
    rows: Sequence[AnyRow]
    older: int | None
    """The `before` of the next page. A search that stopped early has one even with few rows."""


class Night(NamedTuple):
    """The newest run of a suite that has ended, and was no trial."""

    run: AnyRow
    """The run under way, where none has ended."""
    points: Sequence[HistoryPoint]
    under_way: AnyRow | None


class _Filter(NamedTuple):
    test: Callable[[Any], Any]
    """Takes the columns of the table, or of a window on it."""
    indexed: bool = False


class Listings(Queries):
    """Both lists filter by their own columns, and by `commit`, `tag` and the words of `q`."""

    def jobs(self, asked: Mapping[str, str], before: int | None = None) -> Page:
        listed = select(*LISTED, JOBS.c.verified, *[JOBS.c.error] * ("q" in asked))
        with self._database.read() as session:
            connection = session.connection()
            filters = _common(connection, asked, JOB_COLUMNS, "run_id", _job_has)
            return _page(connection, listed, list(filters), before, PAGE)

    def runs(self, asked: Mapping[str, str], before: int | None = None) -> Page:
        """A run's `result` is its verdict, or where it has none its status."""
        with self._database.read() as session:
            connection = session.connection()
            filters = list(_common(connection, asked, RUN_COLUMNS, "id", _run_has))
            if "result" in asked:
                filters += _by_result(connection, [printable(asked["result"])])
            return _page(connection, select(*_RUN), filters, before, PAGE)

    def lately(self, results: Sequence[str], kinds: Sequence[str], since: float, most: int) -> Page:
        """The newest runs with one of these results, of any kind but `kinds`."""
        with self._database.read() as session:
            connection = session.connection()
            recent = _Filter(lambda run: (run.created_at > since) & run.kind.not_in(kinds))
            filters = [recent, *_by_result(connection, results)]
            return _page(connection, select(*_RUN), filters, None, most)

    def nights(self) -> list[Night]:
        with self._database.read() as session:
            connection = session.connection()
            names = _distinct_values(connection, "runs", "name", "kind = 'suite' AND trial = false")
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

    def run_states(self, seqs: Sequence[int]) -> dict[int, AnyRow]:
        """Each run's status, number of jobs, verdict and change, and if it has a `wrong` engine."""
        wrong = select(JOBS.c.id).where(JOBS.c.run_id == _RUN_STATES.c.run_id)
        wrong = wrong.where(_RUN_STATES.c.verdict.is_(None), FOUND_WRONG_BY.is_not(None))
        query = select(_RUN_STATES, wrong.exists().label("wrong")).where(
            _RUN_STATES.c.seq.in_(seqs)
        )
        return {row.seq: row for row in self._rows(query)}

    def tags(self, run_ids: Sequence[str]) -> dict[str, dict[str, str]]:
        query = select(*map(col, (TagRow.run_id, TagRow.name, TagRow.value)))
        found: dict[str, dict[str, str]] = {run_id: {} for run_id in run_ids}
        for row in self._rows(query.where(col(TagRow.run_id).in_(run_ids))):
            found[row.run_id][row.name] = row.value
        return found

    def choices(self, of: str, names: Sequence[str], holding: str = "") -> dict[str, list[str]]:
        """The distinct values of indexed columns, up to one more than `MOST_CHOICES`."""
        with self._database.read() as session:
            connection = session.connection()
            return {name: _distinct_values(connection, of, name, holding=holding) for name in names}


def _distinct_values(
    connection: Connection, of: str, name: str, where: str = "1 = 1", holding: str = ""
) -> list[str]:
    """Takes one index probe for each value. Only `holding` may be a user's text."""
    least = f'SELECT min("{name}") FROM {of} WHERE {where}'
    query = f"""
        WITH RECURSIVE walk(value) AS (
            {least} UNION ALL
            SELECT ({least} AND "{name}" > value) FROM walk WHERE value IS NOT NULL)
        SELECT value FROM walk WHERE lower(value) LIKE lower(:like) ESCAPE '!'
        LIMIT {MOST_CHOICES + 1}"""
    like = "%" + re.sub("[%_!]", r"!\g<0>", printable(holding)) + "%"
    return list(connection.scalars(text(query), {"like": like}))


def _common(
    connection: Connection,
    asked: Mapping[str, str],
    own: Sequence[str],
    run_id: str,
    has_word: Callable[[str, Any], Any],
) -> Iterator[_Filter]:
    for name, value in asked.items():
        if name in own:
            yield _Filter(partial(_equals, name, printable(value)), indexed=True)
        elif name == "q":
            words = printable(value).split()[:MOST_WORDS]
            yield from (_Filter(partial(has_word, word)) for word in words)
        elif name in ("commit", "tag"):
            for runs in runs_with(name, value):
                yield _among_few(connection, [runs], run_id) or _Filter(partial(_in, runs, run_id))


def _equals(name: str, value: str, row: Any) -> Any:
    return row[name] == value


def _in(runs: Any, run_id: str, row: Any) -> Any:
    found = runs.subquery()
    return select(found).where(found.c[0] == row[run_id]).exists()


def _among_few(connection: Connection, queries: Sequence[Any], run_id: str) -> _Filter | None:
    """Few runs are looked up by id, anywhere in the history. Many are soon met by a scan."""
    found = [id for query in queries for id in connection.scalars(query.limit(SEARCHED + 1))]
    if len(found) > SEARCHED:
        return None
    return _Filter(lambda row: row[run_id].in_(set(found)), indexed=True)


def _by_result(connection: Connection, results: Sequence[str]) -> Iterator[_Filter]:
    """`results` are verdicts, or one status."""
    planned = select(col(PlanRow.run_id))
    if (status := results[0]) not in STATUSES:
        decided = planned.where(col(PlanRow.verdict).in_(results))
        yield _among_few(connection, [decided], "id") or _Filter(partial(_in, decided, "id"))
        return
    statuses, state = (LIVE, "open") if status in LIVE else ([status], status)
    possible = [
        select(JOBS.c.run_id).where(JOBS.c.status.in_(statuses)),
        planned.where(col(PlanRow.state) == state),
    ]
    if status != "succeeded" and (few := _among_few(connection, possible, "id")):
        yield few
    result = select(func.coalesce(_RUN_STATES.c.verdict, _RUN_STATES.c.status))
    yield _Filter(
        lambda run: result.where(_RUN_STATES.c.seq == run.seq).scalar_subquery() == status
    )


def _holds(word: str, texts: Sequence[Any], ids: Sequence[Any]) -> Any:
    parts: list[Any] = [func.coalesce(part, "", type_=String) for part in texts]
    found = reduce(lambda left, right: left + " " + right, parts).icontains(word, autoescape=True)
    # A shorter word, such as 16, would begin ids by chance.
    is_id = re.fullmatch("[0-9a-fA-F]{4,}", word)
    return or_(found, *(id.startswith(word.lower()) for id in ids if is_id))


def _job_has(word: str, job: Any) -> Any:
    texts = job["model", "cell", "kind", "worker", "gpu", "toolchain", "runtime", "precision"]
    return _holds(word, [*texts, cast(job.error, String)], [job.id, job.run_id])


def _run_has(word: str, run: Any) -> Any:
    first = select(JOBS.c.model).where(JOBS.c.run_id == run.id).order_by(JOBS.c.seq).limit(1)
    texts = [run.name, run.kind, run.submitter, first.scalar_subquery()]
    tag = (col(TagRow.name) + "=" + col(TagRow.value)).icontains(word, autoescape=True)
    tagged = select(col(TagRow.name)).where(col(TagRow.run_id) == run.id, tag).exists()
    named = select(col(NameMoveRow.run_id)).where(
        col(NameMoveRow.name).icontains(word, autoescape=True)
    )
    return _holds(word, texts, [run.id, run.commit_sha]) | tagged | run.id.in_(named)


def _page(
    connection: Connection,
    listed: Select[*tuple[Any, ...]],
    filters: list[_Filter],
    before: int | None,
    most: int,
) -> Page:
    columns: Any = listed.selected_columns
    listed = listed.order_by(columns.seq.desc())
    if before is not None:
        listed = listed.where(columns.seq < before)

    def place_of(number: int, *where: Any) -> int:
        query = listed.with_only_columns(columns.seq).where(*where)
        return connection.scalar(query.offset(number - 1).limit(1)) or 0

    floor, indexed = 0, [each for each in filters if each.indexed]
    if filters and not indexed:
        listed = listed.where(columns.seq >= (floor := place_of(SCANNED)))
    elif len(filters) > 1:
        # Two common values that never meet would have the database read all of either.
        places = [place_of(SEARCHED, each.test(columns)) for each in indexed]
        rarest = indexed[places.index(floor := min(places))]
        window = listed.where(rarest.test(columns)).limit(SEARCHED).subquery()
        listed, columns = select(window).order_by(window.c.seq.desc()), window.c
        filters = [each for each in filters if each is not rarest]
    listed = listed.where(*(each.test(columns) for each in filters))
    rows = connection.execute(listed.limit(most + 1)).all()
    return Page(rows[:most], rows[most - 1].seq if len(rows) > most else floor or None)


def _newest_runs(connection: Connection, suite: str) -> Sequence[AnyRow]:
    own = RUNS.c.kind == "suite", RUNS.c.trial == false(), RUNS.c.name.between(suite, suite)
    runs = select(*RUNS.c["seq", "id", "name", "created_at"]).where(*own)
    last = runs.order_by(RUNS.c.name.desc(), RUNS.c.seq.desc()).limit(_UNENDED + 1).subquery()
    states = (
        select(each).where(_RUN_STATES.c.seq == last.c.seq).scalar_subquery().label(each.name)
        for each in _RUN_STATES.c["status", "verdict"]
    )
    return connection.execute(select(last, *states).order_by(last.c.seq.desc())).all()
