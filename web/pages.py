"""The dashboard's pages. They use the store's readers alone, so a visit changes nothing."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from flask import Response, request, send_file
from werkzeug.utils import secure_filename

from trtq.service.cells import SeveralCells
from trtq.service.decisions.registry import ENTRIES
from trtq.service.holdups import BrokerWatch, Holdups
from trtq.service.named_sides import find_side
from trtq.service.rounds.sides import compare_measured
from trtq.service.suites.history import open_alarm
from trtq.service.targets import refuse_wrong, stored_engine
from trtq.shared.errors import BadInput, NotFound
from trtq.shared.model.results import LIVE, Job, Run
from trtq.shared.stats.policy import Policy
from trtq.shared.text import one_line, redact
from trtq.shared.values import Json
from trtq.storage.filters import JOB_COLUMNS
from trtq.storage.lists import MOST_CHOICES, RUN_COLUMNS, STATUSES, Night, Page
from trtq.storage.overview import PAGE
from trtq.storage.records import Target
from trtq.storage.store import Store
from trtq.web import suite_page
from trtq.web.access import VISITOR, acting, caller, way_back
from trtq.web.actions import buttons_for
from trtq.web.details import RunDetails, page_about
from trtq.web.history import entry_history, suite_history
from trtq.web.matrix import pivot
from trtq.web.metrics import WORKER_STATES
from trtq.web.rendering import environment, render

_NEWS_DAYS = 7
_MOST_NEWS = 5
_LOST_WORKER_SECONDS = 86400
_REGRESSIONS = ("slower", "broken", "regressed")
_NO_NEWS = [kind for kind, entry in ENTRIES.items() if not entry.is_news]
_NIGHTS_FIRST = ("regressed", "failed", "cancelled", "inconclusive")
_LOG_LINES = 200
_MOST_SUGGESTIONS = 12
_OF_ANY_RUN = ("q", "commit", "tag")


def _given(names: Sequence[str]) -> dict[str, str]:
    return {name: value for name in names if (value := request.args.get(name, "")).strip()}


def _place(name: str) -> int | None:
    if not (text := request.args.get(name)):
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise BadInput(f"'{text}' is not a place in the list.", "start again from the first page")
    return int(text)


def _listed(read: Callable[[Json, int | None], Page], given: Json) -> tuple[Json, int]:
    """A list's page and its HTTP status. A bad filter is explained under the form that has it."""
    try:
        page = read(given, before := _place("before"))
    except BadInput as error:
        return {"page": Page((), None), "paged": False, "problem": error}, error.http_status
    return {"page": page, "paged": bool(before), "problem": None}, 200


def _worst_first(night: Night) -> tuple[int, int]:
    result = night.run.verdict or night.run.status
    rank = _NIGHTS_FIRST.index(result) if result in _NIGHTS_FIRST else len(_NIGHTS_FIRST)
    return rank, -night.run.seq


class Pages:
    def __init__(self, store: Store) -> None:
        self._store, self._templates = store, environment(served=True)
        self._lists, self._broker = store.lists, BrokerWatch()

    def routes(self) -> dict[str, Callable[..., Any]]:
        return {
            "/": self.home,
            "/runs": self.runs,
            "/runs/<id>": self.run,
            "/jobs": self.jobs,
            "/jobs/<id>": self.job,
            "/jobs/<id>/log": self.log,
            "/jobs/<id>/explanation": self.explanation,
            "/engines/<id>": self.engine,
            "/names": self.names,
            "/names/<name>": self.name,
            "/fleet": self.fleet,
            "/matrix": self.matrix,
            "/cells/<id>": self.cell,
            "/history": self.history,
            "/compare": self.compare,
        }

    def render(self, template: str, /, **values: object) -> str:
        section = "/" + request.path.split("/")[1]
        section = {"/cells": "/matrix", "/history": "/runs"}.get(section, section)
        visitor = {"signed_in": None if caller() is VISITOR else caller(), "here": way_back()}
        return render(self._templates, template, {"section": section, **visitor, **values})

    def _job(self, id: str) -> Target:
        if not (found := self._store.records.find(id)).job_id:
            raise NotFound(f"'{id}' is a run, not a job.", "open it under Runs")
        return found

    def _filters(self, of: str, names: Sequence[str], given: Mapping[str, str], by: str) -> Json:
        """`by` is the column whose values a search's words are looked up in, as well."""
        choices, near = self._lists.choices(of, names), {}
        for name, values in choices.items():
            # A list that is too long for a menu is typed into, and part of a name will do.
            typed = given.get(name) if len(values) > MOST_CHOICES else None
            if part := typed or (given.get("q") if name == by and name not in given else None):
                found = self._lists.choices(of, [name], part.strip())[name]
                near[name] = [] if typed in found else found[:_MOST_SUGGESTIONS]
        return {"filters": given, "choices": choices, "near": near}

    def _standing(self, found: Run | Job, run_id: str, cell: str | None = None) -> Json:
        """What holds a run or job up, and what can be done about it."""
        context, live = acting(), found.status in LIVE
        return {
            "live": live,
            "held": Holdups(context).in_run(run_id) if live else {},
            "outage": self._broker.fault(context) if live else None,
            "buttons": buttons_for(context, found, cell),
        }

    def home(self) -> str:
        """What needs attention, and then the queue."""
        store, lists, holdups = self._store, self._lists, Holdups(context := acting())
        now = store.database.time()
        since = now - _NEWS_DAYS * 86400
        regressions = lists.lately(_REGRESSIONS, _NO_NEWS, since, _MOST_NEWS)
        failures = lists.lately(["failed"], _NO_NEWS, since, _MOST_NEWS)
        nightly = (kind for kind, entry in ENTRIES.items() if entry.is_nightly)
        nights = sorted(
            (night for kind in nightly for night in lists.nights(kind)), key=_worst_first
        )
        # Each with the number of its run's jobs that wait in the same way.
        live = [(job, 1) for job in holdups.running]
        live += [(job, job.jobs) for job in store.overview.waiting()]
        held = ((job, count, holdups.of(job)) for job, count in live)
        lost = store.fleet.lost_workers(now - _LOST_WORKER_SECONDS)
        lost -= {job.worker for job in holdups.run_locally}
        return self.render(
            "home.html",
            now=now,
            days=_NEWS_DAYS,
            outage=self._broker.fault(context),
            nights=[(night, Counter(point.verdict for point in night.points)) for night in nights],
            schedules=[each for each in store.schedules.list() if each.problem],
            regressions=regressions,
            failures=failures,
            states=lists.run_states(regressions),
            errors=lists.errors([run.id for run in failures]),
            stuck=[(job, n, holdup) for job, n, holdup in held if holdup and holdup.is_fault],
            unwell=[w for w in holdups.workers if w.state == "unhealthy" or w.name in lost],
            holdups=holdups,
            queue=store.overview.queue(),
        )

    def runs(self) -> tuple[str, int]:
        given = _given([*RUN_COLUMNS, "result", *_OF_ANY_RUN])
        listed, status = _listed(self._lists.runs, given)
        form = self._filters("runs", RUN_COLUMNS, given, by="name")
        verdicts = self._lists.choices("plans", ["verdict"])["verdict"]
        form["choices"] = {"result": sorted({*STATUSES, *verdicts})} | form["choices"]
        states = self._lists.run_states(listed["page"].rows)
        return self.render("runs.html", states=states, **listed, **form), status

    def run(self, id: str) -> str:
        found, part = self._store.records.find(id), request.args.get("cell")
        template, values = page_about(self._store, found._replace(job_id=None), part)
        values |= self._standing(values["run"], found.run_id, part)
        values["buttons"] += suite_page.buttons(acting(), values["run"], part)
        return self.render(template, **values)

    def jobs(self) -> tuple[str, int]:
        given = _given([*JOB_COLUMNS, *_OF_ANY_RUN])
        listed, status = _listed(self._lists.jobs, given)
        form = self._filters("jobs", JOB_COLUMNS, given, by="model")
        return self.render("jobs.html", **listed, **form), status

    def job(self, id: str) -> str:
        template, values = page_about(self._store, self._job(id))
        job = values["job"]
        log = self._store.records.log_tail(job.id, _LOG_LINES)
        return self.render(template, **values | self._standing(job, job.run_id), log=log)

    def log(self, id: str) -> Response:
        found = self._job(id)
        lines = self._store.records.log(found.run_id, found.job_id)
        text = "".join(
            f"{line.at:%Y-%m-%dT%H:%M:%SZ} {one_line(redact(line.text))}\n" for line in lines
        )
        return Response(text, mimetype="text/plain")

    def explanation(self, id: str) -> str:
        from trtq.service.explaining.sources import explain_job, measured_job

        found = explain_job(self._store, measured_job(self._store, self._job(id).id))
        return self.render("explanation.html", found=found)

    def engine(self, id: str) -> Response:
        refuse_wrong(engine := stored_engine(self._store, id))
        if not self._store.overview.keeps(engine.sha256):
            raise NotFound(f"trtq gc has deleted the engine {engine.id[:8]}.", "build it again")
        model = PurePath(engine.spec.model.name).stem if engine.spec.model else "engine"
        return send_file(
            self._store.artifacts.look_at(engine.sha256, "engine"),
            "application/octet-stream",
            as_attachment=True,
            download_name=secure_filename(f"{model}-{engine.id[:8]}.plan"),
            etag=engine.sha256,
        )

    def names(self) -> str:
        moves = self._store.names.current()
        return self.render("names.html", name=None, moves=moves, stored=RunDetails(self._store))

    def name(self, name: str) -> str:
        moves = self._store.names.history(name)
        return self.render("names.html", name=name, moves=moves, stored=RunDetails(self._store))

    def fleet(self) -> str:
        holdups = Holdups(context := acting())
        given, skipped = _given(["state"]), _place("skip") or 0
        local = holdups.run_locally
        in_use = {job.worker for job in local}
        workers = [w for w in holdups.workers if given.get("state") in (None, w.state)]
        workers = [worker for worker in workers if worker.name not in in_use]
        workers.sort(key=lambda worker: (worker.state == "offline", worker.state != "unhealthy"))
        return self.render(
            "fleet.html",
            workers=workers[skipped : skipped + PAGE],
            total=len(workers),
            skipped=skipped,
            per_page=PAGE,
            local=local if not skipped and given.get("state") in (None, "busy") else (),
            outage=self._broker.fault(context),
            filters=given,
            choices={"state": WORKER_STATES},
        )

    def matrix(self) -> str:
        names, start = ("model", "gpu", "precision"), request.args.get("from", "")
        given = _given(names)
        found = self._store.matrix.newest(given.get("model"), start)
        return self.render(
            "matrix.html",
            **pivot(found.entries, given.get("gpu"), given.get("precision")),
            next_model=found.next_model,
            paged=bool(start),
            **self._filters("jobs", names, given, by="model"),
        )

    def cell(self, id: str) -> str:
        found = entry_history(self._store.matrix, self._job(id).job_id or "")
        return self.render("history.html", **found, alarm=open_alarm(found["history"]))

    def history(self) -> str:
        suite, cell = request.args.get("suite", ""), request.args.get("cell", "")
        found = suite_history(self._store.baselines, suite, cell)
        return self.render("history.html", **found, alarm=open_alarm(found["history"]))

    def compare(self) -> tuple[str, int]:
        """Compares two stored sides, and asks which variant where a side has several."""
        asked = {side: request.args.get(side, "").strip() for side in ("baseline", "candidate")}
        store, found, variants, problem = self._store, [], {}, None
        for side, text in asked.items() if all(asked.values()) else ():
            try:
                # A side is an id or a baseline's name, and never a path as on the command line.
                found.append(find_side(store, text, paths=False))
            except SeveralCells as several:
                owner = text.partition(":")[0]
                variants[side] = {f"{owner}:{cell}": cell for cell in several.cells}
            except BadInput as error:
                problem = problem or error
        both = len(found) == 2
        page = self.render(
            "choose_runs.html",
            asked=asked,
            variants=variants,
            problem=problem,
            recent=self._lists.runs({}).rows,
            baselines=sorted({each.name for each in store.baselines.list()}),
            decision=compare_measured(store, found[0], found[1], Policy()) if both else None,
            stored=RunDetails(store),
        )
        return page, problem.http_status if problem else 200
