"""Rewritten graphs as real engines."""

import numpy as np
import onnx
import pytest

from support.models import T
from support.rewriting import attention, stem, vision_transformer, with_a_mask
from support.verification_cases import Graph

pytestmark = pytest.mark.gpu
QUICK = {"warmup_ms": 10, "iterations": 20, "precision": "fp16"}


def verified(run):
    assert run.exit_code == 0, [job.error for job in run.jobs]
    return run.jobs[-1]


def over_a_range(client, rewrites, dim="batch=1:2:5"):
    onnx.save(vision_transformer(), "model.onnx")
    return client.submit("model.onnx", rewrite=rewrites.split(), dim=dim, **QUICK)


@pytest.mark.parametrize(
    "rewrites", ["exact attention", "exact attention_operator", "attention patch_matmul tanh_gelu"]
)
def test_a_rewritten_transformer_is_right_at_both_ends_of_its_range(client, rewrites):
    assert len(verified(over_a_range(client, rewrites)).accuracy.shapes) == 3


@pytest.mark.parametrize("dim", ["batch=1:2:5", "batch=1:1:5"])
def test_an_engine_that_is_wrong_once_its_context_began_with_one_row_fails(client, dim):
    job = over_a_range(client, "attention select_early tanh_gelu", dim).jobs[-1]
    if not (job.toolchain.matches("rtx-1.4") and " H" in job.gpu):
        pytest.skip("the fault is known on TensorRT-RTX 1.4, on an H100 or H200")
    assert job.error.kind == "verification_failed", job.error
    assert [end.end for end in job.accuracy.shapes if end.passed is False] == ["max"]


def test_a_row_with_nothing_to_attend_to_gives_zeros_in_the_fused_kernel_too(client):
    g = Graph(0, x=[2, 64, 128])
    mask = g.Where(with_a_mask(g), g.constant(0), g.constant(-np.inf))
    g.Identity(attention(g, "x", 2, 64, mask), out="y")
    onnx.save(g.model(y=(T.FLOAT, [2, 64, 128])), "model.onnx")
    rng = np.random.default_rng(0)
    attends = rng.random((2, 1, 64, 64)) < 0.6
    attends[0, 0, 3] = False
    np.savez("inputs.npz", x=rng.normal(0, 0.3, (2, 64, 128)).astype("f"), mask=attends)
    verified(client.submit("model.onnx", rewrite="attention", inputs="inputs.npz", **QUICK))


@pytest.mark.parametrize("make", [stem, vision_transformer])
def test_a_refit_works_through_a_rewrite_that_reshapes_weights(client, make):
    onnx.save(make(seed=0), "old.onnx")
    onnx.save(make(seed=1), "new.onnx")
    built = client.build("old.onnx", rewrite="exact", precision="fp16", refittable=True)
    assert verified(client.refit(built.id, "new.onnx")).accuracy.passed
