"""The search for a rate, on trials that are simulated, so that the true rate is known."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from trtq.shared.errors import JobFailure
from trtq.shared.model.load import BatcherSettings, LoadRequest
from trtq.shared.stats.queueing import highest_rate, passes, simulate
from trtq.workers.runner.load.search import confirm
from trtq.workers.runner.load.timing import BatchTimes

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
        return SimpleNamespace(rate=rate, passed=passes(latencies, asked), generator_late=False)

    found = max(
        each.rate for each in confirm(run_at, first_guess * true, 1, SATURATED) if each.passed
    )
    assert found < SATURATED and found == pytest.approx(true, rel=0.07)


@pytest.mark.parametrize("true", [130, 290, 500, 1150])
def test_the_rate_is_found_to_5_percent_though_the_generator_is_late_once(true):
    tried = []

    def run_at(rate):
        tried.append(rate)
        late = len(tried) == 2
        return SimpleNamespace(rate=rate, passed=rate <= true and not late, generator_late=late)

    points = confirm(run_at, 1000, 1, 1200)
    assert true / 1.05 <= max(each.rate for each in points if each.passed) <= true
    assert not any(each.generator_late for each in points)


@pytest.mark.parametrize(("lowest", "trials"), [(1, 8), (800, 3)])
def test_a_search_in_which_nothing_passes_ends_before_its_trials_get_too_long(lowest, trials):
    failure = SimpleNamespace(passed=False, generator_late=False)
    assert len(confirm(lambda _: failure, 1000, lowest, 1200)) == trials


def test_timing_stops_where_a_length_breaks_the_limit_and_not_at_a_stall():
    class Sleeper:
        profiles, shapes = [{"x": ((1, 1), (4, 2), (4, 2))}], []

        def prepare(self, *_):
            pass

        def __call__(self, feed):
            self.shapes.append(shape := feed["x"].shape)
            time.sleep(0.3 if len(self.shapes) == 5 else 0.025 * (shape[1] == 2))
            return {"y": np.asarray(feed["x"])}

    requests = [[{"x": np.zeros((1, length))}] for length in (1, 2)]
    traffic = SimpleNamespace(by_length=requests, pads=True, can_batch=True)
    times = BatchTimes(Sleeper(), traffic, LoadRequest(percent=99, limit_ms=20, trial_seconds=0))
    assert set(Sleeper.shapes) == {(1, 1), (2, 1), (3, 1), (4, 1), (1, 2)}
    assert times.sizes == [1, 2, 3, 4] and times(4, 1, 1) == pytest.approx(4 * times(1, 1, 1))


def test_a_failure_while_timing_names_its_batch():
    class Small:
        profiles = [{"x": ((1,), (4,), (4,))}]

        def prepare(self, feed):
            if feed["x"].shape > (2,):
                raise JobFailure("out_of_memory", "the GPU is out of memory.", "use smaller shapes")

        def __call__(self, feed):
            return {"y": np.asarray(feed["x"])}

    traffic = SimpleNamespace(by_length=[[{"x": np.zeros(1)}]], pads=False, can_batch=True)
    with pytest.raises(JobFailure, match="out of memory, at a batch of 3") as raised:
        BatchTimes(Small(), traffic, LoadRequest(percent=99, limit_ms=1000, trial_seconds=0))
    assert (raised.value.kind, raised.value.hint) == ("out_of_memory", "use smaller shapes")
