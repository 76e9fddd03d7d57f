"""What a `survey` job learns of a model's values, before any node is kept in FP32."""

from trtq.shared.values import Value


class NarrowNode(Value):
    """A node that the conversion narrows or quantizes, and so one that could be kept."""

    name: str
    op: str
    computes: bool = True
    """It does more than move values."""
    heavy: bool = False
    """It is a product, a convolution or the like, whose time a narrow type saves."""
    peak: float = 0
    """The largest magnitude that it reads or writes."""
    error: float = 0
    """How far its result moves, relatively, when it alone is narrow."""
    suspicion: float = 0
    """Its error, or part of that of a node whose inputs it rounds."""


class Overflow(Value):
    """Nodes that hand each other values beyond the narrow type, as along a residual stream."""

    nodes: tuple[str, ...]
    certain: tuple[str, ...] = ()
    """Those whose infinity no later node could absorb."""


class Markable(Value):
    inputs: tuple[str, ...]
    suspects: tuple[str, ...]
    """The narrow nodes around it, its own first."""


class Survey(Value):
    """The FP32 model's values on a job's inputs, as ONNX Runtime computes them."""

    nodes: tuple[NarrowNode, ...]
    """In the graph's order."""
    requested: dict[str, str] = {}
    """The nodes that the job's own --keep-fp32 names, with their operators."""
    overflows: tuple[Overflow, ...] = ()
    tensors: dict[str, Markable] = {}
    """Those that an engine can be checked at, in the graph's order."""
