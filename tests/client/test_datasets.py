"""Data sets, metrics and requirements, in whole jobs on ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file

from support.datasets import save_classifier, weights, write_data_set, write_labels
from support.models import T, const, model, node, value
from trtq.client import Exit
from trtq.service.decisions.reruns import on_one_batch

ORT = {"runtime": "onnxruntime", "warmup_ms": 0, "iterations": 3, "layer_times": False}
SIZES = [4] * 10 + [3]


@pytest.mark.parametrize("batch", ["batch", 8])
def test_every_row_of_a_folder_meets_its_own_label_once(client, batch):
    right = write_labels(write_data_set(SIZES))
    run = client.submit(save_classifier(batch=batch), inputs="data", labels="labels.txt", **ORT)
    accuracy = run.jobs[0].accuracy
    assert accuracy.passed and (accuracy.samples, accuracy.batches) == (43, 6 if batch == 8 else 11)
    for name, share in right.items():
        assert accuracy.metrics[name] == accuracy.metrics[f"reference_{name}"] == share
        assert accuracy.metrics[f"{name}_drop"] == 0
    assert (
        accuracy.metrics["cosine"] == pytest.approx(1) and accuracy.metrics["top1_agreement"] == 1
    )
    assert run.benchmark.shapes == {"x": (8 if batch == 8 else 4, 16)}
    assert any("runs in batches of 8" in note for note in run.notes) == (batch == 8)


def test_a_requirement_replaces_the_element_check_and_its_figures_are_numpys(client):
    rows = write_data_set([40])
    options = {
        "inputs": "data",
        "calibration_data": "data",
        "precision": "int8",
        "rtol": 1e-5,
        **ORT,
    }
    strict = client.submit(save_classifier(), **options).jobs[0]
    assert strict.error.kind == "verification_failed" and "differs" in strict.error.message
    run = client.submit("model.onnx", require="cosine>=0.99", save_outputs="y", **options)
    accuracy = run.jobs[0].accuracy
    assert run.exit_code == Exit.OK and accuracy.passed and run.benchmark
    assert accuracy.metrics == strict.accuracy.metrics, "a failed job shows its figures too"
    ours, theirs = load_file("y")["logits"].astype("d"), rows.astype("d") @ weights()
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert accuracy.metrics == pytest.approx(
        {
            "cosine": cosines.mean(),
            "cosine_min": cosines.min(),
            "snr": 20 * np.log10(np.linalg.norm(theirs) / np.linalg.norm(ours - theirs)),
            "top1_agreement": np.mean(ours.argmax(1) == theirs.argmax(1)),
        }
    )


def test_a_failed_requirement_exits_1_and_names_its_value_and_output(trtq):
    write_labels(write_data_set([4, 4]))
    flags = ["--runtime", "onnxruntime", "--iterations", "3", "--inputs", "data"]
    wanted = ["--labels", "labels.txt", "--require", "top1>=75%", "--require", "top5>=0.75"]
    [job] = trtq.json("submit", save_classifier(), *flags, *wanted, code=1)["jobs"]
    assert job["error"]["kind"] == "verification_failed" and job["benchmark"] is None
    assert "top1>=0.75 does not hold: it is 50.00% for 'logits'" in job["error"]["message"]
    assert [check["passed"] for check in job["accuracy"]["requirements"]] == [False, True]
    assert job["accuracy"]["passed"] is False and job["accuracy"]["metrics"]["top1"] == 0.5


def test_a_fault_in_a_late_batch_fails_the_job_and_is_named(client):
    rows = write_data_set([4] * 5)
    np.save("calibration.npy", rows)
    np.savez("data/batch4.npz", x=rows[:4] * 100)
    options = {"precision": "int8", "calibration_data": "calibration.npy", **ORT}
    run = client.submit(save_classifier(), inputs="data", **options)
    assert run.exit_code == Exit.FAILED and run.benchmark is None
    assert "in 'batch4.npz' (wrong in 1 of 5 batches)" in run.jobs[0].error.message
    store, [job] = client.context.store, run.jobs
    narrowed = on_one_batch(store.artifacts, store.records.spec(job.id), job.accuracy)
    assert narrowed.data_digest is None
    stored = load_file(store.artifacts.fetch(narrowed.files[narrowed.options.inputs]))
    assert np.array_equal(stored["x"], rows[:4] * 100)


def test_an_output_that_no_requirement_covers_keeps_its_element_check(client):
    write_labels(write_data_set([4, 4]))
    options = {"inputs": "data", "labels": "labels.txt", "precision": "fp16", "rtol": 1e-9, **ORT}
    path = save_classifier(features=True)
    [job] = client.submit(path, require="top1[logits]>=0.5", **options).jobs
    assert {check.name: check.passed for check in job.accuracy.outputs} == {
        "features": False,
        "logits": True,
    }
    assert job.accuracy.metrics["top1[logits]"] == 0.5
    assert job.accuracy.metric_outputs["cosine"] == ("features", "logits")
    wanted = {"require": ["top1>=0.5", "snr[features]>40"], "metric_outputs": "logits"}
    accuracy = client.submit(path, **wanted, **options).jobs[0].accuracy
    assert accuracy.passed and accuracy.metric_outputs["cosine"] == ("logits",)


def test_a_requirement_fails_when_the_reference_cannot_run_one_batch(client):
    nodes = [node("Gather", ["table", "ids"], ["y"])]
    tensors = [value("ids", T.INT64, ["n"])], [value("y", T.FLOAT, ["n", 10])]
    onnx.save(model(nodes, *tensors, [const("table", weights())]), "model.onnx")
    Path("data").mkdir()
    np.save("data/a.npy", [1, 2])
    np.save("data/b.npy", [3, 99])
    run = client.submit("model.onnx", inputs="data", require="cosine>0", **ORT)
    assert run.exit_code == Exit.FAILED and "in 'b.npy'" in run.jobs[0].error.message


METRICS = """
import numpy as np

def hits(outputs, labels):
    return np.mean(outputs["logits"].argmax(1) == labels)

class largest:
    seen = 0
    def update(self, inputs, reference):
        assert len(inputs["x"]) == len(reference["logits"])
        self.seen = max(self.seen, inputs["x"].max())
    def compute(self):
        return self.seen

def broken(outputs):
    return outputs["no such output"]

def undefined():
    return float("nan")
"""


def test_a_users_metrics_are_computed_over_all_rows_and_gate_the_job(client):
    right = write_labels(rows := write_data_set([4, 4, 1]))
    Path("mine.py").write_text(METRICS)
    names = ("hits", "largest", "broken", "undefined")
    [job] = client.submit(
        save_classifier(batch=4),
        inputs="data",
        labels="labels.txt",
        metric=[f"mine.py:{name}" for name in names],
        require=["hits>0.5", "undefined<1"],
        **ORT,
    ).jobs
    metrics = job.accuracy.metrics
    assert (metrics["hits"], metrics["largest"]) == pytest.approx((right["top1"], rows.max()))
    assert [check.passed for check in job.accuracy.requirements] == [True, False]
    assert "undefined<1 could not be evaluated: it returned nan" in job.error.message
    assert any("broken was not computed: it raised KeyError on line 16" in n for n in job.notes)
