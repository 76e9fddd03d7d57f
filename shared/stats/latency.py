"""Statistics of latency samples: when warm-up and sampling end, and what the samples mean."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trtq.shared.model.measurements import Environment, Mode, Summary, TwoSpeeds
from trtq.shared.options.running import MOST_SAMPLES, BenchmarkOptions
from trtq.shared.units import format_ms

Samples = Sequence[float] | NDArray[np.floating[Any]]

# CUDA events tick every 32 ns on recent GPUs, so a median cannot be steadier than a few ticks.
_RESOLUTION_MS = 1e-4
_STEADY = 0.002
_MIN_SECONDS = 0.2
_MIN_SAMPLES = 10
_ENOUGH_SAMPLES = 20_000
_WINDOW_MS = 20.0
_COMPARED = 4
"""The last so many windows are compared with as many before them."""
_SETTLED = 0.002
_DIFFERENT = 0.01
_MOST_EXTRA_MS = 1800.0


def percentile(ordered: Samples, percent: float) -> float:
    """As trtexec does: leave out the slowest share, and take the slowest sample that is left."""
    left_out = math.floor(len(ordered) * (100 - Fraction(str(percent))) / 100)
    return float(ordered[max(len(ordered) - 1 - left_out, 0)])


def summarize(samples: Samples) -> Summary:
    ordered = np.sort(np.asarray(samples, np.float64))
    mean = float(ordered.mean())
    return Summary(
        min=float(ordered[0]),
        median=float(np.median(ordered)),
        mean=mean,
        p90=percentile(ordered, 90),
        p95=percentile(ordered, 95),
        p99=percentile(ordered, 99),
        max=float(ordered[-1]),
        variation=float(ordered.std()) / mean if mean else 0.0,
    )


def is_stable(samples: Samples) -> bool:
    """The median is known to 0.2%, and the two halves of the series agree on it."""
    series = np.asarray(samples, np.float64)
    if (count := len(series)) < _MIN_SAMPLES:
        return False
    ordered, half = np.sort(series), count // 2
    allowed = max(_STEADY * ordered[half], _RESOLUTION_MS)
    # The ranks that bound a 95% interval for the median, whatever the distribution.
    reach = math.ceil(0.98 * math.sqrt(count))
    uncertainty = (ordered[min(half + reach, count - 1)] - ordered[half - reach]) / 2
    drift = abs(np.median(series[:half]) - np.median(series[half:]))
    return bool(uncertainty <= allowed and drift <= allowed)


@dataclass(frozen=True)
class StoppingRule:
    options: BenchmarkOptions

    def done(self, samples: Samples, seconds: float) -> bool:
        duration, iterations = self.options.duration, self.options.iterations
        if duration is not None or iterations is not None:
            long_enough = seconds >= (duration or 0) or len(samples) >= MOST_SAMPLES
            return long_enough and len(samples) >= (iterations or 1)
        if seconds >= self.options.max_duration:
            return len(samples) >= 3
        enough = seconds >= _MIN_SECONDS or len(samples) >= _ENOUGH_SAMPLES
        return enough and is_stable(samples)

    def room(self, taken: int, wanted: int) -> int:
        """How many of `wanted` more samples to take, so that a fixed count is met exactly."""
        fixed = self.options.iterations if not self.options.duration else None
        return min(wanted, fixed - taken) if fixed else wanted


def explain(
    latency: Summary,
    compute: Summary,
    enqueue: Summary | None,
    stable: bool,
    mode: Mode,
    environment: Environment,
    two_speeds: TwoSpeeds | None = None,
) -> tuple[str, ...]:
    """What a reader should know before trusting the numbers."""
    warnings = []
    if not stable:
        warnings.append(
            f"The median did not settle: samples vary by {latency.variation:.1%}. "
            "Measure for longer (--duration), or on a quieter machine."
        )
    elif latency.variation > 0.1 and latency.p99 - latency.median > 0.005:
        warnings.append(
            f"The median is steady, but samples vary by {latency.variation:.0%}: "
            "the tail percentiles will differ from run to run."
        )
    if enqueue and enqueue.median > 0.8 * compute.median / mode.streams:
        cure = "A larger batch would fill it." if mode.cuda_graph else "A CUDA graph would help."
        warnings.append(
            f"Enqueue-bound: the CPU takes {enqueue.median * 1000:.1f} µs to launch work that the "
            f"GPU does in {compute.median * 1000:.1f} µs, so the GPU may sit idle. {cure}"
        )
    if two_speeds:
        warnings.append(
            f"This engine runs at two speeds: {format_ms(two_speeds.as_loaded_ms)} ms as loaded, and "
            f"{format_ms(two_speeds.switched_ms)} ms once another CUDA context has been created on "
            "the GPU. These figures are of the second; a server may run at either."
        )
    if environment.throttle_reasons:
        warnings.append(
            f"The GPU lowered its clocks while measuring ({', '.join(environment.throttle_reasons)}), "
            "so a request after a pause may be faster."
        )
    if environment.other_processes:
        warnings.append(
            f"{environment.other_processes} other process(es) had the GPU open, and any work of "
            "theirs is in these times."
        )
    return tuple(warnings)


@dataclass(frozen=True)
class WarmUp:
    windows: Sequence[float]
    """The time of one turn in each window of about 20 ms, in the order run."""

    @property
    def last(self) -> Sequence[float]:
        return self.windows[-_COMPARED:]

    @property
    def turn_ms(self) -> float:
        return median(self.last)

    @property
    def settled(self) -> bool:
        count = min(len(self.windows) // 2, _COMPARED)
        earlier, recent = self.windows[-2 * count : -count], self.windows[-count:]
        return count > 0 and not _apart(earlier, recent, _SETTLED)

    def differs_from(self, other: "WarmUp") -> bool:
        enough = min(len(self.windows), len(other.windows)) >= _COMPARED
        return enough and _apart(self.last, other.last, _DIFFERENT)


def _apart(first: Sequence[float], second: Sequence[float], share: float) -> bool:
    """Series that overlap differ by noise, which no amount of waiting would end."""
    separate = min(first) > max(second) or max(first) < min(second)
    return separate and abs(median(first) / median(second) - 1) > share


def warm_up(run_turns: Callable[[int], float], least_ms: float) -> WarmUp:
    """Runs for `least_ms`, and then until the time has settled, at most ten times as long.

    `run_turns(count)` runs that many turns, and returns the milliseconds that one took.
    """
    most_ms = min(10 * least_ms, least_ms + _MOST_EXTRA_MS)
    windows = [run_turns(1)]
    spent_ms = windows[0]
    while spent_ms < least_ms or (spent_ms < most_ms and not WarmUp(windows).settled):
        turns = int(min(least_ms, _WINDOW_MS) / windows[-1]) + 1
        windows.append(run_turns(turns))
        spent_ms += turns * windows[-1]
    return WarmUp(windows)
