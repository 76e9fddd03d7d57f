"""Checks that load the test convnet's engine on a GPU, each for a process of its own."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from support.converting import run as on_cpu
from trtq import runtime
from trtq.client import BadInput
from trtq.runtime.batching import Batcher
from trtq.shared.model.load import LoadRequest
from trtq.workers.runner.load.trial import run_trial


def images(rows, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, 3, 32, 32)).astype("f")


def from_eight_threads(name, model, feed, verified):
    engine = runtime.load(name, instances=2, max_graphs=3)
    assert engine.manifest.plan.verified
    for _instance in range(2):
        assert np.array_equal(engine(feed)["logits"], verified)
    feeds = [images((1, 2, 3, 8)[seed % 4], seed) for seed in range(24)]
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda x: engine(image=x)["logits"], feeds))
    with pytest.raises(BadInput, match="does not take image:5x3x32x32"):
        engine(image=images(5))
    engine = None
    gc.collect()
    engine = runtime.load(name)
    for ours, image in zip(answers, feeds, strict=True):
        assert np.array_equal(ours, engine(image=image)["logits"])
        np.testing.assert_allclose(ours, on_cpu(model, {"image": image}), atol=5e-3)
    with Batcher(engine, 8, max_delay_ms=500) as batcher:
        for whole in feeds[2], feeds[3], feeds[7][:5]:  # The last is padded to 8 rows.
            tickets = [batcher.submit({"image": row[None]}) for row in whole]
            ours = np.concatenate([each.result()["logits"] for each in tickets])
            np.testing.assert_allclose(ours, on_cpu(model, {"image": whole}), atol=5e-3)


def with_gpu_arrays(bundle):
    import torch

    engine, arrays = runtime.load(bundle), [images(2, seed) for seed in range(3)]
    tensors = [torch.from_numpy(each).cuda() for each in arrays]
    held = [torch.from_dlpack(engine(image=each)["logits"]) for each in tensors * 2]
    for found, array in zip(held, arrays * 2, strict=True):
        assert np.array_equal(found.cpu().numpy(), engine(image=array)["logits"])
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # noqa: SLF001  It keeps the stream busy.
        late = engine(image=tensors[1].clone())["logits"]
    assert np.array_equal(late.numpy(), engine(image=arrays[1])["logits"])
    with pytest.raises(BadInput, match="not contiguous"):
        engine(image=tensors[0].transpose(2, 3))
    before = psutil.Process().memory_info().rss
    addresses = {engine(image=tensors[call % 3])["logits"].address for call in range(1000)}
    assert len(addresses) == 1 and psutil.Process().memory_info().rss - before < 4 << 20


def with_a_stall(name):
    engine = runtime.load(name)

    class Stalling:
        profiles, calls = engine.profiles, 0

        def __call__(self, feed):
            self.calls += 1
            time.sleep(0.2 * (self.calls == 50))
            return engine(feed)

    requests, asked = [{"image": images(1)}] * 2000, LoadRequest(percent=99, limit_ms=50)
    engine.prepare(*({"image": images(rows)} for rows in (1, 2, 3, 4)))
    calm, stalled = (
        run_trial(Batcher(each, 4), requests, np.ones(2000), 1000, asked)
        for each in (engine, Stalling())
    )
    print(f"p99 is {calm.percentile_ms:.2f} ms, and {stalled.percentile_ms:.0f} with the stall.")
    assert calm.passed and not stalled.passed and stalled.percentile_ms > 170
