"""The counter here is made up, with NVML's ten updates a second. tests/gpu reads the real one."""

import random
import time
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.fleet_stores import gpu
from trtq.client import BadInput
from trtq.shared.errors import JobFailure
from trtq.shared.model.measurements import Cause
from trtq.shared.model.protocol import Clearance, Task, Turn
from trtq.shared.model.specs import Spec
from trtq.shared.model.tensors import Tensor
from trtq.workers.runner.benchmark import benchmark
from trtq.workers.runner.energy import CounterReading, mean_watts, measure_energy, required_counter
from trtq.workers.runner.onnxruntime.session import CpuSession
from trtq.workers.runner.work import Work


@given(st.floats(5, 1000), st.floats(0, 1), st.integers())
def test_power_is_within_one_percent_wherever_the_updates_fall(watts, phase, seed):
    jitter, now, readings = random.Random(seed), 0, []
    while now < 3:
        now += jitter.uniform(0.010, 0.015)
        readings.append(CounterReading(now, 1e6 + watts * int(now * 10 + phase) / 10))
    assert mean_watts(readings) == pytest.approx(watts, rel=0.01)


@pytest.mark.parametrize("joules", [[], [7] * 9, [1, 1, 2, 2, 3], [1, 2, 3, 4, 0, 1, 2, 3]])
def test_a_counter_that_stands_still_or_is_reset_gives_no_figure(joules):
    assert mean_watts([CounterReading(*pair) for pair in enumerate(joules)]) is None


def session():
    def run_back_to_back(inferences):
        time.sleep(0.01)
        return inferences

    inputs = [
        Tensor(name="table", dtype="float32", shape=(100, 4)),
        Tensor(name="x", dtype="float32", shape=("batch", 4)),
    ]
    shapes = {"table": (100, 4), "x": (8, 4)}
    return SimpleNamespace(inputs=inputs, shapes=shapes, run_back_to_back=run_back_to_back)


def test_the_energy_of_the_window_is_shared_among_its_samples():
    energy = measure_energy(session(), count().__next__, window=1, qps=200)
    assert energy.batch == 8 and energy.seconds >= 1 and energy.inferences % 10 == 0
    samples = energy.inferences * 8
    assert energy.joules_per_sample * samples == pytest.approx(energy.watts * energy.seconds)


@pytest.fixture
def job(tmp_path, client, cases):
    """A benchmark with --energy that ONNX Runtime can run, and the turns that it asks for."""
    options = client.context.options({"runtime": "onnxruntime", "dim": "batch=2", "verify": False})
    spec = client.context.planner().model_request("submit", cases / "convnet.onnx", options).spec
    more = {"energy": True, "energy_window": 1, "iterations": 3, "warmup_ms": 0}
    spec = Spec.model_validate(spec.to_json() | {"requested": spec.requested | more})
    (path := tmp_path / spec.model.entry).parent.mkdir(exist_ok=True)
    path.write_bytes((cases / "convnet.onnx").read_bytes())
    turns = []
    channel = SimpleNamespace(
        send=lambda event: None,
        gate=lambda: Clearance(cause=Cause.NOT_ASKED, reason="--no-verify"),
        turn=lambda alone: turns.append(alone) or Turn(),
    )
    task = Task(action="benchmark", spec=spec, folder=str(tmp_path), gpu=gpu("H100"))
    return Work(task, channel), turns


def test_a_benchmark_stores_the_energy_of_a_pass_in_which_it_is_alone(job, monkeypatch):
    work, turns = job
    counter = count()

    def joules_used(_):
        # Every other reading fails. The first is the look for a counter, before any turn.
        return None if (joules := next(counter)) % 2 or turns[-1:] == [False] else joules

    monkeypatch.setattr("trtq.workers.runner.energy.joules_used", joules_used)
    benchmark(work, CpuSession(work))
    energy = work.found["benchmark"].energy
    assert energy.batch == 2 and energy.inferences > 0 and energy.watts > 0


def test_no_counter_and_a_stuck_one_fail_the_job():
    with pytest.raises(JobFailure, match="NVIDIA Absent has none"):
        required_counter(SimpleNamespace(task=SimpleNamespace(gpu=gpu("Absent"))))
    with pytest.raises(JobFailure, match="did not rise"):
        measure_energy(session(), lambda: 7.0, window=0.1, qps=200)


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("submit", {"energy": True, "runtime": "onnxruntime"}, "uses the CPU"),
        ("submit", {"energy_window": 5}, "without --energy"),
        ("submit", {"energy": True, "energy_window": 0.2}, "greater than or equal to 1"),
        ("build", {"energy": True}, "needs a benchmark"),
    ],
)
def test_energy_is_refused_where_it_cannot_be_measured(client, cases, method, options, words):
    with pytest.raises(BadInput, match=words):
        getattr(client, method)(cases / "linear.onnx", **options)
