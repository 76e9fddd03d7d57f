"""Decisions whose caller, or whose worker, is killed. All are real processes on PostgreSQL."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from itertools import count

import psycopg
import pytest

from support.decisions import KINDS, ON_CPU, WATCH, case
from support.fleet import Fleet
from support.processes import wait_until

HELD_UP = """
SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database
WHERE locktype = 'advisory' AND NOT granted AND d.datname = current_database()
"""
NUMBERS = count()


class Rig(Fleet):
    def __init__(self, config, folder, broker):
        super().__init__(config, folder)
        self.environment |= {"TRTQ_LEASE": "3"} | ({} if broker else {"TRTQ_BROKER_URL": ""})
        self.cli.env, self.broker = self.environment, broker
        self.client.close()
        self.client = self.new_client()
        self.sql = psycopg.connect(self.environment["TRTQ_DATABASE_URL"], autocommit=True)
        self.sql.execute(WATCH)

    def close(self):
        self.sql.close()
        super().close()

    def case(self, kind):
        if self.broker and not self.workers:
            self.start(f"w{next(NUMBERS)}")
        return case(kind, self.client, self.folder, next(NUMBERS))

    @contextmanager
    def holding_decisions(self):
        self.sql.execute("SELECT pg_advisory_lock(1)")
        try:
            yield
        finally:
            self.sql.execute("SELECT pg_advisory_unlock(1)")

    def open_run(self):
        query = "SELECT run_id FROM plans JOIN jobs USING (run_id) WHERE state = 'open'"
        return wait_until(lambda: self.sql.execute(query).fetchone(), "the run")[0]

    def assert_decided_once(self, run_id, expected):
        if self.broker:
            wait_until(lambda: self.client.run(run_id).decision, "the workers to decide")
        decision = self.cli.json("wait", run_id, code=expected.exit_code)["decision"]
        assert decision["id"] == run_id and expected.is_right(decision)
        for table, rows in (("decisions_stored", 1), ("points", decision["kind"] == "suite")):
            query = f"SELECT count(*) FROM {table} WHERE run_id = %s"
            assert self.sql.execute(query, [run_id]).fetchone() == (rows,)
        jobs = self.client.run(run_id).jobs
        assert len({(job.kind, job.cell, job.round) for job in jobs}) == len(jobs)


def each_kind_on_each_rig(first):
    """Four ways to fail, for every kind. Each way takes one kind in every run, and the
    others are slow. `first` is the number of this test's first way."""
    cases = [
        pytest.param(rig, kind, marks=[] if index == 2 * way else [pytest.mark.slow])
        for way, rig in enumerate(["with_broker", "without_broker"], first)
        for index, kind in enumerate(KINDS)
    ]
    return pytest.mark.parametrize(("rig", "kind"), cases, indirect=["rig"])


@pytest.fixture(scope="module")
def with_broker(request, tmp_path_factory):
    with closing(Rig(request.config, tmp_path_factory.mktemp("decisions"), True)) as rig:
        yield rig


@pytest.fixture(scope="module")
def without_broker(request, tmp_path_factory):
    with closing(Rig(request.config, tmp_path_factory.mktemp("decisions"), False)) as rig:
        yield rig


@pytest.fixture
def rig(request):
    return request.getfixturevalue(request.param)


@each_kind_on_each_rig(first=0)
def test_decision_is_stored_once_though_its_caller_is_killed(rig, kind):
    expected = rig.case(kind)
    with rig.holding_decisions():
        caller = rig.cli.start(*expected.arguments)
        run_id = rig.open_run()
        os.killpg(caller.pid, signal.SIGKILL)
        caller.wait()
        assert rig.client.run(run_id).status in ("queued", "running")
    rig.assert_decided_once(run_id, expected)


@each_kind_on_each_rig(first=2)
def test_decision_is_stored_once_though_its_worker_is_killed_while_storing_it(rig, kind):
    expected = rig.case(kind)
    with rig.holding_decisions():
        # With no broker, the process that waits is the worker.
        caller = rig.cli.start(*expected.arguments, *["--detach"] * rig.broker)
        run_id = rig.open_run()
        wait_until(lambda: rig.sql.execute(HELD_UP).fetchone(), "the last step")
        if rig.broker:
            rig.kill(*rig.workers)
        else:
            os.killpg(caller.pid, signal.SIGKILL)
        caller.wait()
    undecided = rig.client.run(run_id)
    assert (undecided.status, undecided.decision) == ("running", None)
    if rig.broker:
        rig.start(f"w{next(NUMBERS)}")
    rig.assert_decided_once(run_id, expected)


@pytest.mark.slow
def test_killed_foreground_comparison_is_finished_by_a_wait_with_a_timeout(trtq, client, tmp_path):
    expected = case("compare", client, tmp_path)
    caller = trtq.start(*expected.arguments, TRTQ_LEASE=2)
    wait_until(lambda: client.jobs(status="running"), "the first job")
    os.killpg(caller.pid, signal.SIGKILL)
    wait_until(lambda: not client.jobs(status="running"), "its job to read as queued")
    assert expected.is_right(trtq.json("wait", "last", "--timeout", "90", code=3)["decision"])


def paired(fleet, cases, *flags):
    """Starts a comparison that is far from its end, and returns once a job of it has run."""
    sides = ["--model", cases / "linear.onnx"] * 2
    caller = fleet.cli.start("compare", *sides, *ON_CPU, *flags, "--json", TRTQ_LEASE=2)
    [first, *_] = wait_until(lambda: fleet.client.jobs(status="succeeded"), "a round")
    return caller, first


@pytest.mark.slow
def test_paired_run_starts_anew_on_the_twin_of_its_killed_worker(empty_fleet, cases):
    fleet = empty_fleet
    for name in ("one", "two"):
        fleet.start(name, TRTQ_LEASE=3)
    caller, first = paired(fleet, cases, "--rounds", "2")
    fleet.kill(first.worker)
    caller.wait(120)
    run = fleet.client.run(first.run_id)
    counted = run.decision["baseline"]["job_ids"] + run.decision["candidate"]["job_ids"]
    assert len(counted) == 4
    assert {job.worker for job in run.jobs if job.id in counted} == set(fleet.workers)


@pytest.mark.slow
def test_paired_run_ends_inconclusive_when_the_whole_fleet_has_gone(empty_fleet, cases):
    empty_fleet.start("only", TRTQ_LEASE=2)
    caller, _ = paired(empty_fleet, cases, "--rounds", "50")
    empty_fleet.kill("only")
    assert caller.wait(120) == 4
    printed = caller.log.read_text()
    assert "worker only has gone" in json.loads(printed[printed.index("{\n") :])["reason"]


@pytest.mark.slow
def test_detached_comparison_waits_for_its_first_worker(empty_fleet, tmp_path):
    expected = case("compare", empty_fleet.client, tmp_path)
    queued = empty_fleet.cli(*expected.arguments, "--detach")
    assert "Queued, but the sides must share one GPU" in queued.stderr
    assert "It waits for such a worker; trtq cancel ID" in queued.stderr
    assert empty_fleet.client.run("last").status == "queued"
    assert "Waiting for one worker that has" in empty_fleet.client.logs("last")[0].text
    empty_fleet.start("late", TRTQ_LEASE=3)
    assert expected.is_right(empty_fleet.cli.json("wait", "last", code=3)["decision"])


def test_detached_run_with_no_broker_goes_on_when_its_watcher_is_killed(client, cases):
    watcher = f"""
import os, trtq.client
class Dies(trtq.client.Observer):
    def activity(self, activity):
        if activity.running:
            os.kill(os.getpid(), 9)
client = trtq.client.Client(observer=Dies())
client.wait(client.check({str(cases / "linear.onnx")!r}, rounds=2, detach=True).id)
"""
    done = subprocess.run(
        [sys.executable, "-P", "-c", watcher], env=os.environ | {"TRTQ_LEASE": "2"}
    )
    assert done.returncode == -signal.SIGKILL
    wait_until(lambda: client.run("last").status == "succeeded", "the background process")


def test_worker_that_cannot_open_its_lock_takes_no_job_until_it_can(empty_fleet, cases, tmp_path):
    fleet = empty_fleet
    fleet.start("locked-out", TRTQ_LOCK_DIR=tmp_path / "locks", TRTQ_LEASE=3)
    run = fleet.client.submit(
        cases / "linear.onnx", runtime="onnxruntime", iterations=1, detach=True
    )
    wait_until(lambda: fleet.state("locked-out") == "unhealthy", "the worker to say so")
    assert "cannot open the lock" in fleet.client.workers()[0].problem
    (tmp_path / "locks").mkdir()
    assert (fleet.finished(run).status, fleet.job(run).attempts) == ("succeeded", 1)


_DIES_IN_A_STEP = """
import os, sys, time
from trtq.client import Client
from trtq.service.decisions import driver
from trtq.service.decisions.sweep.plan import SweepPlan

SweepPlan.step = lambda *_: os.kill(os.getpid(), 9)
context = Client().context
driver.advance(context, sys.argv[1])
while context.store.plans.get(sys.argv[1]).state == "open":
    driver.advance_due(context)
    time.sleep(0.1)
"""


@pytest.mark.slow
def test_step_that_kills_its_process_is_tried_as_often_as_a_job(client, cases, monkeypatch):
    monkeypatch.setattr("trtq.workers.foreground.Foreground.detach", lambda *_: None)
    quick = {"runtime": "onnxruntime", "iterations": 3, "warmup_ms": 0, "rounds": 1}
    run_id = client.sweep(cases / "linear.onnx", detach=True, **quick).id
    command = [sys.executable, "-P", "-c", _DIES_IN_A_STEP, run_id]
    environment = os.environ | {"TRTQ_LEASE": "2"}
    endings = [subprocess.run(command, env=environment).returncode for _ in range(4)]
    assert endings == [-signal.SIGKILL] * 3 + [0]
    run = client.run(run_id)
    assert (run.status, run.error.kind) == ("failed", "worker_lost")
    assert client.retry(run_id).exit_code == 0
