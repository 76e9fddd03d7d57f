"""A job's data set, as the pieces that run. The reference and the engine get the very same ones."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from trtq.shared.datasets.rows import Fit, Piece
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import Array, as_batch
from trtq.shared.formats.batches import Batch, count_batches, read_pack, write_pack
from trtq.shared.model.protocol import REFERENCE_BATCHES
from trtq.shared.model.specs import BATCHES_FILE
from trtq.workers.runner.work import Work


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


def write_reference(work: Work, run: Callable[[Mapping[str, Array]], Mapping[str, Array]]) -> None:
    """Packs what `run` gives for each piece, if the job has a data set."""
    model, plan = work.spec.model, work.spec.plan
    assert model and plan
    if BATCHES_FILE not in work.spec.files:
        return
    fit = Fit(model.inputs, plan.shapes, work.spec.profile)

    def outputs() -> Iterator[Batch]:
        for piece in pieces(work, fit, "Computing the reference"):
            with naming(piece):
                yield Batch(piece.name, run(piece.feed))

    write_pack(work.folder / REFERENCE_BATCHES, outputs())


@contextmanager
def naming(piece: Piece) -> Iterator[None]:
    """Says in which batch a run failed."""
    try:
        yield
    except JobFailure as failure:
        message = f"{failure.message.rstrip('.')}, in '{piece.name}'."
        raise JobFailure(failure.kind, message, failure.hint) from None
