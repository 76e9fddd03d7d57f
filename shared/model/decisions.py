"""What every decision has in common, as runs store it and `--json` prints it."""

from abc import abstractmethod
from typing import Literal

from trtq.shared.errors import Exit
from trtq.shared.values import Value

PLAIN_KINDS = ("submit", "build", "check", "bench", "refit")
"""The kinds of run that decide nothing."""
Verdict = Literal["same", "faster", "slower", "inconclusive", "incomparable", "broken"]
CellVerdict = Literal[Verdict, "new", "unverified", "skipped", "missing"]
"""`new` has no baseline yet, `unverified` had its outputs unchecked, `skipped` had nowhere to
run, and `missing` was cancelled or has a baseline but is no longer in the suite."""
Interval = tuple[float, float]
BESIDE = " (baseline)"
"""Ends the `cell` of the jobs that measure a cell's baseline again."""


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
