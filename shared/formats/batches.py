"""A data set's batches: in the user's files, and packed into the one file that is stored.

A pack is a row of records, so that it is written and read one batch at a time. A record is a line
of JSON with the batch's name and size, and then the batch as .safetensors.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from trtq.shared.errors import BadInput
from trtq.shared.files import readable, trying_to
from trtq.shared.formats.arrays import Array, encode_arrays, read_arrays, with_true_names
from trtq.shared.formats.polygraphy import read_json_batches

_ARRAY_SUFFIXES = (".npz", ".npy", ".safetensors")


class Batch(NamedTuple):
    name: str
    """Where it came from, for messages."""
    arrays: Mapping[str, Array]


class FolderListing(NamedTuple):
    batches: list[str]
    others: list[str]
    """What else the folder holds, hidden files aside."""


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts batch2 before batch10, whatever the letters' case."""
    parts = re.split(r"([0-9]+)", Path(name).stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def list_batches(folder: Path, labels: Path | None = None) -> FolderListing:
    """JSON files are batches only where there are no array files, beside which they are notes."""
    with trying_to(f"read the folder '{folder}'"):
        names = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    if labels and labels.name in names and _same(folder / labels.name, labels):
        names.remove(labels.name)
    batches = [name for name in names if name.lower().endswith(_ARRAY_SUFFIXES)]
    batches = batches or [name for name in names if is_json(name)]
    return FolderListing(sorted(batches, key=natural_order), sorted(set(names).difference(batches)))


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def is_json(name: str) -> bool:
    return name.lower().endswith(".json")


def read_batches(path: Path) -> Iterator[Batch]:
    """One batch from an array file, and one or more from Polygraphy's JSON."""
    readable(path, "inputs file")
    if not is_json(path.name):
        yield Batch(path.name, read_arrays(path))
        return
    try:
        for number, arrays in enumerate(read_json_batches(path), 1):
            yield Batch(path.name if number == 1 else f"{path.name}, batch {number}", arrays)
    except (ValueError, MemoryError) as error:
        raise BadInput(
            f"cannot read '{path}' as Polygraphy's inputs: {str(error) or 'memory ran out'}.",
            "save NumPy arrays with polygraphy run --save-inputs, or numpy.savez(FILE, NAME=ARRAY)",
        ) from None


def write_pack(path: Path, batches: Iterable[Batch]) -> None:
    with path.open("wb") as file:
        for name, arrays in batches:
            data = encode_arrays(arrays)
            file.write(json.dumps({"name": name, "bytes": len(data)}).encode() + b"\n")
            file.write(data)


def count_batches(path: Path) -> int:
    count = 0
    with path.open("rb") as file:
        while line := file.readline():
            file.seek(json.loads(line)["bytes"], os.SEEK_CUR)
            count += 1
    return count


def read_pack(path: Path) -> Iterator[Batch]:
    from safetensors.numpy import load

    with path.open("rb") as file:
        while line := file.readline():
            record = json.loads(line)
            yield Batch(record["name"], with_true_names(load(file.read(record["bytes"]))))
