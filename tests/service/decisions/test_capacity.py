"""How capacity chooses among kinds of GPU. Each one's load test is constructed."""

import pytest

from trtq.shared.model.load import LoadPoint, LoadTest
from trtq.storage.leases import Ending

RATES = {"NVIDIA H200": 5000, "NVIDIA L4": 1000}


def load_test(rate):
    times = dict.fromkeys(["median_ms", "percentile_ms", "waiting_ms", "computing_ms"], 1)
    return LoadTest(
        **{"max_batch": 2, "max_delay_ms": 0, "instances": 1, "largest_batch": 4, "pads": False},
        **{"limit": "p99=10ms", "limit_ms": 10},
        simulated_per_second=rate,
        saturated_per_second=2 * rate,
        curve=[LoadPoint(requests_per_second=rate, requests=9, mean_batch=1, passed=True, **times)],
    )


@pytest.mark.parametrize(
    ("asked", "cheapest", "rate"),
    [
        ({"price": {"H200": 3.5, "L4": 0.8}}, "NVIDIA H200", 5000),
        ({"price": {"H200": 3.5, "L4": 0.6}}, "NVIDIA L4", 1000),
        ({"price": {"H200": 3.5, "L4": 0.8}, "rate": 1500}, "NVIDIA L4", 1000),  # Whole GPUs.
        ({}, None, 5000),
    ],
)
def test_each_gpu_gets_a_rate_and_the_cheapest_is_named(replay, model, asked, cheapest, rate):
    replay.workers.append(replay.offer("gpu1", "NVIDIA L4"))
    replayed = replay.ending

    def ending(claim, worker):
        ended = replayed(claim, worker)
        if ended.new_engine:
            return ended
        return Ending(ended.outcome.model_copy(update={"load": load_test(RATES[worker.gpu.name])}))

    replay.ending = ending
    found = replay.client.capacity(model=model, max_latency_ms={"p99": 10}, each="gpu", **asked)
    assert {each.device: each.requests_per_second for each in found.each} == RATES
    assert (found.cheapest, found.requests_per_second, found.exit_code) == (cheapest, rate, 0)
