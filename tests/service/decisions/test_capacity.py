"""How capacity chooses among kinds of GPU. Each one's load test is constructed."""

import pytest

from trtq.shared.model.load import LoadPoint, LoadTest
from trtq.storage.leases import Ending

RATES = {"NVIDIA H200": 5000, "NVIDIA L4": 1000}
PRICES = {"H200": 3.5, "L4": 0.8}


def load_test(rate, **outcome):
    times = dict.fromkeys(["median_ms", "percentile_ms", "waiting_ms", "computing_ms"], 1)
    point = LoadPoint(requests_per_second=rate, requests=9, mean_batch=1, **times, **outcome)
    return LoadTest(
        max_batch=2, max_delay_ms=0, instances=1, largest_batch=4, pads=False, limit="p99=10ms",
        limit_ms=10, simulated_per_second=rate, saturated_per_second=2 * rate, curve=[point],
    )  # fmt: skip


@pytest.fixture
def capacity(replay, model):
    """The L4's one trial passes, and the H200's has the outcome that is given."""
    replay.workers.append(replay.offer("gpu1", "NVIDIA L4"))
    replayed = replay.ending

    def run(asked, **h200):
        def ending(claim, worker):
            if (ended := replayed(claim, worker)).new_engine:
                return ended
            outcome = h200 if "H200" in worker.gpu.name else {"passed": True}
            load = load_test(RATES[worker.gpu.name], **outcome)
            return Ending(ended.outcome.model_copy(update={"load": load}))

        replay.ending = ending
        return replay.client.capacity(model=model, max_latency_ms={"p99": 10}, each="gpu", **asked)

    return run


@pytest.mark.parametrize(
    ("asked", "cheapest", "rate"),
    [
        ({"price": PRICES}, "NVIDIA H200", 5000),
        ({"price": PRICES | {"L4": 0.6}}, "NVIDIA L4", 1000),
        ({"price": PRICES | {"NVIDIA L4": 0.6}}, "NVIDIA L4", 1000),  # The longer name counts.
        ({"price": PRICES, "rate": 1500}, "NVIDIA L4", 1000),  # GPUs are paid for whole.
        ({}, None, 5000),
    ],
)
def test_each_gpu_gets_a_rate_and_the_cheapest_is_named(capacity, asked, cheapest, rate):
    found = capacity(asked, passed=True)
    assert {each.device: each.requests_per_second for each in found.each} == RATES
    assert (found.cheapest, found.requests_per_second, found.exit_code) == (cheapest, rate, 0)


@pytest.mark.parametrize(("late", "cheapest", "code"), [(False, "NVIDIA L4", 0), (True, None, 4)])
def test_a_slow_gpu_loses_but_an_unknown_one_might_be_cheaper(capacity, late, cheapest, code):
    found = capacity({"price": PRICES}, passed=False, generator_late=late)
    assert (found.cheapest, found.exit_code) == (cheapest, code)
