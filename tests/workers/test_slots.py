"""Jobs are prepared side by side and measured one at a time, in a worker and in the foreground."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import onnx
import psutil
import pytest

from support.disks import fill, small_disk
from support.fleet import Gate
from support.fleet_stores import gpu
from support.models import linear
from support.overlap import Witness
from support.processes import is_alive, wait_until
from trtq.client import Client
from trtq.shared.errors import JobFailure
from trtq.shared.model.routing import Toolchain
from trtq.shared.model.specs import Spec
from trtq.workers import executor
from trtq.workers.admission import builds_alone, need_of
from trtq.workers.host import reservations
from trtq.workers.host.device_lock import DeviceLock
from trtq.workers.host.reservations import ALL

BRIEF = {"runtime": "onnxruntime", "duration": 0.2, "warmup_ms": 0}


@pytest.fixture
def witness(tmp_path, monkeypatch):
    witness = Witness(tmp_path)
    monkeypatch.setenv("PYTHONPATH", witness.environment["PYTHONPATH"])
    return witness


@pytest.fixture
def three_slots(monkeypatch):
    monkeypatch.setenv("TRTQ_SLOTS", "3")
    with Client() as client:
        yield client


def order_of_measuring(client, run_id):
    jobs = {job.id: job for job in client.run(run_id).jobs}
    return [jobs[line.job_id] for line in client.logs(run_id) if line.text == "Measuring"]


def test_sides_are_prepared_together_and_measured_alone_in_the_order_queued(
    witness, three_slots, cases
):
    """The baseline must be converted first, so the candidate is always ready before it."""
    sides = [{"precision": "fp16"}, {}]
    found = three_slots.compare_paired(cases / "linear.onnx", configs=sides, rounds=2, **BRIEF)
    jobs = order_of_measuring(three_slots, found.id)
    assert [job.cell.split()[0] for job in jobs] == [
        "baseline",
        "candidate",
        "candidate",
        "baseline",
    ]
    assert all(job.accuracy.passed and job.slots == 3 for job in jobs)
    assert jobs[1].waited_seconds > 0 and not any("ahead" in " ".join(job.notes) for job in jobs)
    assert len(witness.measurements()) == 4 and witness.worked_side_by_side()
    assert witness.intruders() == set()


@pytest.mark.slow
def test_a_long_build_of_another_process_is_paused_for_a_measurement_and_then_finishes(
    witness, trtq, client, cases, tmp_path
):
    gate = Gate(tmp_path)
    client.jobs()
    building = trtq.start("build", gate.model)
    builder = gate.runner()
    [measured] = client.submit(cases / "linear.onnx", **BRIEF).jobs
    assert measured.status == "succeeded" and is_alive(builder)
    assert any(pid == builder for pid, *_ in witness.sightings())
    assert len(witness.measurements()) == 1 and witness.intruders() == set()
    gate.open()
    assert building.wait() == 0
    assert client.jobs(kind="build")[0].waited_seconds > 0.2


def test_a_job_that_is_killed_for_memory_beside_others_is_run_again_alone(trtq, client, tmp_path):
    then = "(folder / 'arrivals').read_text().split()[0] == str(os.getpid()) and os.kill(os.getpid(), 9)"
    gate = Gate(tmp_path, then)
    command = trtq.start("build", gate.model, "--rounds=2", TRTQ_SLOTS=2)
    gate.runner(2)
    gate.open()
    assert command.wait() == 0, command.log.read_text()
    jobs = client.run("last").jobs
    assert [(job.status, job.attempts) for job in jobs] == [("succeeded", 1)] * 2
    [again] = [job for job in jobs if any("again alone" in note for note in job.notes)]
    assert len(gate.arrivals) == 3
    assert again.finished_at == max(job.finished_at for job in jobs)


@pytest.mark.parametrize("full", [True, False])
def test_a_crash_beside_others_is_run_again_alone_only_on_a_full_gpu(tmp_path, monkeypatch, full):
    then = "(folder / 'arrivals').read_text().split()[0] == str(os.getpid()) and os.abort()"
    gate = Gate(tmp_path, then)
    monkeypatch.setenv("TRTQ_SLOTS", "2")
    monkeypatch.setattr(executor, "is_nearly_full", lambda gpu: full)
    with Client() as client, ThreadPoolExecutor() as thread:
        thread.submit(lambda: gate.runner(2)).add_done_callback(lambda _: gate.open())
        jobs = client.build(gate.model, rounds=2).jobs
    assert [job.error.kind for job in jobs if job.error] == ["crashed"] * (not full)
    assert len(gate.arrivals) == 2 + full
    assert sum("SIGABRT" in note for job in jobs for note in job.notes) == full


@pytest.mark.parametrize("full", [True, False])
def test_a_crash_alone_on_a_full_gpu_names_the_memory(client, tmp_path, monkeypatch, full):
    monkeypatch.setattr(executor, "is_nearly_full", lambda gpu: full)
    [job] = client.build(Gate(tmp_path, "os.abort()", is_open=True).model).jobs
    assert "SIGABRT" in job.error.message and ("nearly full" in job.error.message) == full


def test_a_job_that_does_not_use_the_gpu_never_blames_its_memory(client, tmp_path, monkeypatch):
    def crash(attempt):
        raise JobFailure("crashed", "the runner died.")

    monkeypatch.setattr(executor, "is_nearly_full", lambda gpu: True)
    monkeypatch.setitem(executor.HANDLERS, "benchmark", crash)
    onnx.save(linear(), model := tmp_path / "linear.onnx")
    [job] = client.submit(model, runtime="onnxruntime").jobs
    assert job.error.message == "the runner died."


@pytest.mark.parametrize(("share", "full"), [(0.015, True), (0.5, False), (None, False)])
def test_a_gpu_is_nearly_full_by_its_free_memory(monkeypatch, share, full):
    card = gpu("H100")
    monkeypatch.setattr(reservations, "free_memory", lambda _: share and share * card.memory_bytes)
    assert reservations.is_nearly_full(card) is full


@pytest.mark.parametrize(
    ("toolchain", "options", "alone"),
    [
        ("tensorrt_rtx 1.4.0.76", {}, False),
        ("tensorrt_rtx 1.4.0.76", {"refittable": True}, True),
        ("tensorrt 10.16.1", {}, True),
        ("tensorrt 11.0.0", {}, True),
    ],
)
def test_only_a_builder_that_may_time_kernels_takes_the_whole_gpu(toolchain, options, alone):
    flavour, version = toolchain.split()
    spec, chosen = (
        Spec(kind="build", requested=options),
        Toolchain(flavour=flavour, version=version),
    )
    assert builds_alone(spec, chosen, gpu("H100")) is alone
    assert (need_of(spec, chosen, gpu("H100"), 1 << 20).gpu == ALL) is alone
    assert not builds_alone(spec, chosen, None)


def test_a_worker_fills_its_slots_by_priority_and_cancels_and_drains_each(empty_fleet):
    fleet = empty_fleet
    worker = fleet.start("w", "--slots", "2")
    (cancelled, first), (kept, second) = fleet.begin(), fleet.begin()
    gates = [Gate(fleet.folder) for _ in range(2)]
    late, urgent = (
        fleet.client.build(gate.model, detach=True, priority=priority)
        for gate, priority in zip(gates, (1, 9), strict=True)
    )
    [listed] = fleet.client.workers()
    assert (listed.slots, listed.job_ids) == (2, (cancelled.jobs[0].id, kept.jobs[0].id))

    fleet.client.cancel(cancelled.id)
    gates[1].runner()
    assert not is_alive(first.runner()) and is_alive(second.runner())

    worker.terminate()
    wait_until(lambda: fleet.state("w") == "draining", "the drain")
    second.open()
    assert fleet.finished(kept).status == "succeeded"
    gates[1].open()
    assert worker.wait(90) == 0, worker.log.read_text()
    assert [fleet.job(run).status for run in (urgent, late)] == ["succeeded", "queued"]


@pytest.mark.slow
def test_a_workers_slots_never_overlap_a_measurement(witness, empty_fleet, cases):
    fleet = empty_fleet
    fleet.start("w", "--slots", "3")
    runs = []
    for seed in range(4):
        onnx.save(linear(seed=seed), model := fleet.folder / f"{seed}.onnx")
        runs.append(fleet.client.submit(model, rounds=2, precision="fp16", detach=True, **BRIEF))
        runs.append(fleet.client.build(model, detach=True))
    assert {fleet.client.wait(run.id, timeout=120).status for run in runs} == {"succeeded"}
    assert len(witness.measurements()) == 8 and witness.worked_side_by_side()
    assert witness.intruders() == set()


_NOTES_IMPORTS_OF_STEPS = """
import sys
from trtq.cli.main import main
from trtq.service.decisions import driver

def advance(context, run_id, real=driver.advance):
    before = set(sys.modules)
    real(context, run_id)
    print("imported:", *{name.split(".")[0] for name in set(sys.modules) - before})

driver.advance = advance
main()
"""


@pytest.mark.slow
def test_no_step_holds_up_the_next_measurement_with_a_slow_import(cases):
    sides = "--model", cases / "linear.onnx", "--precision", "fp32", "--precision", "fp16"
    flags = "--runtime=onnxruntime", "--iterations=50", "--rounds=2"
    command = [sys.executable, "-c", _NOTES_IMPORTS_OF_STEPS, "compare", *sides, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    steps = [line.split() for line in done.stdout.splitlines() if line.startswith("imported:")]
    assert len(steps) >= 5, done.stdout + done.stderr
    # The first is the caller's, before any job has started.
    assert not {"numpy", "scipy"} & {name for names in steps[1:] for name in names}


@pytest.mark.slow
def test_one_slots_death_or_finding_is_the_whole_workers_to_handle(empty_fleet, cases):
    """Whichever process keeps house is killed, and the worker stays listed and sees a full disk."""
    fleet = empty_fleet
    with small_disk(fleet.home("w") / "scratch") as disk:
        worker = fleet.start("w", "--slots", "2", TRTQ_LEASE=4)
        (lost, first), (kept, second) = fleet.begin(), fleet.begin()
        os.kill(psutil.Process(first.runner()).ppid(), signal.SIGKILL)
        os.kill(psutil.Process(first.runner(2)).ppid(), signal.SIGKILL)
        first.runner(3)
        assert is_alive(second.runner()) and fleet.state("w") == "busy"
        filler = fill(disk)
        first.open()
        wait_until(lambda: fleet.job(lost).status == "queued", "the job to be handed back")
        wait_until(lambda: fleet.state("w") == "unhealthy", "the worker to say why")
        filler.unlink()
        second.open()
        assert [fleet.finished(run).status for run in (lost, kept)] == ["succeeded"] * 2
        fleet.kill("w")
    assert worker.poll() is not None


@pytest.mark.slow
def test_waiting_for_another_job_counts_against_no_time_limit(trtq, client, cases, tmp_path):
    client.jobs()
    with closing(DeviceLock(tmp_path, None)) as other:
        other.share(lambda: None)
        command = trtq.start(
            "submit", cases / "linear.onnx", "--runtime=onnxruntime", "--timeout=15"
        )

        def waited():
            return any(
                (client.context.store.database.time() - job.started_at.timestamp()) > 17
                for job in client.jobs(status="running")
            )

        wait_until(waited, "the time limit to pass")
    assert command.wait() == 0, command.log.read_text()
