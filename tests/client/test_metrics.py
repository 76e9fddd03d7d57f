"""Metrics in Python, comparisons, sweeps, suites, reports and exports."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from support.datasets import classifier, save_classifier, weights, write_data_set, write_labels
from trtq.cli.render.comparisons import comparison as render
from trtq.cli.render.runs import run_or_job
from trtq.client import BadInput

ORT = {"runtime": "onnxruntime", "warmup_ms": 0, "iterations": 3, "layer_times": False}


def test_a_model_proto_and_arrays_in_memory_run_and_their_metrics_are_shown(client, capsys):
    rows = write_data_set([6])
    labels = (rows @ weights()).argmax(1).tolist()
    labels[0] = (labels[0] + 1) % 10
    batches = ({"x": pickle.loads(pickle.dumps(part))} for part in (rows[:4], rows[4:]))
    options = {"labels": labels, "require": "top1>=0.8", "save_outputs": "y", **ORT}
    run = client.submit(classifier(), inputs=batches, **options)
    assert run.jobs[0].accuracy.metrics["top1"] == 5 / 6
    assert load_file("y")["logits"] == pytest.approx(rows[:4] @ weights(), abs=1e-5)
    run_or_job(run)
    shown = " ".join(capsys.readouterr().out.split())
    assert "6 samples in 2 batches" in shown and "top1>=0.8 holds" in shown
    assert "'logits': cosine 1.000000" in shown and "top1 83.33%" in shown
    assert "83.33%" in client.report(run.id, "report.html").read_text()
    client.export(run.id, out := io.StringIO(), table="metrics", format="jsonl")
    [row] = [r for r in map(json.loads, out.getvalue().splitlines()) if r["metric"] == "top1"]
    assert (row["value"], row["passed"], row["outputs"]) == (5 / 6, True, "logits")


@pytest.mark.parametrize(
    ("model", "inputs", "problem"),
    [
        (b"bytes", None, "cannot be of type bytes"),
        (classifier(), {"x": [["a"]]}, "'x' of inputs= is not an array of numbers"),
        (classifier(), {"X": np.ones((1, 16))}, "Did you mean 'x'"),
        (classifier(), [], "gave no batch"),
        (classifier(), [[1.0] * 16], "a batch of type list"),
    ],
    ids=range(5),
)
def test_values_that_are_no_model_or_batch_are_refused(client, model, inputs, problem):
    with pytest.raises(BadInput, match=problem):
        client.submit(model, inputs=inputs, **ORT)


def test_a_requirement_judges_a_comparison_in_place_of_the_baselines_elements(client, capsys):
    write_labels(write_data_set([8, 8]))
    options = {"inputs": "data", "labels": "labels.txt", "rtol": 1e-5, **ORT}
    int8 = {"precision": "int8", "calibration_data": "data", **options}
    baseline = client.submit(classifier(), **options).id

    def against(model, **options):
        return client.comparison(baseline, client.submit(model, **options).id)

    close = against(classifier(), require="cosine>=0.99", **int8)
    assert close.verdict not in ("broken", "incomparable")
    assert 0.99 < close.candidate.metrics["cosine"] < close.baseline.metrics["cosine"]
    render(close)
    assert "top1 50.00% 50.00%" in " ".join(capsys.readouterr().out.split())

    failed = against(classifier(), require="top1>=0.9", **options)
    assert failed.verdict == "broken" and "top1>=0.9 does not hold" in failed.reason
    assert failed.candidate.key_metrics == {"top1": 0.5}
    assert "locate" not in failed.reason + client.run(failed.candidate.run_id).jobs[0].error.hint
    with pytest.raises(BadInput, match="failed only a --require"):
        client.locate(failed.candidate.run_id)

    other = against(classifier(seed=1), require="cosine>=0.99", **options)
    assert other.verdict == "broken" and "do not explain" in other.reason
    assert against(classifier(seed=1), require="top5>=0", **options).verdict != "broken"


@pytest.mark.slow
def test_a_sweep_fits_the_rows_to_each_batch_size_and_counts_each_row_once(client):
    right = write_labels(write_data_set([5]))
    options = {"inputs": "data/batch1.npz", "labels": "labels.txt", "rounds": 1, **ORT}
    result = client.sweep(classifier(batch=None), batches=[2, 8], **options)
    assert [(t.batch, t.key_metrics) for t in result.trials] == [
        (batch, {"top1": right["top1"]}) for batch in (2, 8)
    ]
    run = client.run(result.id)
    assert {job.benchmark.shapes["x"] for job in run.jobs} == {(2, 16), (8, 16)}
    assert [word for word in ("were cut", "were repeated") if word not in str(result.notes)] == []


@pytest.mark.slow
def test_a_suites_cell_that_fails_its_requirement_is_broken_and_shows_both_figures(client):
    write_labels(write_data_set([3, 3, 2]))
    save_classifier()
    Path("suite.toml").write_text(
        'models = ["model.onnx"]\nshapes = ["batch=4"]\nrounds = 1\n'
        '[options]\ninputs = "data"\nlabels = "labels.txt"\nrequire = ["top1>=50%"]\n'
    )
    [cell] = client.run_suite("suite.toml", **ORT).cells
    assert (cell.verdict, cell.key_metrics) == ("new", {"top1": 0.5})
    save_classifier(seed=1)
    result = client.run_suite("suite.toml", markdown="out.md", **ORT)
    assert result.cells[0].verdict == "broken" and result.exit_code == 3
    assert "(baseline: top1 50.00%)" in Path("out.md").read_text().replace("\\", "")
    assert "(baseline: top1 50.00%)" in client.report(result.id, "report.html").read_text()
