"""A data set's batches: in the user's files, and packed into the one file that is stored.

A pack is a row of records, so that it is written and read one batch at a time. A record is a line
of JSON with the batch's name and size, and then the batch as .safetensors.
"""

import base64
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trtq.shared.errors import BadInput
from trtq.shared.files import readable, trying_to
from trtq.shared.formats.arrays import Array, encode_arrays, read_arrays, with_true_names
from trtq.shared.formats.npy import check_memory, read_npy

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
        for number, arrays in enumerate(_polygraphy_batches(path), 1):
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


def _polygraphy_batches(path: Path) -> Iterator[dict[str, Array]]:
    """Reads what `polygraphy run --save-inputs` writes, or raises ValueError with the reason.

    It is a list of batches, or one batch. A batch maps each input's name to an object whose `array`
    is an .npy file in base64. Nested lists of numbers are taken in that object's place too.
    """
    check_memory(2 * path.stat().st_size)  # The text and the parsed strings, side by side.
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    batches = document if isinstance(document, list) else [document]
    if not batches or not all(isinstance(batch, dict) for batch in batches):
        raise ValueError("it is not a list of objects that map the inputs' names to arrays")
    for batch in batches:
        if isinstance(kind := batch.get("polygraphy_class"), str):
            raise ValueError(f"it holds Polygraphy's {kind}, not what --save-inputs writes")
        arrays = {}
        for name, value in batch.items():
            try:
                arrays[name] = _polygraphy_array(value)
            except ValueError as error:
                raise ValueError(f"at '{name}', {error}") from None
        yield arrays


def _polygraphy_array(value: object) -> Array:
    if not isinstance(value, dict):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise ValueError("the values are not all numbers")
        return array
    if "tensor" in value:
        raise ValueError("a PyTorch tensor is stored, which only unpickling could read")
    if not isinstance(text := value.get("array"), str):
        raise ValueError("there is no array")
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        raise ValueError(
            "the array is damaged, or from a Polygraphy that wrote no base64"
        ) from None
    return read_npy(io.BytesIO(data), len(data))
