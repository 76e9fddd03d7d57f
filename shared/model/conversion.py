"""What a conversion to another precision did. It is stored as the `conversion` snapshot."""

from enum import StrEnum

from trtq.shared.model.lowerings import LOWERINGS
from trtq.shared.values import Json, Value

REVISION = 3
"""Rises whenever the same request converts to another graph, so that nothing older is reused."""
QUANTIZED = ("int8", "fp8")

# The files in a task's folder, beside the converted model itself.
CONVERSION = "conversion.json"
CONVERTED_WEIGHTS = "converted/weights.bin"
PARENT_CONVERSION = "parent/conversion.json"
PARENT_GRAPH = "parent/model.onnx"


class Kept(StrEnum):
    """Why a node stayed in FP32. Where several reasons hold, the first is recorded."""

    REQUESTED = "requested"
    RANDOM = "random"
    NORM = "norm"
    RANGE = "range"
    INDEX = "index"
    OPERATOR = "operator"
    BETWEEN = "between"


class Unquantized(StrEnum):
    """Why a convolution or matrix product was left in floating point."""

    KEPT = "kept_fp32"
    NO_WEIGHTS = "no_weights"
    OPERATOR = "operator"
    OUTLIERS = "outliers"
    SLOWER = "slower"
    SUBGRAPH = "subgraph"
    TOOLCHAIN = "toolchain"


class OutOfRange(Value):
    """The tensors whose values a narrow type cannot hold.

    These are all that the values of weights and of calibration data decide about the converted
    graph's structure. A refit takes them from its engine, and so arrives at the same graph.
    """

    large: tuple[str, ...] = ()
    small: tuple[str, ...] = ()
    calibrated: tuple[str, ...] = ()
    """Those that calibration found too large, or too small for a 16-bit scale."""
    outliers: tuple[str, ...] = ()
    """Weights of which one value is so large that INT8 would round the others away."""


class Conversion(Value):
    to: str | None
    """None where the graph was only lowered or rewritten."""
    revision: int
    library: str
    version: str
    seconds: float = 0
    rest: str | None = None
    """For INT8 and FP8, the type of all that is neither quantized nor kept in FP32."""
    rounded_on_cpu: bool = False
    """Each 16-bit node computes in FP32, and its results are rounded to the 16-bit type."""
    passes: dict[str, tuple[str, ...]] = {}
    """Each pass that changed the graph, in their order, with the nodes that it changed."""
    not_lowered: dict[str, tuple[str, ...]] = {}
    """The nodes that could not be written out, by their operator and feature."""
    opset: dict[str, int] | None = None
    """`from` and `to`, if it was raised."""
    converted_nodes: int = 0
    converted_io: tuple[str, ...] = ()
    kept_fp32: dict[Kept, tuple[str, ...]] = {}
    out_of_range: OutOfRange | None = None
    method: str | None = None
    percentile: float | None = None
    batches: int | None = None
    quantized: tuple[str, ...] = ()
    not_quantized: dict[Unquantized, tuple[str, ...]] = {}
    unchecked: str | None = None
    """Why ONNX's checker could not judge the result: what it says of the original model."""
    reused: bool = False
    """An earlier job made this conversion."""

    @property
    def lowered(self) -> dict[str, tuple[str, ...]]:
        return {name: nodes for name, nodes in self.passes.items() if name in LOWERINGS}

    def snapshot(self) -> Json:
        always: Json = {
            "from": "fp32",
            "to": self.to,
            "inputs_and_outputs": "converted" if self.converted_io else "unchanged",
            "kept_fp32": {},
        }
        own = self.model_dump(mode="json", exclude_defaults=True)
        return always | own if self.to else own
