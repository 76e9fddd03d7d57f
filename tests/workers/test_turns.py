"""Jobs that wait for each other, on a real store and real locks."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from support.fleet_stores import add_run, new_job, offer
from trtq.shared.model.results import Outcome
from trtq.shared.settings import Settings
from trtq.storage.leases import Ending
from trtq.storage.store import Store
from trtq.workers.admission import Admission
from trtq.workers.heartbeat import Heartbeat
from trtq.workers.turns import Turns

WORKER = offer(slots=4)


@pytest.mark.parametrize("waiting", ["build", "benchmark"])
def test_a_round_that_holds_memory_goes_ahead_of_an_earlier_one_that_waits_for_it(waiting):
    store, stopping = Store(settings := Settings.load()), threading.Event()
    admission, leases, jobs = Admission(store, settings, WORKER, "one"), store.leases, []
    for _ in range(2):
        jobs += [build := new_job(), new_job("benchmark", depends_on=build.id)]
    add_run(store, *jobs)

    def begin(kind):
        """The next round, as far as its job of this kind."""
        if kind == "benchmark":
            leases.finish(leases.claim(WORKER), Ending(Outcome()), [])
        admitted = stack.enter_context(closing(admission.admit(leases.peek(WORKER), WORKER)))
        heartbeat = stack.enter_context(closing(Heartbeat(leases, admitted.claim, stopping)))
        assert admitted.claim.kind == kind
        (turns := Turns(admitted, heartbeat, leases)).begin()
        return turns

    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        earlier, later = begin(waiting), begin("benchmark")
        try:
            again = threads.submit(earlier.begin_again_alone)
            threads.submit(later.take_turn, on_gpu=False, in_order=True).result(20)
            assert later.lock.alone and later.out_of_order and not again.done()
            later.job.close()
            again.result(20)
        finally:
            stopping.set()
