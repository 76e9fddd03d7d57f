"""Gathers what the page about a run shows: its cells, rounds, engine, settings and command."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from trtq.service.cells import by_cell
from trtq.service.decisions.registry import Unreadable, entry_of, read_decision
from trtq.service.decisions.repetition import Repetition
from trtq.service.exports.commands import repeat_cell, repeat_run
from trtq.service.figures import Cell
from trtq.service.rounds.result import Comparison, Side
from trtq.service.runs import notes_on, noting_deleted_files
from trtq.shared.errors import NotFound, TrtqError
from trtq.shared.model.explanations import Explanation
from trtq.shared.model.results import LIVE, Engine, Job, Run
from trtq.shared.model.specs import Files
from trtq.shared.stats.headline import Bulk, bulk_of
from trtq.shared.units import format_size
from trtq.shared.values import Json
from trtq.storage.records import Target
from trtq.storage.store import Store
from trtq.web.charts import MOST_ROUNDS, Round

logger = logging.getLogger("trtq")


class RunDetails:
    """Reads from the store only what a template asks for."""

    def __init__(self, store: Store) -> None:
        self._store, self._records = store, store.records
        self.run, self.engine = cache(self._read_run), cache(store.records.engine)

    def _read_run(self, run_id: str) -> Run:
        run = self._records.run(run_id)
        jobs = tuple(noting_deleted_files(self._store, job) for job in run.jobs)
        return run.model_copy(update={"jobs": jobs})

    def names(self, engine: Engine) -> list[str]:
        """Those that stand for it now."""
        current = self._store.names.current()
        return [move.name for move in current if any(engine.id == e.id for e in move.engines)]

    def keeps(self, engine: Engine) -> bool:
        return self._store.overview.keeps(engine.sha256)

    def keeps_all(self, files: Files) -> bool:
        return self._store.overview.keeps(*files.values())

    def keeps_files_of(self, job: Job) -> bool:
        return self._store.keeps_files_of(job.id)

    def repeat(self, what: Run | Cell) -> Repetition | None:
        if isinstance(what, Run):
            return repeat_run(self._store, what)
        return repeat_cell(self._store, what.jobs)

    def job_with_history(self, cell: Cell) -> str | None:
        found = self._store.matrix.entered([job.id for job in cell.jobs])
        return found.id if found else None

    def has_history(self, suite: str, cell: str) -> bool:
        return bool(self._store.baselines.points(suite, cell, 1))

    def baseline_cells(self, run: Run, suite: str) -> list[str]:
        current = self._store.baselines.list(suite)
        return [baseline.cell for baseline in current if baseline.run_id == run.id]

    def cell(self, run: Run, name: str) -> Cell | None:
        jobs = [job for job in run.jobs if job.cell == name]
        return Cell(name, jobs, entry_of(run.kind).screening_rounds) if jobs else None

    def side(self, side: Side) -> Cell | None:
        """A side's benchmarks, with the builds behind them."""
        jobs = self.run(side.run_id).jobs if side.run_id else ()
        wanted = set(side.job_ids)
        wanted.update(job.depends_on or "" for job in jobs if job.id in side.job_ids)
        if not wanted and len({job.cell for job in jobs}) == 1:
            return Cell(side.label, jobs)
        if not wanted:
            # A side that failed has no rounds, but its outputs say what went wrong.
            wanted = {job.id for job in jobs if job.cell == side.label}
        chosen = [job for job in jobs if job.id in wanted]
        return Cell(side.label, chosen) if chosen else None

    def build(self, cell: Cell) -> Job | None:
        """The job that made the cell's engine, which for a reused engine is in another run."""
        own, engine_id = cell.build, cell.job.engine_id
        if engine_id and not (own and own.phases):
            return self._records.job(self.engine(engine_id).job_id)
        return own

    def builds(self, sides: Sequence[tuple[str, Cell]]) -> list[tuple[str, Job]]:
        return [(name, job) for name, cell in sides if (job := self.build(cell)) and job.phases]

    def explanation(self, job: Job, draw: Callable[[Explanation], str]) -> str:
        """Empty where the job cannot be explained, as after `gc`: a report is whole without it."""
        from trtq.service.explaining.sources import explain_job

        try:
            return draw(explain_job(self._store, job))
        except TrtqError:
            return ""
        except Exception as error:
            logger.warning("The report leaves out the explanation of job %s: %r", job.id[:8], error)
            return ""

    def _latencies(self, job_id: str) -> Bulk | None:
        series = self._records.samples(job_id)
        parts = [np.frombuffer(series[n], "<f4") for n in ("h2d", "compute", "d2h") if n in series]
        if not (parts and len(parts[0])):
            return None
        return bulk_of(np.sort(np.sum(parts, axis=0)).tolist())

    def rounds(self, cells: Sequence[Cell]) -> list[Round]:
        each = max(MOST_ROUNDS // len(cells), 1)
        return [
            Round(
                f"round {job.round}" if len(cells) == 1 else f"{cell.name} #{job.round}",
                benchmark.median_ms,
                self._latencies(job.id),
            )
            for cell in cells[:MOST_ROUNDS]
            for job, benchmark in cell.measured[:each]
        ]

    def compared_rounds(self, comparison: Comparison) -> list[Round]:
        found = []
        for name, side in (("baseline", comparison.baseline), ("candidate", comparison.candidate)):
            for index, ms in enumerate(side.rounds[:MOST_ROUNDS]):
                bulk = self._latencies(side.job_ids[index]) if side.job_ids else None
                found.append(Round(f"{name} {index + 1}", ms, bulk, name == "candidate"))
        return found

    def configuration(self, cell: Cell) -> list[tuple[str, object]]:
        """What was asked for, and what TensorRT says that it did."""
        rows = dict(_flat("", self._records.spec(cell.job.id).requested))
        if engine_id := cell.job.engine_id:
            snapshots = self.engine(engine_id).snapshots
            rows |= _flat("conversion", snapshots.get("conversion") or {})
            rows |= _flat("builder", (snapshots.get("builder") or {}).get("read_back") or {})
            rows |= _flat("layers in", (snapshots.get("engine") or {}).get("precisions") or {})
        return list(rows.items())


def _flat(prefix: str, values: Json) -> Iterator[tuple[str, object]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flat(f"{prefix} {name}".strip(), value)
        elif value != []:
            pool = prefix.endswith("memory_pools") and isinstance(value, int)
            yield f"{prefix} {name}".strip(), format_size(value) if pool else value


def page_about(store: Store, found: Target, part: str | None = None) -> tuple[str, Json]:
    """The template and its values for a job, a run, or the cell of a run that `part` names."""
    details = RunDetails(store)
    if found.job_id:
        job = noting_deleted_files(store, store.records.job(found.job_id))
        return "job.html", {"stored": details, "job": job, "cell": Cell(job.cell, [job])}
    run = details.run(found.run_id)
    entry, cells = entry_of(run.kind), by_cell(run.jobs)
    decision = read_decision(run.decision) if run.decision else None
    ruling = history = None
    if isinstance(decision, Unreadable):
        ruling, decision = (decision.headline, decision.reason), None
    elif part is not None:
        ruling, decision, history = entry.about_cell(run, decision, part)
        if not (ruling or decision or part in cells):
            raise NotFound(f"run {run.id[:8]} has no cell '{part}'.", "open the whole run")
    shown = [name for name in cells if part in (None, name)]
    return f"{decision.kind if decision else 'run'}.html", {
        "stored": details,
        "run": run,
        "part": part,
        "cells": [Cell(name, cells[name], entry.screening_rounds) for name in shown],
        "live": run.status in LIVE,
        "notes": notes_on(store, run),
        "decision": decision,
        "ruling": ruling,
        "history": history,
    }
