"""A worker that leaves by itself, or is given little time to."""

import math
import os
import signal
from pathlib import Path

import pytest

from support.fleet import Gate
from support.processes import descendants, is_alive, wait_until
from support.servers import send_signal
from trtq.client import Client
from trtq.shared.errors import BadInput
from trtq.shared.model.routing import Offer
from trtq.shared.settings import Settings
from trtq.workers.identity import Identity


@pytest.fixture
def client(redis, monkeypatch):
    monkeypatch.setenv("TRTQ_BROKER_URL", redis.url)
    monkeypatch.setenv("TRTQ_LEASE", "5")
    with Client() as client:
        yield client


def at_work(client, trtq, *flags):
    """A run, its gate, and the worker whose runner waits there."""
    gate = Gate(trtq.folder)
    run = client.build(gate.model, detach=True)
    worker = trtq.start("worker", "--name", "w1", "--allow-code", *flags)
    gate.runner()
    return run, gate, worker


def assert_handed_back(client, run):
    [job] = client.run(run.id).jobs
    assert (job.status, job.attempts) == ("queued", 0)
    assert client.logs(run.id)[-1].text == "Handed back by w1: it was told to stop."
    assert [worker.state for worker in client.workers(offline=True)] == ["offline"]


@pytest.mark.slow
def test_a_signal_to_every_process_costs_no_attempt_and_the_next_worker_leaves_when_done(
    client, trtq
):
    run, gate, worker = at_work(client, trtq, "--state-file", "state", "--slots", "2")
    wait_until(lambda: Path("state").read_text() == "up\n", "the state file")
    send_signal([*reversed(descendants(worker.pid)), worker.pid], signal.SIGTERM)
    assert worker.wait(60) == 0, worker.log.read_text()
    assert_handed_back(client, run)

    gate.open()
    done = trtq("worker", "--name", "w1", "--allow-code", "--exit-when-idle", "0")
    assert "Leaving: no job for 0 s." in done.stderr
    [job] = client.run(run.id).jobs
    assert (job.status, job.attempts) == ("succeeded", 1)


@pytest.mark.slow
def test_a_worker_that_may_not_idle_still_takes_a_decision_that_waits_for_it(
    client, trtq, cases, monkeypatch
):
    # With this lease, the worker is ready before the decision is due to be looked at again.
    monkeypatch.setenv("TRTQ_LEASE", "20")
    sides = [{"precision": "fp32"}, {"precision": "fp16"}]
    options = {"runtime": "onnxruntime", "iterations": 5, "warmup_ms": 0, "max_rounds": 2}
    run = client.compare_paired(cases / "linear.onnx", configs=sides, detach=True, **options)
    assert not client.run(run.id).jobs
    trtq("worker", "--exit-when-idle", "0")
    assert client.run(run.id).decision


@pytest.mark.slow
def test_a_job_that_outlasts_the_drain_time_is_handed_back(client, trtq):
    run, gate, worker = at_work(client, trtq, "--drain-time", "1s")
    worker.terminate()
    assert worker.wait(60) == 0, worker.log.read_text()
    assert_handed_back(client, run)
    assert not is_alive(gate.runner())


@pytest.mark.slow
def test_a_job_that_ends_within_the_drain_time_is_kept(client, trtq):
    run, gate, worker = at_work(client, trtq, "--drain-time", "1h", "--state-file", "state")
    worker.terminate()
    wait_until(lambda: Path("state").read_text() == "draining\n", "the drain")
    gate.open()
    assert worker.wait(60) == 0
    assert client.run(run.id).status == "succeeded"


@pytest.mark.slow
def test_a_second_ctrl_c_hands_the_job_back(client, trtq):
    run, _, worker = at_work(client, trtq)
    os.killpg(worker.pid, signal.SIGINT)
    wait_until(lambda: client.workers()[0].state == "draining", "the drain")
    os.killpg(worker.pid, signal.SIGINT)
    worker.wait(60)
    assert_handed_back(client, run)


@pytest.mark.slow
def test_an_unhealthy_worker_that_leaves_when_idle_does_not_exit_0(client, trtq):
    run = client.build(Gate(trtq.folder).model, detach=True)
    done = trtq("worker", "--allow-code", "--exit-when-idle", "1s", TRTQ_LOCK_DIR="gone", code=1)
    assert "left while it could take no job: cannot open the lock" in done.stderr
    assert client.run(run.id).status == "queued"


def limits(exit_when_idle, drain_time):
    offer = Offer(name="w1", host="here")
    worker = Identity(Settings.load(), offer, False, exit_when_idle, drain_time)
    return worker.idle_seconds, worker.drain_seconds


def test_the_drain_time_is_0_in_a_slurm_job_unless_it_is_given(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    assert limits(None, None) == (math.inf, math.inf)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert (limits(600, None), limits(None, 20)[1]) == ((600, 0), 20)


@pytest.mark.parametrize("seconds", [-1, math.nan, "10m"])
def test_a_time_that_is_no_number_of_seconds_is_refused(seconds):
    with pytest.raises(BadInput, match="exit_when_idle cannot be"):
        limits(seconds, None)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["folder", "missing/state"])
def test_a_state_file_that_cannot_be_written_is_refused_at_the_start(client, trtq, path):
    Path("folder").mkdir()
    assert f"state file '{path}'" in trtq("worker", "--state-file", path, code=2).stderr
    assert client.workers(offline=True) == []
