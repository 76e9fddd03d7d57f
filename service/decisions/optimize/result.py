"""What `optimize` concludes: the best engine, how much faster it is, and what that comes from."""

from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.model.decisions import Decision, Interval
from trtq.shared.model.results import Naming
from trtq.shared.values import Json, Value


class Effect(Value):
    """What one change did to an engine that lacked it."""

    name: str
    kept: bool
    change: float | None = None
    """-0.2 means 20% less time. None if the engine with it was not measured."""
    interval: Interval | None = None
    verdict: Literal["faster", "slower", "no measurable change"] | None = None
    problem: str | None = None
    """Why it cannot be kept, whatever its time."""


class Candidate(Value):
    """An engine that the search built. Its name is also the cell of its jobs."""

    name: str
    median_ms: float | None = None
    relative_error: float | None = None
    problem: str | None = None


class EndOfRange(Value):
    """The winner against the plain engine, at the smallest or the largest shapes."""

    end: Literal["min", "max"]
    shapes: dict[str, tuple[int, ...]]
    change: float | None = None
    slower: bool | None = None
    """None if it could not be measured."""


class Answer(Value):
    """The result for one GPU and toolchain."""

    label: str = ""
    outcome: Literal["faster", "plain", "failed", "undecided"]
    reason: str
    speedup: float | None = None
    """Against the plain engine in the same precision, on fresh rounds. 1 if that is returned."""
    interval: Interval | None = None
    precision: str | None = None
    plain_ms: float | None = None
    median_ms: float | None = None
    plain_error: float | None = None
    relative_error: float | None = None
    """The largest of the outputs', against the original model."""
    rewrites: tuple[Effect, ...] = ()
    """Those that match the model."""
    settings: tuple[Effect, ...] = ()
    """Precisions and builder options."""
    ends: tuple[EndOfRange, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    options: Json = {}
    """With these, `submit` builds the same engine."""
    job_id: str | None = None
    """The benchmark that verified the engine that is returned."""
    engine_id: str | None = None
    notes: tuple[str, ...] = ()


class Optimization(Decision, Answer):
    """With --each, its own fields are those of the first answer."""

    kind: Literal["optimize"] = "optimize"
    id: str
    model: str
    each: tuple[Answer, ...] = ()
    naming: Naming | None = None
    """What came of --name. It is added when the decision is read."""

    @property
    def answers(self) -> tuple[Answer, ...]:
        return self.each or (self,)

    @property
    def exit_code(self) -> Exit:
        outcomes = {answer.outcome for answer in self.answers}
        if "failed" in outcomes:
            return Exit.FAILED
        if "undecided" in outcomes:
            return Exit.UNDECIDED
        return Exit.FAILED if self.naming and not self.naming.moved else Exit.OK

    @property
    def headline(self) -> str:
        if self.exit_code:
            return "broken" if self.exit_code == Exit.FAILED else "inconclusive"
        return "faster" if any(answer.outcome == "faster" for answer in self.answers) else "no gain"
