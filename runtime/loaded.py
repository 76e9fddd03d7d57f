"""An engine on the GPU: its inputs and profiles, and new execution contexts for it."""

import time
import weakref
from collections.abc import Callable
from typing import Any

from trtq.runtime import cuda
from trtq.runtime.library import DTYPES, Library
from trtq.shared.errors import JobFailure
from trtq.shared.model.profiles import Profile
from trtq.shared.model.tensors import Tensor


class LoadedEngine:
    def __init__(
        self,
        library: Library,
        serialized: Any,
        read_cache: Callable[[], bytes] | None = None,
        allow_code: bool = False,
    ) -> None:
        """`read_cache` gives kernels that TensorRT-RTX has compiled for this engine before."""
        cuda.start()
        self.library, self.runtime = library, library.new_runtime(allow_code)
        library.errors.clear()
        self.engine = self.runtime.deserialize_cuda_engine(serialized)
        if self.engine is None:
            raise library.rejection(f"{library.toolchain.name} cannot load the engine on this GPU")
        self.names = [self.engine.get_tensor_name(i) for i in range(self.engine.num_io_tensors)]
        self._read_cache = read_cache
        self._runtime_cache: Any = None
        """The newest context's, which started as a copy of the one before."""
        self.context_seconds = 0.0

    def is_input(self, name: str) -> bool:
        return bool(self.engine.get_tensor_mode(name).name == "INPUT")

    def dtype(self, name: str) -> str:
        return DTYPES[self.engine.get_tensor_dtype(name).name]

    def inputs(self) -> list[Tensor]:
        return [self._tensor(name) for name in self.names if self.is_input(name)]

    def _tensor(self, name: str) -> Tensor:
        shape = tuple(size if size >= 0 else None for size in self.engine.get_tensor_shape(name))
        holds_shape = self.engine.is_shape_inference_io(name)
        return Tensor(name=name, dtype=self.dtype(name), shape=shape, holds_shape=holds_shape)

    def profiles(self) -> list[Profile]:
        def bounds(tensor: Tensor, index: int) -> Any:
            if tensor.holds_shape:
                return tuple(map(tuple, self.engine.get_tensor_profile_values(index, tensor.name)))
            return tuple(map(tuple, self.engine.get_tensor_profile_shape(tensor.name, index)))

        return [
            {tensor.name: bounds(tensor, index) for tensor in self.inputs() if tensor.dynamic}
            for index in range(self.engine.num_optimization_profiles)
        ]

    def refuse_missing_weights(self) -> None:
        # A stripped engine reports no missing weights; it only remembers to leave them out.
        left_out = self.library.trt.SerializationFlag.EXCLUDE_WEIGHTS
        if self.engine.create_serialization_config().get_flag(left_out):
            raise JobFailure(
                "bad_input", "the engine was stripped of its weights.", "trtq refit ENGINE MODEL"
            )

    def new_context(self, activations: int | None = None) -> Any:
        """On TensorRT-RTX this compiles the kernels, unless the runtime cache has them.

        `activations` is the address of memory to compute in. Without it, TensorRT allocates some.
        """
        started = time.perf_counter()
        strategies = self.library.trt.ExecutionContextAllocationStrategy
        if self.library.toolchain.family == "rtx":
            context = self._new_rtx_context(bool(activations))
        elif activations:
            context = self.engine.create_execution_context(strategies.USER_MANAGED)
        else:
            context = self.engine.create_execution_context()
        if context is None:
            raise self.library.rejection("the engine cannot run here")
        if activations:
            context.set_device_memory(activations, self.engine.device_memory_size_v2)
        self.context_seconds = self.context_seconds or time.perf_counter() - started
        return context

    def _new_rtx_context(self, shares_activations: bool) -> Any:
        trt, config = self.library.trt, self.engine.create_runtime_config()
        # By default, kernels for a dynamic shape are swapped in later, in mid-measurement.
        strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        config.dynamic_shapes_kernel_specialization_strategy = strategy
        if shares_activations:
            ours = trt.ExecutionContextAllocationStrategy.USER_MANAGED
            config.set_execution_context_allocation_strategy(ours)
        config.set_runtime_cache(cache := self._copy_runtime_cache(config))
        if (context := self.engine.create_execution_context(config)) is not None:
            self._runtime_cache = cache
            weakref.finalize(context, _let_go, cache, config).atexit = False
        return context

    def _copy_runtime_cache(self, config: Any) -> Any:
        """Contexts must not share one.

        On TensorRT-RTX 1.4, only the first of them to meet a layer's shape gets its specialized
        kernel. The others run the general one, which rounds differently and can be far slower.
        """
        library, cache = self.library, config.create_runtime_cache()
        read = self._read_cache if self._runtime_cache is None else self._runtime_cache.serialize
        library.errors.clear()
        if read and (not cache.deserialize(bytes(read())) or library.errors):
            raise library.failure("cache_rejected", "the runtime cache was refused", "--no-cache")
        return cache


def _let_go(*_: object) -> None:
    """A finalizer's arguments live as long as its object."""
