"""Writes CSV, JSON Lines and Markdown, so that text stays text in whatever opens them."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO

from trtq.shared.text import one_line, printable
from trtq.shared.values import Json

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\n]")
_MARKUP = re.compile(
    r"""
    [\\`*\[\]|~\#!$@]
    | (?<![^\W_])_ | _(?![^\W_])  # Inside a word, an underscore is text already.
    | ^[=+-]  # What would start a list, or a spreadsheet's formula.
    | :(?=//) | (?<=www)\.  # What would become a link.
    """,
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"^\d+(?=[.)]( |$))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": " ", "\t": " "})


def csv_cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA.match(value)) + printable(value)


def markdown_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return as_text(str(value))


def json_line(row: Json, columns: Sequence[str]) -> str:
    """JSON has no infinity, so an infinite error is null."""
    return json.dumps({name: None if row[name] == math.inf else row[name] for name in columns})


def _csv(out: TextIO, columns: Sequence[str], rows: Iterable[Json]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([csv_cell(row[name]) for name in columns] for row in rows)


def _jsonl(out: TextIO, columns: Sequence[str], rows: Iterable[Json]) -> None:
    out.writelines(json_line(row, columns) + "\n" for row in rows)


def _markdown(out: TextIO, columns: Sequence[str], rows: Iterable[Json]) -> None:
    out.write(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}\n")
    for row in rows:
        out.write(f"| {' | '.join(markdown_cell(row[name]) for name in columns)} |\n")


WRITERS: dict[str, Callable[[TextIO, Sequence[str], Iterable[Json]], None]] = {
    "csv": _csv,
    "jsonl": _jsonl,
    "markdown": _markdown,
}


def as_text(text: str) -> str:
    """Markdown that shows as this very text, on one line."""
    line = one_line(text.translate(_ENTITIES)).strip()
    return _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", line))
