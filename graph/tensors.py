"""A model's tensors. A large one is read or computed when it is wanted, and then let go."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from trtq.graph.nodes import all_graphs, constant_of, set_constant
from trtq.shared.formats.arrays import Array

SMALL = 1024
"""Tensors of up to this many values are held in memory, and ONNX's shape inference can read them."""
_WITH_TENSORS = ir.AttributeType.TENSOR, ir.AttributeType.TENSORS


def is_large(tensor: ir.TensorProtocol) -> bool:
    return tensor.size > SMALL and tensor.dtype is not ir.DataType.STRING


def mapped(tensor: ir.ExternalTensor, folder: Path) -> ir.TensorProtocol:
    """onnx-ir's own mapping holds a descriptor and the pages of every tensor that was ever read."""
    path, offset, size = folder / tensor.location, tensor.offset or 0, tensor.nbytes

    def read() -> ir.TensorProtocol:
        data: Array
        if is_large(tensor):
            data = np.asarray(np.memmap(path, np.uint8, "r", offset, (size,)))
        else:
            data = np.fromfile(path, np.uint8, size, offset=offset)
        if tensor.dtype.bitwidth < 8:
            return ir.PackedTensor(data, tensor.dtype, shape=tensor.shape)
        return ir.Tensor(data.view(tensor.dtype.numpy()).reshape(tensor.shape.numpy()))

    result = ir.LazyTensor(read, tensor.dtype, tensor.shape) if is_large(tensor) else read()
    result.name = tensor.name
    return result


def tensor_of(values: Array) -> ir.TensorProtocol:
    if values.dtype.kind not in "OSU":
        return ir.Tensor(values)
    texts = [text.encode() if isinstance(text, str) else text for text in values.flat]
    return ir.StringTensor(texts, shape=ir.Shape(values.shape))


def computed(
    source: ir.TensorProtocol,
    compute: Callable[[Array], Array],
    dtype: ir.DataType,
    shape: Sequence[int] | None = None,
) -> ir.TensorProtocol:
    """`compute` gives `dtype` and `shape`, by default the source's. It may be called many times."""

    def read() -> ir.TensorProtocol:
        return tensor_of(compute(source.numpy()))

    lazy = ir.LazyTensor(read, dtype, ir.Shape(shape or source.shape.numpy()))
    return lazy if is_large(lazy) else read()


class Holder(NamedTuple):
    """A place in a model that holds a tensor."""

    tensor: ir.TensorProtocol
    put: Callable[[ir.TensorProtocol], None]


def holders_in(model: ir.Model) -> Iterator[Holder]:
    """Those of initializers and of attributes."""
    graphs = all_graphs(model)
    for value in (value for graph in graphs for value in graph.initializers.values()):
        if value.const_value is not None:
            yield Holder(value.const_value, partial(setattr, value, "const_value"))
    owners: list[ir.Node | ir.Function] = [*chain(*graphs), *model.functions.values()]
    for owner in owners:
        for each in owner.attributes.data.values():
            if each.type in _WITH_TENSORS and each.value is not None:
                tensors = each.value if each.type is ir.AttributeType.TENSORS else [each.value]
                for at, tensor in enumerate(tensors):
                    yield Holder(tensor, partial(_put, owner, each.name, at))


def _put(owner: ir.Node | ir.Function, name: str, at: int, tensor: ir.TensorProtocol) -> None:
    if (old := owner.attributes[name]).type is ir.AttributeType.TENSOR:
        owner.attributes.add(ir.AttrTensor(name, tensor))
    else:
        owner.attributes.add(ir.AttrTensors(name, [*old.value[:at], tensor, *old.value[at + 1 :]]))


def replace_named(model: ir.Model, weights: Mapping[str, Array]) -> None:
    """Gives constants other values, in the types that they have."""
    values = ir.convenience.create_value_mapping(model.graph)
    for name, array in weights.items():
        old = constant_of(values[name])
        assert old is not None
        set_constant(values[name], ir.Tensor(array.astype(old.dtype.numpy())))
