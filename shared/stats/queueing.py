"""Simulates a dynamic batcher, and judges a run's latencies as MLPerf's LoadGen does."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
from scipy.special import bdtr

from trtq.shared.formats.arrays import Array
from trtq.shared.model.load import BatcherSettings, LoadRequest

Service = Callable[[int, int, int], float]
"""The milliseconds of a batch: by its requests, the longest one's length, and the busy instances."""
_DOUBT = 0.01
_BISECTIONS, _SAMPLED_BATCHES = 8, 100


def simulate(
    arrivals: Sequence[float], lengths: Sequence[int], service: Service, settings: BatcherSettings
) -> Array:
    """Each request's latency. All times are in ms, and `arrivals` rise."""
    free, ends, first = [0.0] * settings.instances, np.empty(len(arrivals)), 0
    while first < len(arrivals):
        most = min(first + settings.max_batch, len(arrivals))
        ready = arrivals[first] + settings.max_delay_ms
        if most - first == settings.max_batch:
            ready = min(ready, arrivals[most - 1])
        start = max(heapq.heappop(free), ready)
        after = bisect_right(arrivals, start, first, most)
        busy = 1 + sum(other > start for other in free)
        ends[first:after] = end = start + service(after - first, max(lengths[first:after]), busy)
        heapq.heappush(free, end)
        first = after
    ends -= arrivals
    return ends


def highest_rate(
    gaps: Array,
    lengths: Sequence[int],
    service: Service,
    settings: BatcherSettings,
    asked: LoadRequest,
    to_beat: float = 0,
) -> float:
    """The most requests a second that meet the limit in simulation, or 0 if not over `to_beat`.

    `gaps` are the times between arrivals, with a mean of 1.
    """
    times, full = np.cumsum(gaps), settings.max_batch

    def meets(rate: float) -> bool:
        latencies = simulate((times * 1000 / rate).tolist(), lengths, service, settings)
        return bool(np.percentile(latencies, asked.percent) <= asked.limit_ms)

    # A short simulation would let a queue that grows for ever pass.
    some = range(0, len(lengths) - full + 1, max(len(lengths) // _SAMPLED_BATCHES, 1))
    high = max(
        1000 * size * busy / fmean(service(size, max(lengths[at : at + size]), busy) for at in some)
        for size in {1, full // 2 or 1, full}
        for busy in range(1, settings.instances + 1)
    )
    low = max(to_beat, high / 2**_BISECTIONS)
    if low >= high or not meets(low):
        return 0
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if meets(middle) else (low, middle)
    return low if low > to_beat else 0


def passes(latencies: Array, asked: LoadRequest) -> bool:
    """With 99% confidence, the share of late requests is below the one that is allowed."""
    late = int(np.sum(latencies > asked.limit_ms))
    return bool(bdtr(late, len(latencies), 1 - asked.percent / 100) <= _DOUBT)


def fewest_requests(percent: float) -> int:
    """No run with fewer can pass."""
    return math.ceil(math.log(_DOUBT) / math.log(percent / 100))
