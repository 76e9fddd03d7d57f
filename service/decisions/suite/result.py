"""What a suite's run concludes: a verdict on each cell."""

from collections import Counter
from typing import Literal

from trtq.service.rounds.result import Comparison
from trtq.shared.errors import Exit
from trtq.shared.model.decisions import CellVerdict, Decision, Interval, exit_code_of
from trtq.shared.values import Value

Basis = Literal["interleaved", "same_engines", "stored"]
"""What a cell's times were held against: rounds that were measured in turn with its own, the
stored times of the very engines that it measured, or other stored times."""
FailOn = Literal["undecided", "regression"]
_WORST_FIRST: tuple[CellVerdict, ...] = (
    "broken", "slower", "incomparable", "inconclusive", "missing", "skipped", "unverified", "new",
    "faster", "same",
)  # fmt: skip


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
    slowed_by_host: bool = False
    """In a trial, it is `slower` although nothing that a pull request can change has changed."""

    @property
    def is_excusable(self) -> bool:
        """It ran whole and right, so `--fail-on regression` can excuse it."""
        found = self.comparison
        timed = bool(found and self.change is not None and not found.unchecked_outputs)
        noisy = self.verdict == "inconclusive" or self.slowed_by_host
        return self.verdict == "new" or (noisy and timed)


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
    fail_on: FailOn = "undecided"
    """As the caller that waited for it asked. What is stored does not depend on that."""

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
    def compared_nothing(self) -> bool:
        return not any(cell.comparison for cell in self.cells)

    @property
    def failing(self) -> list[CellResult]:
        """The cells that fail the run, the worst first. If none was compared, none is excused."""
        excuses = self.fail_on == "regression" and not self.compared_nothing
        unpassed = (cell for cell in self.worst_first if exit_code_of(cell.verdict))
        return [cell for cell in unpassed if not (excuses and cell.is_excusable)]

    @property
    def exit_code(self) -> Exit:
        if self.cells and not self.failing:
            return Exit.OK
        return exit_code_of(*(cell.verdict for cell in self.failing))
