import subprocess
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from support.fleet import Gate
from support.overlap import Witness
from support.processes import wait_until
from trtq.client import Client
from trtq.workers.host.gpus import visible_gpus
from trtq.workers.process import Installation, Runners

pytestmark = pytest.mark.gpu
QUICK = {"warmup_ms": 10, "duration": 0.1}

_STRANGER = """
import sys
from trtq.runtime import cuda
cuda.start()
if left := int(sys.argv[1]):
    cuda.device_memory(cuda.free_bytes() - left)
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def stranger(leaves_bytes=0):
    """Another program with the GPU open, which may take nearly all its memory."""
    command = [sys.executable, "-c", _STRANGER, str(leaves_bytes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield


@pytest.fixture
def four_slots(monkeypatch):
    monkeypatch.setenv("TRTQ_SLOTS", "4")
    with Client() as client:
        yield client


def rounds(client, cases, count=4):
    run = client.submit(cases / "linear.onnx", rounds=count, **QUICK)
    assert run.status == "succeeded", "\n".join(str(job.error) for job in run.jobs if job.error)
    return [job for job in run.jobs if job.benchmark]


def test_rounds_that_wait_with_the_gpu_open_disturb_nothing_and_are_not_other_processes(
    four_slots, cases, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", (witness := Witness(tmp_path)).environment["PYTHONPATH"])
    jobs = rounds(four_slots, cases)
    assert [job.benchmark.environment.other_processes for job in jobs] == [0] * 4
    assert all(job.accuracy.passed and job.benchmark.mode.state == "switched" for job in jobs)
    assert sorted(jobs, key=lambda job: job.gpu_held) == jobs
    assert witness.worked_side_by_side() and witness.intruders() == set()


def test_a_spare_runner_has_started_the_driver_and_is_not_another_process(four_slots, cases):
    toolchain = four_slots.toolchains()[0].toolchain
    with closing(Runners(visible_gpus()[0])) as runners:
        runners.prepare(Installation(toolchain))
        wait_until(runners.settled, "the spare's imports")
        spare = max(psutil.Process().children(), key=psutil.Process.create_time)
        assert any("libcuda.so" in each.path for each in spare.memory_maps())
        [job] = rounds(four_slots, cases, 1)
        assert job.benchmark.environment.other_processes == 0
        assert spare.status() != psutil.STATUS_ZOMBIE


def test_a_stranger_is_counted_among_our_own_waiting_processes(four_slots, cases):
    with stranger():
        jobs = rounds(four_slots, cases)
    assert [job.benchmark.environment.other_processes for job in jobs] == [1] * 4


def test_a_paused_build_is_not_another_process_and_goes_on(four_slots, trtq, cases, tmp_path):
    if four_slots.toolchains()[0].toolchain.family != "rtx":
        pytest.skip("only TensorRT-RTX builds beside other jobs")
    four_slots.jobs()
    building = trtq.start("build", (gate := Gate(tmp_path)).model)
    gate.runner()
    [job] = rounds(four_slots, cases, 1)
    assert job.benchmark.environment.other_processes == 0
    gate.open()
    assert building.wait() == 0, building.log.read_text()


@pytest.mark.slow
def test_rounds_that_fit_only_one_by_one_all_succeed_in_the_same_state(four_slots, cases):
    with stranger(leaves_bytes=2 << 30):
        jobs = rounds(four_slots, cases)
    assert [job.benchmark.mode.state for job in jobs] == ["switched"] * 4


def test_a_sweep_measures_memory_and_both_states_although_its_worker_has_slots(four_slots, cases):
    goal = {"max_latency_ms": {"median": 100, "p99.9": 100}, "max_memory": 2 << 30}
    result = four_slots.sweep(cases / "convnet.onnx", batches=[1, 64], precision="fp32", **goal)
    assert (result.winner, result.exit_code) == ("batch 64", 0), result.reason
    for job in four_slots.run(result.id).jobs:
        if measured := job.benchmark:
            print(
                job.cell, measured.as_loaded_ms["median"], measured.median_ms, measured.two_speeds
            )
            assert not measured.memory.estimated and measured.mode.state == "switched"
            assert 0.9 < measured.as_loaded_ms["median"] / measured.median_ms < 2
