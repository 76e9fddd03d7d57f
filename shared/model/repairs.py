"""What `repair` learns of a model's values, and what it concludes."""

from enum import StrEnum
from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.model.decisions import Decision
from trtq.shared.values import Value

CONFIG_START = "Repairs "
"""How the comment begins that opens a repair's --config file."""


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


class Necessity(StrEnum):
    """Why a node is in a repair."""

    REQUESTED = "requested"
    FAILED_WITHOUT = "failed_without"
    OUT_OF_RANGE = "out_of_range"
    UNTESTED = "untested"


class KeptNode(Value):
    name: str
    op: str
    need: Necessity
    peak: float | None = None
    """The largest magnitude that it reads or writes, where the narrow type cannot hold that."""
    error: float | None = None
    """As in `NarrowNode`."""

    @property
    def why(self) -> str:
        return {
            Necessity.REQUESTED: "named by --keep-fp32",
            Necessity.FAILED_WITHOUT: "an engine without it failed",
            Necessity.OUT_OF_RANGE: "its overflow would reach an output",
            Necessity.UNTESTED: "not shown to be needed",
        }[self.need]


class RepairTrial(Value):
    cell: str
    kept: int
    """How many nodes it kept, besides those of --keep-fp32."""
    passed: bool | None
    """None if its outputs were not checked."""
    problem: str | None = None


class Repair(Decision):
    kind: Literal["repair"] = "repair"
    id: str
    job_id: str
    """The benchmark that failed."""
    model: str
    precision: str
    outcome: Literal["repaired", "only_fp32", "fp32_fails", "undecided"]
    reason: str
    keep_fp32: tuple[str, ...] = ()
    """With these nodes kept, an engine passed. Empty unless the outcome is `repaired`."""
    nodes: tuple[KeptNode, ...] = ()
    """The same nodes, in detail."""
    minimal: bool = False
    """Each node was shown to be needed."""
    cell: str | None = None
    """That of the jobs which built and verified the repaired engine."""
    engine_id: str | None = None
    repaired_ms: float | None = None
    narrow_ms: float | None = None
    """The median of the engine that failed, timed without a check of its outputs."""
    fp32_ms: float | None = None
    config: str | None = None
    """The text of a --config file that gives the repaired engine."""
    shrinkable: bool = False
    """The fp32 engine has a wrong output, and did not merely miss a requirement."""
    builds: int
    trials: tuple[RepairTrial, ...] = ()
    """In the order tried."""
    notes: tuple[str, ...] = ()

    @property
    def exit_code(self) -> Exit:
        codes = {"repaired": Exit.OK, "undecided": Exit.UNDECIDED}
        return codes.get(self.outcome, Exit.REGRESSION)

    @property
    def headline(self) -> str:
        return {Exit.OK: "repaired", Exit.REGRESSION: "broken"}.get(self.exit_code, "inconclusive")
