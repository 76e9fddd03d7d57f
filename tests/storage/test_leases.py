import pytest

from support.fleet_stores import add_run, claim_all, gpu, in_processes, new_job, offer
from trtq.shared.model.results import Error, Outcome
from trtq.shared.model.routing import Route
from trtq.storage.fleet import Fleet
from trtq.storage.leases import Ending, Leases
from trtq.storage.queue import MAX_ATTEMPTS, add_jobs

SUCCESS = Ending(Outcome())
FAILURE = Ending(Outcome(), Error(kind="parse_failed", message="no."))

ENDED_BADLY = ("failed", "cancelled")


@pytest.fixture
def lapsing(store):
    """Leases that have run out by the time they are given."""
    return Leases(store.database, -1)


def add_pair(store):
    build = new_job()
    return add_run(store, build, new_job("benchmark", depends_on=build.id))


def statuses(store, run_id):
    return [job.status for job in store.records.run(run_id).jobs]


def test_jobs_are_claimed_by_priority_then_age_among_those_the_worker_can_run(store):
    jobs = [new_job(priority=priority) for priority in (2, 5, 2, 9)]
    add_run(store, new_job(priority=9, route=Route(gpu=True)), *jobs)
    taken = [claim.job_id for claim in iter(lambda: store.leases.claim(offer()), None)]
    assert taken == [jobs[index].id for index in (3, 1, 0, 2)]


def test_named_job_is_claimed_once_and_only_while_it_is_the_workers_most_urgent(store):
    elsewhere, later, urgent = (
        new_job(priority=9, route=Route(gpu=True)),
        new_job(),
        new_job(priority=7),
    )
    add_run(store, elsewhere, later, urgent)
    asked = [elsewhere.id, later.id, "unknown", urgent.id, urgent.id, later.id]
    taken = [store.leases.claim(offer(), only=job_id) for job_id in asked]
    assert [claim and claim.job_id for claim in taken] == [None] * 3 + [urgent.id, None, later.id]


def test_handing_back_costs_no_attempt_and_needs_the_lease(store):
    add_run(store, new_job())
    for _ in range(MAX_ATTEMPTS + 1):
        claim = store.leases.claim(offer())
        assert claim.attempt == 1
        assert store.leases.hand_back(claim, claim.route, "Sick.", []) == [claim.as_ready()]
        assert store.leases.hand_back(claim, claim.route, "Sick.", []) is None
    Leases(store.database, -1).claim(offer())
    assert store.leases.reap() == 1 and store.leases.claim(offer()).attempt == 2


def test_racing_workers_claim_each_job_once(store, settings):
    add_run(store, *(jobs := [new_job() for _ in range(60)]))
    taken = [job for share in in_processes(4, claim_all, settings) for job in share]
    assert sorted(taken) == sorted(job.id for job in jobs)


def test_dependent_waits_and_then_goes_only_where_the_engine_loads(store):
    add_pair(store)
    h100, a100 = offer(gpu=gpu("H100")), offer(gpu=gpu("A100"))
    build = store.leases.claim(h100)
    assert store.leases.claim(h100) is None
    ending = Ending(Outcome(), engine_route=Route(gpu=True, gpu_name="NVIDIA H100"))
    [ready] = store.leases.finish(build, ending, [])
    assert store.leases.claim(a100) is None
    assert store.leases.claim(h100).job_id == ready.id


def test_lapsed_lease_can_neither_renew_nor_finish_nor_hand_back(store, lapsing):
    run_id = add_run(store, new_job())
    late = lapsing.claim(offer("slow"))
    assert store.leases.reap() == 1
    fresh = store.leases.claim(offer("quick"))
    assert store.leases.reap() == 0

    assert not store.leases.renew(late, [], [(0.0, "log", "from the past")])
    assert store.leases.finish(late, FAILURE, []) is None
    assert store.leases.hand_back(late, late.route, "from the past", []) is None
    assert store.leases.finish(fresh, SUCCESS, []) == []
    assert store.leases.finish(fresh, FAILURE, []) is None

    [job] = store.records.run(run_id).jobs
    assert (job.status, job.worker, job.attempts) == ("succeeded", "quick", 2)
    assert "from the past" not in [line.text for line in store.records.log(run_id)]


def test_renewal_saves_a_lease_that_nobody_has_taken_back(store, lapsing):
    add_run(store, new_job())
    assert store.leases.renew(lapsing.claim(offer()), [{"name": "Building"}], [])
    assert store.leases.reap() == 0


def test_attempts_are_bounded_and_retry_grants_new_ones(store, lapsing):
    run_id = add_pair(store)
    for total in (MAX_ATTEMPTS, 2 * MAX_ATTEMPTS):
        while lapsing.claim(offer()):
            store.leases.reap()
        build, benchmark = store.records.run(run_id).jobs
        assert (build.error.kind, build.attempts) == ("worker_lost", total)
        assert benchmark.error.kind == "dependency_failed"
        assert len(store.plans.retry(run_id, None, ENDED_BADLY)) == 2


def test_cancel_takes_the_lease_and_the_dependents_and_spares_the_rest(store):
    run_id = add_pair(store)
    with store.database.write() as session:
        add_jobs(session, run_id, [new_job()])
    claim = store.leases.claim(offer())
    assert store.queue.cancel(run_id, claim.job_id) == 2
    assert store.leases.finish(claim, SUCCESS, []) is None
    assert statuses(store, run_id) == ["cancelled", "cancelled", "queued"]


def test_retry_of_a_failed_benchmark_keeps_its_build(store):
    run_id = add_pair(store)
    store.leases.finish(store.leases.claim(offer()), SUCCESS, [])
    store.leases.finish(benchmark := store.leases.claim(offer()), FAILURE, [])
    store.plans.retry(run_id, benchmark.job_id, ENDED_BADLY)
    assert statuses(store, run_id) == ["succeeded", "queued"]
    assert store.leases.claim(offer()).job_id == benchmark.job_id


def test_register_shows_what_each_worker_is_doing(store):
    for name in ("busy", "draining", "idle", "left"):
        store.fleet.register(offer(name), 1)
    Fleet(store.database, -1).register(offer("silent"), 1)
    add_run(store, job := new_job())
    store.leases.claim(offer("busy"))
    store.fleet.heartbeat(offer("draining"), 1, "draining")
    store.fleet.heartbeat(offer("left"), 1, "offline")
    store.fleet.heartbeat(offer("left"), 1)
    assert [(worker.state, worker.job_id) for worker in store.fleet.workers()] == [
        ("busy", job.id),
        *((state, None) for state in ("draining", "idle", "offline", "offline")),
    ]
