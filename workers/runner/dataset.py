"""A job's data set, as the pieces that run. The reference and the engine get the very same ones."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from trtq.shared.datasets.rows import Fit, Piece
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import Array, as_batch
from trtq.shared.formats.batches import Batch, count_batches, read_pack
from trtq.shared.model.specs import BATCHES_FILE
from trtq.workers.runner.work import Work

T = TypeVar("T")


def pieces(work: Work, fit: Fit, phase: str) -> Iterator[Piece]:
    """Reads the data set piece by piece, and reports its progress under `phase`."""
    path = work.folder / BATCHES_FILE

    def batches() -> Iterator[Batch]:
        # Where only TensorRT knows the inputs' types, this is the first cast that the values meet.
        casts: list[str] = []
        for index, (name, arrays) in enumerate(read_pack(path)):
            note = None if casts else casts.append
            yield Batch(name, as_batch(arrays, fit.inputs, name, note, any_rows=True))
            work.step(phase, index)
        for text in casts:
            work.note(text)

    work.begin(phase, count_batches(path))
    yield from fit.pieces(batches())
    work.end(phase)


def run_pieces(
    work: Work, fit: Fit, phase: str, run: Callable[[Mapping[str, Array]], T]
) -> Iterator[tuple[Piece, T]]:
    """Each piece, with what `run` gives for it. A failure names its batch."""
    for piece in pieces(work, fit, phase):
        try:
            yield piece, run(piece.feed)
        except JobFailure as failure:
            raise failure.where(f"in '{piece.name}'") from None
