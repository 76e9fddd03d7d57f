"""Each job is one Celery task, and a message can neither double a job nor jump the queue."""

import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.request import urlopen

import pytest
import redis

from support.fleet import Gate
from support.processes import wait_until
from support.servers import free_port, listens
from trtq.shared.settings import Settings
from trtq.storage.broker import Broker, queue_of
from trtq.storage.queue import ReadyJob


def send(fleet, worker, *jobs):
    broker = Broker(Settings(fleet.folder, fleet.redis.url))
    for job in jobs:
        broker.publish({queue_of(worker): ReadyJob(job.id, "{}", job.kind)})


def messages(fleet, worker):
    with closing(redis.Redis.from_url(fleet.redis.url)) as connection:
        return [json.loads(each) for each in connection.lrange(queue_of(worker), 0, -1)]


@contextmanager
def flower(fleet):
    """Yields a function that reads Flower's API."""
    port = free_port()
    command = [sys.executable, "-m", "celery", "--broker", fleet.redis.url, "flower"]
    command += ["--address=127.0.0.1", f"--port={port}"]
    environment = os.environ | {"FLOWER_UNAUTHENTICATED_API": "true"}
    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(lambda: listens(port), "Flower")
            yield lambda path: json.load(urlopen(f"http://127.0.0.1:{port}/api/{path}"))
        finally:
            process.kill()


@pytest.mark.slow
def test_flower_shows_each_job_once_with_its_true_state_and_duration(empty_fleet, cases):
    fleet = empty_fleet
    with flower(fleet) as api:
        fleet.start("watched", "--events")
        wait_until(lambda: any(api("workers?status=1").values()), "Flower to see the worker")

        def shown(job, state):
            return wait_until(
                lambda: (task := api("tasks").get(job.id, {})).get("state") == state and task,
                f"{job.kind} to be {state}",
            )

        held, _ = fleet.begin()
        shown(held.jobs[0], "STARTED")
        mendable = Gate(fleet.folder, "assert (folder / 'mended').exists()", is_open=True)
        runs = [
            fleet.client.check(cases / "linear.onnx", detach=True),
            fleet.client.submit(
                cases / "linear.onnx", runtime="onnxruntime", iterations=10, detach=True
            ),
            fleet.client.build(mendable.model, detach=True),
        ]
        fleet.client.cancel(held.id)
        check, benchmark, build = map(fleet.finished, runs)
        shown(held.jobs[0], "REVOKED")
        assert build.error.kind in shown(build, "FAILURE")["exception"]
        before = api("tasks")
        for job in (check, benchmark, build):
            task = before[job.id]
            assert (task["name"], task["args"]) == (f"trtq.{job.kind}", repr([job.id]))
            assert task["state"] == {"succeeded": "SUCCESS", "failed": "FAILURE"}[job.status]
            assert task["runtime"] == pytest.approx(job.seconds, abs=1) and task["runtime"] > 0

        # The retried job's task comes after the stale ones, so they were all seen by its end.
        send(fleet, "watched", check, benchmark, held.jobs[0], check)
        (mendable.folder / "mended").touch()
        fleet.client.retry(build.id)
        assert shown(build, "SUCCESS")["retries"] == 1
        after = api("tasks")
    assert len(after) == 4
    assert after | {build.id: None} == before | {build.id: None}


def test_doubled_messages_in_any_order_run_each_job_once_by_priority_then_age(fleet, cases):
    with fleet.occupied("steady"):
        runs = [
            fleet.client.check(cases / "linear.onnx", detach=True, priority=priority)
            for priority in (2, 5, 5, 9)
        ]
        send(fleet, "steady", *[runs[index].jobs[0] for index in (0, 2, 1, 3)] * 5)
        send(fleet, "absent", runs[0].jobs[0])  # A worker reads its own queue at once.
        headers = messages(fleet, "absent")[-1]["headers"]
        assert (headers["task"], headers["id"]) == ("trtq.check", runs[0].jobs[0].id)
    jobs = [fleet.finished(run) for run in runs]
    assert [(job.status, job.attempts) for job in jobs] == [("succeeded", 1)] * 4
    assert sorted(jobs, key=lambda job: job.started_at) == [jobs[i] for i in (3, 1, 2, 0)]


@pytest.mark.slow
def test_jobs_start_and_follow_each_other_without_the_housekeeping_or_the_busy_worker(fleet, cases):
    with fleet.occupied("steady"):
        # Its housekeeping, which would make up for a missing message, comes once in 12 minutes.
        fleet.start("free", TRTQ_LEASE="1h")
        first, gate = fleet.begin()
        runs = [fleet.client.check(cases / "linear.onnx", detach=True) for _ in range(2)]
        send(fleet, "steady", *(run.jobs[0] for run in runs))
        gate.open()
        assert {fleet.finished(run).worker for run in (first, *runs)} == {"free"}
    fleet.workers["free"].terminate()
    fleet.workers["free"].wait()
