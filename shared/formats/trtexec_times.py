"""Reads the files that `trtexec --exportTimes` writes. One file is one round."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from trtq.shared.errors import BadInput
from trtq.shared.files import trying_to

_EXPORT = "write it with trtexec --exportTimes=FILE."

Times = tuple[float, ...]


@dataclass(frozen=True)
class TrtexecRound:
    """One time a query, in milliseconds. A series that the file lacks is None."""

    compute_ms: Times
    h2d_ms: Times | None = None
    d2h_ms: Times | None = None

    @property
    def median_ms(self) -> float:
        """The median compute time as trtexec prints it: the mean of the middle two, if even."""
        return median(self.compute_ms)


def read_folder(path: Path) -> list[TrtexecRound]:
    """Reads every `.json` file in a folder, in name order, or the one file that `path` names."""
    with trying_to(f"read '{path}'"):
        files = sorted(filter(_is_round, path.iterdir())) if path.is_dir() else [path]
        if not files:
            raise BadInput(
                f"{path} holds no .json files.", "put one trtexec --exportTimes file a round in it."
            )
        return [parse_times(file.read_bytes(), str(file)) for file in files]


def _is_round(file: Path) -> bool:
    return file.suffix.lower() == ".json" and not file.name.startswith(".") and file.is_file()


def parse_times(data: bytes, name: str = "the file") -> TrtexecRound:
    queries = _queries(data, name)
    compute = _series(queries, "computeMs", name)
    if compute is None:
        profile = any("averageMs" in query for query in queries)
        found = "is a layer profile (--exportProfile)" if profile else "has no 'computeMs'"
        raise BadInput(f"{name} {found}, so it gives no query times.", _EXPORT)
    return TrtexecRound(
        compute_ms=compute,
        # Older versions call the copies "in" and "out".
        h2d_ms=_series(queries, "h2dMs", name) or _series(queries, "inMs", name),
        d2h_ms=_series(queries, "d2hMs", name) or _series(queries, "outMs", name),
    )


def _queries(data: bytes, name: str) -> list[dict[str, Any]]:
    try:
        document = json.loads(data, parse_int=float)
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON, or is cut short: {error.msg} on line {error.lineno}"
        # C++ streams print these in lower case, which JSON readers refuse.
        if error.doc[error.pos :].lstrip("-").startswith(("nan", "inf")):
            problem = f"has a time that is NaN or infinite on line {error.lineno}"
        raise BadInput(
            f"{name} {problem if error.doc.strip() else 'is empty'}.", _EXPORT
        ) from error
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} is not readable as JSON text.", _EXPORT) from error
    if not isinstance(document, list) or not all(isinstance(item, dict) for item in document):
        raise BadInput(f"{name} is JSON, but not an array of timed queries.", _EXPORT)
    if not document:
        raise BadInput(f"{name} holds no queries.", "run trtexec with a longer --duration.")
    return document


def _series(queries: list[dict[str, Any]], key: str, name: str) -> Times | None:
    if not any(key in query for query in queries):
        return None
    for number, query in enumerate(queries, 1):
        if key not in query:
            raise BadInput(f"query {number} of {name} has no '{key}', unlike others.", _EXPORT)
        value = query[key]
        if not isinstance(value, float) or not 0 <= value < math.inf:
            raise BadInput(
                f"query {number} of {name} has a '{key}' of {value!r:.40}, which is not a time.",
                "measure that round again.",
            )
    return tuple(query[key] for query in queries)
