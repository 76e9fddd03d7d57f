"""`repair` and `shrink` on real engines.

With `-m slow`, the same checks run on ONNX Runtime, on models of the same form.
"""

import time
from importlib.util import find_spec

import onnx
import pytest

from support import faulty_models, real_models
from trtq.cli.flags import read_config
from trtq.service.decisions.shrink.symptoms import symptoms_of

RUNTIMES = [
    pytest.param({}, marks=pytest.mark.gpu, id="tensorrt"),
    pytest.param({"runtime": "onnxruntime", "iterations": 1}, marks=pytest.mark.slow, id="cpu"),
]
T5_SMALL = {"blocks": 6, "width": 512, "heads": 8, "tokens": 128}


def repaired(client, record_property, model, runtime):
    run = client.submit(model, precision="fp16", layer_times=False, **runtime)
    assert run.jobs[-1].error.kind == "verification_failed"
    started = time.monotonic()
    found = client.repair(run.id, max_builds=12)
    record_property("seconds", round(time.monotonic() - started, 1))
    for figure in ("builds", "keep_fp32", "minimal", "narrow_ms", "repaired_ms", "fp32_ms"):
        record_property(figure, getattr(found, figure))
    assert found.exit_code == 0, found.reason
    client.download(found.id, "repair.toml", part="config")
    again = client.submit(model, **read_config("repair.toml"), layer_times=False, **runtime)
    assert again.jobs[-1].accuracy.passed
    if not runtime:
        assert found.repaired_ms < found.fp32_ms
    return found


def shrunk(client, record_property, job):
    started = time.monotonic()
    found = client.shrink(job.id)
    record_property("seconds", round(time.monotonic() - started, 1))
    record_property("nodes", [(node.name, node.op) for node in found.nodes])
    record_property("trials", [(trial.nodes, trial.same) for trial in found.trials])
    record_property("builds", found.builds)
    record_property("minimal", found.minimal)
    assert found.symptom.intermittent and 0 < len(found.nodes) < found.original_nodes, found.reason
    assert found.minimal, found.notes
    client.download(found.id, "small.onnx")
    options = read_config("small.toml") | {"reuse": False}
    again = [client.submit("small.onnx", **options) for _ in range(3)]
    record_property("again", [run.jobs[-1].accuracy.reason for run in again])
    assert any(seen.intermittent for run in again for seen in symptoms_of(run.jobs[-1]))
    return found


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_an_overflow_along_a_residual_stream_is_repaired(client, record_property, runtime):
    onnx.save(faulty_models.t5_encoder(**T5_SMALL, scaled={1: 60_000}), "t5.onnx")
    found = repaired(client, record_property, "t5.onnx", runtime)
    assert found.keep_fp32[0] == "/block.1.layer.1.DenseReluDense.wo/MatMul" and found.minimal
    assert [node.op for node in found.nodes[1:]] == ["Add"] * 9


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_two_separate_faults_are_repaired(client, record_property, runtime):
    size = {} if runtime else {"width": 1024, "rows": 2048}
    onnx.save(faulty_models.two_overflows(**size), "model.onnx")
    found = repaired(client, record_property, "model.onnx", runtime)
    # On Hopper, TensorRT-RTX 1.4 cannot compile the four products alone, and needs their neighbours.
    most = 4 if runtime else 7
    assert {"large0", "large1"} <= set(found.keep_fp32) and len(found.keep_fp32) <= most


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")
def test_t5_as_pytorch_exports_it_is_repaired(client, record_property):
    model = real_models.export("overflowing_t5", 0, "t5.onnx")
    found = repaired(client, record_property, model, {})
    assert sum(node.op == "MatMul" for node in found.nodes) == 1


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(not find_spec("torchvision"), reason="needs torchvision")
def test_a_fault_of_some_launches_is_shrunk_and_still_shows(client, record_property):
    job = client.submit(real_models.export("fcn", 0, "fcn.onnx")).jobs[-1]
    if not (job.toolchain.matches("rtx-1.4") and " H" in job.gpu):
        pytest.skip("the fault is known on TensorRT-RTX 1.4, on an H100 or H200")
    shrunk(client, record_property, job)


@pytest.mark.slow
def test_a_fault_planted_in_fcns_graph_is_shrunk_and_still_shows(
    client, record_property, monkeypatch
):
    faulty_models.plant(monkeypatch, "Conv", "Resize", faulty_models.ON_SOME_LAUNCHES)
    onnx.save(faulty_models.fcn(), "fcn.onnx")
    job = client.submit("fcn.onnx", runtime="onnxruntime", iterations=1).jobs[-1]
    found = shrunk(client, record_property, job)
    assert [node.name for node in found.nodes] == ["classify", "resize"]
