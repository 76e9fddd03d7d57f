"""Whether a verdict depends on the GPU's state, and whether it names the right layer."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from harness import Bench, Row
from models import BERT_WIDTH

from trtq.client import Client, Observer

_OPEN_THE_GPU = """
import sys
from cuda.bindings import driver
driver.cuInit(0)
print(flush=True)
for _ in sys.stdin:
    driver.cuDevicePrimaryCtxRetain(0)
    driver.cuDevicePrimaryCtxRelease(0)
"""
ADDED = "added_on_purpose"
_WARM_UP_MS = 1500
"""Outlasts the quarter of a second in which a round's progress arrives, and a context's creation."""


class Neighbour(Observer):
    """Has another process create a context, and drop it, as each round begins to warm up."""

    def __init__(self, process: subprocess.Popen) -> None:
        self.process, self.measuring = process, set()

    def activity(self, activity) -> None:
        for job_id, _, steps in activity.running if activity else ():
            if job_id not in self.measuring and any(step.name == "Measuring" for step in steps):
                self.measuring.add(job_id)
                print(file=self.process.stdin, flush=True)


@contextmanager
def neighbour() -> Iterator[Neighbour]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _OPEN_THE_GPU], **pipes) as process:
        process.stdout.readline()
        yield Neighbour(process)


def one_state(bench: Bench) -> Iterator[Row]:
    """Needs two toolchains. With several slots, the other rounds' contexts would hide any effect."""
    rounds = 2

    def change(observer: Observer | None) -> float:
        with Client(observer=observer) as client:
            client.settings = client.settings.with_slots(1)
            names = [installed.toolchain.name for installed in client.toolchains()]
            result = client.compare_paired(
                bench.models / "bert.onnx",
                toolchains=names[1::-1],
                rounds=rounds,
                warmup_ms=_WARM_UP_MS,
                layer_times=False,
            )
        assert result.change is not None, result.reason
        return result.change

    with neighbour() as other:
        alone, beside = change(None), change(other)
    assert len(other.measuring) >= 2 * rounds, "some rounds had no other context"
    apart = 100 * abs(beside - alone)
    what = "BERT across two versions, with another process creating a context during warm-up"
    yield Row(what, f"{beside:+.1%}", f"{alone:+.1%}", f"{apart:.1f} points", "≤ 1", apart <= 1)


def with_added_layer(source: Path, target: Path, width: int = 16384) -> Path:
    """One more matrix product, on the first output. Its result is a second output."""
    model = onnx.load(source)
    output = model.graph.output[0]
    # PyTorch may export an output's sizes as names, though the inputs' are fixed.
    rows = [size.dim_value or None for size in output.type.tensor_type.shape.dim[:-1]]
    weights = np.random.default_rng(0).normal(0, 0.05, (BERT_WIDTH, width)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "added_weights"))
    node = onnx.helper.make_node("MatMul", [output.name, "added_weights"], ["added"], ADDED)
    model.graph.node.append(node)
    added = onnx.helper.make_tensor_value_info("added", onnx.TensorProto.FLOAT, [*rows, width])
    model.graph.output.append(added)
    onnx.save(model, target)
    return target


def added_layer(bench: Bench, **options: object) -> Iterator[Row]:
    plain = bench.models / "bert.onnx"
    longer = with_added_layer(plain, bench.new_folder() / "bert.onnx")
    with Client(home=bench.new_folder()) as client:
        before, after = (client.submit(m, rounds=3, **options).id for m in (plain, longer))
        result = client.compare(before, after, ignore_outputs=True)
    first, real_ms = result.layers[0], result.candidate.ms - result.baseline.ms
    named = ADDED in (*first.sources, first.label)
    yield Row(
        f"A layer added to BERT; named first, by {result.layer_method}: {first.label}",
        f"{first.candidate_ms - first.baseline_ms:.4f} ms",
        f"{real_ms:.4f} ms",
        f"{first.share:.2f}×",
        "0.75× to 1.25×",
        named and abs(first.share - 1) <= 0.25,
    )
