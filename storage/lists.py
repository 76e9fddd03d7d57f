"""The dashboard's lists of runs and jobs. A page reads a bounded number of rows, however many are stored."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, get_args

from sqlalchemy import String, and_, case, false, func, literal_column, or_, select, text
from sqlmodel import col

from trtq.shared.model.results import LIVE, Error, Status
from trtq.shared.model.suites import HistoryPoint
from trtq.shared.text import printable
from trtq.storage.database import AnyRow, Queries
from trtq.storage.filters import JOB_COLUMNS, runs_with
from trtq.storage.overview import FOUND_WRONG_BY, JOBS, LISTED, PAGE, RUN_STATES, RUNS
from trtq.storage.tables import NameMoveRow, PlanRow, PointRow, TagRow
from trtq.storage.views import Postgres, Sqlite

SEARCHED = 500
"""How many matches of its rarest indexed filter one page looks through, when it has other filters."""
SCANNED = 2000
"""How many rows one page looks through, when no filter has an index."""
MOST_CHOICES = 200
MOST_WORDS = 8
RUN_COLUMNS = ("kind", "name")
STATUSES: tuple[str, ...] = get_args(Status)

_RUNS = select(
    *RUNS.c["seq", "id", "kind", "name", "submitter", "created_at", "commit_sha", "trial"]
)
_RESULT = (
    select(func.coalesce(RUN_STATES.c.verdict, RUN_STATES.c.status))
    .where(RUN_STATES.c.seq == RUNS.c.seq)
    .scalar_subquery()
)
_UNENDED = 3
"""How many of a suite's runs may be under way before its last night is given up on."""


class Page(NamedTuple):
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
    condition: Any
    indexed: bool = False


class Listings(Queries):
    """Both lists filter by their own columns, and by `commit`, `tag` and the words of `q`."""

    def jobs(self, asked: Mapping[str, str], before: int | None = None) -> Page:
        filters = [_Filter(self._job_has(word)) for word in _words(asked)]
        filters += self._by_values(asked, JOBS.c[JOB_COLUMNS], JOBS.c.run_id)
        return self._page(select(*LISTED), filters, before, PAGE)

    def runs(self, asked: Mapping[str, str], before: int | None = None) -> Page:
        """A run's `result` is its verdict, or where it has none its status."""
        filters = [_Filter(self._run_has(word)) for word in _words(asked)]
        filters += self._by_values(asked, RUNS.c[RUN_COLUMNS], RUNS.c.id)
        if "result" in asked:
            filters += self._by_result([printable(asked["result"])])
        return self._page(_RUNS, filters, before, PAGE)

    def lately(
        self, results: Sequence[str], kinds: Sequence[str], since: float, most: int
    ) -> Sequence[AnyRow]:
        """The newest runs with one of these results, of any kind but `kinds`."""
        recent = _Filter((RUNS.c.created_at > since) & RUNS.c.kind.not_in(kinds))
        return self._page(_RUNS, [recent, *self._by_result(results)], None, most).rows

    def started_from(self, run_id: str, kinds: Sequence[str]) -> Sequence[AnyRow]:
        """The runs of these kinds whose request names a job of this run, the newest first."""
        job_id = self._text_in("runs.request", "job")
        first = select(RUNS.c.seq).where(RUNS.c.id == run_id).correlate(None).scalar_subquery()
        query = _RUNS.add_columns(job_id.label("job_id"), _RESULT.label("result"))
        query = query.where(RUNS.c.kind.in_(kinds), RUNS.c.seq > first)
        query = query.where(job_id.in_(select(JOBS.c.id).where(JOBS.c.run_id == run_id)))
        return self._rows(query.order_by(RUNS.c.seq.desc()).limit(PAGE))

    def nights(self, kind: str) -> list[Night]:
        """`kind` is one of the registry's."""
        nights = []
        for suite in self._distinct("runs", "name", f"kind = '{kind}' AND trial = false"):
            runs = self._rows(_newest_runs(kind, suite))
            run = next((each for each in runs if each.status not in LIVE), runs[0])
            stored = self._all(select(col(PointRow.point)).filter_by(run_id=run.id))
            points = [HistoryPoint.model_validate(point) for point in stored]
            nights.append(Night(run, points, None if runs[0] is run else runs[0]))
        return nights

    def errors(self, run_ids: Sequence[str]) -> dict[str, Error]:
        """Why each run ended without its decision, or else why its first failed job did."""
        jobs = select(*JOBS.c["run_id", "status", "error"]).where(JOBS.c.run_id.in_(run_ids))
        plans = select(*map(col, (PlanRow.run_id, PlanRow.state, PlanRow.error)))
        plans = plans.where(col(PlanRow.run_id).in_(run_ids))
        rows = [*self._rows(jobs.order_by(JOBS.c.seq.desc())), *self._rows(plans)]
        failed = {run_id: error for run_id, state, error in rows if state == "failed" and error}
        return {run_id: Error.model_validate(error) for run_id, error in failed.items()}

    def run_states(self, runs: Sequence[AnyRow]) -> dict[int, AnyRow]:
        """By `seq`, each run's row in `trtq_runs`, and whether it has a `wrong` engine."""
        wrong = select(JOBS.c.id).where(JOBS.c.run_id == RUN_STATES.c.run_id)
        wrong = wrong.where(RUN_STATES.c.verdict.is_(None), FOUND_WRONG_BY.is_not(None))
        query = select(RUN_STATES, wrong.exists().label("wrong"))
        rows = self._rows(query.where(RUN_STATES.c.seq.in_(run.seq for run in runs)))
        return {row.seq: row for row in rows}

    def choices(self, of: str, names: Sequence[str], holding: str = "") -> dict[str, list[str]]:
        """The distinct values of indexed columns, up to one more than `MOST_CHOICES`."""
        return {name: self._distinct(of, name, holding=holding) for name in names}

    def _distinct(self, of: str, name: str, where: str = "1 = 1", holding: str = "") -> list[str]:
        """Takes one index probe for each value. Only `holding` may be a user's text."""
        least = f'SELECT min("{name}") FROM {of} WHERE {where}'
        query = f"""
            WITH RECURSIVE walk(value) AS (
                {least} UNION ALL
                SELECT ({least} AND "{name}" > value) FROM walk WHERE value IS NOT NULL)
            SELECT value FROM walk WHERE lower(value) LIKE lower(:like) ESCAPE '!'
            LIMIT {MOST_CHOICES + 1}"""
        like = "%" + re.sub("[%_!]", r"!\g<0>", printable(holding)) + "%"
        return [row.value for row in self._rows(text(query).params(like=like))]

    def _job_has(self, word: str) -> Any:
        texts = JOBS.c[
            "model", "cell", "kind", "worker", "gpu", "toolchain", "runtime", "precision"
        ]
        error = (self._text_in("jobs.error", part) for part in ("kind", "message"))
        return _holds(word, [*texts, *error], [JOBS.c.id, JOBS.c.run_id])

    def _run_has(self, word: str) -> Any:
        """A run has its own words, and those of its jobs."""
        run = RUNS.c
        in_a_job = select(JOBS.c.id).where(JOBS.c.run_id == run.id, self._job_has(word)).exists()
        texts = [run.name, run.kind, run.submitter]
        tag = (col(TagRow.name) + "=" + col(TagRow.value)).icontains(word, autoescape=True)
        tagged = select(col(TagRow.name)).where(col(TagRow.run_id) == run.id, tag).exists()
        in_name = col(NameMoveRow.name).icontains(word, autoescape=True)
        named = select(col(NameMoveRow.run_id)).where(in_name)
        return _holds(word, texts, [run.id, run.commit_sha]) | tagged | run.id.in_(named) | in_a_job

    def _text_in(self, document: str, key: str) -> Any:
        """A text in a JSON column, read as the views do. Neither argument may be a user's."""
        sql = Sqlite() if self._database.dialect == "sqlite" else Postgres()
        return literal_column(sql.value(sql.readable(document), key), String)

    def _by_values(self, asked: Mapping[str, str], own: Any, run_id: Any) -> Iterator[_Filter]:
        """The filters on the list's `own` columns, and on the commit and tags of a row's run."""
        for name, value in asked.items():
            if name in own:
                yield _Filter(own[name] == printable(value), indexed=True)
            elif name in ("commit", "tag"):
                yield from (self._among(runs, run_id) for runs in runs_with(name, value))

    def _among(self, runs: Any, run_id: Any) -> _Filter:
        """Few runs are looked up by id, anywhere in the history. Many are soon met by a scan."""
        if len(ids := self._all(runs.limit(SEARCHED + 1))) <= SEARCHED:
            return _Filter(run_id.in_(set(ids)), indexed=True)
        found = runs.subquery()
        return _Filter(select(found).where(found.c[0] == run_id).exists())

    def _by_result(self, results: Sequence[str]) -> Iterator[_Filter]:
        """`results` are verdicts, or one status."""
        planned = select(col(PlanRow.run_id))
        if (status := results[0]) not in STATUSES:
            yield self._among(planned.where(col(PlanRow.verdict).in_(results)), RUNS.c.id)
            return
        statuses, state = (LIVE, "open") if status in LIVE else ([status], status)
        possible = select(JOBS.c.run_id).where(JOBS.c.status.in_(statuses))
        either = possible.union_all(planned.where(col(PlanRow.state) == state))
        if status != "succeeded" and (few := self._among(either, RUNS.c.id)).indexed:
            yield few
        yield _Filter(status == _RESULT)

    def _page(self, listed: Any, filters: list[_Filter], before: int | None, most: int) -> Page:
        seq = listed.selected_columns.seq
        listed = listed.order_by(seq.desc())
        if before is not None:
            listed = listed.where(seq < before)

        def place_of(number: int, *where: Any) -> int:
            return self._first(listed.with_only_columns(seq).where(*where).offset(number - 1)) or 0

        floor, conditions = 0, [each.condition for each in filters]
        indexed = [each.condition for each in filters if each.indexed]
        if filters and not indexed:
            conditions.append(seq >= (floor := place_of(SCANNED)))
        elif len(filters) > 1:
            # Two common values that never meet would have the database read all of either. So only
            # the rarest picks rows, and the others are a column, for which no index can be chosen.
            places = [place_of(SEARCHED, condition) for condition in indexed]
            rarest = indexed[places.index(floor := min(places))]
            matches = case((and_(*conditions), 1), else_=0).label("matches")
            window = listed.add_columns(matches).where(rarest).limit(SEARCHED).subquery()
            listed = select(window).order_by(window.c.seq.desc())
            conditions = [window.c.matches == 1]
        rows = self._rows(listed.where(*conditions).limit(most + 1))
        return Page(rows[:most], rows[most - 1].seq if len(rows) > most else floor or None)


def _words(asked: Mapping[str, str]) -> list[str]:
    return printable(asked.get("q", "")).split()[:MOST_WORDS]


def _holds(word: str, texts: Sequence[Any], ids: Sequence[Any]) -> Any:
    parts: list[Any] = [func.coalesce(part, "", type_=String) for part in texts]
    found = reduce(lambda left, right: left + " " + right, parts).icontains(word, autoescape=True)
    # A shorter word, such as 16, would begin ids by chance.
    is_id = re.fullmatch("[0-9a-fA-F]{4,}", word)
    return or_(found, *(id.startswith(word.lower()) for id in ids if is_id))


def _newest_runs(kind: str, suite: str) -> Any:
    own = RUNS.c.kind == kind, RUNS.c.trial == false(), RUNS.c.name.between(suite, suite)
    newest = _RUNS.where(*own).order_by(RUNS.c.name.desc(), RUNS.c.seq.desc())
    last = newest.limit(_UNENDED + 1).subquery()
    states = (
        select(each).where(RUN_STATES.c.seq == last.c.seq).scalar_subquery().label(each.name)
        for each in RUN_STATES.c["status", "verdict"]
    )
    return select(last, *states).order_by(last.c.seq.desc())
