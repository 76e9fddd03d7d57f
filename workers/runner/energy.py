"""Measures the GPU's energy for an inference, in a pass of its own under steady load."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from threading import Event
from typing import NamedTuple

from trtq.shared.errors import JobFailure
from trtq.shared.model.measurements import Energy
from trtq.shared.nvml import joules_used
from trtq.workers.runner.session import Session
from trtq.workers.runner.work import Work

Counter = Callable[[], float | None]
"""Joules since some earlier time, or None where a reading failed."""

_SETTLE_SHARE = 1 / 3
"""Power lags behind load, so the load first runs for this share of the window."""
_POLL_SECONDS = 0.01
# The GPU idles for a moment after each burst, so a burst must be long beside that moment.
_BURST_SECONDS = 0.05
FEWEST_UPDATES = 5


class CounterReading(NamedTuple):
    seconds: float
    joules: float


def required_counter(work: Work) -> Counter:
    gpu = work.task.gpu
    if gpu is None or joules_used(gpu) is None:
        raise JobFailure(
            "unsupported_option",
            f"--energy needs NVML's energy counter, and {gpu.name if gpu else 'this worker'} has none.",
            "leave out --energy, or choose another GPU with --on",
        )
    return partial(joules_used, gpu)


def measure_energy(session: Session, counter: Counter, window: float, qps: float) -> Energy:
    """`qps` is about how many inferences the session does a second."""
    burst = max(round(_BURST_SECONDS * qps), 1)
    _run_for(session, burst, window * _SETTLE_SHARE)
    done = Event()
    # Read from another thread, so that the GPU never waits for the driver to answer.
    with ThreadPoolExecutor(1) as pool:
        readings = pool.submit(_poll, counter, done)
        try:
            inferences, seconds = _run_for(session, burst, window)
        finally:
            done.set()
    if (watts := mean_watts(readings.result())) is None:
        raise JobFailure(
            "unsupported_option",
            f"the GPU's energy counter did not rise steadily during {seconds:.1f} s of load.",
            "a longer --energy-window, or leave out --energy",
        )
    joules, batch = watts * seconds / inferences, batch_size(session)
    return Energy(
        joules_per_sample=joules / batch,
        joules_per_inference=joules,
        batch=batch,
        watts=watts,
        seconds=seconds,
        inferences=inferences,
    )


def batch_size(session: Session) -> int:
    """As a sweep counts it: the first axis of an input, and of a dynamic one if there is one."""
    data = [tensor for tensor in session.inputs if tensor.shape and not tensor.holds_shape]
    free = [tensor for tensor in data if not isinstance(tensor.shape[0], int)]
    return max(session.shapes[(free or data)[0].name][0], 1) if data else 1


def _run_for(session: Session, burst: int, seconds: float) -> tuple[int, float]:
    """Returns how many inferences ran, and how long they took."""
    inferences, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        inferences += session.run_back_to_back(burst)
    return inferences, elapsed


def _poll(counter: Counter, done: Event) -> list[CounterReading]:
    readings = []
    while not done.wait(_POLL_SECONDS):
        if (joules := counter()) is not None:
            readings.append(CounterReading(time.perf_counter(), joules))
    return readings


def mean_watts(readings: Sequence[CounterReading]) -> float | None:
    """The power, from a counter that is updated only now and then. None if it hardly moved, or fell.

    A reading may be a whole update old, which over two seconds is an error of 5%. So this goes
    from the first update that was seen to the last, and dates each between its two readings.
    """
    updates = [
        CounterReading((before.seconds + after.seconds) / 2, after.joules)
        for before, after in pairwise(readings)
        if after.joules != before.joules
    ]
    fell = any(after.joules < before.joules for before, after in pairwise(readings))
    if fell or len(updates) < FEWEST_UPDATES:
        return None
    first, last = updates[0], updates[-1]
    return (last.joules - first.joules) / (last.seconds - first.seconds)
