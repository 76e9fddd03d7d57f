"""The model × GPU × version matrix."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trtq.service.decisions.registry import entry_of
from trtq.shared.stats.headline import TimedRound, level_of, standing
from trtq.shared.values import Json
from trtq.storage.matrix import EntryFacts, Rounds
from trtq.storage.overview import AnyRow


@dataclass(frozen=True)
class Entry:
    """What one cell of one run measured for an entry."""

    rows: Rounds

    @property
    def last(self) -> AnyRow:
        return self.rows[-1]

    @cached_property
    def _standing(self) -> list[tuple[AnyRow, EntryFacts]]:
        with_facts = [(row, EntryFacts.model_validate(row.entry_facts)) for row in self.rows]
        timed = [
            TimedRound(row.id, row.round, row.verified is not False and not facts.disturbed)
            for row, facts in with_facts
            if row.median_ms
        ]
        chosen = standing(timed, entry_of(self.last.run_kind).screening_rounds)
        return [(row, facts) for row, facts in with_facts if row.id in chosen]

    @cached_property
    def facts(self) -> EntryFacts:
        return EntryFacts.model_validate(self.last.entry_facts)

    @property
    def wrong(self) -> bool:
        """A round's own check stands for its figure. With none, any check of its engine does."""
        return any(
            row.verified is False or (row.found_wrong_by and not row.verified) for row in self.rows
        )

    @property
    def found_wrong_by(self) -> str | None:
        return next((row.found_wrong_by for row in self.rows if row.found_wrong_by), None)

    @property
    def verified(self) -> bool:
        return all(row.verified for row in self.rows) and not self.found_wrong_by

    @property
    def disturbed(self) -> str | None:
        """Only if every round was, since otherwise the others give the figure."""
        return next((facts.disturbed for _, facts in self._standing), None)

    @property
    def rounds(self) -> tuple[float, ...]:
        return () if self.wrong else tuple(row.median_ms for row, _ in self._standing)

    @property
    def ms(self) -> float | None:
        return level_of(self.rounds) if self.rounds else None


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
    versions = defaultdict(list)
    for device, version in columns:
        versions[device].append(version)
    ordered = sorted(rows, key=lambda key: list(map(_natural, key)))
    return {
        "rows": [MatrixRow(*key, rows[key]) for key in ordered],
        "columns": columns,
        "versions": versions,
    }
