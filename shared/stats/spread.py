"""How far the rounds of one configuration fall from one another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from trtq.shared.errors import BadInput

Rounds = Sequence[float]
"""One median a round, in milliseconds."""


@dataclass(frozen=True)
class Spread:
    """A relative standard deviation (0.02 is 2%) and the degrees of freedom behind it."""

    deviation: float
    freedom: float


UNKNOWN = Spread(0.0, 0)

# Wider than the 2.1% of the two-mode ResNet-50, and heavy enough that a few rounds which all
# land in one mode do not outvote it.
CAUTIOUS = Spread(0.03, 4)

# What it takes to learn from other work: so many degrees of freedom in each, and in all together.
_FREEDOM_OF_EACH = 2
_FREEDOM_OF_ALL = 8


def pool(*spreads: Spread) -> Spread:
    """Combines spreads, each weighted by its degrees of freedom."""
    freedom = squares = 0.0
    for spread in spreads:
        freedom += spread.freedom
        squares += spread.deviation**2 * spread.freedom
    return Spread(math.sqrt(squares / freedom), freedom) if freedom else UNKNOWN


@dataclass(frozen=True)
class Level:
    """Rounds summarised on the log scale, where a difference is a relative change."""

    level: float
    count: int
    spread: Spread


def summarise(rounds: Rounds, name: str) -> Level:
    if len(rounds) == 0:
        raise BadInput(f"{name} has no rounds.", "benchmark it for at least one round.")
    for ms in rounds:
        if not 0 < ms < math.inf:
            raise BadInput(
                f"{name} has a round of {ms} ms, and a time must be finite and above 0.",
                "leave that round out, or measure it again.",
            )
    logs = [math.log(ms) for ms in rounds]
    level = math.fsum(logs) / len(logs)
    freedom = len(logs) - 1
    deviation = math.dist(logs, [level] * len(logs)) / math.sqrt(freedom or 1)
    return Level(level, len(logs), Spread(deviation, freedom))


def spread_of(runs: Sequence[Rounds]) -> Spread | None:
    """The spread between rounds in past runs, oldest first, or None if they cannot show one.

    Each run is measured about its own level, so a shift between runs is not taken for noise.
    Runs of one round have no spread of their own, and are compared with their neighbours.
    """
    sides = [summarise(run, "a past run") for run in runs if len(run)]
    singles = [side.level for side in sides if side.count == 1]
    # Neighbouring differences share a round, so each is worth 2/3 of a degree of freedom.
    steps = [Spread(abs(b - a) / math.sqrt(2), 2 / 3) for a, b in pairwise(singles)]
    spread = pool(*(side.spread for side in sides), *steps)
    return spread if spread.freedom >= 1 else None


def spread_among(spreads: Sequence[Spread]) -> Spread | None:
    """What to expect of new work, from the spreads of other work. None if they are too few.

    It is the spread that nine in ten stay within. It weighs no more than the default that it
    replaces, since however well other models are known, the next may differ.
    """
    usable = [spread for spread in spreads if spread.freedom >= _FREEDOM_OF_EACH]
    if pool(*usable).freedom < _FREEDOM_OF_ALL:
        return None
    deviations = sorted(spread.deviation for spread in usable)
    usual, wide = (deviations[len(deviations) * tenths // 10] for tenths in (5, 9))
    # A few very noisy models do not make the rest noisier than the default has them.
    return Spread(min(wide, max(usual, CAUTIOUS.deviation)), CAUTIOUS.freedom)
