"""Outputs that stay on the GPU. Their memory is used again once nothing refers to them."""

from collections.abc import Mapping
from typing import Any

from trtq.runtime import cuda
from trtq.runtime.cuda import driver
from trtq.runtime.dlpack import ON_THE_GPU, DeviceView, capsule_of
from trtq.runtime.execution import Buffer, read_device
from trtq.shared.formats.arrays import Array, unpack

_MOST_IDLE = 4


class _Block:
    def __init__(self, size: int) -> None:
        self.size, self.address = size, 0
        self.address = cuda.device_memory(size)

    def __del__(self) -> None:
        if self.address and driver:  # Modules are emptied when Python ends.
            driver.cuMemFree(self.address)


class GpuArray:
    """Give it to `torch.from_dlpack`, to another library's like, or to an engine."""

    def __init__(self, buffer: Buffer, block: _Block, idle: list[_Block]) -> None:
        self.shape, self.dtype, self.address = buffer.shape, buffer.dtype, block.address
        self._block, self._idle = block, idle

    def __dlpack__(self, **_: Any) -> object:
        """It needs no stream, since the call that made it has waited for the GPU."""
        return capsule_of(DeviceView(self.address, self.shape, self.dtype), self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return ON_THE_GPU

    def numpy(self) -> Array:
        """A copy on the host."""
        with cuda.InContext():
            return unpack(read_device(self.address, self._block.size, 0), self.dtype, self.shape)

    def __del__(self) -> None:
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(self._block)


class OutputPool:
    """For the outputs at one set of shapes."""

    def __init__(self, buffers: Mapping[str, Buffer]) -> None:
        self._idle = {name: (buffer, list[_Block]()) for name, buffer in buffers.items()}

    def take(self) -> dict[str, GpuArray]:
        return {
            name: GpuArray(buffer, idle.pop() if idle else _Block(buffer.host.size), idle)
            for name, (buffer, idle) in self._idle.items()
        }
