"""What a suite's cell is held against tonight, and the verdict on its times.

On TensorRT-RTX every round compiles its kernels anew, so even a stored engine's luck is noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from trtq.service.decisions.suite.cells import PlannedCell
from trtq.service.decisions.suite.result import Basis
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.past_spreads import PastSpread, policy_for, spreads_for, with_spreads
from trtq.service.rounds.points import judge_points
from trtq.service.rounds.remeasuring import for_same_engines, one_round_an_engine, same_engines
from trtq.service.rounds.stopping import Budget
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import Rounds
from trtq.shared.stats.verdict import Judgement

# A run that found a change is the likeliest to be promoted, and two engines make a poor baseline.
_FEWEST_FOR_A_CHANGE = 3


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
        if not (self.before.rounds() and self.after.rounds()):
            return None
        return judge_points(self.before, self.after, self.policy, self.rule).judgement

    def shows(self, *verdicts: str) -> bool:
        return self.judgement is not None and self.judgement.verdict in verdicts


@dataclass(frozen=True)
class CellEvidence:
    """A cell's rounds so far, and what their times show."""

    plan: PlannedCell
    own: Evidence
    baseline: Evidence | None
    """Its stored rounds, or those of the cell that this one is judged against."""
    beside: Evidence | None = None
    """The baseline's rounds of tonight, each with the number of the cell's round beside it."""
    cells: int = 1
    """How many the suite has. They share one false-alarm rate."""

    @cached_property
    def builds(self) -> Evidence:
        return one_round_an_engine(self.own)

    @property
    def rebuilt(self) -> bool:
        """It was built anew, although nothing about it has changed."""
        return self.plan.unchanged and self.beside is not None

    @cached_property
    def main(self) -> Matchup | None:
        """The cell against its baseline's rounds of tonight, or else against the stored ones."""
        if self.baseline is None:
            return None
        plan, spreads = self.plan, self.plan.own.spreads if self.plan.own else ()
        if self.beside and (pairs := _whole_pairs(self.beside, self.builds)):
            before, after = pairs
            policy = policy_for(self._policy, (before, plan.baseline_spreads), (after, spreads))
            return Matchup("interleaved", before, after, policy, len(after.counted), plan.rounds)
        return self._against_stored(self.own, spreads)

    @cached_property
    def drift(self) -> Matchup | None:
        """The baseline tonight against itself as stored, which shows what the host has done."""
        if not (self.beside and self.main and self.main.basis == "interleaved"):
            return None
        stored = tuple(job for job, _ in self.beside.counted if not job.depends_on)
        found = self._against_stored(replace(self.beside, jobs=stored), self.plan.baseline_spreads)
        modes = {benchmark.mode for _, benchmark in found.before.counted + found.after.counted}
        return (
            replace(found, spent=len(self.beside.counted)) if stored and len(modes) == 1 else None
        )

    @property
    def decisive(self) -> Matchup | None:
        """The one of `main` and `drift` whose verdict is the cell's."""
        # Interleaving cancels whatever the host does to both sides, a new driver included.
        passes = self.rebuilt and self.main and self.main.shows("same", "faster")
        drifts = self.drift and not self.drift.shows("same", "faster")
        return self.drift if passes and drifts else self.main

    @property
    def more(self) -> int:
        """How many more rounds its times call for."""
        budget, found = self.plan.rounds, self.decisive
        if found is None:
            return budget.lacking(len(self.own.counted))
        if found.shows("slower", "faster"):
            return budget.lacking(found.spent, _FEWEST_FOR_A_CHANGE)
        return budget.next_wave(found.spent, found.judgement)

    @property
    def _policy(self) -> Policy:
        # A rebuilt cell can raise an alarm in two ways.
        return Policy(self.plan.threshold, cells=self.cells * (1 + self.rebuilt))

    def _against_stored(self, tonight: Evidence, spreads: Sequence[PastSpread]) -> Matchup:
        assert self.baseline
        plan, after, spent = self.plan, one_round_an_engine(tonight), len(tonight.counted)
        if before := same_engines(self.baseline, after):
            policy = with_spreads(self._policy, spreads_for(after, spreads))
            policy = for_same_engines(policy, tonight)
            return Matchup("same_engines", before, after, policy, spent, plan.rounds)
        policy = policy_for(self._policy, (self.baseline, plan.baseline_spreads), (after, spreads))
        basis: Basis = "interleaved" if self.baseline.run_id == after.run_id else "stored"
        return Matchup(basis, self.baseline, after, policy, spent, plan.rounds)


def _whole_pairs(beside: Evidence, own: Evidence) -> tuple[Evidence, Evidence] | None:
    """The rounds that count on both sides. None if the baseline failed, or missed the latest round."""
    ours, theirs = ({job.round for job, _ in side.counted} for side in (own, beside))
    latest, both = max(ours, default=0), ours & theirs
    if beside.failure or not both or all(job.round < latest for job in beside.jobs):
        return None

    def paired(side: Evidence, counted: set[int]) -> Evidence:
        return replace(side, jobs=tuple(j for j in side.jobs if j.round not in counted - both))

    return paired(one_round_an_engine(beside), theirs), paired(own, ours)
