"""Chooses the rows, columns and format of an export."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TextIO

from trtq.service.exports.formats import FORMATS, write_table
from trtq.service.planning.checks import refuse_unknown
from trtq.shared.errors import BadInput
from trtq.shared.files import replacing
from trtq.shared.text import redact
from trtq.shared.units import parse_seconds
from trtq.shared.values import Json
from trtq.storage.filters import EXPORT_FILTERS, job_conditions
from trtq.storage.store import Store
from trtq.storage.views import VIEWS, read_view

# A Markdown table is for reading, so it has fewer columns unless they are asked for.
_BRIEF = {
    "jobs": "job_id label model cell kind status toolchain precision shapes gpu median_ms p99_ms "
    "throughput_qps verified found_wrong_by",
    "layers": "job_id model toolchain layer median_ms",
    "outputs": "job_id model toolchain precision output passed max_abs_error relative_error",
    "metrics": "job_id model cell toolchain precision metric value outputs requirement passed",
}
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".md": "markdown"}


def _moment(given: str | datetime | None, store: Store) -> float | None:
    if not isinstance(given, str):
        return given.timestamp() if given else None
    try:
        return datetime.fromisoformat(given).timestamp()
    except (ValueError, OverflowError):
        pass
    try:
        return store.database.time() - parse_seconds(given, bare_unit="")
    except ValueError:
        raise BadInput(
            f"'{given}' is neither a date nor an age.", "a date such as 2026-03-01, or 7d"
        ) from None


def select_rows(
    store: Store,
    id: str | None,
    table: str,
    since: str | datetime | None,
    until: str | datetime | None,
    filters: Mapping[str, str | None],
) -> Iterator[Json]:
    """Refuses a wrong request at once, and reads the rows only as they are taken."""
    refuse_unknown(table, _BRIEF, "table")
    for name in filters:
        refuse_unknown(name, EXPORT_FILTERS, "filter")
    equal = dict(filters)
    if id is not None:
        found = store.records.find(id)
        equal |= {"id": found.job_id} if found.job_id else {"run_id": found.run_id}
    conditions = list(job_conditions(equal, _moment(since, store), _moment(until, store)))
    rows = read_view(store.database, f"trtq_{table}", conditions)
    return ({k: redact(v) if isinstance(v, str) else v for k, v in row.items()} for row in rows)


def choose_columns(table: str, format: str, columns: Sequence[str] | None) -> Sequence[str]:
    available = VIEWS[f"trtq_{table}"][1:]
    for name in columns or ():
        refuse_unknown(name, available, "column")
    return columns or (_BRIEF[table].split() if format == "markdown" else available)


def write_rows(
    rows: Iterator[Json],
    table: str,
    output: Path | TextIO,
    format: str | None,
    columns: Sequence[str] | None,
) -> int:
    suffix = output.suffix.lower() if isinstance(output, Path) else ""
    format = format or _SUFFIXES.get(suffix, "csv")
    refuse_unknown(format, FORMATS, "format")
    columns = choose_columns(table, format, columns)
    if not isinstance(output, Path):
        return write_table(output, format, columns, rows)
    with replacing(output) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        return write_table(file, format, columns, rows)
