"""Loads a job's engine on the GPU, and describes it."""

import json
import mmap
import re
from typing import Any

from trtq.runtime.loaded import LoadedEngine
from trtq.shared.errors import JobFailure
from trtq.shared.formats.layer_information import all_layers, count_precisions, first_profile
from trtq.shared.model.protocol import CACHE_IN, CACHE_OUT
from trtq.shared.stats.kernels import EngineLayer
from trtq.shared.values import Json
from trtq.workers.runner.tensorrt.adapter import TensorRT

_SOURCE = re.compile(r"\[ONNX Layer: (.*?)\](?=[\x1e\x1f\[]|$)")


class JobEngine(LoadedEngine):
    """An engine that is loaded for a job, with the job's runtime cache."""

    def __init__(self, adapter: TensorRT, serialized: Any) -> None:
        self.adapter, stored = adapter, adapter.work.folder / CACHE_IN
        cache = stored.read_bytes if stored.exists() else None
        super().__init__(adapter, serialized, cache, adapter.work.task.allow_code)

    @classmethod
    def from_file(cls, adapter: TensorRT, name: str) -> "JobEngine":
        with (adapter.work.folder / name).open("rb") as file:
            return cls(adapter, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))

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
            loaded = JobEngine(adapter, serialized)
        except JobFailure as refusal:
            adapter.work.note(f"The engine was built, but {refusal.message}")
        else:
            adapter.work.snapshot("engine", loaded.describe(loaded.layer_information()))
