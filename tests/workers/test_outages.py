"""Servers that are down, frozen, restarted or of another version."""

import socket
import subprocess
import time
from contextlib import closing, contextmanager

import pytest
import redis
from sqlalchemy import text

from support.fleet import Gate
from support.processes import wait_until
from trtq.client import Exit, Unreachable


def assert_ran_once(fleet, run):
    job = fleet.finished(run)
    assert (job.status, job.attempts) == ("succeeded", 1), job.error
    assert fleet.states(run).count("Succeeded.") == 1


def flush(fleet):
    with closing(redis.Redis.from_url(fleet.redis.url)) as connection:
        connection.flushall()


def test_redis_restarted_empty_loses_neither_the_running_job_nor_the_queued(fleet, cases):
    running, gate = fleet.begin()
    queued = [fleet.client.check(cases / "linear.onnx", detach=True) for _ in range(2)]
    flush(fleet)
    with fleet.redis.stopped():
        assert fleet.job(running).status == "running"
    gate.open()
    for run in (running, *queued):
        assert_ran_once(fleet, run)
    assert len(gate.arrivals) == 1


@contextmanager
def refused(service, saved):
    started = time.monotonic()
    with pytest.raises(Unreachable) as caught:
        yield
    print(f"gave up after {(seconds := time.monotonic() - started):.1f} s: {caught.value}")
    assert seconds < 10
    assert caught.value.exit_code == Exit.UNREACHABLE
    assert f"cannot use the {service}" in caught.value.message
    assert ("was saved" if saved else "was not saved") in caught.value.message


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_submit_without_redis_says_the_job_was_saved_and_it_runs_later(fleet, cases, fault):
    with getattr(fleet.redis, fault)(), refused("broker", saved=True):
        fleet.client.check(cases / "linear.onnx")
    assert_ran_once(fleet, fleet.client.run("last"))


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
@pytest.mark.slow
def test_submit_on_an_open_connection_to_a_lost_database_saves_nothing(fleet, cases, fault):
    before = fleet.client.jobs()
    with getattr(fleet.postgres, fault)(), refused("database", saved=False):
        fleet.client.check(cases / "linear.onnx")
    assert fleet.client.jobs() == before


@pytest.mark.slow
def test_submit_to_a_frozen_store_saves_nothing(fleet, cases):
    before = fleet.client.jobs()
    with fleet.s3.frozen(), refused("artifact store", saved=False):
        fleet.client.check(cases / "linear.onnx")
    assert fleet.client.jobs() == before


def test_submit_to_a_dead_store_saves_nothing(fleet, cases):
    before = fleet.client.jobs()
    # A port that is held and not listened on refuses, as a dead server's does.
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{dead.getsockname()[1]}"
        client = fleet.new_client(AWS_ENDPOINT_URL=endpoint)
        with client, refused("artifact store", saved=False):
            client.check(cases / "linear.onnx")
    assert fleet.client.jobs() == before


@pytest.mark.slow
def test_command_exits_5_on_a_frozen_database(fleet, cases):
    with fleet.postgres.frozen():
        done = fleet.cli("submit", cases / "linear.onnx", code=5)
    assert "cannot use the database" in done.stderr
    assert "The job was not saved." in done.stderr


def test_build_survives_a_crash_of_the_database(fleet):
    log = fleet.workers["steady"].log
    run, gate = fleet.begin()
    seen = len(log.read_text())
    with fleet.postgres.stopped():
        gate.open()
        wait_until(lambda: "Waiting: cannot use the database" in log.read_text()[seen:], "the wait")
    assert_ran_once(fleet, run)
    assert len(gate.arrivals) == 1


@pytest.mark.slow
def test_restored_backup_has_the_results_and_the_engines(fleet, cases, tmp_path):
    run = fleet.client.build(cases / "linear.onnx")
    programs, restored = fleet.postgres.programs, fleet.postgres.new_database()
    dump = [programs / "pg_dump", "--format=custom", fleet.environment["TRTQ_DATABASE_URL"]]
    backup = subprocess.run(dump, capture_output=True, check=True).stdout
    subprocess.run([programs / "pg_restore", "--dbname", restored], input=backup, check=True)
    with fleet.new_client(TRTQ_DATABASE_URL=restored, TRTQ_HOME=tmp_path / "new") as client:
        assert client.run(run.id) == run
        client.download(run.id, tmp_path / "engine.plan")
    assert (tmp_path / "engine.plan").stat().st_size == run.engine.bytes


@pytest.mark.slow
def test_build_outlasts_a_frozen_store(fleet):
    log = fleet.workers["steady"].log
    run, gate = fleet.begin()
    seen = len(log.read_text())
    with fleet.s3.frozen():
        gate.open()
        wait_until(lambda: "Waiting: cannot use the artifact" in log.read_text()[seen:], "the wait")
    assert_ran_once(fleet, run)


def test_worker_stops_and_names_the_upgrade_when_the_schema_moves_on(empty_fleet):
    fleet = empty_fleet
    worker = fleet.start("old", TRTQ_LEASE=3)
    with fleet.client.context.store.database.write() as session:
        session.connection().execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert worker.wait(90) == Exit.UNREACHABLE
    for said in (
        worker.log.read_text(),
        fleet.cli("build", Gate(fleet.folder).model, code=5).stderr,
    ):
        assert "schema 9999" in said and "pip install --upgrade" in said
        assert "Traceback" not in said


@pytest.mark.slow
def test_worker_goes_on_after_a_job_that_ended_while_redis_was_down(fleet):
    run, gate = fleet.begin()
    following = fleet.client.build(Gate(fleet.folder, is_open=True).model, detach=True)
    with fleet.redis.stopped():
        gate.open()
        assert fleet.finished(run).status == "succeeded"
        log = fleet.workers["steady"].log
        wait_until(lambda: "cannot use the broker" in log.read_text().rpartition("Job ")[2])
    assert fleet.finished(following).status == "succeeded"
