"""When to stop adding rounds."""

from dataclasses import dataclass, replace

from trtq.shared.errors import BadInput
from trtq.shared.stats.policy import DEFAULT_POLICY, Policy
from trtq.shared.stats.spread import Rounds
from trtq.shared.stats.verdict import Judgement, judge_at, rounds_to_decide
from trtq.shared.units import format_change

# Noisy builds may need the whole budget to show `same`, but a large change is clear by then.
_LARGEST_FIRST_WAVE = 6


@dataclass(frozen=True)
class Look:
    judgement: Judgement | None
    """None only while a side has no rounds."""
    more: bool
    """Whether to run another round of each side."""


def next_step(
    baseline_rounds: Rounds, candidate_rounds: Rounds, budget: int, policy: Policy = DEFAULT_POLICY
) -> Look:
    """Judges the rounds so far, in the order measured, and says whether to add more.

    `budget` is the most rounds a side, and must stay the same from call to call. Only complete
    pairs within it are judged, so there is one look a pair however often this is called.
    """
    if budget < 1:
        raise BadInput(f"a budget of {budget} rounds allows no measurement.", "give 1 or more.")
    pairs = min(len(baseline_rounds), len(candidate_rounds), budget)
    if pairs == 0:
        return Look(None, more=True)
    judgement = judge_look(baseline_rounds[:pairs], candidate_rounds[:pairs], policy, pairs, budget)
    return Look(judgement, more=judgement.verdict == "inconclusive" and pairs < budget)


def judge_look(
    baseline_rounds: Rounds, candidate_rounds: Rounds, policy: Policy, spent: int, budget: int
) -> Judgement:
    """The verdict once `spent` of `budget` rounds are in. Looks may be skipped, never repeated."""
    rate = policy.false_alarm_rate * _share(spent, budget)
    judgement = judge_at(baseline_rounds, candidate_rounds, policy, rate)
    if spent == 1 < budget and judgement.verdict != "inconclusive":
        change = format_change(judgement.change)
        return replace(
            judgement,
            verdict="inconclusive",
            reason=f"One round a side shows {change}. A second would confirm it.",
            rounds_needed=2,
        )
    return judgement


def first_wave(policy: Policy, budget: int) -> int:
    """The rounds to begin with: as many as `same` will take, if the spread is as it has been.

    Where it is unknown, that is as many as the calmest rounds would take.
    """
    known = policy.spread or policy.learned
    deviation = known.deviation if known else 0
    rate = policy.false_alarm_rate * _share(2, budget)
    # Two levels differ by about one deviation through chance alone.
    size = min(deviation, policy.threshold / 2)
    needed = rounds_to_decide(size, deviation, policy, rate, fewest=2)
    return min(needed or budget, _LARGEST_FIRST_WAVE, budget)


def next_wave(spent: int, needed: int | None, budget: int) -> int:
    """The rounds to have in all, after a look that left the question open.

    A wave costs a wait of its own, so none is very small.
    """
    return min(max(needed or budget, spent + max(spent // 2, 1)), budget)


def _share(pairs: int, budget: int) -> float:
    """This look's part of the false-alarm rate. The parts of the looks that can decide sum to 1.

    Clear cases need little of it, so the last look, which gets the close ones, keeps half.
    """
    early_looks = budget - 2
    if early_looks < 1:
        return 1.0
    return 0.5 if pairs >= budget else 0.5 / early_looks
