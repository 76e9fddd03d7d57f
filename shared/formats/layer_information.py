"""Reads the engine inspector's JSON, which lists the layers of every profile, one after another."""

import json
import re

from trtq.shared.values import Json

_PRECISIONS = {
    "fp32": r"FP32|\bFloat\b",
    "fp16": r"FP16|\bHalf\b",
    "bf16": r"BF16|BFloat16",
    "int8": r"\bInt8\b",
    "fp8": r"FP8",
    "int4": r"\bInt4\b",
}
_LATER_PROFILE = re.compile(r" \[profile [1-9]\d*\]")


def all_layers(information: Json) -> list[Json]:
    """The layers as objects. With little profiling verbosity, an engine gives only their names."""
    return [each if isinstance(each, dict) else {"Name": each} for each in information["Layers"]]


def first_profile(layers: list[Json], profiles: int) -> list[Json]:
    """The first profile's layers. Later ones, or their tensors, have their profile in their names."""
    if profiles == 1:
        return layers
    for index, layer in enumerate(layers):
        if _LATER_PROFILE.search(json.dumps(layer)):
            return layers[:index] or layers
    # Generated kernels, listed by name alone. Polygraphy takes equal shares too.
    return layers[: len(layers) // profiles] or layers


def precision_of(tensor: Json) -> str | None:
    """The type is under "Format/Datatype" or under "Datatype", by version."""
    text = " ".join(str(value) for key, value in tensor.items() if "Datatype" in key)
    return next((name for name, word in _PRECISIONS.items() if re.search(word, text, re.I)), None)


def count_precisions(layers: list[Json]) -> dict[str, int]:
    """How many layers have an output of each type."""
    types = [set(map(precision_of, layer.get("Outputs", []))) for layer in layers]
    counts = {name: sum(name in own for own in types) for name in _PRECISIONS}
    return {name: count for name, count in counts.items() if count}
