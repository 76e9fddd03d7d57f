"""Workers and runners that die, freeze or are told to stop. All on PostgreSQL, Redis and S3."""

import os
import signal
import time
from contextlib import nullcontext

import pytest
from sqlalchemy import text

from support.fleet import Gate
from support.processes import descendants, is_alive, runners_of, wait_until
from support.servers import frozen
from trtq.client import BadInput
from trtq.storage.queue import MAX_ATTEMPTS


def count(fleet, query, **values):
    with fleet.client.context.store.database.read() as session:
        return session.connection().scalar(text(f"SELECT count(*) FROM {query}"), values)


def assert_one_result(fleet, run):
    job = fleet.finished(run)
    assert job.status == "succeeded", job.error
    assert fleet.states(run).count("Succeeded.") == 1
    assert count(fleet, "engines WHERE engine->>'job_id' = :id", id=job.id) == 1
    return job


def test_killed_workers_job_is_on_another_within_30_s_on_default_settings(fleet):
    victim = fleet.start("killed")
    with fleet.occupied("steady"):
        run, gate = fleet.begin()
    family = descendants(victim.pid)
    assert gate.runner() in family

    victim.kill()
    killed = time.monotonic()
    wait_until(lambda: not any(map(is_alive, family)), "the runners to die", 10)
    wait_until(lambda: fleet.job(run).worker == "steady", "the job to move")
    print(f"taken over after {(seconds := time.monotonic() - killed):.1f} s")
    assert seconds < 30

    gate.open()
    assert assert_one_result(fleet, run).attempts == 2
    wait_until(lambda: fleet.state("killed") == "offline", "the worker to be listed as gone")


def test_thawed_workers_late_result_is_refused(fleet):
    victim = fleet.start("frozen", TRTQ_LEASE=3)
    with fleet.occupied("steady"):
        run, gate = fleet.begin()
    late = gate.runner()
    with frozen(victim.pid):
        # Its runner goes on, so a finished engine awaits the worker when it thaws.
        os.kill(late, signal.SIGCONT)
        gate.open()
        wait_until(lambda: not is_alive(late), "the first runner to finish")
        first = assert_one_result(fleet, run)
    wait_until(lambda: f"Dropped {first.id}" in victim.log.read_text(), "the refusal")
    assert first.worker == "steady"
    assert assert_one_result(fleet, run) == first
    wait_until(lambda: fleet.state("frozen") == "idle", "the worker to rejoin")


@pytest.mark.parametrize(
    ("then", "options", "kind", "signal_name"),
    [
        ("import ctypes; ctypes.string_at(0)", {}, "crashed", "SIGSEGV"),
        ("os.kill(os.getpid(), 9)", {}, "out_of_memory", "SIGKILL"),
        ("time.sleep(600)", {"timeout": 6}, "timeout", "SIGKILL"),
    ],
    ids=["segfault", "oom-kill", "timeout"],
)
def test_dead_runner_fails_its_job_and_leaves_nothing(fleet, then, options, kind, signal_name):
    before = count(fleet, "engines"), count(fleet, "caches")
    pool = descendants(fleet.workers["steady"].pid)[0]
    gate = Gate(fleet.folder, then, is_open=True)
    job = fleet.finished(fleet.client.build(gate.model, detach=True, **options))

    assert (job.status, job.attempts, job.engine) == ("failed", 1, None)
    assert (job.error.kind, job.error.signal) == (kind, signal_name)
    assert job.error.phase and job.error.phase.lower() in job.error.message
    assert "waiting at the gate" in job.error.log_tail
    assert (count(fleet, "engines"), count(fleet, "caches")) == before
    assert not list((fleet.home("steady") / "scratch").iterdir())
    assert is_alive(pool) and not is_alive(gate.runner())


@pytest.mark.slow
def test_job_that_kills_its_worker_fails_after_bounded_attempts(empty_fleet):
    fleet = empty_fleet
    worker = fleet.start("doomed", TRTQ_LEASE=3)
    gate = Gate(fleet.folder, "os.kill(os.getppid(), 9); time.sleep(600)", is_open=True)
    run = fleet.client.build(gate.model, detach=True)
    job = fleet.finished(run)
    assert (job.status, job.error.kind, job.attempts) == ("failed", "worker_lost", MAX_ATTEMPTS)
    assert not any(map(is_alive, gate.arrivals))
    assert worker.poll() is None


def test_bad_model_is_tried_once(fleet, cases):
    job = fleet.finished(fleet.client.build(cases / "unsupported_op.onnx", detach=True))
    assert (job.status, job.attempts) == ("failed", 1)
    assert "Mystery" in job.error.message


def queue_with_benchmark(fleet, gate):
    """With no GPU in the fleet, only a run that may wait for one keeps its benchmark."""
    run = fleet.client.submit(gate.model, detach=True)
    assert [job.kind for job in run.jobs] == ["build", "benchmark"]
    assert run.jobs[1].status == "queued"
    return run


def test_cancel_stops_running_and_queued_jobs_and_their_dependents_within_2_s(fleet):
    first, second = Gate(fleet.folder), Gate(fleet.folder)
    running = queue_with_benchmark(fleet, first)
    runner = first.runner()
    queued = queue_with_benchmark(fleet, second)

    fleet.client.cancel(queued.jobs[0].id)
    fleet.client.cancel(running.jobs[0].id)
    cancelled = time.monotonic()
    wait_until(lambda: not is_alive(runner), "the runner to die")
    print(f"runner gone after {(seconds := time.monotonic() - cancelled):.2f} s")
    assert seconds < 2

    for run in (running, queued):
        assert [job.status for job in fleet.client.run(run.id).jobs] == ["cancelled"] * 2
    assert fleet.job(queued).attempts == 0


def test_retry_runs_a_failed_job_again_and_revives_its_dependent(fleet):
    gate = Gate(fleet.folder, "assert (folder / 'mended').exists()", is_open=True)
    run = queue_with_benchmark(fleet, gate)
    assert [job.status for job in fleet.client.wait(run.id).jobs] == ["failed", "skipped"]

    (gate.folder / "mended").touch()
    fleet.client.retry(run.id, detach=True)
    build = fleet.client.wait(run.jobs[0].id, timeout=120)
    benchmark = fleet.client.run(run.id).jobs[1]
    assert (build.status, build.attempts, build.error) == ("succeeded", 2, None)
    assert (benchmark.status, benchmark.engine_id) == ("queued", build.engine.id)
    with pytest.raises(BadInput, match="failed or was cancelled"):
        fleet.client.retry(run.id)


@pytest.mark.parametrize("how", ["sigterm", "ctrl-c-without-redis"])
def test_draining_worker_finishes_the_job_in_hand_and_takes_no_other(fleet, how):
    worker = fleet.start("leaving")
    run, gate = fleet.begin(on={"worker": "leaving"})
    later = fleet.client.build(gate.model, detach=True, on={"worker": "leaving"})
    with nullcontext() if how == "sigterm" else fleet.redis.stopped():
        if how == "sigterm":
            worker.terminate()
        else:
            os.killpg(worker.pid, signal.SIGINT)
        wait_until(lambda: fleet.state("leaving") == "draining", "the drain")
        runners = runners_of(worker.pid)
        gate.open()
        assert worker.wait(90) == 0, worker.log.read_text()
    assert assert_one_result(fleet, run).attempts == 1
    assert (fleet.job(later).status, fleet.state("leaving")) == ("queued", "offline")
    wait_until(lambda: not any(map(is_alive, runners)), "the spare runners to die", 10)


def test_job_that_passes_a_limit_on_file_size_fails_as_a_full_disk(fleet):
    engines = count(fleet, "engines")
    then = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))"
    job = fleet.finished(fleet.client.build(Gate(fleet.folder, then, True).model, detach=True))
    assert (job.status, job.error.kind, job.attempts) == ("failed", "disk_full", 1)
    assert "disk is full" in job.error.message
    assert count(fleet, "engines") == engines


def test_corrupt_model_is_detected_by_hash_and_a_new_submit_mends_it(fleet):
    gate, store = Gate(fleet.folder, is_open=True), fleet.client.context.store
    digest = store.artifacts.put(gate.file)
    (garbled := fleet.folder / "garbled").write_text(gate.file.read_text().swapcase())
    store.artifacts.blobs.put(digest, garbled)

    job = fleet.finished(fleet.client.build(gate.model, detach=True))
    assert (job.status, job.error.kind, gate.arrivals) == ("failed", "corrupt_artifact", [])
    assert digest[:12] in job.error.message
    assert_one_result(fleet, fleet.client.build(gate.model, detach=True))
