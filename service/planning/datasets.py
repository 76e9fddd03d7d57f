"""Reads what --inputs and --labels name, one batch at a time, and stores it."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from trtq.shared.datasets.coverage import LabelKind
from trtq.shared.datasets.rows import count_rows
from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import Array, all_shapes, as_batch
from trtq.shared.formats.batches import Batch, list_batches, read_batches, write_pack
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.tensors import Tensor
from trtq.shared.text import counted, printable, quoted
from trtq.storage.artifacts import Artifacts, hash_file

_PROGRESS_SECONDS = 3
_MOST_ORIGINALS = 100


@dataclass
class DataSet:
    """What planning needs to know of the batches. Only the first is kept in memory."""

    folder: bool
    files: list[str]
    inputs: Sequence[Tensor]
    notes: list[str]
    first: Batch = field(init=False)
    several: bool = False
    rows: int = 0
    rows_by_file: dict[str, int] = field(default_factory=dict)
    shapes: dict[tuple[Shape, ...], str] = field(default_factory=dict)
    """Each set of shapes that occurs, in the order of `inputs`, and the first batch to have it."""
    beyond_fp16: dict[str, str] = field(default_factory=dict)
    """The first batch in which an input has values that FP16 cannot hold."""
    pack: str | None = None
    """The hash of all the batches, as one stored file. A lone one is packed only if need be."""
    labels: str | None = None
    """The hash of the stored labels."""
    label_kind: LabelKind | None = None
    originals: tuple[str, ...] = ()

    def each_shape(self) -> Iterator[tuple[str, dict[str, Shape]]]:
        names = [tensor.name for tensor in self.inputs]
        for shapes, batch in self.shapes.items():
            yield batch, dict(zip(names, shapes, strict=True))


def read_data_set(
    path: Path,
    inputs: Sequence[Tensor] | None,
    labels: Path | None,
    artifacts: Artifacts | None,
    progress: Callable[[str], None],
) -> DataSet:
    """`inputs` is None where only TensorRT knows them. Without `artifacts`, nothing is stored."""
    data = DataSet(path.is_dir(), [path.name], inputs or (), [])
    if data.folder:
        data.files, others = list_batches(path, labels)
        if not data.files:
            raise BadInput(
                f"there are no batches in '{path}'"
                + (f", only {quoted(others, 3)}." if others else "."),
                "fill the folder with .npz, .npy or .safetensors files, one batch each",
            )
        if others:
            data.notes.append(f"In '{path}', these are not read as batches: {quoted(others, 3)}.")
    batches = _surveyed(data, _each_batch(path, data, progress))
    opening = list(islice(batches, 2))
    data.first, data.several = opening[0], len(opening) > 1
    if artifacts and data.several:
        data.pack = artifacts.put_written(partial(write_pack, batches=chain(opening, batches)))
    for _ in batches:
        pass
    if artifacts and labels:
        _add_labels(data, labels, artifacts)
    # No output replaces a NumPy file anyway, and a spec must not grow with a data set.
    read = [*filter(None, [labels]), *(path / name if data.folder else path for name in data.files)]
    at_risk = [each for each in read if each.suffix.lower() not in (".npy", ".npz")]
    data.originals = tuple(map(hash_file, at_risk[:_MOST_ORIGINALS]))
    return data


def _add_labels(data: DataSet, path: Path, artifacts: Artifacts) -> None:
    from trtq.shared.formats.labels import read_labels, write_labels

    labels = read_labels(path, data.rows_by_file)
    if len(labels) != data.rows:
        raise BadInput(
            f"'{path}' holds {counted(len(labels), 'label')}, and the inputs have "
            f"{counted(data.rows, 'row')} in {counted(len(data.files), 'file')}.",
            "give one label for each row, in the order of the files",
        )
    data.labels = artifacts.put_written(partial(write_labels, labels=labels))
    data.label_kind = LabelKind.of(labels)
    if data.label_kind.largest is not None and labels.min() < 0:
        data.notes.append("Samples with a negative label are left out of top-1 and top-5 accuracy.")


def _each_batch(path: Path, data: DataSet, progress: Callable[[str], None]) -> Iterator[Batch]:
    told = time.monotonic()
    for done, name in enumerate(data.files, 1):
        before = data.rows
        yield from read_batches(path / name if data.folder else path)
        data.rows_by_file[name] = data.rows - before
        if time.monotonic() - told > _PROGRESS_SECONDS and done < len(data.files):
            progress(f"Read {done:,} of the {len(data.files):,} files in '{path}'.")
            told = time.monotonic()


def _surveyed(data: DataSet, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Checks each batch, casts it to the inputs' types, and counts it."""
    casts: list[str] = []
    for file, arrays in batches:
        name = printable(file)
        data.inputs = data.inputs or [
            Tensor(name=each or "arr_0", dtype=array.dtype.name, shape=(None,) * array.ndim)
            for each, array in arrays.items()
        ]
        batch = as_batch(arrays, data.inputs, name, casts.append, any_rows=True)
        shapes = all_shapes(batch, data.inputs)
        data.shapes.setdefault(tuple(shapes.values()), name)
        data.rows += count_rows(data.inputs, shapes)
        for each, array in batch.items():
            if each not in data.beyond_fp16 and _beyond_fp16(array):
                data.beyond_fp16[each] = name
        yield Batch(name, batch)
    data.notes += casts[:3]
    if len(casts) > 3:
        data.notes.append(f"The same happened in {counted(len(casts) - 3, 'more array')}.")


def _beyond_fp16(array: Array) -> bool:
    largest = np.finfo(np.float16).max
    return array.dtype.kind == "f" and bool(np.isfinite(array[abs(array) > largest]).any())
