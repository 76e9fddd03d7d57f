"""What a suite's cell is held against tonight, and the verdict on its times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from trtq.service.decisions.suite.cells import PlannedCell
from trtq.service.decisions.suite.result import Basis
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.past_spreads import PastSpread, policy_for, spreads_for, with_spreads
from trtq.service.rounds.remeasuring import for_same_engines, one_round_an_engine, same_engines
from trtq.service.rounds.stopping import Budget
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import Rounds
from trtq.shared.stats.verdict import Judgement

# A run that found a change is the likeliest to be promoted, and two engines make a poor baseline.
_FEWEST_FOR_A_CHANGE = 3


@dataclass(frozen=True)
class CellEvidence:
    plan: PlannedCell
    own: Evidence
    baseline: Evidence | None
    """Its stored rounds, or those of the cell that this one is judged against."""
    beside: Evidence | None = None
    """The baseline's rounds of tonight, each with the number of the cell's round beside it."""
    trial: bool = False

    @cached_property
    def builds(self) -> Evidence:
        return one_round_an_engine(self.own)

    @property
    def rebuilt(self) -> bool:
        """It was built anew, although nothing about it has changed."""
        return self.plan.unchanged and self.beside is not None


@dataclass(frozen=True)
class Matchup:
    """Two sides, cut down to the rounds that may be held against each other."""

    basis: Basis
    before: Evidence
    after: Evidence
    policy: Policy
    spent: int
    """How much of the budget these rounds took."""
    budget: Budget

    def rule(self, before: Rounds, after: Rounds, policy: Policy) -> Judgement:
        return self.budget.judge(before, after, policy, self.spent)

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
    policy = Policy(cell.plan.threshold, cells=cells * (1 + cell.rebuilt))
    main = decisive = _matchup(cell, policy)
    drift = _drift(cell, policy) if main and main.basis == "interleaved" else None
    # Interleaving cancels whatever the host does to both sides, a new driver included.
    if cell.rebuilt and main and drift and main.passes and not drift.passes:
        decisive = drift
    return CellTiming(main, drift, decisive, _more(cell, decisive))


def _more(cell: CellEvidence, found: Matchup | None) -> int:
    budget = cell.plan.rounds
    if found is None:
        return budget.lacking(len(cell.own.counted))
    if found.judgement and found.judgement.verdict in ("slower", "faster"):
        return budget.lacking(found.spent, _FEWEST_FOR_A_CHANGE)
    return budget.next_wave(found.spent, found.judgement)


def _matchup(cell: CellEvidence, policy: Policy) -> Matchup | None:
    """Against the baseline's rounds of tonight where there are any, and else its stored ones."""
    if cell.baseline is None:
        return None
    spreads = cell.plan.own.spreads if cell.plan.own else ()
    if cell.beside and (pairs := _whole_pairs(cell.beside, cell.builds)):
        before, after = pairs
        policy = policy_for(policy, (before, cell.plan.baseline_spreads), (after, spreads))
        return Matchup("interleaved", before, after, policy, len(after.counted), cell.plan.rounds)
    return _against_stored(cell, cell.own, spreads, policy)


def _drift(cell: CellEvidence, policy: Policy) -> Matchup | None:
    """The baseline tonight against itself as stored, which shows what the host has done."""
    if not (cell.baseline and cell.beside and cell.beside.counted):
        return None
    stored = tuple(job for job, _ in cell.beside.counted if not job.depends_on)
    found = _against_stored(
        cell, replace(cell.beside, jobs=stored), cell.plan.baseline_spreads, policy
    )
    modes = {
        benchmark.mode for side in (found.before, found.after) for _, benchmark in side.counted
    }
    return replace(found, spent=len(cell.beside.counted)) if stored and len(modes) == 1 else None


def _against_stored(
    cell: CellEvidence, tonight: Evidence, spreads: Sequence[PastSpread], policy: Policy
) -> Matchup:
    assert cell.baseline
    after, spent = one_round_an_engine(tonight), len(tonight.counted)
    if before := same_engines(cell.baseline, after):
        policy = for_same_engines(with_spreads(policy, spreads_for(after, spreads)), tonight)
        return Matchup("same_engines", before, after, policy, spent, cell.plan.rounds)
    policy = policy_for(policy, (cell.baseline, cell.plan.baseline_spreads), (after, spreads))
    basis: Basis = "interleaved" if cell.baseline.run_id == after.run_id else "stored"
    return Matchup(basis, cell.baseline, after, policy, spent, cell.plan.rounds)


def _whole_pairs(beside: Evidence, own: Evidence) -> tuple[Evidence, Evidence] | None:
    """The rounds that count on both sides. None if the baseline failed, or missed the latest round."""
    ours, theirs = ({job.round for job, _ in side.counted} for side in (own, beside))
    latest, both = max(ours, default=0), ours & theirs
    if beside.failure or not both or all(job.round < latest for job in beside.jobs):
        return None

    def paired(side: Evidence, counted: set[int]) -> Evidence:
        return replace(side, jobs=tuple(j for j in side.jobs if j.round not in counted - both))

    return paired(one_round_an_engine(beside), theirs), paired(own, ours)
