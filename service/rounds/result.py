"""The verdict on two sides, as it is stored and printed, alone or within a larger decision."""

from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.formats.grids import Dims
from trtq.shared.model.decisions import Decision, Interval, Verdict, exit_code_of
from trtq.shared.stats.verdict import TimeVerdict
from trtq.shared.values import Value


class Side(Value):
    """What one side of a comparison measured."""

    label: str
    run_id: str | None = None
    """None for trtexec files."""
    job_ids: tuple[str, ...] = ()
    """The benchmark behind each of `rounds`."""
    rounds: tuple[float, ...] = ()
    """The median of each round that counts, in milliseconds."""
    set_aside: dict[str, int] = {}
    """How many rounds do not count, by reason."""
    ms: float | None = None
    """The geometric mean of the rounds."""
    interval_ms: Interval | None = None
    build_seconds: float | None = None
    engine_bytes: int | None = None
    memory_bytes: int | None = None
    verified: bool | None = None
    failure: str | None = None
    metrics: dict[str, float] = {}
    """Each one's median over the rounds, or its value in a round that failed."""
    key_metrics: dict[str, float] = {}
    """Those that the user asked about, with requirements, labels or a data set."""


class Difference(Value):
    group: Literal["model", "option", "environment", "measuring"]
    """A difference in `measuring` makes the sides incomparable."""
    name: str
    baseline: str
    candidate: str


class LayerChange(Value):
    """Layers that do the same work on both sides."""

    label: str
    baseline_layers: tuple[str, ...]
    candidate_layers: tuple[str, ...]
    baseline_ms: float
    candidate_ms: float
    share: float
    """Its part of the whole change; negative if it moved the other way."""
    sources: tuple[str, ...] = ()
    """The first few of its ONNX nodes."""


class Remainder(Value):
    """A part of a change that is no named layer's."""

    label: str
    change_ms: float
    share: float


class PointChange(Value):
    """The verdict on the times at one point of --at."""

    dims: Dims
    """Empty for the timed shapes, where those are no point."""
    verdict: TimeVerdict
    change: float
    interval: Interval
    baseline_ms: float
    candidate_ms: float


class Comparison(Decision):
    kind: Literal["compare"] = "compare"
    id: str | None = None
    """The run that holds it. None if it was not saved, or is one part of a larger decision."""
    verdict: Verdict
    change: float | None = None
    """0.05 means that the candidate takes 5% longer. None where times cannot be compared."""
    interval: Interval | None = None
    reason: str
    threshold: float
    baseline: Side
    candidate: Side
    points: tuple[PointChange, ...] = ()
    at: Dims | None = None
    """The point that `change` is of, unless that has the timed shapes, which the sides describe."""
    paired: bool = False
    rounds_needed: int | None = None
    differences: tuple[Difference, ...] = ()
    layers: tuple[LayerChange, ...] = ()
    """The largest changes, the largest first."""
    remainders: tuple[Remainder, ...] = ()
    """`copies`, and `between kernels` or `unexplained`."""
    layer_method: Literal["kernels", "separate_pass"] | None = None
    """None where no layer was timed."""
    unchecked_outputs: str | None = None
    """Why the sides' outputs could not be compared with each other. Such a comparison never passes."""
    notes: tuple[str, ...] = ()

    def beyond(self, shown: int) -> tuple[Remainder, ...]:
        """What makes the shares of the first `shown` layers add up to the whole change."""
        if not (self.layer_method and self.baseline.ms and self.candidate.ms):
            return ()
        parts: list[LayerChange | Remainder] = [*self.layers[:shown], *self.remainders]
        share = 1 - sum(part.share for part in parts)
        change_ms = share * (self.candidate.ms - self.baseline.ms)
        others = Remainder(label="other layers", change_ms=change_ms, share=share)
        return (others, *self.remainders) if abs(share) > 1e-6 else self.remainders

    @property
    def layer_caveat(self) -> str:
        if self.layer_method == "kernels":
            return "Kernels were timed inside the CUDA graph, without the gaps between them."
        return "Each layer was timed alone, in a separate pass, which adds to its time."

    @property
    def times_differ(self) -> bool:
        """The interval excludes 0. If it does not, the layers' shares are shares of noise.

        Layers are timed only at the timed shapes, so a change at another point does not count.
        """
        return not self.at and bool(self.interval and not self.interval[0] <= 0 <= self.interval[1])

    @property
    def exit_code(self) -> Exit:
        return exit_code_of(self.verdict)

    @property
    def headline(self) -> str:
        return self.verdict
