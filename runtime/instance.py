"""Runs one call at a time, each as a CUDA graph. Its graphs share one set of buffers."""

import threading
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from trtq.runtime import cuda
from trtq.runtime.cuda import call, driver
from trtq.runtime.dlpack import DeviceView, view_of
from trtq.runtime.execution import Execution, ExecutionMemory
from trtq.runtime.gpu_arrays import GpuArray, OutputPool
from trtq.runtime.joined import Joined
from trtq.runtime.loaded import LoadedEngine
from trtq.runtime.signature import Signature
from trtq.runtime.turns import ComputeTurns
from trtq.shared.errors import BadInput

T = TypeVar("T")


class _Recent(Generic[T]):
    """Holds what was used last, and frees the rest."""

    def __init__(self, most: int, free: Callable[[T], object]) -> None:
        self._most, self._free, self._held = most, free, OrderedDict[Hashable, T]()

    def get(self, key: Hashable) -> T | None:
        if (found := self._held.get(key)) is not None:
            self._held.move_to_end(key)
        return found

    def add(self, key: Hashable, value: T) -> T:
        if len(self._held) >= self._most:
            self._free(self._held.popitem(last=False)[1])
        self._held[key] = value
        return value

    def clear(self) -> None:
        while self._held:
            self._free(self._held.popitem()[1])


def _release(stream: Any, memory: ExecutionMemory, *graphs: _Recent[Any]) -> None:
    with cuda.InContext():
        for each in graphs:
            each.clear()
        memory.free()
        driver.cuStreamDestroy(stream)


class _AtShapes(NamedTuple):
    execution: Execution
    outputs: OutputPool


class Instance:
    def __init__(
        self,
        loaded: LoadedEngine,
        signature: Signature,
        max_graphs: int,
        preparing: threading.Lock,
        turns: ComputeTurns | None,
    ) -> None:
        self._loaded, self._signature, self._preparing = loaded, signature, preparing
        self._turns = turns
        self._names = {tensor.name: tensor.holds_shape for tensor in signature.inputs}
        self._memory = ExecutionMemory(cuda.device_memory(loaded.engine.device_memory_size_v2))
        self._stream = cuda.new_stream(after_default=True)
        self._by_shapes = _Recent[_AtShapes](max_graphs, lambda each: each.execution.close())
        self._by_addresses = _Recent[Any](max_graphs, driver.cuGraphExecDestroy)
        held = self._stream, self._memory, self._by_addresses, self._by_shapes
        weakref.finalize(self, _release, *held).atexit = False

    def run(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        if feed.keys() != self._names.keys():
            self._signature.check_names(feed)
        views, key = dict[str, DeviceView](), list[Hashable]()
        for name, holds_shape in self._names.items():
            if isinstance(array := feed[name], np.ndarray | np.generic | Joined):
                key += array.dtype, array.shape, holds_shape and np.asarray(array).tobytes()
            else:
                view = views[name] = view_of(name, array)
                key += view.dtype, view.shape, False
        if (ready := self._by_shapes.get(shapes := tuple(key))) is None:
            with self._preparing:
                ready = self._by_shapes.add(shapes, self._prepare(feed, views))
        return (
            self._run_in_place(ready, feed, views)
            if views
            else ready.execution.run(feed, self._turns)
        )

    def _prepare(self, feed: Mapping[str, Any], views: Mapping[str, DeviceView]) -> _AtShapes:
        if any(self._names[name] for name in views):
            raise BadInput("an input that is a shape cannot be on the GPU.", "give it by NumPy")
        zeros = {name: np.zeros(view.shape, view.dtype) for name, view in views.items()}
        arrays = {name: np.asarray(array) for name, array in {**feed, **zeros}.items()}
        shapes = {
            name: tuple(array.ravel().tolist()) if self._names[name] else array.shape
            for name, array in arrays.items()
        }
        profile = self._signature.profile_for({n: a.dtype.name for n, a in arrays.items()}, shapes)
        execution = Execution(self._loaded, arrays, profile, self._memory).warmed()
        if reason := execution.capture():
            warnings.warn(f"These shapes run without a CUDA graph: {reason}", stacklevel=4)
        return _AtShapes(execution, OutputPool(execution.outputs))

    def _run_in_place(
        self, ready: _AtShapes, feed: Mapping[str, Any], views: Mapping[str, DeviceView]
    ) -> dict[str, GpuArray]:
        execution, outputs = ready.execution, ready.outputs.take()
        places = {name: view.address for name, view in views.items()}
        places |= {name: array.address for name, array in outputs.items()}
        if (graph := self._by_addresses.get(key := (execution, *places.items()))) is None:
            self._check_in_place(execution, views)
            # The inputs that are shapes. Another execution may have written their buffers since.
            execution.write({name: feed[name] for name in feed.keys() - views.keys()})
            with self._preparing:
                graph = self._by_addresses.add(key, execution.graph_at(places))
        call(driver.cuGraphLaunch(graph, self._stream))
        call(driver.cuStreamSynchronize(self._stream))
        return outputs

    def _check_in_place(self, execution: Execution, views: Mapping[str, DeviceView]) -> None:
        if any(not holds_shape and name not in views for name, holds_shape in self._names.items()):
            raise BadInput("some inputs are on the GPU, and some are not.", "put all on one side")
        buffers = (execution.inputs | execution.outputs).values()
        if execution.allocators or any(each.offsets is not None for each in buffers):
            raise BadInput(
                "this engine's tensors have a layout of their own, or sizes that depend on the data.",
                "call it with NumPy arrays",
            )
