"""Confidence intervals on the log scale."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from trtq.shared.stats.policy import DEFAULT_POLICY, FALSE_ALARM_RATE, Policy
from trtq.shared.stats.spread import CAUTIOUS, UNKNOWN, Rounds, Spread, pool, summarise

SpreadSource = Literal["rounds", "history", "toolchain", "default"]

# Keeps the ends of a hopelessly wide interval finite, since JSON has no infinity.
_WIDEST = 50.0
_WARINESS = 3
# A model may be unlike all others on its toolchain. So their spread stands in for its own only
# once `hidden_mode` is this small: from three rounds a side for `same`, and from four for an alarm.
_TRUSTED_FOR_SAME = 0.035
_TRUSTED_FOR_ALARMS = 0.01


@lru_cache(maxsize=4096)
def t_quantile(freedom: float, rate: float) -> float:
    """The size that Student's t exceeds, in either direction, with probability `rate`."""
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, rate / 2))


def hidden_mode(fewest: int, freedom: float) -> float:
    """The chance that rounds which look calm come from two modes, one on each side.

    The smaller side has `fewest` rounds, and all rounds of the work so far have `freedom` degrees
    of freedom. The modes are taken to be as common as makes that likeliest.
    """
    total = freedom + 2
    share = min(fewest / total, 0.5)
    return 2 * math.exp(total * (share * math.log(share) + (1 - share) * math.log1p(-share)))


@dataclass(frozen=True)
class Noise:
    """Everything known about the noise in one round."""

    rounds: Spread
    history: Spread = UNKNOWN
    default: Spread = CAUTIOUS
    learned: Spread | None = None
    hidden: float = 1.0
    """From `hidden_mode`. At 1, the default never gives way."""

    def prior(self, rate: float, alarm: bool) -> tuple[SpreadSource, Spread]:
        """What stands in for noise that the rounds may not have shown, and where it comes from."""
        # Rounds that nearly split by mode do show noise, but less than they have.
        wary = min(_WARINESS * pool(self.rounds, self.history).deviation, self.default.deviation)
        if self.hidden <= rate:
            return "default", Spread(wary, self.default.freedom) if alarm else UNKNOWN
        if self.learned and self.hidden <= (_TRUSTED_FOR_ALARMS if alarm else _TRUSTED_FOR_SAME):
            deviation = max(self.learned.deviation, wary if alarm else 0)
            return "toolchain", Spread(deviation, self.learned.freedom)
        if self.learned and self.learned.deviation > self.default.deviation:
            return "toolchain", self.learned
        return "default", self.default

    def margin(self, weight: float, rate: float, alarm: bool = False) -> float:
        """Half the interval of an estimate whose variance is `weight` times that of one round.

        It is the wider of two. The measured spread alone is fooled when few rounds land in one
        mode, and its blend with the prior is fooled by a machine far noisier than the prior.
        """
        measured = pool(self.rounds, self.history)
        blended = pool(measured, self.prior(rate, alarm)[1])
        width = t_quantile(blended.freedom, rate) * blended.deviation
        if measured.freedom:
            # A calm history does not excuse noisy rounds.
            deviation = max(measured.deviation, self.rounds.deviation)
            width = max(width, t_quantile(measured.freedom, rate) * deviation)
        return min(width * math.sqrt(weight), _WIDEST)

    def source(self, rate: float, alarm: bool) -> SpreadSource:
        """Which of the three carries the most weight in the blend, the prior on a tie.

        The prior has no say where the measured spread is the larger: that sets the interval.
        """
        name, prior = self.prior(rate, alarm)
        parts = {name: prior, "rounds": self.rounds, "history": self.history}
        if self.hidden <= rate or pool(self.rounds, self.history).deviation > prior.deviation:
            del parts[name]
        return max(parts, key=lambda name: parts[name].freedom)


def one_tick(level: float, policy: Policy) -> float:
    """One step of the timer, relative to a time whose log is `level`."""
    return min(math.log1p(policy.resolution_ms / math.exp(level)), _WIDEST)


class Estimate(NamedTuple):
    centre: float
    low: float
    high: float


def estimate(rounds: Rounds, policy: Policy = DEFAULT_POLICY) -> Estimate:
    """The geometric mean of one side in ms, with its interval (99% by default)."""
    side = summarise(rounds, "the run")
    history = policy.spread or UNKNOWN
    hidden = hidden_mode(side.count, side.spread.freedom + history.freedom)
    noise = Noise(side.spread, history, learned=policy.learned, hidden=hidden)
    margin = noise.margin(1 / side.count, FALSE_ALARM_RATE)
    margin = max(margin, one_tick(side.level, policy))
    centre = math.exp(side.level)
    return Estimate(centre, centre * math.exp(-margin), centre * math.exp(margin))
