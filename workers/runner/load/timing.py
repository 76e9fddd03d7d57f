"""Times batches through the batcher, with its queue never empty."""

import time
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import cycle, islice
from statistics import median

from trtq.runtime.batching import Batcher, Servable
from trtq.runtime.padding import batch_sizes, padded_shapes
from trtq.shared.errors import BadInput, JobFailure
from trtq.shared.model.load import BatcherSettings, LoadRequest
from trtq.workers.runner.load.traffic import Traffic
from trtq.workers.runner.session import Feed

MOST_INSTANCES, _LARGEST_BATCH = 2, 256
_TIMED_TURNS, _WARM_UP_TURNS, _FEWEST_SATURATED_TURNS = 5, 2, 15
_SLOW_STRETCHES = 1.05
"""The simulation takes a batch to last this much longer than its median.

Now and then a thread of the host is slow for some batches, and near saturation that leaves a queue.
The figure is fitted on BERT-base and ViT-B, on an H200.
"""


class BatchTimes:
    """What a batch of each length takes, up to the size at which it alone breaks the limit.

    The host's speed wanders, so all are timed again and again, and meet the same slow stretches.
    """

    def __init__(self, engine: Servable, traffic: Traffic, asked: LoadRequest) -> None:
        turns = defaultdict[tuple[int, int, int], list[float]](list)

        def time_batches(size: int, length: int) -> None:
            for busy in range(1, MOST_INSTANCES + 1):
                with Batcher(engine, size, 1000, busy, traffic.pads) as batcher:
                    timed = _turns_ms(batcher, cycle(traffic.by_length[length]), size * busy)
                    turns[size, length, busy] += islice(timed, _TIMED_TURNS)

        cases, sizes = [], batch_sizes(engine.profiles, largest_batch(engine, traffic))
        for length, alike in enumerate(traffic.by_length):
            for size in sizes:
                try:
                    with Batcher(engine, size, pad=traffic.pads) as batcher:
                        batcher.prepare(alike[0], sizes=[size])
                    time_batches(size, length)
                except JobFailure as failure:
                    raise failure.where(f"at a batch of {size}") from None
                cases.append((size, length))
                if median(turns[size, length, 1]) > asked.limit_ms:
                    break
        until, again = time.perf_counter() + asked.trial_seconds, cycle(cases)
        while time.perf_counter() < until:
            time_batches(*next(again))
        self.sizes = sorted({size for size, _ in cases})
        self._largest = {length: size for size, length in cases}
        self._ms = {case: median(ms) for case, ms in turns.items()}

    def __call__(self, requests: int, length: int, busy: int) -> float:
        """Beyond the largest size that was timed, the time grows in proportion."""
        size = self.sizes[bisect_left(self.sizes, requests)]
        timed = min(size, self._largest[length])
        return _SLOW_STRETCHES * self._ms[timed, length, busy] * size / timed


def largest_batch(engine: Servable, traffic: Traffic) -> int:
    """The largest that the engine takes of the longest request."""
    longest = traffic.by_length[-1][0]
    for size in reversed(batch_sizes(engine.profiles, _LARGEST_BATCH if traffic.can_batch else 1)):
        try:
            shapes = {name: (size, *array.shape[1:]) for name, array in longest.items()}
            padded_shapes(engine.profiles, shapes, traffic.pads)
            return size
        except BadInput:
            continue
    return 1


def _turns_ms(batcher: Batcher, requests: Iterator[Feed], at_once: int) -> Iterator[float]:
    """What each turn of so many answers takes, with the queue never empty.

    As in a service, requests keep coming, and the memory of each answer is used again.
    """
    waiting = deque(batcher.submit(next(requests)) for _ in range(2 * at_once))

    def turn_ms() -> float:
        started = time.perf_counter()
        for _ in range(at_once):
            waiting.popleft().result()
            waiting.append(batcher.submit(next(requests)))
        return 1000 * (time.perf_counter() - started)

    return islice(iter(turn_ms, None), _WARM_UP_TURNS, None)


def saturated_rate(
    batcher: Batcher, traffic: Traffic, settings: BatcherSettings, seconds: float
) -> float:
    """Above it the queue grows for ever, though a trial may end before that breaks the limit."""
    at_once = settings.max_batch * settings.instances
    turns, spent, count = _turns_ms(batcher, traffic.endless(), at_once), 0.0, 0
    while count < _FEWEST_SATURATED_TURNS or spent < seconds:
        spent, count = spent + next(turns) / 1000, count + 1
    batcher.submit(traffic.requests[0]).result()  # The queue is empty after this.
    return count * at_once / spent
