import math

import numpy as np
import pytest

from trtq.shared.model.load import BatcherSettings, LoadRequest
from trtq.shared.stats.queueing import fewest_requests, highest_rate, passes, simulate

COUNT = 100_000


def settings(max_batch=1, max_delay_ms=0, instances=1):
    return BatcherSettings(max_batch=max_batch, max_delay_ms=max_delay_ms, instances=instances)


def poisson(per_ms, seed=0):
    return np.cumsum(np.random.default_rng(seed).exponential(1 / per_ms, COUNT)).tolist()


def exponential(seed=1):
    rng = np.random.default_rng(seed)
    return lambda *_: rng.exponential()


@pytest.mark.parametrize("load", [0.3, 0.7])
def test_one_instance_with_a_fixed_time_waits_as_pollaczek_and_khinchine_say(load):
    latencies = simulate(poisson(load), [0] * COUNT, lambda *_: 1, settings())
    assert latencies.mean() == pytest.approx(1 + load / (2 * (1 - load)), rel=0.02)


def test_two_instances_wait_as_erlang_says():
    latencies = simulate(poisson(1.2), [0] * COUNT, exponential(), settings(instances=2))
    assert latencies.mean() == pytest.approx(1 / (1 - 0.6**2), rel=0.03)


def test_the_highest_rate_of_one_exponential_server_follows_from_its_tail():
    gaps, asked = np.diff(poisson(1)), LoadRequest(percent=99, limit_ms=10)
    times = np.random.default_rng(1).exponential(size=COUNT)
    # A request's length stands for its number, so that each has a time of its own.
    found = highest_rate(gaps, range(len(gaps)), lambda _, at, __: times[at], settings(), asked)
    assert found == pytest.approx(1000 * (1 - math.log(100) / 10), rel=0.04)


def test_a_batch_leaves_when_it_is_full_or_its_oldest_request_has_waited_the_delay():
    arrivals, batches = [0, 1, 2, 2.5, 20, 26], []

    def service(requests, length, busy):
        batches.append((requests, length))
        return 4

    latencies = simulate(arrivals, [0, 2, 1, 0, 0, 1], service, settings(3, 5))
    assert batches == [(3, 2), (1, 0), (1, 0), (1, 1)]
    assert latencies.tolist() == [6, 5, 4, 9, 9, 9]


@pytest.mark.parametrize(("late", "fewest"), [(0, 459), (1, 662), (2, 838)])
def test_a_run_passes_from_as_many_requests_on_as_loadgen_needs(late, fewest):
    asked = LoadRequest(percent=99, limit_ms=1)
    found = [passes(2.0 * (np.arange(count) < late), asked) for count in (fewest - 1, fewest)]
    assert found == [False, True] and fewest_requests(99) == 459
