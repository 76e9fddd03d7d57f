"""What lowering costs, and how fast a lowered model runs beside its plain export."""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import onnx
from harness import TRTQ, Bench, Row, at_most, run, timed

from support import fused_models
from support.models import convnet
from trtq.graph.draft import Recipe
from trtq.graph.pipeline import run_passes

_NODES_A_LAYER = 7
_ENCODER = ["--at=batch/length=1/128,32/128"]
_DECODER = [
    *("--at=sequence_length/past_sequence_length=128/0,1/128", f"--dim={fused_models.TOTAL}"),
    "--convert-io=past*,present*",
]


def lowering(bench: Bench) -> Iterator[Row]:
    folder = bench.new_folder()

    def seconds(nodes: int) -> float:
        onnx.save(fused_models.encoder(nodes // _NODES_A_LAYER, width=16), folder / "in.onnx")
        started = time.perf_counter()
        run_passes(folder / "in.onnx", folder / "out/model.onnx", Recipe(lower=True))
        return time.perf_counter() - started

    seconds(_NODES_A_LAYER)  # For the imports.
    large, small = bench.alternate(partial(seconds, 10_000), partial(seconds, 1_000))
    yield at_most("Lowering 10,000 nodes against 1,000", large, small, 12)
    onnx.save(convnet(0), model := folder / "convnet.onnx")

    def build(*flags: str) -> float:
        return timed(*TRTQ, "build", model, *flags, TRTQ_HOME=bench.new_home())

    usual, as_is = bench.alternate(build, partial(build, "--as-is"), times=41)
    yield at_most("A build that needs no lowering, against --as-is", usual, as_is, 1.02)


def lowered(bench: Bench) -> Iterator[Row]:
    """In FP16. Each engine is verified against its own model. The four share the GPU."""
    folder = bench.new_folder()
    if not (plain := bench.models / "decoder.onnx").exists():
        run(sys.executable, Path(__file__).with_name("plain_decoder.py"), plain)
    onnx.save(fused_models.encoder(6, 12, 384, 30_522), folder / "encoder.onnx")
    onnx.save(fused_models.decoder(6, 9, 3, 64, 1536, 8192), folder / "decoder.onnx")

    def points(model: Path, flags: list[str]) -> list[dict]:
        words = *TRTQ, "submit", model, "--precision=fp16", *flags, "--json"
        return json.loads(run(*words, TRTQ_HOME=bench.new_home()))["jobs"][-1]["points"]

    models = folder / "encoder.onnx", bench.models / "bert-dynamic.onnx", folder / "decoder.onnx"
    with ThreadPoolExecutor() as threads:
        found = list(threads.map(points, (*models, plain), [_ENCODER] * 2 + [_DECODER] * 2))
    for name, ours, theirs in zip(("encoder", "decoder"), found[::2], found[1::2], strict=True):
        for point, other in zip(ours, theirs, strict=True):
            what = f"The fused {name} at {point['dims']}, against its plain export"
            yield at_most(what, point["median_ms"], other["median_ms"], 1.05, "ms")
