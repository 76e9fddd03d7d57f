"""Loads an engine on the GPU, and describes it."""

import json
import mmap
import re
import time
from typing import Any

from trtq.shared.errors import JobFailure
from trtq.shared.formats.layer_information import all_layers, count_precisions, first_profile
from trtq.shared.model.compatibility import refuses_gpu
from trtq.shared.model.profiles import Profile
from trtq.shared.model.protocol import CACHE_IN, CACHE_OUT
from trtq.shared.model.tensors import Tensor
from trtq.shared.stats.kernels import EngineLayer
from trtq.shared.values import Json
from trtq.workers.runner.tensorrt import cuda
from trtq.workers.runner.tensorrt.adapter import DTYPES, TensorRT
from trtq.workers.runner.tensorrt.loading import create

_SOURCE = re.compile(r"\[ONNX Layer: (.*?)\](?=[\x1e\x1f\[]|$)")


def _rejection(adapter: TensorRT, what: str, hint: str) -> JobFailure:
    if obstacle := refuses_gpu(adapter.toolchain, adapter.work.task.gpu):
        what, hint = f"{what}, as {obstacle.cause}", obstacle.hint
    return adapter.failure("engine_rejected", what, hint)


class LoadedEngine:
    def __init__(self, adapter: TensorRT, serialized: Any) -> None:
        cuda.start()
        self.adapter = adapter
        self.runtime = create(adapter.trt.Runtime, adapter.logger, adapter.errors)
        adapter.load_plugins(self.runtime)
        if adapter.work.task.allow_code:
            self.runtime.engine_host_code_allowed = True
        adapter.errors.clear()
        self.engine = self.runtime.deserialize_cuda_engine(serialized)
        if self.engine is None:
            raise _rejection(
                adapter,
                f"{adapter.toolchain.name} cannot load the engine on this GPU",
                "use the TensorRT version and GPU that it was built for (--on toolchain=VERSION); "
                "an engine with host code needs a worker started with --allow-code",
            )
        self.names = [self.engine.get_tensor_name(i) for i in range(self.engine.num_io_tensors)]
        self._runtime_configs: dict[bool, Any] = {}
        self._runtime_cache: Any = None
        self.context_seconds = 0.0

    @classmethod
    def from_file(cls, adapter: TensorRT, name: str) -> "LoadedEngine":
        with (adapter.work.folder / name).open("rb") as file:
            return cls(adapter, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))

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
        left_out = self.adapter.trt.SerializationFlag.EXCLUDE_WEIGHTS
        if self.engine.create_serialization_config().get_flag(left_out):
            raise JobFailure(
                "bad_input", "the engine was stripped of its weights.", "trtq refit ENGINE MODEL"
            )

    def new_context(self, activations: int | None = None) -> Any:
        """On TensorRT-RTX this compiles the kernels, unless the runtime cache has them.

        `activations` is the address of memory to compute in. Without it, TensorRT allocates some.
        """
        started, strategies = (
            time.perf_counter(),
            self.adapter.trt.ExecutionContextAllocationStrategy,
        )
        if self.adapter.toolchain.family == "rtx":
            if (shares := bool(activations)) not in self._runtime_configs:
                self._runtime_configs[shares] = self._configure_runtime(shares)
            context = self.engine.create_execution_context(self._runtime_configs[shares])
        elif activations:
            context = self.engine.create_execution_context(strategies.USER_MANAGED)
        else:
            context = self.engine.create_execution_context()
        if context is None:
            raise _rejection(self.adapter, "the engine cannot run here", "trtq logs")
        if activations:
            context.set_device_memory(activations, self.engine.device_memory_size_v2)
        self.context_seconds = self.context_seconds or time.perf_counter() - started
        return context

    def _configure_runtime(self, shares_activations: bool) -> Any:
        trt, config = self.adapter.trt, self.engine.create_runtime_config()
        # By default, kernels for a dynamic shape are swapped in later, in mid-measurement.
        strategy = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        config.dynamic_shapes_kernel_specialization_strategy = strategy
        if shares_activations:
            ours = trt.ExecutionContextAllocationStrategy.USER_MANAGED
            config.set_execution_context_allocation_strategy(ours)
        if self._runtime_cache is None:
            self._runtime_cache = self._load_runtime_cache(config)
        config.set_runtime_cache(self._runtime_cache)
        return config

    def _load_runtime_cache(self, config: Any) -> Any:
        adapter, cache = self.adapter, config.create_runtime_cache()
        if (stored := adapter.work.folder / CACHE_IN).exists():
            adapter.errors.clear()
            if not cache.deserialize(stored.read_bytes()) or adapter.errors:
                raise adapter.failure(
                    "cache_rejected", "the runtime cache was refused", "--no-cache"
                )
        return cache

    def save_runtime_cache(self) -> None:
        work = self.adapter.work
        if work.task.use_cache and self._runtime_cache and not (work.folder / CACHE_IN).exists():
            (work.folder / CACHE_OUT).write_bytes(self._runtime_cache.serialize())

    def layer_information(self, context: Any = None) -> Json:
        """What trtexec's --exportLayerInfo writes."""
        inspector = self.engine.create_engine_inspector()
        if context is not None:
            inspector.execution_context = context
        text = inspector.get_engine_information(self.adapter.trt.LayerInformationFormat.JSON)
        try:
            information: Json = json.loads(text, strict=False, parse_constant=str)
        except (TypeError, ValueError):
            self.adapter.work.note("TensorRT's description of the engine's layers is not JSON.")
            return {"Layers": []}
        return information

    def describe(self, information: Json) -> Json:
        """The counts are those of the first profile, whichever is measured."""
        engine = self.engine
        layers = first_profile(all_layers(information), engine.num_optimization_profiles)
        return {
            "num_layers": len(layers),
            "precisions": count_precisions(layers),
            "tactics": sorted({layer["TacticName"] for layer in layers if layer.get("TacticName")}),
            "device_memory_bytes": engine.device_memory_size_v2,
            "aux_streams": engine.num_aux_streams,
            "refittable": engine.refittable,
            "tensors": [
                {
                    "name": name,
                    "mode": engine.get_tensor_mode(name).name,
                    "dtype": self.dtype(name),
                    "shape": list(engine.get_tensor_shape(name)),
                    "format": engine.get_tensor_format(name, 0).name,
                    "location": engine.get_tensor_location(name).name,
                    "is_shape_tensor": engine.is_shape_inference_io(name),
                }
                for name in self.names
            ],
            "layer_information": information,
        }


def layers_by_name(information: Json) -> dict[str, EngineLayer]:
    """Each layer's tactic, and the ONNX nodes behind it, which its metadata names."""
    layers = {}
    for layer in information["Layers"]:
        if isinstance(layer, dict):
            name, nodes = layer["Name"], dict.fromkeys(_SOURCE.findall(layer.get("Metadata", "")))
            layers[name] = EngineLayer(name, layer.get("TacticName", ""), tuple(nodes))
    return layers


def describe_built(adapter: TensorRT, serialized: Any) -> None:
    """A release may build for a GPU that it then refuses. The build stands, and says so."""
    with adapter.work.phase("Inspecting the engine"):
        try:
            loaded = LoadedEngine(adapter, serialized)
        except JobFailure as refusal:
            adapter.work.note(f"The engine was built, but {refusal.message}")
        else:
            adapter.work.snapshot("engine", loaded.describe(loaded.layer_information()))
