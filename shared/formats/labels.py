"""Reads labels: an array, a list of numbers, or a table with a column headed `label`.

Nothing is guessed. A file in any other form is refused, since wrong labels give a wrong accuracy.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PureWindowsPath

import numpy as np

from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import Array, read_arrays
from trtq.shared.formats.batches import ARRAY_SUFFIXES, natural_order
from trtq.shared.formats.npy import map_npy
from trtq.shared.text import counted, quoted
from trtq.shared.units import format_size

MAX_TEXT_BYTES = 64 << 20
MAX_LINES = 2_000_000

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_LABEL = re.compile("labels?|targets?|class|classes|y", re.IGNORECASE)
_FILE, _IDS = "file", ("", "id", "index", "row")
_FORMS = (
    "give one class index for each row of the inputs: one a line, as .npy, or in a table whose "
    "first line heads them 'label'"
)

Table = dict[str, Sequence[object]]
"""Columns by their headings."""


def read_labels(path: Path, rows_by_file: Mapping[str, int]) -> Array:
    """The labels, in the order of the batch files. Whole numbers come back as integers."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            return _numbers(map_npy(path))
        if suffix in ARRAY_SUFFIXES:
            arrays = read_arrays(path)
            return _numbers(arrays[_label_key(list(arrays)) if len(arrays) != 1 else min(arrays)])
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise ValueError(f"it is over the limit for text, {format_size(MAX_TEXT_BYTES)}")
        table = _from_json(path) if suffix == ".json" else _from_text(path)
        labels = _numbers(_listed(table.pop(_label_key(list(table)))))
        return labels[_order(table, rows_by_file)]
    except (ValueError, csv.Error, RecursionError) as error:
        raise BadInput(f"cannot read labels from '{path}': {error}.", _FORMS) from None


def write_labels(path: Path, labels: Array) -> None:
    with path.open("wb") as file:
        np.save(file, labels)


def _numbers(labels: Array) -> Array:
    if labels.dtype.kind not in "biuf":
        raise ValueError("they are not all numbers")
    if not labels.ndim or not labels.size:
        raise ValueError("it holds no list of labels")
    if labels.dtype.kind == "f" and _whole(labels):
        return labels.astype(np.int64)
    return labels.view(np.uint8) if labels.dtype.kind == "b" else labels


def _whole(values: Array) -> bool:
    # In pieces, since an array on the disk may be larger than memory.
    pieces = np.array_split(values, min(len(values), values.size // 2**20 + 1))
    if not all(np.isfinite(piece).all() for piece in pieces):
        raise ValueError("some are NaN or infinite; -1 marks a sample that has no label")
    return all(((piece == np.rint(piece)) & (abs(piece) < 2**53)).all() for piece in pieces)


def _label_key(names: Sequence[str]) -> str:
    if len(found := [name for name in names if _LABEL.fullmatch(name)]) != 1:
        raise ValueError(f"it has {quoted(names) or 'nothing'}; name just one of them 'label'")
    return found[0]


def _listed(values: Sequence[object]) -> Array:
    try:
        return np.asarray([float(v) if _is_numeral(v) else v for v in values])  # type: ignore[arg-type]
    except ValueError:
        raise ValueError("its lists differ in length") from None


def _is_numeral(cell: object) -> bool:
    return isinstance(cell, str) and bool(_NUMBER.fullmatch(cell))


def _from_json(path: Path) -> Table:
    document = json.loads(path.read_bytes())
    if isinstance(document, dict) and any(map(_LABEL.fullmatch, document)):
        table: Table = {name: cells for name, cells in document.items() if isinstance(cells, list)}
        if len(set(map(len, table.values()))) != 1:
            raise ValueError("its columns must be lists of one length")
        return table
    if isinstance(document, dict):
        document = [
            {_FILE: name, "label": label}
            for name, labels in document.items()
            for label in (labels if isinstance(labels, list) else [labels])
        ]
    if not isinstance(document, list):
        raise ValueError("it holds no list of labels")
    if document and all(isinstance(row, dict) for row in document):
        return {name: [row.get(name) for row in document] for name in document[0]}
    return {"label": document}


def _from_text(path: Path) -> Table:
    # Only digits and English headings matter here, so another encoding of the rest does no harm.
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("it is not UTF-8 text; save it as UTF-8, not as UTF-16 or a workbook")
    if (count := text.strip().count("\n") + 1) > MAX_LINES:
        raise ValueError(f"it has {count:,} lines, and the limit for text is {MAX_LINES:,}")
    lines = {
        number: line.strip(" ")
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip().strip(",;") and not line.startswith("#")
    }
    if not (first := next(iter(lines.values()), "")):
        raise ValueError("it is empty")
    if len(lines) == 1 and all(map(_is_numeral, row := re.split(r"[\s,;]+", first.strip("[],; ")))):
        return {"label": row}
    separator = next((mark for mark in "\t;," if mark in first), " ")
    rows = {
        number: [cell.strip() for cell in cells]
        for number, line in lines.items()
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
    }
    headed = any(map(_LABEL.fullmatch, rows[min(rows)]))
    headings = rows.pop(min(rows)) if headed else ["label"]
    at = headings.index(_label_key(headings))
    for number, cells in rows.items():
        if len(cells) != len(headings) or not _is_numeral(cells[at]):
            wanted = "one number" if len(headings) == 1 else f"a number under '{headings[at]}'"
            raise ValueError(f"line {number} is '{lines[number]:.60}', and should have {wanted}")
    columns = [[cells[place] for cells in rows.values()] for place in range(len(headings))]
    return {name: cells for name, cells in zip(headings, columns, strict=True) if any(cells)}


def _order(columns: Table, rows_by_file: Mapping[str, int]) -> Array | slice:
    """A column that names batch files gives the order. Otherwise the rows must be in order."""
    stems = {Path(name).stem: rows for name, rows in rows_by_file.items()}

    def stem(cell: object) -> str:
        name = PureWindowsPath(str(cell))  # It takes both kinds of slash.
        return name.name if name.name in stems else name.stem

    def names_a_batch(cell: object) -> bool:
        named = isinstance(cell, str) and not _is_numeral(cell)
        return named and (str(cell).lower().endswith(ARRAY_SUFFIXES) or stem(cell) in stems)

    for heading, cells in columns.items():
        if heading.lower() == _FILE or any(map(names_a_batch, cells)):
            return _by_file([stem(cell) for cell in cells], stems)
    for heading in [name for name in columns if name.lower() in _IDS]:
        for earlier, later in pairwise(map(str, columns[heading])):
            if natural_order(later) <= natural_order(earlier):
                raise ValueError(
                    f"in its column '{heading}', {later or 'a blank'} comes after {earlier}; sort "
                    "the rows, or remove that column if they are in the inputs' order"
                )
    return slice(None)


def _by_file(named: Sequence[str], rows_by_stem: Mapping[str, int]) -> Array:
    counts = Counter(named)
    for name in {**counts, **rows_by_stem}:
        if name not in rows_by_stem:
            raise ValueError(f"it names the file '{name}', which is not among the inputs")
        if counts[name] != rows_by_stem[name]:
            found, rows = counted(counts[name], "label"), counted(rows_by_stem[name], "row")
            raise ValueError(f"it has {found} for '{name}', which holds {rows}")
    places = {name: place for place, name in enumerate(rows_by_stem)}
    return np.argsort([places[name] for name in named], kind="stable")
