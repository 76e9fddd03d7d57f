"""capacity on ONNX Runtime. A busy host makes any rate possible, so none is asserted."""

from pathlib import Path

import numpy as np
import pytest

from support import fused_models
from trtq.client import BadInput
from trtq.service.decisions.capacity.arrivals import read_gaps
from trtq.service.decisions.capacity.judging import Costing, answer_for
from trtq.shared.model.load import LoadPoint
from trtq.shared.model.results import Error

ON_CPU = {"runtime": "onnxruntime", "iterations": 2, "warmup_ms": 0}
BRIEF = {"trial_seconds": 0.1, "iterations": 2, "warmup_ms": 0}


def test_a_run_is_loaded_with_the_lengths_of_its_inputs_and_has_a_page(client):
    run = client.submit(fused_models.encoder(1), dim="batch=1:2:4,length=2:16:16", **ON_CPU)
    mask = (np.arange(16) < np.array([[3], [16], [9], [3]])).astype("q")
    inputs = {"input_ids": 7 * mask, "attention_mask": mask}
    Path("times.txt").write_text("0\n0.1\n0.11\n0.5\n")
    found = client.capacity(
        "last", max_latency_ms={"p50": 40}, inputs=inputs, arrivals="times.txt", **BRIEF
    )
    job = client.show(found.job_id)
    assert job.accuracy.passed and job.load.pads and job.load.largest_batch == 4
    judged = [point for point in found.curve if point.passed is not None]
    assert found.curve == job.load.curve and judged
    assert all(point.requests_per_second < job.load.saturated_per_second for point in judged)
    assert all(point.requests % 3 == 0 for point in judged if point.passed)  # Whole replays.
    assert found.exit_code == (0 if job.load.best else 4)
    page = client.report(found.id, "report.html").read_text()
    assert "Latency against load" in page and f"trtq capacity {run.id[:8]} " in page

    def answer(*passes, late=False, **costing):
        times = dict.fromkeys(["median_ms", "percentile_ms", "waiting_ms", "computing_ms"], 1)
        curve = [
            LoadPoint(
                requests_per_second=1000 * number, requests=9, mean_batch=1, passed=passed,
                generator_late=late and not passed, **times,
            )
            for number, passed in enumerate(passes, 1)
        ]  # fmt: skip
        load = job.load.model_copy(update={"curve": curve})
        return answer_for("", [job.model_copy(update={"load": load})], Costing(**costing))

    priced = answer(None, True, False, prices={"H200": 9, "cpu": 3.6}, rate=4001)
    assert (priced.requests_per_second, priced.cost_per_million, priced.gpus) == (2000, 0.5, 3)
    assert "these settings answer at most" in " ".join(answer(True, True).notes)
    refused = job.model_copy(update={"error": Error(kind="bad_input", message="No.", hint="less")})
    assert answer_for("", [refused], Costing()).reason == "The benchmark failed: No. Try: less"
    behind = answer(True, False, late=True)
    assert behind.requests_per_second is None and "generator fell behind" in behind.reason


def test_a_limit_that_no_rate_meets_exits_with_4(client, cases):
    limit = {"max_latency_ms": {"p99": 1e-3}, "runtime": "onnxruntime"}
    found = client.capacity(model=cases / "linear.onnx", **limit, **BRIEF)
    assert (found.exit_code, found.requests_per_second) == (4, None)
    assert "No rate meets p99=0.001ms" in found.reason


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"max_latency_ms": {"mean": 5}}, "the limit cannot be"),
        ({"max_latency_ms": {"p100": 5}}, "the limit cannot be"),
        ({"price": -1}, "numbers above 0"),
        ({"verify": False}, "only a verified engine"),
        ({}, "there is no GPU"),
    ],
)
def test_bad_requests_are_refused(client, cases, given, words):
    with pytest.raises(BadInput, match=words):
        client.capacity(model=cases / "linear.onnx", **{"max_latency_ms": {"p99": 5}} | given)


@pytest.mark.parametrize(
    "text",
    [b"1\n2\n5\n", b"\xef\xbb\xbftime\r\n5.0\r\n1\r\n\r\n2e0", b" 1\r 2\r 5", b't0\n"1"\n"2"\n"5"'],
)
def test_arrivals_are_read_however_they_were_saved(text):
    Path("times.csv").write_bytes(text)
    assert read_gaps("times.csv").tolist() == [0.5, 1.5]


@pytest.mark.parametrize("text", ["1\n2,5\n", "1\nnan\n", "2026-01-01T00:00\n", "3\n3\n", ""])
def test_other_files_of_arrivals_are_refused(text):
    Path("times.csv").write_text(text)
    with pytest.raises(BadInput, match=r"not a time|two different times"):
        read_gaps("times.csv")
