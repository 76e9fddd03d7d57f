"""Whole jobs over a grid of shapes, on ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest

from support import verification_cases as hard
from support.decoders import decoder
from support.models import T
from trtq.client import BadInput, Exit

ORT = {"runtime": "onnxruntime", "warmup_ms": 0, "iterations": 3, "layer_times": False}


@pytest.fixture
def submit(client, tmp_path):
    def run(proto, **options):
        onnx.save(proto, path := tmp_path / "model.onnx")
        return client.submit(path, **ORT | options)

    return run


def overflows_from_66_rows():
    g = hard.Graph(0, x=["batch", 8])
    sums = g.CumSum(g.Cos("x"), g.constant(0, "q"))
    g.MatMul(sums, g.constant(np.full((8, 4), 150)), out="y")
    return g.model(y=(T.FLOAT, ["batch", 4]))


def test_prefill_and_a_decoding_step_are_two_points_of_one_job(client, trtq, tmp_path):
    onnx.save(decoder(fused=True), "decoder.onnx")
    (tmp_path / "steps.toml").write_text(
        'at = ["batch_size=1,3", "sequence_length/past_sequence_length=16/0,1/16"]\n'
        'dim = {total_sequence_length = "past_sequence_length + sequence_length"}\n'
        'runtime = "onnxruntime"\nwarmup_ms = 0\niterations = 3\nlayer_times = false\n'
        "verify_range = false"
    )
    [job] = json.loads(trtq("submit", "decoder.onnx", "--config=steps.toml", "--json").stdout)[
        "jobs"
    ]
    points = job["points"]
    assert [p["shapes"]["attention_mask"] for p in points] == [[1, 16], [1, 17], [3, 16], [3, 17]]
    assert [round(p["tokens_per_second"] * p["median_ms"] / 1000) for p in points] == [16, 1, 48, 3]
    assert all(p["verified"] for p in points) and job["shape_change_ms"] >= 0
    assert [bool(p["first_request_ms"]) for p in points] == [True, True, True, False]
    assert "tokens/s" in trtq("show", job["id"]).stdout
    page = client.report(job["run_id"], tmp_path / "run.html").read_text()
    assert '<th scope="col">16 / 0</th>' in page and page.count(" heat-") == 4


def test_a_wrong_point_fails_the_job_and_is_named(submit):
    run = submit(overflows_from_66_rows(), precision="fp16", at="batch=2,100,1")
    [job] = run.jobs
    assert run.exit_code == Exit.FAILED and "at batch=100" in job.error.message
    assert [point.verified for point in job.points] == [True, False, True]
    assert job.benchmark is None and not any(point.median_ms for point in job.points)


def test_a_point_that_cannot_run_is_not_verified_and_the_others_are_timed(submit):
    g = hard.Graph(0, x=["batch", 3])
    g.Reshape("x", g.ints(2, -1), out="y")
    run = submit(g.model(y=(T.FLOAT, [2, None])), at="batch=2,3,4")
    assert run.exit_code == Exit.UNDECIDED and "at batch=3" in run.unproven
    found = [(p.verified, bool(p.median_ms), p.tokens_per_second) for p in run.jobs[0].points]
    assert found == [(True, True, None), (None, False, None), (True, True, None)]


def test_a_job_says_which_ends_the_users_data_did_not_reach(submit, tmp_path):
    np.save(batch := tmp_path / "x.npy", np.zeros((1, 8), "f"))
    [job] = submit(overflows_from_66_rows(), inputs=batch, dim="batch=1:2:4").jobs
    assert [check.passed for check in job.accuracy.shapes] == [True] * 3
    assert "Your data does not reach x:4x8 (max). Only generated values ran there." in job.notes


def test_what_cannot_use_a_grid_refuses_it(client, cases, tmp_path):
    (engine := tmp_path / "engine.plan").write_bytes(b"ftrt" * 4)
    for start, source, why in (
        (client.bench, engine, "needs an ONNX model"),
        (client.sweep, cases / "convnet.onnx", "a sweep ranks"),
        (client.optimize, cases / "convnet.onnx", "searches at one"),
    ):
        with pytest.raises(BadInput, match=why):
            start(source, at="batch=1,2")
