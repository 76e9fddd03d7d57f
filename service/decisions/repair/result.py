"""What a repair concludes: the nodes to keep in FP32, and the engine that passes with them."""

from enum import StrEnum
from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.model.decisions import Decision
from trtq.shared.values import Value

CONFIG_START = "Repairs "
"""How the comment begins that opens a repair's --config file."""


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
