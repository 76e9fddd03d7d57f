"""The model × GPU × version matrix."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from trtq.service.decisions.registry import entry_of
from trtq.shared.stats.headline import TimedRound, level_of, standing
from trtq.shared.values import Json
from trtq.storage.matrix import EntryFacts, Rounds


class Entry:
    """What one cell of one run measured for an entry."""

    def __init__(self, rows: Rounds) -> None:
        self.rows, self.last = rows, rows[-1]
        self.facts = EntryFacts.model_validate(self.last.entry_facts)
        self.found_wrong_by = next((row.found_wrong_by for row in rows if row.found_wrong_by), None)
        self.verified = all(row.verified for row in rows) and not self.found_wrong_by
        # A round's own check stands for its figure. With none, any check of its engine does.
        self.wrong = any(r.verified is False or (r.found_wrong_by and not r.verified) for r in rows)
        counted = _rounds_that_count(rows)
        # A disturbed round counts only if all were disturbed, so the first speaks for them all.
        self.disturbed = counted[0].entry_facts.get("disturbed") if counted else None
        self.rounds: tuple[float, ...] = () if self.wrong else tuple(r.median_ms for r in counted)
        self.ms = level_of(self.rounds) if self.rounds else None


def _rounds_that_count(rows: Rounds) -> Rounds:
    timed = [
        TimedRound(
            row.id, row.round, not (row.verified is False or row.entry_facts.get("disturbed"))
        )
        for row in rows
        if row.median_ms
    ]
    chosen = standing(timed, entry_of(rows[-1].run_kind).screening_rounds)
    return [row for row in rows if row.id in chosen]


class MatrixRow(NamedTuple):
    model: str
    precision: str
    shapes: str
    setup: str
    entries: dict[tuple[str, str], Entry]

    @property
    def model_hash(self) -> str | None:
        """That of the newest run. Another file of the same name is another model."""
        return max(self.entries.values(), key=lambda each: each.last.seq).facts.model_hash

    @property
    def fastest(self) -> Entry | None:
        """Among two or more verified and undisturbed results of one model."""
        newest = self.model_hash
        rivals = [
            each
            for each in self.entries.values()
            if each.ms and each.verified and not each.disturbed and each.facts.model_hash == newest
        ]
        return min(rivals, key=lambda each: each.ms or 0) if len(rivals) > 1 else None


def _natural(text: str) -> list[str]:
    """Sorts 10.8 before 10.16."""
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def pivot(newest: Sequence[Rounds], gpu: str | None, precision: str | None) -> Json:
    rows: dict[tuple[str, str, str, str], dict[tuple[str, str], Entry]] = defaultdict(dict)
    for entry in map(Entry, newest):
        last, facts = entry.last, entry.facts
        if gpu in (None, facts.device) and precision in (None, last.precision):
            row = rows[last.model, last.precision, facts.shapes, facts.setup]
            row[facts.device, facts.version] = entry
    columns = sorted(
        {column for row in rows.values() for column in row},
        key=lambda column: (column[0] == "CPU", *map(_natural, column)),
    )
    ordered = sorted(rows, key=lambda key: list(map(_natural, key)))
    return {
        "rows": [MatrixRow(*key, rows[key]) for key in ordered],
        "columns": columns,
        "columns_of": Counter(device for device, _ in columns),
    }
