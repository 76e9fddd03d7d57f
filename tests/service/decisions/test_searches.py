from pathlib import Path

import numpy as np
import onnx
import pytest

from support.faulty_models import two_overflows
from support.models import T
from support.verification_cases import Graph
from trtq.client import BadInput

VERSIONS = ["1.1", "1.2", "1.3", "1.4", "1.5"]


@pytest.mark.parametrize("fault", [{"factor": 1.3}, {"outputs": 2.0}, {"build_fails": True}])
def test_bisect_finds_the_first_slower_or_wrong_toolchain(replay, model, fault):
    noisy = {"recording": "resnet50-fp16 1.4"}
    replay.script = lambda spec, version: noisy | (fault if version >= "1.4" else {})
    result = replay.client.bisect(model, VERSIONS)
    assert (result.first_bad, result.exit_code) == ("1.4", 3)
    assert [probe.toolchain for probe in result.probes] == ["1.5", "1.3", "1.4"]
    assert result.last_good == "1.3"
    assert replay.client.repro(result.id).notes[0].startswith("This is '1.4'")


def test_bisect_stops_when_the_last_toolchain_is_good(replay, model):
    result = replay.client.bisect(model, VERSIONS, threshold=0.1)
    assert (result.first_bad, len(result.probes), result.exit_code) == (None, 1, 0)


def test_bisect_blames_no_toolchain_when_the_first_is_broken(replay, model):
    replay.script = lambda spec, version: {"build_fails": True}
    result = replay.client.bisect(model, VERSIONS)
    assert (result.first_bad, result.exit_code) == (None, 4)
    assert result.reason.startswith("1.1 must be good") and result.last_good is None


def batch_of(spec):
    return spec.plan.shapes["image"][0]


def test_sweep_drops_what_is_wrong_and_confirms_the_best_within_the_limit(replay, model):
    def script(spec, version):
        wrong = spec.precision == "fp16" and batch_of(spec) == 4
        factor = batch_of(spec) ** 0.5 * (0.7 if spec.precision == "fp16" else 1)
        return {"factor": factor, "fails": "verification_failed" * wrong}

    replay.script = script
    result = replay.client.sweep(model, batches=[1, 4, 64], max_latency_ms=1)
    trials = {trial.name: trial for trial in result.trials}
    assert (result.winner, result.exit_code) == ("batch 4 / fp32", 0)
    assert len(trials[result.winner].confirmation.rounds) == 3
    assert "verification_failed" in trials["batch 4 / fp16"].dropped
    assert [name for name, trial in trials.items() if trial.on_frontier] == [
        "batch 4 / fp32",
        "batch 1 / fp16",
        "batch 64 / fp16",
    ]


def test_sweep_winner_that_was_lucky_loses_on_fresh_rounds(replay, model):
    def script(spec, version):
        lucky = replay.benchmarks < 2
        return {"factor": 3 if batch_of(spec) == 8 and not lucky else 1}

    replay.script = script
    result = replay.client.sweep(model, batches=[1, 8], precision="fp32", max_latency_ms=0.5)
    assert result.winner == "batch 1"


def test_sweep_has_no_winner_when_nothing_meets_the_limit(replay, model):
    result = replay.client.sweep(
        model, batches=[1], vary={"optimization_level": [1, 5]}, max_latency_ms=0.01
    )
    assert (len(result.trials), result.winner, result.exit_code) == (4, None, 4)


def test_sweep_tries_each_kind_of_gpu(replay, model):
    replay.workers.append(replay.offer("gpu1", "NVIDIA L4"))
    result = replay.client.sweep(model, batches=[1], precision="fp32", rounds=1)
    assert [t.name for t in result.trials] == ["batch 1 / NVIDIA H200", "batch 1 / NVIDIA L4"]


def test_sweep_refuses_batch_sizes_for_a_fixed_model(replay, cases):
    with pytest.raises(BadInput, match="no input has a dynamic first axis"):
        replay.client.sweep(cases / "linear.onnx", batches=[2])


def test_locate_names_the_node_where_outputs_go_wrong_and_not_the_argmax_after_it(client):
    # The INT8 product collapses, for its scale is calibrated on tiny values.
    g = Graph(0, x=[64, 32])
    raw = g.MatMul(g.Tanh("x", out="unit"), g.weight(32, 32), out="raw", name="the_culprit")
    masked = g.Add(raw, g.constant([-1e9] + [0] * 31), out="masked")
    g.ArgMax(masked, axis=1, out="y")
    onnx.save(g.model(y=(T.INT64, [64, 1])), "m.onnx")
    Path("tiny").mkdir()
    np.savez("tiny/0.npz", x=np.full((64, 32), 1e-4))
    int8 = {"precision": "int8", "calibration_data": "tiny"}
    run = client.submit("m.onnx", runtime="onnxruntime", iterations=1, **int8)
    result = client.locate(run.id)
    assert (result.first.node, result.first.tensor, result.exit_code) == ("the_culprit", "raw", 3)
    assert [check.passed for check in result.tensors] == [True, False, False, False]


def test_locate_gives_no_relative_error_for_a_tensor_that_overflows_in_part(client):
    onnx.save(two_overflows(layers=1), "m.onnx")
    run = client.submit("m.onnx", runtime="onnxruntime", iterations=1, precision="fp16")
    result = client.locate(run.id)
    assert "infinite values" in result.first.problem and result.first.relative_error is None
    assert all(check.relative_error < 0.05 for check in result.tensors if check.passed)
