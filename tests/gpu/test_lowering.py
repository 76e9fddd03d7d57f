"""Today's exports, verified on a GPU against their originals."""

import onnx
import pytest

from support import export_cases as cases
from support import fused_models

pytestmark = pytest.mark.gpu
QUICK = {"warmup_ms": 0, "iterations": 10, "layer_times": False}
OPTIONS = {make: options for make, (_, options) in cases.LOWERED.items()} | cases.NOT_LOWERED


def assert_verified(run):
    assert run.exit_code == 0, [
        (job.error, job.accuracy and job.accuracy.reason) for job in run.jobs
    ]
    assert run.jobs[-1].accuracy.passed


@pytest.mark.parametrize("make", OPTIONS)
def test_an_export_builds_and_is_right(client, make):
    assert_verified(client.submit(make(), **OPTIONS[make], **QUICK))


def test_a_decoder_with_grouped_queries_is_right_for_a_prompt_and_for_a_step(client):
    shapes = {"at": "sequence_length/past_sequence_length=8/0,1/8", "dim": fused_models.TOTAL}
    assert_verified(client.submit(fused_models.decoder(), **shapes, **fused_models.CACHE, **QUICK))


def test_a_lowered_engine_takes_new_weights(client):
    built = client.build(model := fused_models.encoder(1), dim="length=16", refittable=True)
    weight = max(model.graph.initializer, key=lambda each: each.ByteSize() * (len(each.dims) == 2))
    weight.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(weight), weight.name))
    assert_verified(client.refit(built.id, model))
