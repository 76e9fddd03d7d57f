"""Whole jobs on ONNX Runtime, for the cases in which "wrong" or "verified" is easily false."""

import numpy as np
import onnx
import pytest

from support import verification_cases as hard
from support.models import T, model, node, value
from trtq.client import Exit
from trtq.shared.formats.arrays import read_arrays

ORT = {"runtime": "onnxruntime", "warmup_ms": 0, "iterations": 3, "layer_times": False}


@pytest.fixture
def submit(client, tmp_path):
    def run(proto, **options):
        onnx.save(proto, path := tmp_path / "model.onnx")
        return client.submit(path, **ORT | options).jobs[0]

    return run


@pytest.mark.parametrize(("make", "output"), [(hard.class_map, "y"), (hard.ranking, "at")])
def test_near_ties_in_fp16_are_verified_with_a_note(submit, make, output):
    job = submit(make(), precision="fp16")
    assert job.accuracy.passed is True and job.benchmark
    ties = {check.name: check.ties for check in job.accuracy.outputs}[output]
    assert ties > 0
    assert any("Near ties" in note and f"{ties} values of '{output}'" in note for note in job.notes)


def test_one_mask_does_not_hide_that_all_other_values_collapsed(submit, tmp_path):
    (data := tmp_path / "tiny").mkdir()
    np.savez(data / "0.npz", x=np.linspace(-1e-4, 1e-4, 256)[None])
    job = submit(hard.masked_logits(), precision="int8", calibration_data=data)
    assert job.error.kind == "verification_failed" and job.accuracy.outputs[0].mismatched > 150


def test_an_infinity_that_the_reference_has_too_is_verified_with_a_note(submit):
    job = submit(hard.banned_token())
    assert job.accuracy.passed is True and job.accuracy.outputs[0].not_finite == 1
    assert "Infinite or NaN as in the reference, and so passed: 1 value of 'y'." in job.notes


def test_nothing_but_nan_on_both_sides_is_measured_and_not_verified(submit):
    job = submit(hard.masked_logits(mask=[np.nan] * 16, size=16))
    assert (job.accuracy.passed, job.accuracy.cause) == (None, "only_nan")
    assert job.benchmark and not job.accuracy.unverifiable


def test_a_random_output_is_not_verified_by_name_and_the_others_are(submit):
    job = submit(hard.noise(), precision="fp16")
    assert job.benchmark and job.exit_code == Exit.UNDECIDED
    assert (job.accuracy.passed, job.accuracy.unverifiable) == (None, True)
    assert "output 'y' is random" in job.accuracy.reason and "'draw'" in job.accuracy.reason
    assert {check.name: check.passed for check in job.accuracy.outputs} == {"y": None, "mean": True}


def test_a_steady_overflow_behind_random_values_is_not_called_erratic(submit):
    g = hard.Graph(0, x=[16, 16])
    large = g.MatMul("x", g.weight(16, 16, size=20_000))
    back = g.Div(large, g.constant(20_000))
    g.Add(back, g.RandomNormalLike(back, dtype=T.FLOAT), out="y")
    [check] = submit(g.model(y=(T.FLOAT, [16, 16])), precision="fp16").accuracy.outputs
    assert (check.passed, check.wrong_launches > 1, check.erratic) == (False, True, False)


def test_bf16_inputs_and_outputs_are_verified(submit):
    job = submit(hard.bf16_io())
    assert job.accuracy.passed is True and job.accuracy.outputs[0].elements == 24


def test_a_tensor_may_have_the_name_that_safetensors_reserves(submit, tmp_path):
    names = ["__metadata__", "__metadata__'"]
    nodes = [node("Relu", ["x"], names[:1]), node("Neg", ["x"], names[1:])]
    tensors = [value("x", T.FLOAT, [8])], [value(name, T.FLOAT, [8]) for name in names]
    (data := tmp_path / "data").mkdir()
    for index in range(2):
        np.save(data / f"{index}.npy", np.arange(8.0) - index)
    job = submit(model(nodes, *tensors), inputs=data, save_outputs="saved")
    assert job.accuracy.passed is True
    saved = read_arrays(tmp_path / "saved")
    assert [saved[name][7] for name in names] == [7, -7]


def test_many_launches_are_checked_before_and_after_the_timing(submit):
    job = submit(hard.banned_token(), verify_launches=7)
    assert job.accuracy.launches.to_json() == {"checked": 14, "wrong": 0, "varied": 0}
    phases = [phase.name for phase in job.phases if phase.name in ("Verifying", "Measuring")]
    assert phases[:3] == ["Verifying", "Measuring", "Verifying"]


def test_near_ties_pass_in_every_batch_of_a_data_set(submit, tmp_path):
    (data := tmp_path / "data").mkdir()
    for index in range(3):
        np.save(data / f"{index}.npy", np.random.default_rng(index).normal(size=(1, 64)))
    accuracy = submit(hard.ranking(), precision="fp16", inputs=data).accuracy
    assert (accuracy.passed, accuracy.batches) == (True, 3) and accuracy.outputs[1].ties


def test_the_range_of_shapes_finds_a_fault_that_only_the_largest_batch_has(submit):
    # Each row adds about 1,000, so that the product leaves FP16's range from about 66 rows on.
    g = hard.Graph(0, x=["batch", 8])
    sums = g.CumSum(g.Cos("x"), g.constant(0, "q"))
    g.MatMul(sums, g.constant(np.full((8, 4), 150)), out="y")
    proto = g.model(y=(T.FLOAT, ["batch", 4]))
    options = {"precision": "fp16", "profiles": ["batch=1:1:4", "batch=8:16:100"]}
    assert submit(proto, verify_range=False, **options).accuracy.passed is True
    job = submit(proto, **options)
    assert [(c.profile, c.end, c.shapes["x"][0], c.passed) for c in job.accuracy.shapes] == [
        (0, "min", 1, True),
        (0, "max", 4, True),
        (1, "min", 8, True),
        (1, "opt", 16, True),
        (1, "max", 100, False),
    ]
    assert job.error.kind == "verification_failed" and "at x:100x8" in job.error.message


def test_a_shape_that_the_reference_cannot_run_is_not_verified(submit):
    g = hard.Graph(0, x=["batch", 3])
    g.Reshape("x", g.ints(2, -1), out="y")
    accuracy = submit(
        g.model(y=(T.FLOAT, [2, None])), dim="batch=1:2:4", verify_range=True
    ).accuracy
    assert [check.passed for check in accuracy.shapes] == [None, True, True]
    assert (accuracy.passed, accuracy.cause) == (None, "shape_cannot_run")
    assert "at x:1x3" in accuracy.reason


def test_the_terminal_and_the_report_show_what_was_found(client, trtq, submit, tmp_path):
    g = hard.Graph(0, x=["batch", 64])
    scores = g.MatMul("x", g.weight(64, 2000))
    g.TopK(scores, g.ints(300), out=["best", "at"])
    g.Add(scores, g.constant([-np.inf] + [0] * 1999), out="banned")
    g.RandomUniformLike(scores, out="drawn", name="draw", dtype=T.FLOAT)
    wide = T.FLOAT, ["batch", 2000]
    proto = g.model(at=(T.INT64, ["batch", 300]), banned=wide, drawn=wide)
    job = submit(proto, precision="fp16", dim="batch=1:1:3", verify_range=True, verify_launches=2)
    shown = " ".join(trtq("show", job.id).stdout.split())
    page = client.report(job.run_id, tmp_path / "run.html").read_text()
    for words in (
        "not verified: output 'drawn' is random",
        "verified 'at', 'banned'",
        "x:3x64 (max)",
    ):
        assert words in shown
    for words in ("Near ties explain", "as in the reference: 1 value", "on 4 launches", "x:3x64"):
        assert words in page
