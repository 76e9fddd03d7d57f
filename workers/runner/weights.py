"""Puts named weights into a model, so that they take the same path as a whole new model."""

from pathlib import Path

from trtq.shared.formats.arrays import Array, read_arrays
from trtq.shared.model.protocol import PATCHED
from trtq.workers.runner.work import Work


def named_weights(work: Work) -> dict[str, Array]:
    [name] = work.spec.files_in("weights/")
    return read_arrays(work.folder / name)


def patch_model(work: Work) -> Path:
    """Returns the path of the model with those weights. The client has checked names and shapes."""
    from trtq.graph import files
    from trtq.graph.tensors import replace_named

    assert work.spec.model
    model = files.load(work.folder / work.spec.model.entry)
    replace_named(model, named_weights(work))
    files.save(model, work.folder / PATCHED)
    return work.folder / PATCHED
