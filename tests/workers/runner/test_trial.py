"""The load generator, with stalls that are planted in the engine and in itself."""

import time

import numpy as np
import pytest

from trtq.runtime.batching import Batcher
from trtq.shared.model.load import LoadPoint, LoadRequest
from trtq.workers.runner.load.trial import run_trial, with_a_second_try

REQUEST, COUNT, RATE = {"x": np.ones((1, 1))}, 600, 1000
ASKED = LoadRequest(percent=99, limit_ms=100)


class Stalling:
    profiles, calls = (), 0

    def __call__(self, feed):
        self.calls += 1
        time.sleep(0.2 * (self.calls == 50))
        return {"y": feed["x"]}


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


@pytest.mark.parametrize(
    ("tries", "passed", "noted"),
    [
        ([(5, 50)], True, False),
        ([(5, 200), (5, 50)], True, True),
        ([(5, 200), (5, 200)], False, False),
        ([(300, 600)], False, False),
    ],
    ids=["a pass", "one stall", "stalls that recur", "an overload"],
)
def test_only_a_stall_gets_a_second_try_and_a_pass_after_it_is_noted(tries, passed, noted):
    rest = dict.fromkeys(("requests_per_second", "requests", "waiting_ms", "computing_ms"), 1)
    left = [
        LoadPoint(median_ms=m, percentile_ms=p, passed=p < 100, mean_batch=1, **rest)
        for m, p in tries
    ]
    notes = []
    assert with_a_second_try(lambda: left.pop(0), ASKED, notes.append).passed == passed
    assert not left and ["p99 was 200" in note for note in notes] == [True] * noted
