"""The driver, on replayed timings."""

import sqlite3
from contextlib import closing
from typing import Literal

import pytest
from sqlalchemy import update

from trtq.client import BadInput, Exit, TrtqError
from trtq.service.decisions import running
from trtq.service.decisions.compare.plan import ComparePlan
from trtq.service.decisions.driver import advance, advance_due
from trtq.service.decisions.entry import DecisionEntry
from trtq.service.decisions.plan import Plan, Proposal
from trtq.service.decisions.registry import ENTRIES
from trtq.service.planning.placement import Place, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.shared.model.decisions import Decision
from trtq.storage.plans import Decided, MoreJobs
from trtq.storage.queue import NewRun
from trtq.storage.tables import PlanRow, WorkerRow

KINDS = ["compare", "bisect", "sweep", "suite"]


@pytest.fixture
def start(replay, model, suite):
    """Detaches a decision in which 1.4 is slower, and returns its run's id."""
    client = replay.client
    replay.script = lambda spec, version: {"factor": 1.5 if version == "1.4" else 1}

    def start(kind):
        if kind == "suite":
            top = "rounds = 4\nbaseline_toolchain = '1.2'"
            return client.start_suite(suite(top, "toolchains = ['1.2', '1.4']"))
        if kind == "sweep":
            return client.sweep(model, batches=[1, 2], precision="fp32", detach=True).id
        if kind == "bisect":
            return client.bisect(model, ["1.2", "1.3", "1.4"], threshold=0.1, detach=True).id
        return client.compare_paired(model, toolchains=["1.2", "1.4"], detach=True).id

    return start


def work(replay, jobs=1000):
    while jobs and replay.run_next():
        jobs -= 1


EXIT = {"compare": 3, "bisect": 3, "sweep": 0, "suite": 3}


@pytest.mark.parametrize("kind", KINDS)
def test_detached_decision_is_reached_with_no_caller(replay, start, kind):
    run_id = start(kind)
    assert (replay.client.run(run_id).status, replay.client.run(run_id).decision) == (
        "queued",
        None,
    )
    work(replay)
    run = replay.client.run(run_id)
    assert (run.status, run.decision["kind"], run.exit_code) == ("succeeded", kind, EXIT[kind])


@pytest.mark.parametrize("kind", KINDS)
def test_run_is_not_a_success_until_its_last_step_and_reading_takes_no_step(
    replay, start, kind, home
):
    client, run_id = replay.client, start(kind)
    replay.takes_steps = False
    while not client.run(run_id).decision:
        work(replay)
        with closing(sqlite3.connect(home / "trtq.db")) as watcher:
            before = watcher.execute("PRAGMA data_version").fetchone()
            assert client.show(run_id).status == "running"
            client.report(run_id, "report.html")
            client.jobs(), client.logs(run_id), list(client.rows(run_id))
            assert watcher.execute("PRAGMA data_version").fetchone() == before
            assert watcher.execute("SELECT status FROM trtq_runs").fetchall() == [("running",)]
        advance_due(client.context)
    assert client.run(run_id).exit_code == EXIT[kind]


@pytest.mark.parametrize("kind", KINDS)
def test_taking_every_step_twice_changes_nothing(replay, start, kind):
    client, run_id = replay.client, start(kind)
    while replay.run_next():
        before = client.run(run_id), client.logs(run_id), client.baselines(history=True)
        advance(client.context, run_id)
        assert (client.run(run_id), client.logs(run_id), client.baselines(history=True)) == before


def test_of_two_steps_on_the_same_results_one_is_stored(replay, start):
    context, run_id = replay.client.context, start("compare")
    replay.takes_steps = False
    replay.script = lambda spec, version: {"recording": "resnet50-fp16 1.4"}
    work(replay, 16)
    stored = context.store.plans.get(run_id)
    steps = [ComparePlan.model_validate(stored.plan).step(Results(context, run_id)) for _ in "ab"]
    first, second = (context.store.plans.store_step(stored, step, 16) for step in steps)
    assert (len(first), second, len(replay.client.run(run_id).jobs)) == (12, None, 40)


@pytest.mark.parametrize("kind", KINDS)
def test_cancelled_decision_adds_no_job_and_a_retry_keeps_what_had_run(replay, start, kind):
    client, run_id = replay.client, start(kind)
    work(replay, 3)
    assert client.cancel(run_id).status == "cancelled"
    advance(client.context, run_id)
    cancelled = client.wait(run_id)
    assert cancelled.exit_code != 0 and not replay.run_next()
    done = {job.id for job in cancelled.jobs if job.status == "succeeded"}
    run = client.retry(run_id)
    assert (run.status, run.exit_code, run.error) == ("succeeded", EXIT[kind], None)
    assert {job.attempts for job in run.jobs if job.id in done} == {1}


def test_cancel_between_two_steps_ends_a_run_that_has_no_live_job(replay, start):
    client, run_id = replay.client, start("sweep")
    replay.takes_steps = False
    work(replay)
    assert (client.cancel(run_id).status, client.wait(run_id).exit_code) == ("cancelled", 1)
    replay.takes_steps = True
    assert client.retry(run_id).decision["winner"]


def test_retried_comparison_passes_over_the_pair_that_was_dropped(replay, start):
    run_id = start("compare")
    slower, replay.script = replay.script, lambda spec, version: {"build_fails": version == "1.4"}
    assert replay.client.wait(run_id).decision["verdict"] == "broken"
    replay.script = slower
    assert replay.client.retry(run_id).decision["verdict"] == "slower"
    with pytest.raises(BadInput, match=r"nothing in .* failed"):
        replay.client.retry(run_id)


def test_step_that_raises_fails_its_run_and_can_be_retried(replay, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("trtq.service.rounds.pairs.weigh", lambda *_: 1 / 0)
        with pytest.raises(TrtqError, match=r"without a decision.*ZeroDivisionError"):
            replay.client.compare_paired(model, toolchains=["1.2", "1.4"], rounds=2)
    run = replay.client.run("last")
    assert (run.status, run.exit_code, run.error.kind) == ("failed", 1, "internal")
    assert replay.client.retry(run.id).decision["candidate"]["rounds"]


def test_gc_keeps_the_files_of_a_run_between_two_steps(replay, start, monkeypatch):
    monkeypatch.setattr("trtq.storage.gc.GRACE_SECONDS", 0)
    start("sweep")
    replay.takes_steps = False
    work(replay)
    assert replay.client.gc(max_size=0).files == 0


def leave(replay, name, seconds_ago):
    """Makes a registered worker of one of the replay's, and then takes it away."""
    store = replay.client.context.store
    [offer] = [worker for worker in replay.workers if worker.name == name]
    replay.workers.remove(offer)
    store.fleet.register(offer, 1)
    with store.database.write() as session:
        gone = {"heartbeat_expires": 0, "up_at": store.database.now - seconds_ago}
        session.exec(update(WorkerRow).values(**gone))
        session.exec(update(PlanRow).values(stepped_at=0))
    return offer


@pytest.mark.parametrize("kind", ["compare", "bisect"])
def test_pairs_start_anew_on_an_equal_worker(replay, start, kind):
    replay.workers += [replay.offer("other", "NVIDIA L4"), replay.offer("twin")]
    run_id = start(kind)
    work(replay, 5)
    leave(replay, "gpu0", seconds_ago=1)
    run = replay.client.wait(run_id)
    found = run.decision["probes"][0]["comparison"] if kind == "bisect" else run.decision
    counted = {*found["baseline"]["job_ids"], *found["candidate"]["job_ids"]}
    assert found["verdict"] == "slower"
    assert {job.worker for job in run.jobs if job.id in counted} == {"twin"}
    assert "gpu0 has gone, so the pairs start anew on twin." in replay.messages


@pytest.mark.parametrize("kind", ["compare", "bisect"])
def test_with_no_equal_worker_the_run_waits_and_then_is_inconclusive(replay, start, kind):
    replay.workers.append(replay.offer("other", "NVIDIA L4"))
    client, run_id = replay.client, start(kind)
    work(replay, 5)
    gone = leave(replay, "gpu0", seconds_ago=100)
    advance_due(client.context)
    assert client.run(run_id).status == "running"
    replay.workers.append(gone)
    leave(replay, "gpu0", seconds_ago=130)
    run = client.wait(run_id)
    assert run.exit_code == 4 and "worker gpu0 has gone" in run.decision["reason"]
    replay.workers.append(gone)
    assert client.retry(run_id).exit_code == 3


class Size(Decision):
    kind: Literal["size"] = "size"
    bytes: int

    @property
    def exit_code(self):
        return Exit.OK if self.bytes < 500 else Exit.REGRESSION


class SizePlan(Plan):
    kind = "size"
    request: Request

    def step(self, results):
        if results.live:
            return MoreJobs()
        if not results.ended:
            return MoreJobs(round_jobs(self.request, Place("", self.request.route)))
        return Decided(Size(id=results.run_id, bytes=results.run.engine.bytes))


class SizeEntry(DecisionEntry[Size]):
    plan, result = SizePlan, Size


def test_a_new_decision_takes_one_plan_and_one_registry_entry(replay, model, monkeypatch):
    monkeypatch.setitem(ENTRIES, SizePlan.kind, SizeEntry())
    context = replay.client.context
    plan = SizePlan(request=context.planner().model_request("build", model, context.options()))
    proposal = Proposal(context.new_run(plan.kind, "convnet", context.options(), {}), plan)
    assert running.decide(context, proposal, detach=False).bytes == 1000
    assert replay.client.wait("last").exit_code == 3


def test_pairs_move_when_their_worker_loses_a_toolchain(replay, start):
    replay.workers.append(replay.offer("twin"))
    run_id = start("compare")
    work(replay, 4)
    own = replay.workers[0]
    replay.workers[0] = own.model_copy(update={"toolchains": own.toolchains[-1:]})
    advance(replay.client.context, run_id)
    run = replay.client.wait(run_id)
    assert (run.exit_code, run.jobs[-1].worker in ("twin", None)) == (3, True)
    assert "gpu0 has gone, so the pairs start anew on twin." in replay.messages


def test_retrying_one_job_of_a_cancelled_sweep_decides_nothing(replay, start):
    client, run_id = replay.client, start("sweep")
    client.retry(client.cancel(run_id).jobs[0].id)
    run = client.wait(run_id)
    assert (run.status, run.decision, run.exit_code) == ("cancelled", None, 1)


def test_plan_of_a_newer_trtq_fails_its_run_and_names_the_upgrade(replay):
    context = replay.client.context
    context.store.plans.add(run := NewRun("teleport", "m", "me", {}), {}, [])
    found = replay.client.wait(run.id)
    assert (found.status, found.error.kind) == ("failed", "schema_mismatch")
