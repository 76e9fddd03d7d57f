"""A GPU's times are recorded ones, replayed; only the note that follows from them is tested."""

from pathlib import Path

import pytest

from support.models import write_batches
from trtq.client import Client


@pytest.fixture
def int8(replay):
    """Options for an INT8 run that takes `int8.factor` times as long as an FP16 one."""

    class Quantized(dict):
        factor = 1.5

    options = Quantized(calibration_data=write_batches(Path("data"), 1))
    replay.script = lambda spec, _: {"factor": options.factor if spec.precision == "int8" else 1}
    return options


def notes_on(found):
    return [note for note in found.notes if "did not pay" in note or "finds out" in note]


def test_the_note_names_a_command_until_an_fp16_result_is_stored(replay, model, int8):
    client = replay.client
    run = client.submit(model, precision="int8", **int8)
    [note] = notes_on(run)
    assert "trtq compare --model convnet.onnx --precision fp16 --precision int8" in note
    half = client.submit(model, precision="fp16")
    [note] = notes_on(client.show(run.id))
    assert f"{run.benchmark.median_ms:.4g} ms in int8" in note
    assert f"{half.benchmark.median_ms:.4g} ms in fp16 (job {half.jobs[-1].id[:8]})" in note
    assert "another run" in note


def test_another_model_of_the_same_name_is_no_rival(replay, model, cases, int8):
    Path(model.name).write_bytes((cases / "convnet_retrained.onnx").read_bytes())
    replay.client.submit(model.name, precision="fp16")
    assert "finds out" in notes_on(replay.client.submit(model, precision="int8", **int8))[0]


@pytest.mark.parametrize(("precision", "notes"), [("int8", 1), ("fp8", 0)])
def test_a_cpu_can_show_only_whether_int8_pays(model, precision, notes):
    options = {"runtime": "onnxruntime", "iterations": 3, "verify": False}
    data = write_batches(Path("data"), 1)
    with Client() as client:
        run = client.submit(model, precision=precision, calibration_data=data, **options)
    assert run.benchmark and len(notes_on(run)) == notes


def test_nothing_is_said_when_quantizing_paid(replay, model, int8):
    int8.factor = 0.7
    replay.client.submit(model, precision="fp16")
    assert not notes_on(replay.client.submit(model, precision="int8", **int8))


def test_a_sweep_and_a_comparison_say_it_of_their_own_results(replay, model, int8):
    sweep = replay.client.sweep(model, batches=[1], precisions=["fp16", "int8"], **int8)
    sides = [{"precision": "fp16"}, {"precision": "int8"}]
    comparison = replay.client.compare_paired(model, configs=sides, **int8)
    for result in (sweep, comparison):
        [note] = notes_on(result)
        assert "did not pay" in note and note in replay.client.show(result.id).decision["notes"]
        assert "another run" not in note


def test_sweeps_and_suites_give_calibration_options_to_the_precisions_that_take_them(
    replay, model, suite, int8
):
    every = ["fp32", "fp16", "bf16", "int8", "fp8"]
    options = int8 | {"calibration_method": "percentile"}
    sweep = replay.client.sweep(model, batches=[1], precisions=every, **options)
    nightly = replay.client.run_suite(suite(f"rounds = 1\nprecisions = {every}", ""), **options)
    for result in (sweep, nightly):
        assert {job.precision for job in replay.client.show(result.id).jobs} == set(every)
