"""A real model in INT8, on real sentences."""

import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/minilm.py"


@pytest.mark.network
@pytest.mark.slow
def test_minilm_in_int8_is_judged_by_cosine_on_real_sentences(trtq, tmp_path):
    runpy.run_path(EXAMPLE)["main"](tmp_path)
    [job] = trtq.json(
        *("submit", "model.onnx", "--runtime", "onnxruntime", "--precision", "int8"),
        *("--calibration-data", "calibration", "--inputs", "data", "--require", "cosine>=0.99"),
        *("--iterations", "1", "--warmup-ms", "0", "--no-layer-times"),
    )["jobs"]
    accuracy = job["accuracy"]
    assert (accuracy["passed"], accuracy["samples"], accuracy["batches"]) == (True, 45, 6)
    assert accuracy["metric_outputs"]["cosine"] == ["last_hidden_state"]
    assert 0.99 <= accuracy["metrics"]["cosine"] < 0.9999, "close, and really quantized"
