"""With no option beyond the precision, a wrong or unchecked engine never exits with 0."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from support import verification_cases as hard
from trtq.client import BadInput
from trtq.shared.errors import Exit

ORT = {"runtime": "onnxruntime", "iterations": 3, "warmup_ms": 0, "layer_times": False}
ROWS = np.random.default_rng(1).uniform(-1, 1, (64, 32)).astype("f")


@pytest.fixture
def submit(client):
    def run(proto, **options):
        onnx.save(proto, "model.onnx")
        return client.submit("model.onnx", **ORT | options)

    return run


def folder_of(name, *batches):
    Path(name).mkdir()
    for number, batch in enumerate(batches):
        np.savez(f"{name}/{number}.npz", x=batch)
    return name


@pytest.mark.parametrize(("fill", "size"), [(-100, 4), (-1e4, 400)])
def test_scores_that_fp16_erased_fail_beside_a_mask(submit, fill, size):
    run = submit(hard.erased_scores(fill, size), precision="fp16")
    assert run.exit_code == Exit.FAILED and run.jobs[0].accuracy.metrics["cosine"] == 0


def test_a_quantized_engine_that_gives_only_its_bias_does_not_pass(submit):
    spoiled = {"precision": "int8", "calibration_data": folder_of("cal", ROWS, ROWS * 800)}
    shared = submit(hard.biased_classifier([8] * 10), inputs=folder_of("one", ROWS), **spoiled)
    assert shared.jobs[0].error.kind == "verification_failed"
    each, single_rows = (
        hard.biased_classifier(np.arange(10) * 3),
        folder_of("rows", *ROWS[:9, None]),
    )
    unproven = submit(each, inputs=single_rows, **spoiled)
    assert (unproven.exit_code, unproven.jobs[0].accuracy.cause) == (Exit.UNDECIDED, "uniform")
    required = submit(each, inputs=single_rows, require="cosine>=0.9", **spoiled)
    assert required.exit_code == Exit.FAILED


@pytest.mark.parametrize("shape", [[10], [1, 10], [2, 10], [1, 1]])
def test_an_engine_that_gives_only_its_bias_does_not_pass_on_few_rows_either(submit, shape):
    def biased(detour):
        g = hard.Graph(0, x=shape)
        same = g.Sub(g.Add("x", g.constant(detour)), g.constant(detour))
        g.Add(same, g.weight(shape[-1], size=200), out="y")
        return g.model(y=(hard.T.FLOAT, shape))

    assert submit(biased(1), precision="fp16").exit_code == Exit.OK
    assert submit(biased(20_000), precision="fp16").exit_code in (Exit.FAILED, Exit.UNDECIDED)


@pytest.mark.parametrize("rows", [2, 60_000])
def test_fp8_is_verified_at_any_number_of_rows(submit, rows):
    options = {"precision": "fp8", "calibration_data": folder_of("cal", ROWS), "verify_launches": 1}
    run = submit(hard.four_products(), dim={"rows": rows}, **options)
    assert run.jobs[0].accuracy.passed and run.exit_code == Exit.OK


def test_a_length_is_asked_for_and_the_result_shows_what_was_made_up(submit):
    with pytest.raises(BadInput, match="depends on the values of 'input_lengths'") as refusal:
        submit(hard.frames_up_to_a_length())
    assert "--input-values input_lengths=N" in refusal.value.hint
    with pytest.raises(BadInput, match=r"1\.5 cannot fill .*input_lengths"):
        submit(hard.frames_up_to_a_length(), input_values="input_lengths=1.5")
    for frames in (5000, 300):
        [job] = submit(hard.frames_up_to_a_length(), input_values={"input_lengths": frames}).jobs
        assert job.accuracy.passed
        assert (job.output_shapes, job.generated_inputs) == ({"y": (frames, 32)}, ("x",))


def test_an_engine_that_was_never_run_exits_with_4_unless_no_verify_asked_for_it(trtq, cases):
    done = trtq("submit", cases / "convnet.onnx", code=Exit.UNDECIDED)
    assert "is not verified: there is no GPU" in done.stdout
    trtq("wait", "last", code=Exit.UNDECIDED)
    trtq("submit", cases / "convnet.onnx", "--no-verify")


def test_a_percentage_without_its_sign_is_refused_since_it_would_pass_any_engine(submit):
    with pytest.raises(BadInput, match="'top1_drop<=1' always holds"):
        submit(hard.biased_classifier([0] * 10), require="top1_drop<=1")
