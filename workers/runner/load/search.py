"""Times each batch size, chooses the batcher's settings by simulation, and confirms their rate."""

import gc
import math
import sys
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from itertools import product
from statistics import median

from trtq.runtime.batching import Batcher, Servable
from trtq.runtime.padding import batch_sizes, padded_shapes
from trtq.shared.errors import BadInput
from trtq.shared.model.load import BatcherSettings, LoadPoint, LoadRequest, LoadTest
from trtq.shared.stats.queueing import fewest_requests, highest_rate
from trtq.workers.runner.load.traffic import Traffic
from trtq.workers.runner.load.trial import run_trial
from trtq.workers.runner.session import Feed, Session
from trtq.workers.runner.work import Work

_MOST_INSTANCES, _LARGEST_BATCH, _MOST_SHAPES = 2, 256, 1024
_DELAYS = (0, 0.1, 0.25)
"""As shares of the limit."""
_WORTH_IT = 1.03
"""A larger batch, a delay or another instance must gain this much."""
_SIMULATED_BATCHES, _TIMED_TURNS, _WARM_UP_TURNS = 100, 15, 2
_SLOW_STRETCHES = 1.2
"""The simulation takes a batch to last this much longer than its median.

Real times wander, and near saturation each slow stretch leaves a queue. With the medians
themselves, it overrated ViT-B on an H200 by 16%.
"""
_FIRST_STEP, _PRECISION, _MOST_TRIALS = 1.05, 1.025, 9
_CURVE = (0.1, 0.25, 0.5, 0.75)
_FEWEST_ON_THE_CURVE, _LONGEST_TRIAL_SECONDS = 20, 300


def measure_load(work: Work, session: Session, asked: LoadRequest) -> LoadTest:
    traffic, engine = Traffic(work, session), session.serve(_MOST_INSTANCES, _MOST_SHAPES)
    if not traffic.can_batch:
        work.note("Requests were not batched, since not all tensors start with a dynamic batch.")
    # Otherwise Python may keep the load generator waiting for 5 ms, or collect garbage for longer.
    sys.setswitchinterval(1e-4)
    gc.freeze()
    with work.phase("Timing each batch size"):
        times = BatchTimes(engine, traffic, asked.limit_ms)
    with work.phase("Simulating the batcher"):
        settings, simulated = _best_settings(times, traffic, asked)

    def run_at(rate: float, count: int) -> LoadPoint:
        gaps, picks = traffic.draw(count, seed=int(rate))
        batcher = Batcher(engine, **settings.model_dump(), pad=traffic.pads)
        return run_trial(batcher, [traffic.requests[pick] for pick in picks], gaps, rate, asked)

    def briefly(rate: float) -> LoadPoint:
        count = max(int(rate * asked.trial_seconds / 2), _FEWEST_ON_THE_CURVE)
        unjudged = {"passed": None, "overloaded": False, "generator_late": False}
        return run_at(rate, count).model_copy(update=unjudged)

    with work.phase("Measuring under load"):
        curve = _confirm(lambda rate: run_at(rate, _count_for(rate, asked)), simulated)
        best = max((point.requests_per_second for point in curve if point.passed), default=0)
        # With no rate to offer, one light load shows how far off the limit is.
        rates = [best * share for share in _CURVE] if best else [100 / times(1, 0, 1)]
        curve += map(briefly, rates)
    return LoadTest(
        **settings.model_dump(),
        limit=asked.limit,
        limit_ms=asked.limit_ms,
        largest_batch=_largest_batch(engine, traffic) if traffic.can_batch else None,
        pads=traffic.pads,
        simulated_per_second=simulated,
        curve=sorted(curve, key=lambda point: point.requests_per_second),
    )


class BatchTimes:
    """What a batch takes through the batcher, up to the size at which it alone breaks the limit."""

    def __init__(self, engine: Servable, traffic: Traffic, limit_ms: float) -> None:
        self.sizes: list[int] = []
        self._ms: dict[tuple[int, int, int], float] = {}
        for size in batch_sizes(engine.profiles, _largest_batch(engine, traffic)):
            self.sizes.append(size)
            for (length, example), busy in product(
                enumerate(traffic.examples), range(1, _MOST_INSTANCES + 1)
            ):
                with Batcher(engine, size, 1000, busy, traffic.pads) as batcher:
                    if busy == 1:
                        batcher.prepare(example, sizes=[size])
                    self._ms[size, length, busy] = _saturated_ms(batcher, example, size * busy)
            if self._ms[size, 0, 1] > limit_ms:
                break

    def __call__(self, requests: int, length: int, busy: int) -> float:
        size = self.sizes[bisect_left(self.sizes, requests)]
        return _SLOW_STRETCHES * self._ms[size, length, busy]


def _largest_batch(engine: Servable, traffic: Traffic) -> int:
    """The largest that the engine takes of the longest request."""
    longest = traffic.examples[-1]
    for size in reversed(batch_sizes(engine.profiles, _LARGEST_BATCH if traffic.can_batch else 1)):
        try:
            shapes = {name: (size, *array.shape[1:]) for name, array in longest.items()}
            padded_shapes(engine.profiles, shapes, traffic.pads)
            return size
        except BadInput:
            continue
    return 1


def _saturated_ms(batcher: Batcher, request: Feed, at_once: int) -> float:
    """As in a service, requests keep coming, and the memory of each answer is used again."""
    waiting = deque(batcher.submit(request) for _ in range(2 * at_once))

    def turn_ms() -> float:
        started = time.perf_counter()
        for _ in range(at_once):
            waiting.popleft().result()
            waiting.append(batcher.submit(request))
        return 1000 * (time.perf_counter() - started)

    return median([turn_ms() for _ in range(_WARM_UP_TURNS + _TIMED_TURNS)][_WARM_UP_TURNS:])


def _best_settings(
    times: BatchTimes, traffic: Traffic, asked: LoadRequest
) -> tuple[BatcherSettings, float]:
    """And their rate, which is 0 if none meets the limit. The simplest settings come first."""
    count = max(_SIMULATED_BATCHES * times.sizes[-1], 4 * fewest_requests(asked.percent))
    gaps, picks = traffic.draw(count, seed=0)
    lengths = traffic.lengths_of(picks)
    best, rate = BatcherSettings(max_batch=1, max_delay_ms=0, instances=1), 0.0
    for instances, share, size in product(range(1, _MOST_INSTANCES + 1), _DELAYS, times.sizes):
        delay = round(share * asked.limit_ms, 3)
        settings = BatcherSettings(max_batch=size, max_delay_ms=delay, instances=instances)
        if found := highest_rate(gaps, lengths, times, settings, asked, rate * _WORTH_IT):
            best, rate = settings, found
    return best, rate


def _count_for(rate: float, asked: LoadRequest) -> int:
    """Where that takes little longer, it is enough for a few requests to be late."""
    fewest = fewest_requests(asked.percent)
    if fewest / rate > _LONGEST_TRIAL_SECONDS:
        raise BadInput(
            f"p{asked.percent:g} takes {fewest:,} requests to judge, and at {rate:.2g} a second "
            f"that is over {_LONGEST_TRIAL_SECONDS} s a run.",
            "limit a lower percentile, such as p90",
        )
    planned = int(rate * asked.trial_seconds)
    return max(fewest, planned, min(3 * fewest, 4 * planned))


def _confirm(run_at: Callable[[float], LoadPoint], rate: float) -> list[LoadPoint]:
    """From the simulated rate, it goes up or down in growing steps, and then bisects."""
    low, high, step, points = 0.0, math.inf, _FIRST_STEP, list[LoadPoint]()
    while rate and high > low * _PRECISION and len(points) < _MOST_TRIALS:
        points.append(point := run_at(rate))
        low, high = (rate, high) if point.passed else (low, rate)
        if low and high < math.inf:
            rate = math.sqrt(low * high)
        else:
            rate, step = rate * step if point.passed else rate / step, min(step**2, 2)
    return points
