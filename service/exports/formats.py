"""Writes CSV, JSON Lines and Markdown, so that text stays text in whatever opens them."""

import csv
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

from trtq.shared.text import one_line, printable
from trtq.shared.values import Json

FORMATS = ("csv", "jsonl", "markdown")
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


def write_table(out: TextIO, format: str, columns: Sequence[str], rows: Iterable[Json]) -> int:
    """Returns the number of rows."""
    writer, written = csv.writer(out, lineterminator="\n"), 0
    if format == "csv":
        writer.writerow(columns)
    elif format == "markdown":
        out.write(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}\n")
    for row in rows:
        if format == "csv":
            writer.writerow(csv_cell(row[name]) for name in columns)
        elif format == "markdown":
            out.write(f"| {' | '.join(markdown_cell(row[name]) for name in columns)} |\n")
        else:
            out.write(json_line(row, columns) + "\n")
        written += 1
    return written


def as_text(text: str) -> str:
    """Markdown that shows as this very text, on one line."""
    line = one_line(text.translate(_ENTITIES)).strip()
    return _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", line))
