"""trtq.runtime and capacity, on a GPU."""

from importlib.util import find_spec

import pytest

from support import calling
from support.processes import in_a_child
from trtq.shared.formats.arrays import generate_batch, read_arrays

pytestmark = pytest.mark.gpu
QUICK = {"warmup_ms": 0, "iterations": 10, "layer_times": False}


@pytest.fixture
def prod(client, cases):
    how = {"profiles": ["batch=1:2:4", "batch=8:8:8"], "save_outputs": "verified.safetensors"}
    return client.submit(cases / "convnet.onnx", name="prod", **how, **QUICK)


def test_a_loaded_engine_gives_what_was_verified_also_from_eight_threads(
    client, cases, prod, tmp_path
):
    spec = client.context.store.records.spec(prod.jobs[-1].id)
    verified = read_arrays(tmp_path / "verified.safetensors")["logits"]
    feed = generate_batch(spec.model.inputs, spec.plan.shapes, 0, {})
    in_a_child(calling.from_eight_threads, "prod", cases / "convnet.onnx", feed, verified)


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_gpu_arrays_are_used_in_place_and_memory_stays_flat(client, prod):
    client.download("prod", "prod.zip", part="bundle")
    in_a_child(calling.with_gpu_arrays, "prod.zip")


def test_a_planted_stall_shows_in_the_p99(prod):
    in_a_child(calling.with_a_stall, "prod")


def test_capacity_finds_settings_that_triton_gets_too(client, prod):
    found = client.capacity("prod", max_latency_ms={"p90": 20}, trial_seconds=0.2, **QUICK)
    assert found.requests_per_second, (found.reason, found.curve)
    config = client.triton_model("prod").config
    assert (config.instances, config.max_delay_ms) == (found.instances, found.max_delay_ms)
