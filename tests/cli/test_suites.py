import signal
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from support.models import T, const, model, node, value
from support.processes import wait_until
from trtq.client import Client, Observer
from trtq.storage.schedules import Schedules

SUITE = """
rounds = 3
models = ["model.onnx"]

[options]
iterations = 15
warmup_ms = 0
layer_times = false
"""


def save_identity(path, layers):
    """The outputs are the same however many layers it has, so only its time can change."""
    names = [f"t{index}" for index in range(layers + 1)]
    nodes = [node("MatMul", [names[i], "eye"], [names[i + 1]]) for i in range(layers)]
    nodes.append(node("Relu", [names[-1]], ["y"]))
    tensors = [value("t0", T.FLOAT, [1, 64])], [value("y", T.FLOAT, [1, 64])]
    onnx.save(model(nodes, *tensors, [const("eye", np.eye(64))]), path)


@pytest.mark.slow
def test_heavier_model_fails_a_real_suite_run_through_the_queue(queued, trtq, tmp_path):
    (tmp_path / "nightly.toml").write_text(SUITE)
    save_identity(tmp_path / "model.onnx", layers=1)
    first = queued.run_suite("nightly.toml", runtime="onnxruntime")
    save_identity(tmp_path / "model.onnx", layers=3000)
    arguments = ["nightly.toml", "--runtime", "onnxruntime", "--junit", "report.xml"]
    done = trtq("suite", "run", *arguments, code=3)
    assert first.counts == {"new": 1}
    assert "Suite nightly: 1 slower." in done.stdout
    assert ElementTree.parse(tmp_path / "report.xml").find(".//failure").get("type") == "slower"
    run = queued.run("last")
    assert ({job.worker for job in run.jobs}, run.exit_code) == ({"w1"}, 3)
    assert first.id[:8] in trtq("history", "model").stdout


@pytest.fixture
def overdue(client, tmp_path):
    (tmp_path / "nightly.toml").write_text(SUITE + 'runtime = "onnxruntime"')
    save_identity(tmp_path / "model.onnx", layers=1)
    schedule = client.add_schedule("nightly.toml", "0 2 1 1 *")
    overdue = schedule.model_copy(update={"next_at": schedule.next_at.replace(year=2020)})
    Schedules(client.context.store.database).put(overdue)


def test_celery_beat_starts_a_due_suite_and_stops_on_sigterm(client, overdue, redis, trtq):
    scheduler = trtq.start("schedule", "run", TRTQ_BROKER_URL=redis.url)
    run_id = wait_until(lambda: client.schedules()[0].last_run_id, "the scheduled run")
    scheduler.send_signal(signal.SIGTERM)
    assert scheduler.wait(30) == 0
    assert [job.status for job in client.run(run_id).jobs] == ["queued"] * 3


def test_scheduler_stopped_while_it_starts_a_suite_keeps_that_turn(overdue, redis):
    class StopsMidTurn(Observer):
        def message(self, text):
            if text.startswith("Suite nightly: 1 cell"):
                signal.raise_signal(signal.SIGINT)

    before = signal.getsignal(signal.SIGINT)
    with Client(broker_url=redis.url, observer=StopsMidTurn()) as client:
        client.run_scheduler()
        assert client.schedules()[0].last_run_id == client.run("last").id
    assert signal.getsignal(signal.SIGINT) is before


@pytest.mark.parametrize(
    "dies_in",
    [
        "trtq.service.suites.schedules.propose",
        "trtq.storage.queue.add_jobs",
        "trtq.service.dispatch.wake",
    ],
)
def test_turn_survives_kill_9_of_its_scheduler_at_any_point(client, overdue, dies_in):
    scheduler = f"""
import os, unittest.mock, trtq.client
with unittest.mock.patch({dies_in!r}, lambda *_: os.kill(os.getpid(), 9)):
    trtq.client.Client().run_due_schedules()
"""
    assert subprocess.run([sys.executable, "-P", "-c", scheduler]).returncode == -signal.SIGKILL
    client.run_due_schedules()
    [point] = wait_until(client.cells, "the suite to be judged in the background")
    assert {job.run_id for job in client.jobs()} == {point.run_id}
    assert (point.verdict, client.schedules()[0].last_run_id) == ("new", point.run_id)
