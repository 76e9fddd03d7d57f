"""trtq.runtime and capacity, on a GPU."""

import gc
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import psutil
import pytest

from support.converting import run as on_cpu
from support.processes import in_a_child
from trtq import runtime
from trtq.client import BadInput
from trtq.shared.formats.arrays import generate_batch, read_arrays

pytestmark = pytest.mark.gpu
QUICK = {"warmup_ms": 0, "iterations": 10, "layer_times": False}


def images(rows, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, 3, 32, 32)).astype("f")


@pytest.fixture
def prod(client, cases):
    how = {"profiles": ["batch=1:2:4", "batch=8:8:8"], "save_outputs": "verified.safetensors"}
    return client.submit(cases / "convnet.onnx", name="prod", **how, **QUICK)


def test_a_loaded_engine_gives_what_was_verified_also_from_eight_threads(
    client, cases, prod, tmp_path
):
    spec = client.context.store.records.spec(prod.jobs[-1].id)
    verified = read_arrays(tmp_path / "verified.safetensors")["logits"]
    feeds = [images((1, 2, 3, 8)[seed % 4], seed) for seed in range(24)]
    expected = [on_cpu(cases / "convnet.onnx", {"image": each}) for each in feeds]

    @in_a_child
    def check():
        engine = runtime.load("prod", instances=2, max_graphs=3)
        assert engine.manifest.plan.verified
        found = engine(generate_batch(spec.model.inputs, spec.plan.shapes, 0, {}))["logits"]
        assert np.array_equal(found, verified)
        with ThreadPoolExecutor(8) as threads:
            answers = list(threads.map(lambda x: engine(image=x)["logits"], feeds))
        for ours, feed, theirs in zip(answers, feeds, expected, strict=True):
            assert np.array_equal(ours, engine(image=feed)["logits"])
            np.testing.assert_allclose(ours, theirs, atol=5e-3)
        with pytest.raises(BadInput, match="does not take image:5x3x32x32"):
            engine(image=images(5))
        engine = None
        gc.collect()
        assert np.array_equal(runtime.load("prod")(image=feeds[0])["logits"], answers[0])


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_gpu_arrays_are_used_in_place_and_memory_stays_flat(client, prod):
    client.download("prod", "prod.zip", part="bundle")

    @in_a_child
    def check():
        import torch

        engine, arrays = runtime.load("prod.zip"), [images(2, seed) for seed in range(3)]
        tensors = [torch.from_numpy(each).cuda() for each in arrays]
        held = [torch.from_dlpack(engine(image=each)["logits"]) for each in tensors * 2]
        for found, array in zip(held, arrays * 2, strict=True):
            assert np.array_equal(found.cpu().numpy(), engine(image=array)["logits"])
        with pytest.raises(BadInput, match="not contiguous"):
            engine(image=tensors[0].transpose(2, 3))
        before = psutil.Process().memory_info().rss
        addresses = {engine(image=tensors[call % 3])["logits"].address for call in range(1000)}
        assert len(addresses) == 1 and psutil.Process().memory_info().rss - before < 4 << 20


def test_capacity_finds_settings_that_triton_gets_too(client, prod):
    found = client.capacity("prod", max_latency_ms={"p90": 20}, trial_seconds=0.2, **QUICK)
    assert found.requests_per_second, (found.reason, found.curve)
    config = client.triton_model("prod").config
    assert (config.instances, config.max_delay_ms) == (found.instances, found.max_delay_ms)
