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
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from safetensors.numpy import load

from trtq.shared.errors import BadInput
from trtq.shared.files import readable, trying_to
from trtq.shared.formats.arrays import Array, encode_arrays, read_arrays, with_true_names
from trtq.shared.formats.npy import check_memory, read_npy

ARRAY_SUFFIXES = (".npz", ".npy", ".safetensors")


class Batch(NamedTuple):
    name: str
    """Where it came from, for messages."""
    arrays: Mapping[str, Array]


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts batch2 before batch10, whatever the letters' case."""
    parts = re.split(r"([0-9]+)", Path(name).stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def list_batches(folder: Path, labels: Path | None = None) -> tuple[list[str], list[str]]:
    """The names of a folder's batches, and of what else it holds, labels and hidden files aside.

    JSON files are batches only where there are no array files, beside which they are notes.
    """
    with trying_to(f"read the folder '{folder}'"):
        names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    with suppress(OSError):  # Missing labels get their own error later.
        if labels and labels.samefile(folder / labels.name):
            names.discard(labels.name)
    batches = {name for name in names if name.lower().endswith(ARRAY_SUFFIXES)}
    batches = batches or {name for name in names if name.lower().endswith(".json")}
    return sorted(batches, key=natural_order), sorted(names - batches)


def read_batches(path: Path) -> Iterator[Batch]:
    """One batch from an array file, and one or more from Polygraphy's JSON."""
    readable(path, "inputs file")
    if path.suffix.lower() != ".json":
        yield Batch(path.name, read_arrays(path))
        return
    try:
        check_memory(2 * path.stat().st_size)  # The text and the parsed strings, side by side.
        document = json.loads(path.read_bytes())
        batches = document if isinstance(document, list) and document else [document]
        for number, batch in enumerate(batches, 1):
            name = path.name if number == 1 else f"{path.name}, batch {number}"
            yield Batch(name, _polygraphy_arrays(batch))
    except (ValueError, RecursionError, MemoryError) as error:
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
    with path.open("rb") as file:
        while line := file.readline():
            record = json.loads(line)
            yield Batch(record["name"], with_true_names(load(file.read(record["bytes"]))))


def _polygraphy_arrays(batch: object) -> dict[str, Array]:
    """A batch maps each input's name to an object whose `array` is an .npy file in base64."""
    if not isinstance(batch, dict) or isinstance(batch.get("polygraphy_class"), str):
        raise ValueError("it is not what --save-inputs writes, which maps names to arrays")
    arrays = {}
    for name, value in batch.items():
        try:
            if not isinstance(value, dict) or not isinstance(value.get("array"), str):
                raise ValueError("there is no NumPy array; a PyTorch tensor would need unpickling")
            data = base64.b64decode(value["array"], validate=True)
            arrays[name] = read_npy(io.BytesIO(data), len(data))
        except ValueError as error:
            raise ValueError(f"at '{name}', {error}") from None
    return arrays
