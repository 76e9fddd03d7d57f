"""The history of an entry of the matrix, and that of a suite's cell."""

from collections import defaultdict
from datetime import UTC, datetime
from itertools import pairwise

from trtq.service.suites import history
from trtq.shared.errors import NotFound
from trtq.shared.model.suites import History, HistoryPoint
from trtq.shared.stats.interval import estimate
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import spread_of
from trtq.shared.text import counted, printable
from trtq.shared.values import Json
from trtq.storage.baselines import Baselines
from trtq.storage.matrix import EntryFacts, Matrix
from trtq.web.matrix import Entry

_HISTORY_JOBS = 150
_HISTORY_RUNS = 30


def entry_history(matrix: Matrix, job_id: str) -> Json:
    """The newest runs that were built and measured as this job was."""
    if not (row := matrix.entered([job_id])):
        raise NotFound(f"{job_id[:8]} has no measurement, so no history.", "choose from the matrix")
    facts, by_run = EntryFacts.model_validate(row.entry_facts), defaultdict(list)
    for entry in map(Entry, matrix.history(row.entry, _HISTORY_JOBS)):
        by_run[entry.last.run_id].append(entry)

    def likeness(entry: Entry) -> tuple[bool, bool, int]:
        same_model = entry.facts.model_hash == facts.model_hash
        return same_model, entry.last.cell == row.cell, entry.last.seq

    # A run may hold several, as a comparison of two files of one name does. They are never mixed.
    chosen = [max(entries, key=likeness) for entries in by_run.values()]
    shown = [each for each in chosen if each.wrong or (each.ms and not each.disturbed)]
    left_out = {
        "as another variant of the same run": sum(map(len, by_run.values())) - len(chosen),
        "as throttled or sharing the GPU": len(chosen) - len(shown),
    }
    shown = shown[-_HISTORY_RUNS:]
    found = History(suite="", cell=row.model, points=tuple(_point(each, shown) for each in shown))
    return {
        "history": history.with_trend(found),
        "about": [row.precision, facts.shapes, facts.setup, facts.device, facts.version],
        "notes": [f"Left out, {why}: {counted(n, 'result')}." for why, n in left_out.items() if n],
        "new_models": {
            after.last.run_id
            for before, after in pairwise(shown)
            if before.facts.model_hash != after.facts.model_hash
        },
    }


def _point(entry: Entry, everyone: list[Entry]) -> HistoryPoint:
    interval = None
    if entry.rounds:
        # A few rounds say little of their spread, so each run borrows that of the others.
        others = spread_of([each.rounds for each in everyone if each.rounds and each is not entry])
        interval = estimate(entry.rounds, Policy(spread=others))[1:]
    return HistoryPoint(
        suite="",
        cell=entry.last.cell,
        run_id=entry.last.run_id,
        at=datetime.fromtimestamp(entry.last.finished_at, UTC),
        verdict="broken" if entry.wrong else "new",
        rounds=entry.rounds,
        ms=entry.ms,
        interval_ms=interval,
        toolchain=entry.facts.version,
        commit=entry.last.commit_sha,
    )


def suite_history(baselines: Baselines, suite: str, cell: str) -> Json:
    """The newest runs of a suite's cell, whichever toolchain each had."""
    suite, cell = printable(suite), printable(cell)
    found = history.suite_history(baselines, suite, cell, _HISTORY_RUNS)
    if not found.points:
        raise NotFound(f"suite '{suite}' has no history of '{cell}'.", "open a run of the suite")
    return {"history": found, "about": [f"suite {suite}"], "notes": [], "new_models": set()}
