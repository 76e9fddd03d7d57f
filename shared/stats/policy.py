"""What counts as a change, and how often a false alarm is tolerable."""

from dataclasses import dataclass

from trtq.shared.errors import BadInput
from trtq.shared.stats.spread import Spread

THRESHOLD = 0.02
"""The smallest change that matters, unless the user gives another."""
FALSE_ALARM_RATE = 0.01
"""The chance of `slower` or `faster`, together, when nothing changed."""


@dataclass(frozen=True)
class Policy:
    threshold: float = THRESHOLD
    spread: Spread | None = None
    """The spread in earlier runs, from `spread_of`. It must not include the rounds on trial."""
    cells: int = 1
    """How many comparisons share the false-alarm rate."""
    resolution_ms: float = 32e-6
    """One step of the timer. No interval is narrower than this on either side."""
    learned: Spread | None = None
    """The spread of other work on this toolchain and GPU, from `spread_among`."""
    matched: bool = False
    """Both sides measured the same engines, in the same order, so the luck of builds cancels."""

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise BadInput(
                f"the threshold must lie between 0 and 1, not {self.threshold}.",
                "give a fraction, such as 0.02 for 2%.",
            )


DEFAULT_POLICY = Policy()


def parse_threshold(given: object) -> float:
    """Takes `2%` or 0.02."""
    text = str(given).strip()
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise ValueError(f"'{given}' is not a threshold, such as 2% or 0.02")
    return value
