"""What `explain` finds out about a model or an engine."""

from enum import StrEnum
from typing import Literal, NamedTuple

from trtq.shared.values import Value

PEAK_TAG = "trtq-peak"
"""Marks the runs that measure a device's peaks. Its value is a precision, `copy` or `launch`."""


class WorkKind(StrEnum):
    """A layer that does several kinds of work counts as the first of them."""

    ATTENTION = "attention"
    CONVOLUTIONS = "convolutions"
    PRODUCTS = "products"
    NORMS = "norms"
    OTHER = "other"
    MOVING = "moving data"
    ELEMENTWISE = "elementwise"


class NodeCost(NamedTuple):
    """One ONNX node at given shapes."""

    name: str
    op: str
    work: WorkKind
    block: tuple[str, ...]
    """Its place in the model's own hierarchy, such as `("layers", "3", "attention")`."""
    precision: str | None
    flops: int | None
    """A multiply-add counts 2. None for an operator with no count, or for unknown shapes."""
    multiplies: bool
    """It is a product or a convolution, whose time a device's peak rate bounds."""
    weight_bytes: int
    reads: dict[str, int]
    writes: dict[str, int]
    """The bytes of each activation, by its name."""
    shapes: tuple[tuple[int, ...], ...]
    """Those of its results."""
    misaligned: bool


CACHED_BYTES = 32 << 20
"""How much of a layer's data may come from the GPU's cache, or stay there."""


class Peaks(Value):
    """The most that a device was measured to do."""

    flops_per_second: dict[str, float] = {}
    """By precision."""
    bytes_per_second: float | None = None
    cached_bytes_per_second: float | None = None
    """Of a copy that moves `CACHED_BYTES`."""
    launch_ms: float | None = None
    """The time of a kernel that does next to nothing."""

    def moving_ms(self, size: int) -> float:
        assert self.bytes_per_second
        cached = min(size, CACHED_BYTES)
        fastest = max(self.cached_bytes_per_second or 0, self.bytes_per_second)
        return 1000 * (cached / fastest + (size - cached) / self.bytes_per_second)


class Layer(Value):
    """One of an engine's layers, or one node of a model that was not run."""

    name: str
    work: WorkKind
    block: str
    """With `*` for the number of a repeated block."""
    repeat: str = ""
    """That number."""
    nodes: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    kernel: str | None = None
    precision: str | None = None
    shapes: tuple[tuple[int, ...], ...] = ()
    flops: int | None = None
    bytes: int = 0
    ms: float | None = None
    bound: Literal["compute", "memory", "launch"] | None = None
    limit_ms: float | None = None
    """The least time that the device's peaks allow."""
    after: tuple[int, ...] = ()
    """The positions of the layers whose results it reads."""


class LayerGroup(Value):
    by: Literal["work", "block"]
    name: str
    repeats: int = 1
    layers: int
    flops: int
    ms: float | None = None
    share: float
    """Of the latency, or for a model that was not run, of the FLOPs."""
    limit_ms: float | None = None


class Slowness(Value):
    """A finding: something that costs time, and what to try."""

    kind: str
    text: str
    nodes: tuple[str, ...] = ()
    ms: float | None = None
    """The most that it can cost. None for a model that was not run."""
    advice: str


class Explanation(Value):
    model: str
    shapes: dict[str, tuple[int, ...]]
    job_id: str | None = None
    device: str | None = None
    ms: float | None = None
    copies_ms: float = 0
    unaccounted_ms: float = 0
    """The part of the latency that is neither a layer's nor a copy from or to the host."""
    floor_ms: float | None = None
    """The sum of the layers' limits."""
    flops: int
    uncounted: tuple[str, ...] = ()
    """The operators whose FLOPs are not known, and so are missing from every count."""
    layers: tuple[Layer, ...]
    groups: tuple[LayerGroup, ...]
    findings: tuple[Slowness, ...]
    peaks: Peaks = Peaks()
    missing_peaks: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def remarks(self) -> list[str]:
        """The notes, and what the figures lack."""
        uncounted, missing = ", ".join(self.uncounted), ", ".join(self.missing_peaks)
        remarks = [*self.notes]
        if uncounted:
            remarks.append(f"The FLOPs leave out what has no count at these shapes: {uncounted}.")
        if missing:
            remarks.append(f"Some limits are missing, since these peaks are not stored: {missing}.")
        return remarks

    def grouped(self, by: str) -> list[LayerGroup]:
        return [group for group in self.groups if group.by == by]
