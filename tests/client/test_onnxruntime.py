"""Real measurements with no GPU."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file

from support.models import T, model, node, value, write_batches
from trtq.client import BadInput, Exit
from trtq.shared.stats.latency import summarize

ORT = {"runtime": "onnxruntime", "warmup_ms": 1, "iterations": 30}


def test_a_result_names_its_runtime_and_follows_from_its_stored_samples(client, cases):
    run = client.submit(
        cases / "convnet.onnx", **ORT, export_times="t.json", export_profile="p.json"
    )
    [job] = run.jobs
    assert (job.benchmark.runtime, job.toolchain, job.accuracy.passed) == (
        "onnxruntime",
        None,
        True,
    )
    samples = client.samples(run.id)["compute"]
    assert len(samples) == 30 and summarize(samples) == job.benchmark.latency
    times, profile = (json.loads(Path(name).read_text()) for name in ("t.json", "p.json"))
    assert [row["computeMs"] for row in times] == pytest.approx(samples, abs=1e-6)
    assert profile[0] == {"count": 5} and "classify" in [layer["name"] for layer in profile[1:]]


def test_the_users_inputs_are_the_ones_that_run(client, cases):
    x, keep = np.arange(16.0).reshape(2, 8), np.arange(16).reshape(2, 8) % 2 == 0
    np.savez("in.npz", x=x, gain=3, keep=keep)
    client.submit(cases / "scalar_and_bool.onnx", inputs="in.npz", save_outputs="y", **ORT)
    assert load_file("y")["y"].tolist() == np.where(keep, 3 * x, x).tolist()


def test_raw_inputs_are_read_as_trtexec_reads_them(client, cases):
    np.arange(24, dtype="f").tofile("x.bin")
    options = {"raw_inputs": "x:x.bin", "shapes": "target:4x6", **ORT}
    client.submit(cases / "shape_input.onnx", save_outputs="y", **options)
    assert load_file("y")["y"].tolist() == np.arange(24).reshape(4, 6).tolist()
    np.arange(24.0).tofile("x.bin")
    with pytest.raises(BadInput, match="holds 192 bytes, and float32 24 takes 96"):
        client.submit(cases / "shape_input.onnx", **options)


def test_a_wrong_output_fails_however_fast_and_is_named(client, cases):
    assert client.submit(cases / "convnet.onnx", **ORT).exit_code == Exit.OK
    before = client.caches()
    run = client.submit(cases / "convnet.onnx", precision="fp16", rtol=1e-7, **ORT)
    assert run.exit_code == Exit.FAILED and run.benchmark is None
    assert "output 'logits' differs" in run.jobs[0].error.message
    assert "computes in fp32 wherever" in run.jobs[0].notes[0]
    references = [cache for cache in client.caches() if cache.kind == "reference"]
    assert references == before, "the reference outputs were kept, not computed again"


def test_int8_is_verified_against_the_original(client, cases, tmp_path):
    data = write_batches(tmp_path / "data")
    [job] = client.submit(
        cases / "convnet.onnx", precision="int8", calibration_data=data, **ORT
    ).jobs
    assert job.accuracy.passed and 1e-4 < job.accuracy.outputs[0].relative_error < 0.1
    assert job.snapshots["conversion"]["batches"] == 4


def test_external_weights_reach_the_conversion_and_the_reference(client, cases):
    [job] = client.submit(cases / "external/model.onnx", precision="fp16", **ORT).jobs
    assert job.accuracy.passed, job.error


def test_an_output_whose_size_depends_on_the_data_is_verified(client, cases):
    assert client.submit(cases / "nonzero.onnx", **ORT).jobs[0].accuracy.passed


def test_verification_can_be_turned_off(client):
    tensors = [value("x", T.FLOAT, [64])], [value("y", T.FLOAT, [64])]
    onnx.save(model([node("Sqrt", ["x"], ["y"])], *tensors), "root.onnx")
    accuracy = client.submit("root.onnx", verify=False, **ORT).jobs[0].accuracy
    assert accuracy.passed is None and "--no-verify" in accuracy.reason


@pytest.mark.parametrize("option", [{"streams": 2}, {"refittable": True}, {"include_copies": True}])
def test_tensorrts_options_are_refused_not_dropped(client, cases, option):
    with pytest.raises(BadInput, match="is for TensorRT"):
        client.submit(cases / "linear.onnx", **ORT, **option)
