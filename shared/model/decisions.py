"""What comparisons, suites and searches conclude, as runs store it and `--json` prints it."""

from abc import abstractmethod
from collections import Counter
from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.model.goals import Goal
from trtq.shared.text import quoted
from trtq.shared.values import Json, Value

Verdict = Literal["same", "faster", "slower", "inconclusive", "incomparable", "broken"]
CellVerdict = Literal[Verdict, "new", "unverified", "skipped", "missing"]
"""`new` has no baseline yet, `unverified` had its outputs unchecked, `skipped` had nowhere to
run, and `missing` was cancelled or has a baseline but is no longer in the suite."""
Interval = tuple[float, float]
Basis = Literal["interleaved", "same_engines", "stored"]
"""What a cell's times were held against: rounds that were measured in turn with its own, the
stored times of the very engines that it measured, or other stored times."""
BESIDE = " (baseline)"
"""Ends the `cell` of the jobs that measure a cell's baseline again."""
_WORST_FIRST: tuple[CellVerdict, ...] = (
    "broken", "slower", "incomparable", "inconclusive", "missing", "skipped", "unverified", "new",
    "faster", "same",
)  # fmt: skip


def exit_code_of(*verdicts: str) -> Exit:
    """A regression outranks an open question, and only `same` and `faster` pass."""
    if {"slower", "broken"} & set(verdicts):
        return Exit.REGRESSION
    return Exit.OK if verdicts and {"same", "faster"} >= set(verdicts) else Exit.UNDECIDED


class Decision(Value):
    """What a run concludes. A subclass gives `kind` its run's kind as the default."""

    kind: str
    id: str | None = None

    @property
    @abstractmethod
    def exit_code(self) -> Exit: ...

    @property
    def headline(self) -> str:
        """The one word that lists of runs show."""
        return {Exit.OK: "passed", Exit.REGRESSION: "regressed"}.get(self.exit_code, "inconclusive")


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
    paired: bool = False
    rounds_needed: int | None = None
    differences: tuple[Difference, ...] = ()
    layers: tuple[LayerChange, ...] = ()
    """The largest changes, the largest first."""
    remainders: tuple[Remainder, ...] = ()
    """`copies`, and `between kernels` or `unexplained`."""
    layer_method: Literal["kernels", "separate_pass"] | None = None
    """None where no layer was timed, or the shares are of that pass's own change, as once stored."""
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
    def layer_caveat(self) -> str | None:
        if self.layer_method == "kernels":
            return None
        caveat = "Each layer was timed alone, in a separate pass, which adds to its time."
        if self.layer_method is None:
            return f"{caveat} Shares are of the change in that pass."
        return f"{caveat} With CUPTI on a GPU worker, kernels are timed inside the CUDA graph."

    @property
    def times_differ(self) -> bool:
        """The interval excludes 0. If it does not, the layers' shares are shares of noise."""
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]

    @property
    def exit_code(self) -> Exit:
        return exit_code_of(self.verdict)

    @property
    def headline(self) -> str:
        return self.verdict


class CellResult(Value):
    name: str
    """Also the `cell` of its jobs."""
    verdict: CellVerdict
    reason: str
    change: float | None = None
    interval: Interval | None = None
    ms: float | None = None
    baseline_ms: float | None = None
    comparison: Comparison | None = None
    """None if the cell was not compared with anything."""
    key_metrics: dict[str, float] = {}
    """As in `Side`."""
    basis: Basis | None = None
    rounds: int | None = None
    """How many of its measurements count. An engine that was measured twice has two."""
    builds: int | None = None
    """How many engines this run built for it."""
    drift: float | None = None
    """The change in the baseline itself, measured again, from its stored times, if one is shown."""
    changed_rules: tuple[str, ...] = ()
    """Each rule of the baseline's that a trial changes, and the value that it was held to."""


class SuiteResult(Decision):
    kind: Literal["suite"] = "suite"
    id: str
    name: str
    cells: tuple[CellResult, ...]
    trial: bool = False
    """It changed neither the baselines nor the history."""
    whole: bool = True
    """False if only some cells of the file were asked for."""
    sets_baselines: bool = True
    """False if its `new` cells still have none, since another user started the suite."""
    commit: str | None = None
    tags: dict[str, str] = {}
    notes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """Tells a pull request's run from a night's: `nightly (trial, commit 3f9a0c12, pr=7)`."""
        about = ["trial"] * self.trial + ["some cells"] * (not self.whole)
        about += [f"commit {self.commit[:12]}"] if self.commit else []
        about += [f"{name}={value}" for name, value in self.tags.items()]
        return f"{self.name} ({', '.join(about)})" if about else self.name

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(cell.verdict for cell in self.cells).most_common())

    @property
    def worst_first(self) -> list[CellResult]:
        return sorted(self.cells, key=lambda cell: _WORST_FIRST.index(cell.verdict))

    @property
    def exit_code(self) -> Exit:
        return exit_code_of(*self.counts)


class Trial(Value):
    """One configuration of a sweep."""

    name: str
    """Also the `cell` of its jobs."""
    options: Json
    """What sets it apart from the others."""
    batch: int = 1
    latency_ms: float | None = None
    throughput: float | None = None
    """Samples a second: queries times the batch size."""
    latencies_ms: dict[str, float] = {}
    """By statistic. Over fresh rounds, a percentile or maximum is that of the worst round."""
    as_loaded_ms: dict[str, float] = {}
    """The same in the GPU's other state, for the statistics with a limit. Each is the worst round's."""
    costs: tuple[float, ...] = ()
    """What it is ranked by, in each round: seconds a sample, or what the goal minimizes."""
    memory_bytes: int | None = None
    joules_per_sample: float | None = None
    over: tuple[str, ...] = ()
    """The limits that it is not within: statistics, or `memory`."""
    repaired: bool = False
    """It is another trial with the nodes under `keep_fp32` in `options` kept in FP32."""
    cut_short: str | None = None
    """Why one of its rounds gave no result, through no fault of its own."""
    dropped: str | None = None
    """Why it cannot win."""
    on_frontier: bool = False
    engine_id: str | None = None
    confirmation: Side | None = None
    """Fresh rounds, for a trial that was in line to win."""
    key_metrics: dict[str, float] = {}
    """As in `Side`."""


class Sweep(Decision):
    kind: Literal["sweep"] = "sweep"
    id: str
    model: str
    max_latency_ms: float | None = None
    """The limit on the median. `goal` has all limits."""
    goal: Goal = Goal()
    trials: tuple[Trial, ...]
    winner: str | None = None
    """The name of the trial that the sweep stands for: the best that fresh rounds confirmed."""
    tied: tuple[str, ...] = ()
    """The other trials within the limits that the winner is not shown to beat."""
    reason: str
    notes: tuple[str, ...] = ()

    @property
    def why_not_final(self) -> str | None:
        """A trial that was cut short might have won, or the winner might not have held."""
        if not (cut := [trial.name for trial in self.trials if trial.cut_short]):
            return None
        return (
            f"This is not final, since {quoted(cut, 3)} did not run in full: "
            f"trtq retry {self.id[:8]} runs the rest."
        )

    @property
    def exit_code(self) -> Exit:
        if self.winner is not None:
            return Exit.UNDECIDED if self.why_not_final else Exit.OK
        return Exit.UNDECIDED if any(t.latency_ms for t in self.trials) else Exit.FAILED


class Probe(Value):
    toolchain: str
    outcome: Literal["good", "bad", "undecidable"]
    comparison: Comparison
    """Against the first toolchain of the list."""


class Bisection(Decision):
    kind: Literal["bisect"] = "bisect"
    id: str
    model: str
    toolchains: tuple[str, ...]
    probes: tuple[Probe, ...]
    """In the order tried."""
    first_bad: str | None = None
    suspects: tuple[str, ...] = ()
    """Where the first bad toolchain may be. Empty if the last one is good."""
    reason: str

    @property
    def exit_code(self) -> Exit:
        if any(probe.outcome == "bad" for probe in self.probes):
            return Exit.REGRESSION
        return Exit.UNDECIDED if self.suspects else Exit.OK


class TensorCheck(Value):
    tensor: str
    node: str
    op: str
    passed: bool
    problem: str | None = None
    relative_error: float | None = None


class Location(Decision):
    kind: Literal["locate"] = "locate"
    id: str
    job_id: str
    """The benchmark that was examined."""
    model: str
    first: TensorCheck | None = None
    """The first tensor, in the graph's order, that departs from ONNX Runtime's."""
    tensors: tuple[TensorCheck, ...] = ()
    """All that were checked, in the graph's order."""
    conclusive: bool = True
    reason: str

    @property
    def exit_code(self) -> Exit:
        if self.first:
            return Exit.REGRESSION
        return Exit.OK if self.conclusive else Exit.UNDECIDED


def read_decision(stored: Json) -> Decision:
    """The typed value of a run's `decision`."""
    from trtq.shared.model import repairs, shrinking  # noqa: F401  They have subclasses too.

    kinds = {each.model_fields["kind"].default: each for each in Decision.__subclasses__()}
    return kinds[stored["kind"]].model_validate(stored)
