"""Makes inputs constants, for --fix. All that follows sees a model that was exported so."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile

from trtq.service.planning.models import LocalModel, described
from trtq.shared.errors import BadInput, suggest
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.model.tensors import describe


def with_constants(local: LocalModel, fix: Mapping[str, str]) -> LocalModel:
    """An input that has an initializer is a weight. Protobuf merges what is appended to a file."""
    from onnx import GraphProto, ModelProto, numpy_helper

    from trtq.shared.formats.arrays import filled

    model, graph = local.model, GraphProto()
    inputs = {tensor.name: tensor for tensor in model.inputs}
    for name, numbers in fix.items():
        if name not in inputs:
            problem = f"--fix names '{name}', which is not an input.{suggest(name, list(inputs))}"
            raise BadInput(problem, f"one of {describe(model.inputs)}")
        # A last axis that is open takes the numbers, and any other open one has size 1.
        shape = [size if isinstance(size, int) else 1 for size in inputs[name].shape]
        if shape and not isinstance(inputs[name].shape[-1], int):
            shape[-1] = len(numbers.split("/"))
        values = filled(inputs[name], tuple(shape), numbers)
        graph.initializer.append(numpy_helper.from_array(values, name))
    file = NamedTemporaryFile(prefix="trtq-fixed-")  # noqa: SIM115
    with local.paths[model.entry].open("rb") as original:
        shutil.copyfileobj(original, file)
    file.write(ModelProto(graph=graph).SerializeToString())
    file.flush()
    outline = read_outline(path := Path(file.name), model.name)
    fixed = described(model.name, model.entry, outline)
    return LocalModel(fixed, local.paths | {model.entry: path}, outline, file)
