"""The load generator, with stalls that are planted in the engine and in itself."""

import time

import numpy as np

from trtq.runtime.batching import Batcher
from trtq.shared.model.load import LoadRequest
from trtq.workers.runner.load.trial import run_trial

REQUEST, COUNT, RATE = {"x": np.ones((1, 1))}, 600, 1000
ASKED = LoadRequest(percent=99, limit_ms=100)


class Stalling:
    profiles, calls = (), 0

    def __call__(self, feed):
        self.calls += 1
        time.sleep(0.2 * (self.calls == 50))
        return {"y": np.asarray(feed["x"])}


def test_a_stall_of_one_batch_shows_in_every_request_that_it_held_up():
    point = run_trial(Batcher(Stalling(), 8), [REQUEST] * COUNT, np.ones(COUNT), RATE, ASKED)
    assert point.percentile_ms > 180 and (point.passed, point.generator_late) == (False, False)


def test_requests_that_were_sent_late_count_as_late_and_are_blamed_on_the_generator():
    class Slow(list):
        def __iter__(self):
            time.sleep(0.6)
            return super().__iter__()

    engine, asked = Stalling(), LoadRequest(percent=99, limit_ms=400)
    engine.calls = 50
    point = run_trial(Batcher(engine, 8), Slow([REQUEST] * COUNT), np.ones(COUNT), RATE, asked)
    assert point.percentile_ms > 500 and (point.passed, point.generator_late) == (False, True)
