"""What a suite's cell is held against tonight, and the verdict on its times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from trtq.shared.model.decisions import Basis
from trtq.shared.stats.evidence import Evidence
from trtq.shared.stats.kept import for_same_engines, one_round_an_engine, same_engines
from trtq.shared.stats.known import KnownSpread, informed, informed_about, known_for
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import Rounds
from trtq.shared.stats.stopping import judge_look, next_wave
from trtq.shared.stats.verdict import Judgement, judge
from trtq.shared.values import Value

_FEWEST_TO_JUDGE = 2
# A run that found a change is the likeliest to be promoted, and two engines make a poor baseline.
_FEWEST_FOR_A_CHANGE = 3


class Budget(Value):
    """How many of a cell's rounds count, at the least and at the most."""

    least: int
    most: int


@dataclass(frozen=True)
class CellEvidence:
    name: str
    own: Evidence
    baseline: Evidence | None
    """Its stored rounds, or those of the cell that this one is judged against."""
    threshold: float
    again: Evidence | None = None
    """The baseline's rounds of tonight, each with the number of the cell's round beside it."""
    budget: Budget | None = None
    """None where all rounds were queued at the start."""
    known: Sequence[KnownSpread] = ()
    baseline_known: Sequence[KnownSpread] = ()
    unchanged: bool = False
    """It asks for the very engine that its baseline has."""
    ignore_outputs: bool = False
    skipped: str | None = None
    """Why it was not run."""
    trial: bool = False
    changed_rules: tuple[str, ...] = ()
    incomparable: str | None = None
    """Why it cannot pass, whatever its rounds show."""

    @cached_property
    def builds(self) -> Evidence:
        return one_round_an_engine(self.own)

    @property
    def rebuilt(self) -> bool:
        """It was built anew, although nothing about it has changed."""
        return self.unchanged and self.again is not None


@dataclass(frozen=True)
class Matchup:
    """Two sides, cut down to the rounds that may be held against each other."""

    basis: Basis
    before: Evidence
    after: Evidence
    policy: Policy
    spent: int
    """How much of the budget these rounds took."""
    budget: Budget | None

    def rule(self, before: Rounds, after: Rounds, policy: Policy) -> Judgement:
        if self.budget is None or self.budget.least == self.budget.most:
            return judge(before, after, policy)
        return judge_look(before, after, policy, self.spent, self.budget.most)

    @cached_property
    def judgement(self) -> Judgement | None:
        """On the times alone."""
        before, after = self.before.rounds(), self.after.rounds()
        return self.rule(before, after, self.policy) if before and after else None

    @property
    def passes(self) -> bool:
        return self.judgement is not None and self.judgement.verdict in ("same", "faster")


class CellTiming(NamedTuple):
    """What a cell's times show so far."""

    main: Matchup | None
    drift: Matchup | None
    decisive: Matchup | None
    """The one of those two whose verdict is the cell's."""
    more: int
    """How many more rounds it should get."""


def time_cell(cell: CellEvidence, cells: int) -> CellTiming:
    """The `cells` of a suite share one false-alarm rate, and each cell's looks share its part."""
    # A rebuilt cell can raise an alarm in two ways.
    policy = Policy(cell.threshold, cells=cells * (1 + cell.rebuilt))
    main = decisive = _matchup(cell, policy)
    drift = _drift(cell, policy) if main and main.basis == "interleaved" else None
    # Interleaving cancels whatever the host does to both sides, a new driver included.
    if cell.rebuilt and main and drift and main.passes and not drift.passes:
        decisive = drift
    return CellTiming(main, drift, decisive, _more(cell, decisive))


def _more(cell: CellEvidence, found: Matchup | None) -> int:
    if (budget := cell.budget) is None:
        return 0
    spent = found.spent if found else len(cell.own.counted)
    timed = found.judgement if found else None
    wanted = 0
    if found and timed is None:
        wanted = _FEWEST_TO_JUDGE
    elif timed and timed.verdict == "inconclusive":
        wanted = next_wave(spent, timed.rounds_needed if spent > 1 else 2, budget.most)
    elif timed and timed.verdict != "same":
        wanted = _FEWEST_FOR_A_CHANGE
    return max(min(max(wanted, budget.least), budget.most) - spent, 0)


def _matchup(cell: CellEvidence, policy: Policy) -> Matchup | None:
    """Against the baseline's rounds of tonight where there are any, and else its stored ones."""
    if cell.baseline is None:
        return None
    if cell.again and (pairs := _whole_pairs(cell.again, cell.builds)):
        before, after = pairs
        policy = informed_about(policy, (before, cell.baseline_known), (after, cell.known))
        return Matchup("interleaved", before, after, policy, len(after.counted), cell.budget)
    return _against_stored(cell, cell.own, cell.known, policy)


def _drift(cell: CellEvidence, policy: Policy) -> Matchup | None:
    """The baseline tonight against itself as stored, which shows what the host has done."""
    if not (cell.baseline and cell.again and cell.again.counted):
        return None
    kept = tuple(job for job, _ in cell.again.counted if not job.depends_on)
    found = _against_stored(cell, replace(cell.again, jobs=kept), cell.baseline_known, policy)
    modes = {
        benchmark.mode for side in (found.before, found.after) for _, benchmark in side.counted
    }
    return replace(found, spent=len(cell.again.counted)) if kept and len(modes) == 1 else None


def _against_stored(
    cell: CellEvidence, tonight: Evidence, known: Sequence[KnownSpread], policy: Policy
) -> Matchup:
    assert cell.baseline
    after, spent = one_round_an_engine(tonight), len(tonight.counted)
    if before := same_engines(cell.baseline, after):
        policy = for_same_engines(informed(policy, known_for(after, known)), tonight)
        return Matchup("same_engines", before, after, policy, spent, cell.budget)
    policy = informed_about(policy, (cell.baseline, cell.baseline_known), (after, known))
    basis: Basis = "interleaved" if cell.baseline.run_id == after.run_id else "stored"
    return Matchup(basis, cell.baseline, after, policy, spent, cell.budget)


def _whole_pairs(again: Evidence, own: Evidence) -> tuple[Evidence, Evidence] | None:
    """None if the baseline failed, or could no longer be measured beside the latest round."""
    ours, theirs = ({job.round for job, _ in side.counted} for side in (own, again))
    latest, both = max(ours, default=0), ours & theirs
    if again.failure or not both or all(job.round < latest for job in again.jobs):
        return None

    def paired(side: Evidence, counted: set[int]) -> Evidence:
        return replace(side, jobs=tuple(j for j in side.jobs if j.round not in counted - both))

    return paired(one_round_an_engine(again), theirs), paired(own, ours)
