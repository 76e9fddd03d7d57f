"""One execution context with its stream, buffers and CUDA graph."""

import ctypes
import math
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from trtq.runtime import cuda
from trtq.runtime.cuda import call, driver
from trtq.runtime.joined import Joined
from trtq.runtime.loaded import LoadedEngine
from trtq.runtime.turns import ComputeTurns
from trtq.shared.errors import JobFailure
from trtq.shared.formats.arrays import Array, numpy_type, pack, stored_size, unpack
from trtq.shared.formats.grammar import Shape

_CHECK_SHAPES = "check that the inputs' sizes agree with each other"


@dataclass
class Buffer:
    dtype: np.dtype[Any]
    shape: Shape
    offsets: Array | None
    """Where each element lies, for a layout that is not row-major."""
    host: Array
    device: int | None
    """None for a tensor that TensorRT wants on the host."""

    def write(self, values: Array | Joined) -> None:
        if self.offsets is not None:
            self.host.view(self.dtype)[self.offsets.ravel()] = np.ravel(values)
        elif isinstance(values, Joined) and stored_size(2, self.dtype) > 1:  # Not four bits.
            values.fill(self.host.view(self.dtype).reshape(self.shape))
        else:
            self.host[:] = pack(np.asarray(values).astype(self.dtype, copy=False))

    def read(self) -> Array:
        if self.offsets is None:
            return unpack(self.host, self.dtype, self.shape)
        values: Array = self.host.view(self.dtype)[self.offsets]
        return values


def pinned_memory(size: int) -> Array:
    """Zeroed, page-locked bytes that the GPU can address too."""
    address = call(driver.cuMemHostAlloc(max(size, 1), driver.CU_MEMHOSTALLOC_DEVICEMAP))
    raw = (ctypes.c_char * max(size, 1)).from_address(int(address))
    memory: Array = np.frombuffer(memoryview(raw), np.uint8)
    memory[:] = 0
    return memory[:size]


def read_device(address: int, size: int, stream: Any) -> Array:
    memory = np.empty(size, np.uint8)
    call(driver.cuStreamSynchronize(stream))
    if size:
        call(driver.cuMemcpyDtoH(memory.ctypes.data, address, size))
    return memory


def _on_device(buffers: Mapping[str, Buffer]) -> list[Buffer]:
    return [buffer for buffer in buffers.values() if buffer.device and buffer.host.size]


def element_offsets(shape: Shape, strides: Shape, vector_axis: int, components: int) -> Array:
    """In a vectorized layout the strides count vectors, which run along one axis."""
    offsets = np.zeros(shape, np.int64)
    for axis, index in enumerate(np.indices(shape, sparse=True)):
        if axis == vector_axis:
            offsets += index // components * strides[axis] * components + index % components
        else:
            offsets += index * strides[axis] * components
    return offsets


def make_allocator(trt: Any) -> Any:
    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        """Grows with an output whose size depends on the data."""

        address, size = 0, -1
        shape: Shape = ()

        def reallocate_output(
            self, tensor_name: str, memory: int, size: int, alignment: int
        ) -> int:
            if size > self.size:
                self.address, self.size = cuda.device_memory(size), size
            return self.address

        def reallocate_output_async(
            self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
        ) -> int:
            return self.reallocate_output(tensor_name, memory, size, alignment)

        def notify_shape(self, tensor_name: str, shape: Any) -> None:
            self.shape = tuple(shape)

    return Allocator()


@dataclass
class ExecutionMemory:
    """What an execution computes in. Those that never run at the same time can share it."""

    activations: int | None = None
    """Their address on the GPU. With None, each context has its own."""
    tensors: dict[str, tuple[Array, int | None]] = field(default_factory=dict)
    """Each input's and output's memory on the host, and its address on the GPU."""
    outgrown: list[tuple[Array, int | None]] = field(default_factory=list)
    """Graphs of smaller shapes still use these."""

    def free(self) -> None:
        for host, device in (*self.tensors.values(), *self.outgrown):
            driver.cuMemFreeHost(host.ctypes.data)
            driver.cuMemFree(device or 0)
        driver.cuMemFree(self.activations or 0)


class Execution:
    def __init__(
        self,
        loaded: LoadedEngine,
        feed: Mapping[str, Array],
        profile: int = 0,
        memory: ExecutionMemory | None = None,
    ) -> None:
        self.loaded, self.library, memory = loaded, loaded.library, memory or ExecutionMemory()
        self.context = context = loaded.new_context(memory.activations)
        self.stream = cuda.new_stream()
        self.inputs: dict[str, Buffer] = {}
        self.outputs: dict[str, Buffer] = {}
        self.allocators: dict[str, Any] = {}
        self.launch: Callable[[], object] = partial(context.execute_async_v3, int(self.stream))
        """Queues one inference. It is called in the timed loop, so it checks nothing."""
        self.profile = profile
        self.first_ms = 0.0
        self._memory = memory
        self._graph: Any = None
        self._executable: Any = None
        self.library.errors.clear()
        if self.profile:
            self._accept(context.set_optimization_profile_async(self.profile, int(self.stream)))
        self.bind(feed)

    def bind(self, feed: Mapping[str, Array]) -> None:
        """Takes inputs of other shapes, which an execution cannot once it has a graph."""
        context, loaded = self.context, self.loaded
        self.library.errors.clear()
        for name, values in feed.items():
            if not loaded.engine.is_shape_inference_io(name):
                self._accept(context.set_input_shape(name, values.shape))
        for name, values in feed.items():
            self.inputs[name] = self._bind(name, values.shape)
        self.write(feed)
        for name in loaded.names:
            if not loaded.is_input(name) and name not in self.allocators:
                self.bind_output(name, self._output_shape(name))

    def _output_shape(self, name: str) -> Shape:
        try:
            return tuple(self.context.get_tensor_shape(name))
        except ValueError:  # Where the inputs' shapes contradict each other, the rank is -1.
            raise self._refusal() from None

    def takes(self, feed: Mapping[str, Array]) -> bool:
        """Whether these inputs have the bound shapes, and so need only be written."""
        return all(
            np.array_equal(buffer.read(), feed[name])
            if self.loaded.engine.is_shape_inference_io(name)
            else buffer.shape == feed[name].shape
            for name, buffer in self.inputs.items()
        )

    def write(self, feed: Mapping[str, Array]) -> None:
        for name, values in feed.items():
            self.inputs[name].write(values)

    def _accept(self, accepted: bool) -> None:
        if not accepted:
            raise self._refusal()

    def _refusal(self) -> JobFailure:
        return self.library.failure("run_failed", "TensorRT cannot run these inputs", _CHECK_SHAPES)

    def bind_output(self, name: str, shape: Shape) -> None:
        if min(shape, default=0) >= 0:
            self.outputs[name] = self._bind(name, shape)
        else:
            self.allocators[name] = make_allocator(self.library.trt)
            self._accept(self.context.set_output_allocator(name, self.allocators[name]))

    def _bind(self, name: str, shape: Shape) -> Buffer:
        engine, dtype = self.loaded.engine, numpy_type(self.loaded.dtype(name))
        offsets, count = None, math.prod(shape)
        if count and engine.get_tensor_format(name, self.profile).name != "LINEAR":
            axis = engine.get_tensor_vectorized_dim(name, self.profile)
            components = 1
            if axis >= 0:
                components = engine.get_tensor_components_per_element(name, self.profile)
            strides = tuple(self.context.get_tensor_strides(name))
            offsets = element_offsets(shape, strides, axis, components)
            count = (int(offsets.max()) // components + 1) * components
        host, device = self._room(name, stored_size(count, dtype))
        self._accept(self.context.set_tensor_address(name, device or host.ctypes.data))
        return Buffer(dtype, shape, offsets, host, device)

    def _room(self, name: str, size: int) -> tuple[Array, int | None]:
        """A tensor keeps the memory that it has, and at least doubles it to grow."""
        held = self._memory.tensors.get(name)
        if held is None or held[0].size < size:
            self._memory.outgrown += [held] if held else []
            host = pinned_memory(max(size, 2 * held[0].size) if held else size)
            on_host = self.loaded.engine.get_tensor_location(name).name == "HOST"
            held = self._memory.tensors[name] = (
                host,
                None if on_host else cuda.device_memory(host.size),
            )
        return held[0][:size], held[1]

    @property
    def buffer_bytes(self) -> int:
        return sum(b.host.nbytes for b in (*_on_device(self.inputs), *_on_device(self.outputs)))

    def upload(self) -> None:
        for b in _on_device(self.inputs):
            call(driver.cuMemcpyHtoDAsync(b.device, b.host.ctypes.data, b.host.size, self.stream))

    def download(self) -> None:
        for b in _on_device(self.outputs):
            call(driver.cuMemcpyDtoHAsync(b.host.ctypes.data, b.device, b.host.size, self.stream))

    def wait(self) -> None:
        call(driver.cuStreamSynchronize(self.stream))

    def enqueue(self) -> None:
        """Queues one inference with no graph, as profilers and debug listeners need."""
        self._accept(self.context.execute_async_v3(int(self.stream)))

    def run_plainly(self) -> float:
        """Returns the milliseconds that the inference took, by the wall clock."""
        self.upload()
        self.wait()
        started = time.perf_counter()
        self.enqueue()
        self.wait()
        return (time.perf_counter() - started) * 1000

    def warmed(self) -> Self:
        """The first inference allocates and compiles, which a graph cannot capture.

        Executions that are created after it find those kernels in their runtime cache.
        """
        self.first_ms = self.run_plainly()
        return self

    def infer(self) -> dict[str, Array]:
        self.start()
        return self.finish()

    def start(self) -> None:
        """Queues the very launch that will be timed, with no output left from an earlier one."""
        for buffer in _on_device(self.outputs):
            call(driver.cuMemsetD8Async(buffer.device, 0xFF, buffer.host.size, self.stream))
        self.upload()
        self._launch_checked()
        self.download()

    def _launch_checked(self) -> None:
        """A graph's launch returns CUDA's status, and a plain one whether TensorRT took it."""
        if isinstance(result := self.launch(), tuple):
            call(result)
        else:
            self._accept(bool(result))

    def finish(self) -> dict[str, Array]:
        self.wait()
        outputs = {name: buffer.read() for name, buffer in self.outputs.items()}
        for name, allocator in self.allocators.items():
            dtype = numpy_type(self.loaded.dtype(name))
            size = stored_size(math.prod(allocator.shape), dtype)
            data = read_device(allocator.address, size, self.stream)
            outputs[name] = unpack(data, dtype, allocator.shape)
        return {name: outputs[name] for name in self.loaded.names if name in outputs}

    def capture(self) -> str | None:
        """Makes `launch` replay a CUDA graph. Returns why not, if it cannot."""
        if self.allocators:
            return f"the size of '{next(iter(self.allocators))}' depends on the data"
        problem, self._graph = self._record()
        if not problem:
            self.instantiate()
        return problem

    def _record(self) -> tuple[str | None, Any]:
        """What went wrong, and a graph of one inference."""
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self.library.errors.clear()
        call(driver.cuStreamBeginCapture(self.stream, mode))
        queued = self.context.execute_async_v3(int(self.stream))
        status, graph = driver.cuStreamEndCapture(self.stream)
        if status or not queued:
            return next(iter(self.library.errors), status.name), None
        return None, graph

    def instantiate(self) -> None:
        self._executable = call(driver.cuGraphInstantiate(self._graph, 0))
        self.launch = partial(driver.cuGraphLaunch, self._executable, self.stream)

    def graph_at(self, addresses: Mapping[str, int]) -> Any:
        """Another executable graph, for tensors at these addresses. The caller destroys it."""
        try:
            for name, address in addresses.items():
                self._accept(self.context.set_tensor_address(name, address))
            problem, graph = self._record()
        finally:
            for name, buffer in (self.inputs | self.outputs).items():
                self.context.set_tensor_address(name, buffer.device or buffer.host.ctypes.data)
        if problem:
            raise JobFailure("run_failed", f"no CUDA graph could be captured: {problem}")
        executable = call(driver.cuGraphInstantiate(graph, 0))
        call(driver.cuGraphDestroy(graph))
        return executable

    def run(self, feed: Mapping[str, Array], turns: ComputeTurns | None = None) -> dict[str, Array]:
        """One request, with its copies."""
        self.write(feed)
        self.upload()
        with turns.take(self.stream) if turns else nullcontext():
            self._launch_checked()
        self.download()
        return self.finish()

    def close(self) -> None:
        """Frees all but its `ExecutionMemory`."""
        if self._graph is not None:
            call(driver.cuGraphExecDestroy(self._executable))
            call(driver.cuGraphDestroy(self._graph))
        call(driver.cuStreamDestroy(self.stream))
