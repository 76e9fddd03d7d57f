"""Chooses the batcher's settings by simulation, and confirms their rate."""

import gc
import math
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import product

from trtq.runtime.batching import Batcher
from trtq.shared.errors import BadInput
from trtq.shared.model.load import BatcherSettings, LoadPoint, LoadRequest, LoadTest
from trtq.shared.stats.queueing import fewest_requests, highest_rate
from trtq.shared.units import format_rate
from trtq.workers.runner.load.timing import (
    MOST_INSTANCES,
    BatchTimes,
    largest_batch,
    saturated_rate,
)
from trtq.workers.runner.load.traffic import Traffic
from trtq.workers.runner.load.trial import run_trial
from trtq.workers.runner.session import Session
from trtq.workers.runner.work import Work

_MOST_SHAPES = 1024
_DELAYS = (0, 0.1, 0.25)
"""As shares of the limit."""
_WORTH_IT = 1.03
"""A larger batch, a delay or another instance must gain this much."""
_SIMULATED_BATCHES = 100
_FIRST_STEP, _PRECISION, _MOST_FAILURES = 1.04, 1.05, 8
_CURVE = (0.1, 0.25, 0.5, 0.75)
_FEWEST_ON_THE_CURVE, _LONGEST_TRIAL_SECONDS = 20, 300


def measure_load(work: Work, session: Session, asked: LoadRequest) -> LoadTest:
    traffic, engine = Traffic(work, session), session.serve(MOST_INSTANCES, _MOST_SHAPES)
    if not traffic.can_batch:
        work.note("Requests were not batched, since not all tensors start with a dynamic batch.")
    # Otherwise Python may keep the load generator waiting for 5 ms, or collect garbage for longer.
    sys.setswitchinterval(1e-4)
    gc.freeze()
    with work.phase("Timing each batch size"):
        times = BatchTimes(engine, traffic, asked)
    with work.phase("Simulating the batcher"):
        settings, simulated = _best_settings(times, traffic, asked)

    batcher = Batcher(engine, **settings.model_dump(), pad=traffic.pads)

    def run_at(rate: float, count: int) -> LoadPoint:
        gaps, picks = traffic.draw(count, seed=int(rate))
        return run_trial(batcher, [traffic.requests[p] for p in picks], gaps, rate, asked)

    def briefly(rate: float) -> LoadPoint:
        count = max(int(rate * asked.trial_seconds / 5), _FEWEST_ON_THE_CURVE)
        return run_at(rate, count).model_copy(update={"passed": None, "generator_late": False})

    light = cache(partial(briefly, 100 / times(1, 0, 1)))  # It keeps an instance busy for 10%.
    with work.phase("Measuring under load"), batcher:
        batcher.prepare(*(alike[0] for alike in traffic.by_length))
        saturated = saturated_rate(batcher, traffic, settings, asked.trial_seconds / 3)
        first = simulated
        if not simulated and light().percentile_ms <= asked.limit_ms:
            first = light().requests_per_second
        lowest = traffic.in_whole_replays(fewest_requests(asked.percent)) / _LONGEST_TRIAL_SECONDS
        curve = confirm(
            lambda rate: run_at(rate, _count_for(rate, asked, traffic)), first, lowest, saturated
        )
        best = max((point.requests_per_second for point in curve if point.passed), default=0)
        # With no rate to offer, the light load shows how far off the limit is.
        curve += [briefly(best * share) for share in _CURVE] if best else [light()]
    return LoadTest(
        **settings.model_dump(),
        limit=asked.limit,
        limit_ms=asked.limit_ms,
        largest_batch=largest_batch(engine, traffic) if traffic.can_batch else None,
        pads=traffic.pads,
        simulated_per_second=simulated,
        saturated_per_second=saturated,
        curve=sorted(curve, key=lambda point: point.requests_per_second),
    )


def _best_settings(
    times: BatchTimes, traffic: Traffic, asked: LoadRequest
) -> tuple[BatcherSettings, float]:
    """And their rate, which is 0 if none meets the limit. The simplest settings come first."""
    count = max(_SIMULATED_BATCHES * times.sizes[-1], 4 * fewest_requests(asked.percent))
    gaps, picks = traffic.draw(traffic.in_whole_replays(count), seed=0)
    lengths = traffic.lengths_of(picks)
    best, rate = BatcherSettings(max_batch=1, max_delay_ms=0, instances=1), 0.0
    for instances, share, size in product(range(1, MOST_INSTANCES + 1), _DELAYS, times.sizes):
        delay = round(share * asked.limit_ms, 3)
        settings = BatcherSettings(max_batch=size, max_delay_ms=delay, instances=instances)
        if found := highest_rate(gaps, lengths, times, settings, asked, rate * _WORTH_IT):
            best, rate = settings, found
    return best, rate


def _count_for(rate: float, asked: LoadRequest, traffic: Traffic) -> int:
    """Where that takes little longer, it is enough for a few requests to be late."""
    fewest = fewest_requests(asked.percent)
    if (needed := traffic.in_whole_replays(fewest)) / rate > _LONGEST_TRIAL_SECONDS:
        raise BadInput(
            f"a run needs {needed:,} requests, and at {format_rate(rate)} a second that is over "
            f"{_LONGEST_TRIAL_SECONDS} s.",
            "limit a lower percentile, such as p90, or give a shorter file of --arrivals",
        )
    planned = int(rate * asked.trial_seconds)
    return traffic.in_whole_replays(max(fewest, planned, min(3 * fewest, 4 * planned)))


def confirm(
    run_at: Callable[[float], LoadPoint], first: float, lowest: float, saturated: float
) -> list[LoadPoint]:
    """From the first rate, it goes up or down in growing steps, and then bisects.

    It does not go down below `lowest`, where a trial would take too long.
    """
    low, high, step, points = 0.0, saturated, _FIRST_STEP, list[LoadPoint]()
    rate = min(first, saturated / _FIRST_STEP)
    while rate and high > low * _PRECISION:
        if (point := run_at(rate)).generator_late:  # That says nothing of the engine.
            point = run_at(rate)
        points.append(point)
        low, high = (rate, high) if point.passed else (low, rate)
        middle = math.sqrt(low * high)
        rate = min(rate * step, middle) if point.passed else max(rate / step, middle)
        step = min(step**2, 2)
        if not low and (rate < lowest or len(points) == _MOST_FAILURES):
            break
    return points
