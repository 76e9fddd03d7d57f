"""The inputs and the named weights that a task runs on."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from trtq.shared.errors import BadInput
from trtq.shared.formats.arrays import (
    Array,
    check_raw_size,
    generate_batch,
    numpy_type,
    read_arrays,
    read_batch,
)
from trtq.shared.formats.grammar import Shape
from trtq.shared.model.protocol import PATCHED
from trtq.shared.model.tensors import Tensor, describe
from trtq.shared.options import Options
from trtq.workers.runner.work import Work


def make_feed(
    work: Work, inputs: Sequence[Tensor], shapes: Mapping[str, Shape]
) -> dict[str, Array]:
    options = work.options
    if options.inputs:
        return read_batch(work.folder / options.inputs, inputs, "--inputs", work.note)
    if unknown := {*options.raw_inputs, *options.input_values} - {t.name for t in inputs}:
        raise BadInput(f"'{min(unknown)}' is not an input.", f"one of {describe(inputs)}")
    feed = generate_batch(inputs, shapes, options.seed, options.input_values)
    for tensor in inputs:
        if tensor.name in options.raw_inputs and not tensor.holds_shape:
            data = (work.folder / options.raw_inputs[tensor.name]).read_bytes()
            check_raw_size(len(data), tensor, shape := shapes[tensor.name])
            feed[tensor.name] = np.frombuffer(data, numpy_type(tensor.dtype)).reshape(shape)
    return feed


def generated_inputs(options: Options, inputs: Sequence[Tensor]) -> tuple[str, ...]:
    """Those whose values trtq made up."""
    given = {*options.raw_inputs, *options.input_values}
    names = (t.name for t in inputs if t.name not in given and not t.holds_shape)
    return () if options.inputs else tuple(names)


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
