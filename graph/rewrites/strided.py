"""Turns the stride of a convolution into channels: each block of stride × stride pixels becomes one.

A kernel that is padded to whole blocks then moves by one block at a time, and sums the same terms.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from trtq.graph.building import Builder, operands, size_of
from trtq.graph.nodes import constant_of, op_of
from trtq.graph.tensors import computed
from trtq.shared.formats.arrays import Array
from trtq.shared.model.rewrites import FEW_CHANNELS

_ALIGNMENT = 8
"""Tensor cores take 16-bit channels in groups of this many."""


class StridedConv(NamedTuple):
    node: ir.Node
    weight: ir.TensorProtocol
    stride: int
    dilations: tuple[int, ...]
    pads: tuple[int, ...]

    @property
    def bias(self) -> list[ir.Value]:
        return operands(self.node)[2:]

    @property
    def reach(self) -> list[int]:
        """The pixels that the kernel spans, down and across."""
        sizes = self.weight.shape.numpy()[2:]
        return [(size - 1) * step + 1 for size, step in zip(sizes, self.dilations, strict=True)]

    @property
    def blocks(self) -> list[int]:
        """The blocks that it spans."""
        return [-(-pixels // self.stride) for pixels in self.reach]

    @property
    def _added_channels(self) -> int:
        own = self.weight.shape.numpy()[1]
        return next(n for n in range(_ALIGNMENT) if (own + n) * self.stride**2 % _ALIGNMENT == 0)

    def input_in_blocks(self, new: Builder) -> ir.Value:
        """Padded or cropped to end with the last block that the kernel reaches."""
        image, (top, left, *_) = operands(self.node)[0], self.pads
        sizes = [size_of(image, axis) for axis in (2, 3)]
        rest = np.add(self.pads[:2], self.pads[2:]) - self.reach
        ends = np.add(self.pads[2:], np.multiply(self.blocks, self.stride)) - self.reach
        starts = [0, 0, top, left, 0, self._added_channels]
        if None in sizes:
            own = new("Slice", new("Shape", image), [2], [4])
            spare = new("Mod", new("Add", own, rest.tolist()), [self.stride])
            image = new(
                "Pad", image, new("Concat", starts, new("Sub", ends.tolist(), spare), axis=0)
            )
        elif any(pads := [*starts, *(ends - (np.array(sizes) + rest) % self.stride).tolist()]):
            image = new("Pad", image, pads)
        return new("SpaceToDepth", image, blocksize=self.stride)

    def weight_in_blocks(self) -> ir.TensorProtocol:
        """Its channels are in SpaceToDepth's order: row in the block, column, old channel."""
        filters, channels = self.weight.shape.numpy()[:2]
        stride, (down, across), wider = self.stride, self.blocks, channels + self._added_channels
        shape = filters, stride * stride * wider, down, across

        def rearrange(weight: Array) -> Array:
            padded = np.zeros((filters, wider, down * stride, across * stride), weight.dtype)
            rows, columns = map(slice, (0, 0), self.reach, self.dilations)
            padded[:, :channels, rows, columns] = weight
            split = padded.reshape(filters, wider, down, stride, across, stride)
            return split.transpose(0, 3, 5, 1, 2, 4).reshape(shape)

        return computed(self.weight, rearrange, self.weight.dtype, shape)


def over_few_channels(graph: ir.Graph) -> Iterator[StridedConv]:
    """The strided convolutions of images that TensorRT has only slow kernels for."""
    for node in list(graph):
        weight = constant_of(operands(node)[1]) if op_of(node) == "Conv" else None
        if weight is None or len(weight.shape) != 4 or weight.shape.numpy()[1] > FEW_CHANNELS:
            continue
        given = node.attributes
        down, across = given.get_ints("strides", (1, 1))
        if down != across or down == 1 or given.get_int("group", 1) != 1:
            continue
        dilations = tuple(given.get_ints("dilations", (1, 1)))
        conv = StridedConv(node, weight, down, dilations, tuple(given.get_ints("pads", (0,) * 4)))
        if (pads := _pads(conv, given.get_string("auto_pad", "NOTSET"))) is not None:
            yield conv._replace(pads=pads)


def _pads(conv: StridedConv, mode: str) -> tuple[int, ...] | None:
    """None where they depend on a size that varies, or are negative, on which runtimes differ."""
    if not mode.startswith("SAME"):
        return conv.pads
    sizes = [size_of(operands(conv.node)[0], axis) for axis in (2, 3)]
    if None in sizes:
        return None
    totals = np.subtract(conv.reach, (np.array(sizes) - 1) % conv.stride + 1)
    if totals.min() < 0:
        return None
    starts = (totals + (mode == "SAME_LOWER")) // 2
    return *starts.tolist(), *(totals - starts).tolist()
