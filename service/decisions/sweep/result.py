"""What a sweep concludes: each configuration's figures, and the winner."""

from typing import Literal

from trtq.service.decisions.sweep.goals import Goal
from trtq.service.rounds.result import Side
from trtq.shared.errors import Exit
from trtq.shared.model.decisions import Decision
from trtq.shared.text import quoted
from trtq.shared.values import Json, Value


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
    def winning_trial(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.name == self.winner), None)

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
