"""The search for a rate, on trials that are simulated, so that the true rate is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from trtq.shared.model.load import BatcherSettings, LoadRequest
from trtq.shared.stats.queueing import highest_rate, passes, simulate
from trtq.workers.runner.load.search import confirm

SETTINGS, SATURATED = BatcherSettings(max_batch=16, max_delay_ms=0, instances=1), 3200


def service(requests, *_):
    return 1 + requests / 4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("first_guess", [0.4, 0.85, 1.5])
@pytest.mark.parametrize("limit_ms", [6, 50, 500, 5000])
def test_short_trials_find_the_rate_of_a_long_run_however_lenient_the_limit(
    limit_ms, first_guess, seed
):
    asked = LoadRequest(percent=90, limit_ms=limit_ms)
    gaps = np.random.default_rng(seed).exponential(size=50_000)
    true = highest_rate(gaps / gaps.mean(), [0] * len(gaps), service, SETTINGS, asked)

    def run_at(rate):
        some = gaps[: int(rate * asked.trial_seconds)]
        arrivals = (np.cumsum(some / some.mean()) * 1000 / rate).tolist()
        latencies = simulate(arrivals, [0] * len(some), service, SETTINGS)
        return SimpleNamespace(rate=rate, passed=passes(latencies, asked))

    found = max(each.rate for each in confirm(run_at, first_guess * true, SATURATED) if each.passed)
    assert found < SATURATED and found == pytest.approx(true, rel=0.07)
