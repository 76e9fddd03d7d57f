"""Reads the files that `trtexec --exportTimes` writes. One file is one round."""

import json
from fnmatch import fnmatch
from pathlib import Path
from statistics import median
from typing import Annotated, NamedTuple

from pydantic import AliasChoices, Field, TypeAdapter, ValidationError

from trtq.shared.errors import BadInput
from trtq.shared.files import trying_to
from trtq.shared.values import Value

_Time = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]


class _Query(Value):
    compute: _Time = Field(validation_alias="computeMs")
    # Older versions call the copies "in" and "out".
    h2d: _Time | None = Field(None, validation_alias=AliasChoices("h2dMs", "inMs"))
    d2h: _Time | None = Field(None, validation_alias=AliasChoices("d2hMs", "outMs"))


class TrtexecRound(NamedTuple):
    compute_ms: tuple[float, ...]
    timed_copies: bool | None = None
    """None if the file does not tell."""

    @property
    def median_ms(self) -> float:
        """The median compute time as trtexec prints it: the mean of the middle two, if even."""
        return median(self.compute_ms)


def read_folder(path: Path) -> list[TrtexecRound]:
    """Reads every `.json` file in a folder, in name order, or the one file that `path` names."""
    with trying_to(f"read '{path}'"):
        files = [path]
        if path.is_dir():
            files = sorted(f for f in path.iterdir() if fnmatch(f.name.lower(), "[!.]*.json"))
        if not files:
            raise BadInput(
                f"{path} holds no .json files.", "put one trtexec --exportTimes file a round in it."
            )
        return [parse_times(file.read_bytes(), str(file)) for file in files]


def parse_times(data: bytes, name: str = "the file") -> TrtexecRound:
    try:
        queries = TypeAdapter(list[_Query]).validate_python(json.loads(data))
        problem = "it holds no queries"
    except ValidationError as invalid:
        first = invalid.errors()[0]
        place = "".join(f"[{part!r}]" for part in first["loc"])
        queries, problem = [], f"at queries{place}: {first['msg'].lower()}"
    except (ValueError, RecursionError) as error:
        queries, problem = [], f"it is not valid JSON, or is cut short ({error})"
    if not queries:
        raise BadInput(
            f"cannot read times from {name}: {problem}.", "write it with trtexec --exportTimes=FILE"
        )
    copies = [ms for query in queries for ms in (query.h2d, query.d2h) if ms is not None]
    return TrtexecRound(tuple(query.compute for query in queries), any(copies) if copies else None)
