"""What a bisection concludes: each toolchain that it tried, and the first bad one."""

from typing import Literal

from trtq.service.rounds.result import Comparison
from trtq.shared.errors import Exit
from trtq.shared.model.decisions import Decision
from trtq.shared.values import Value

ProbeOutcome = Literal["good", "bad", "undecidable"]


class Probe(Value):
    toolchain: str
    outcome: ProbeOutcome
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
    def last_good(self) -> str | None:
        """The toolchain to stay on: the one before any that is, or may be, bad."""
        suspect = self.first_bad or next(iter(self.suspects), None)
        if suspect is None or any(probe.comparison.baseline.failure for probe in self.probes):
            return None
        return self.toolchains[self.toolchains.index(suspect) - 1]

    @property
    def exit_code(self) -> Exit:
        if any(probe.outcome == "bad" for probe in self.probes):
            return Exit.REGRESSION
        return Exit.UNDECIDED if self.suspects else Exit.OK
