"""Reads the matrix's entries, which `entries.py` defines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select, text

from trtq.shared.text import printable
from trtq.storage.database import AnyRow, Queries
from trtq.storage.entries import AFTER_MODEL
from trtq.storage.overview import FOUND_WRONG_BY, JOBS, RUNS

MOST_ENTRIES = 300
_FACTS = JOBS.c[
    "seq", "id", "run_id", "cell", "round", "model", "precision", "median_ms", "verified",
    "finished_at", "entry", "entry_facts",
]  # fmt: skip

Rounds = list[AnyRow]
"""Those of one entry in one cell of one run."""


@dataclass(frozen=True)
class MatrixPage:
    entries: list[Rounds]
    """Of each entry's newest run."""
    next_model: str | None


class Matrix(Queries):
    def newest(self, model: str | None = None, start: str = "") -> MatrixPage:
        """One model's entries, or those of as many whole models from `start` on as fit a page."""
        low = printable(model or start) + AFTER_MODEL
        below = "AND entry < :high" if model else ""
        # Steps from one key of the index to the next, past all the jobs that share it.
        walk = f"""
            WITH RECURSIVE walk(place) AS (
                SELECT (SELECT min(entry) FROM jobs WHERE entry > :low {below}) UNION ALL
                SELECT (SELECT min(entry) FROM jobs WHERE entry > place {below})
                FROM walk WHERE place IS NOT NULL)
            SELECT (SELECT seq FROM jobs WHERE entry BETWEEN place AND place
                ORDER BY entry DESC, seq DESC LIMIT 1)
            FROM walk WHERE place IS NOT NULL LIMIT {MOST_ENTRIES + 1}"""
        seqs = [seq for (seq,) in self._rows(text(walk).params(low=low, high=low[:-1] + " "))]
        runs = select(JOBS.c.run_id).where(JOBS.c.seq.in_(seqs)).correlate(None)
        by_job = {row.seq: cell for cell in self._cells(runs) for row in cell}
        entries = [by_job[seq] for seq in seqs if seq in by_job]
        if len(entries) <= MOST_ENTRIES:
            return MatrixPage(entries, None)
        cut = entries[-1][0].model
        whole = [entry for entry in entries if entry[0].model != cut]
        # A model that fills a page alone is cut short, and the next page starts after it.
        return (
            MatrixPage(whole, cut) if whole else MatrixPage(entries, None if model else cut + " ")
        )

    def entered(self, job_ids: Sequence[str]) -> AnyRow | None:
        """The first of these jobs that is in an entry, and so has a history."""
        rows = self._rows(select(*_FACTS).where(JOBS.c.id.in_(job_ids)))
        return min((row for row in rows if row.entry), key=lambda row: row.seq, default=None)

    def history(self, entry: str, jobs: int) -> list[Rounds]:
        """The runs of an entry's newest `jobs`, each with all its rounds, the oldest first."""
        # As a range, since for an equality PostgreSQL may walk back through all jobs instead.
        newest = select(JOBS.c.run_id).where(JOBS.c.entry >= entry, JOBS.c.entry <= entry)
        newest = newest.order_by(JOBS.c.entry.desc(), JOBS.c.seq.desc()).limit(jobs)
        cells = self._cells({job.run_id for job in self._rows(newest)})
        return [cell for cell in cells if cell[0].entry == entry]

    def _cells(self, runs: Any) -> list[Rounds]:
        columns = *_FACTS, RUNS.c.kind.label("run_kind"), RUNS.c.commit_sha, FOUND_WRONG_BY
        rows = self._rows(select(*columns).join(RUNS).where(JOBS.c.run_id.in_(runs)))
        cells = defaultdict(list)
        for row in sorted(rows, key=lambda row: row.seq):
            if row.entry:
                cells[row.entry, row.run_id, row.cell].append(row)
        return list(cells.values())
