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


@pytest.mark.parametrize("form", ["attention", "attention_operator"])
def test_a_rewritten_transformer_is_right_at_both_ends_of_its_range(client, form):
    onnx.save(vision_transformer(), "model.onnx")
    options = {"rewrite": ["exact", form, "tanh_gelu"], "dim": "batch=1:2:5", "verify_range": True}
    assert len(verified(client.submit("model.onnx", **options, **QUICK)).accuracy.shapes) == 3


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
