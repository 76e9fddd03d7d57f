"""The one rule for how many rounds to run, and for judging them while more may follow.

Every look at the rounds is another chance of an error, so the looks share one error rate.
"""

from collections.abc import Sequence
from dataclasses import replace

from trtq.service.rounds.result import Comparison
from trtq.shared.stats.policy import FALSE_ALARM_RATE, Policy
from trtq.shared.stats.spread import Rounds
from trtq.shared.stats.verdict import Judgement, judge, would_decide
from trtq.shared.units import format_change
from trtq.shared.values import Value

DEFAULT_ROUNDS = 10
LARGEST_BUDGET = 1000
_FEWEST_TO_JUDGE = 2
# With fewer rounds and no history, two modes may well have split by side, and so look calm.
_FIRST_LOOK_FOR_SAME = 4
# Noisy builds may need the whole budget to show `same`, but a large change is clear by then.
_LARGEST_FIRST_WAVE = 6
# A GPU that spoils this many rounds in a row will spoil the next one too.
_MOST_SPOILT = 3


class Budget(Value):
    """How many rounds of a side count, at the least and at the most. Equal ends fix the number."""

    least: int
    most: int

    def judge(self, baseline: Rounds, candidate: Rounds, policy: Policy, spent: int) -> Judgement:
        """The verdict once `spent` rounds are in. Looks may be skipped, never repeated."""
        found = judge(baseline, candidate, policy, self._rate(spent))
        if found.verdict == "inconclusive" and spent == _FIRST_LOOK_FOR_SAME:
            bolder = judge(baseline, candidate, policy, self._rate(spent, for_same=True))
            return bolder if bolder.verdict == "same" else found
        if found.verdict != "inconclusive" and spent < _FEWEST_TO_JUDGE and self.least < self.most:
            why = (
                f"One round a side shows {format_change(found.change)}. A second would confirm it."
            )
            return replace(found, verdict="inconclusive", reason=why, rounds_needed=2)
        return found

    def _rate(self, spent: int, for_same: bool = False) -> float:
        """The chance of a wrong verdict that is allowed when `spent` rounds are judged.

        The last look gets half of the error rate, since the close cases end there. Clear cases need
        little, so the earlier looks that can decide share the other half.
        `same` can be wrong at only one end of the interval, so it uses just half of each share.
        With `for_same`, what it leaves goes to the first look that can show `same` by itself.
        """
        early_looks = self.most - _FEWEST_TO_JUDGE
        only_look = self.least == self.most or early_looks < 1
        if only_look or (for_same and spent == _FIRST_LOOK_FOR_SAME):
            return FALSE_ALARM_RATE
        return FALSE_ALARM_RATE / 2 / (1 if spent >= self.most else early_looks)

    def first_wave(self, policy: Policy) -> int:
        """The rounds to begin with: as many as `same` will take, if the spread is as it has been.

        Where it is unknown, that is as many as the calmest rounds would take.
        """
        past = policy.spread or policy.learned
        deviation = past.deviation if past else 0
        # Two levels differ by about one deviation through chance alone.
        size = min(deviation, policy.threshold / 2)
        for count in range(_FEWEST_TO_JUDGE, _LARGEST_FIRST_WAVE + 1):
            if would_decide(size, deviation, policy, self._rate(count, for_same=True), count):
                break
        return self.lacking(0, count)

    def next_wave(self, spent: int, found: Judgement | Comparison | None) -> int:
        """The rounds to add after a look. A wave costs a wait of its own, so none is very small."""
        if found is None or spent < _FEWEST_TO_JUDGE:
            return self.lacking(spent, _FEWEST_TO_JUDGE)
        if found.verdict != "inconclusive":
            return self.lacking(spent)
        return self.lacking(spent, max(found.rounds_needed or self.most, spent + spent // 2))

    def lacking(self, spent: int, wanted: int = 0) -> int:
        """How many more rounds make `wanted` in all, or the nearest number that the budget allows."""
        return max(min(max(wanted, self.least), self.most) - spent, 0)

    def room(self, counted: Sequence[bool]) -> int:
        """How many more rounds may be run, given whether each one so far has counted.

        Those that were set aside are made up for, up to twice the budget.
        """
        spoilt = len(counted) >= _MOST_SPOILT and not any(counted[-_MOST_SPOILT:])
        return 0 if spoilt else max(2 * self.most - len(counted), 0)
