"""Jobs that wait for each other, on a real store and real locks."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

import pytest

from support.fleet_stores import add_run, new_job, offer
from support.processes import wait_until
from trtq.shared.model.results import Outcome
from trtq.shared.settings import Settings
from trtq.storage.leases import Ending
from trtq.storage.store import Store
from trtq.workers.admission import Admission
from trtq.workers.heartbeat import Heartbeat
from trtq.workers.turns import Turns

WORKER = offer(slots=4)


@pytest.fixture
def threads():
    with ThreadPoolExecutor() as threads:
        yield threads


@pytest.fixture
def begin(threads):
    """Takes the next of three rounds as far as its job of the given kind."""
    store, stopping = Store(settings := Settings.load()), threading.Event()
    admission, leases, jobs = Admission(store, settings, WORKER, "one"), store.leases, []
    for _ in range(3):
        jobs += [build := new_job(), new_job("benchmark", depends_on=build.id)]
    add_run(store, *jobs)

    def begin(kind="benchmark"):
        if kind == "benchmark":
            leases.finish(leases.claim(WORKER), Ending(Outcome()), [])
        admitted = stack.enter_context(closing(admission.admit(leases.peek(WORKER), WORKER)))
        heartbeat = stack.enter_context(closing(Heartbeat(leases, admitted.claim, stopping)))
        assert admitted.claim.kind == kind
        (turns := Turns(admitted, heartbeat, leases)).begin()
        turns.lock.leave()
        return turns

    with ExitStack() as stack:
        yield begin
        stopping.set()
        threads.shutdown()


def measure(turns):
    turns.take_turn(on_gpu=False, in_order=True)


@pytest.mark.parametrize(
    ("waiting", "had_its_turn"), [("build", False), ("benchmark", False), ("benchmark", True)]
)
def test_a_round_that_holds_memory_goes_ahead_of_an_earlier_one_that_waits_for_it(
    begin, threads, waiting, had_its_turn
):
    earlier, later = begin(waiting), begin()
    if had_its_turn:
        measure(earlier)
    again = threads.submit(earlier.begin_again_alone)
    wait_until(lambda: earlier.heartbeat.steps, "the wait for memory")
    threads.submit(measure, later).result(20)
    assert later.lock.alone and later.out_of_order and not again.done()
    later.job.close()
    again.result(20)


def test_the_rounds_that_go_ahead_keep_their_own_order(begin, threads):
    first, second, third = begin(), begin(), begin()
    threads.submit(first.begin_again_alone)
    last = threads.submit(measure, third)
    assert not wait([last], timeout=1).done
    threads.submit(measure, second).result(20)
    second.lock.leave()
    last.result(20)
    assert second.turn_taken_at < third.turn_taken_at and third.out_of_order
