"""Prints the table of `trtq optimize` in docs/performance.md. It needs a GPU and a C++ compiler.

python benchmarks/optimizing.py                 # every architecture, at batches 32 and 1
python benchmarks/optimizing.py vit --batch 32
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from architectures import TUNED, UNSEEN
from harness import Bench, run
from verdicts import Install

from trtq.client import Client

HERE = Path(__file__).parent
COLUMNS = (
    *("Model", "Batch", "`submit`", "`optimize`", "Speed-up", "By C++ replay"),
    *("onnxslim", "`torch.compile`", "Search", "Kept"),
)


def export(models: Path, name: str, slim: bool) -> None:
    if not (model := models / f"{name}.onnx").exists():
        run(sys.executable, HERE / "architectures.py", models, name)
    if slim and not (slimmed := models / f"{name}-slim.onnx").exists():
        run(sys.executable, "-m", "onnxslim", model, slimmed)


def compiled_times(names: list[str], batch: int) -> dict[str, float]:
    """They compile side by side, and are then measured in turn."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        command = [sys.executable, HERE / "compiled.py"]
        waiting = {
            name: stack.enter_context(subprocess.Popen([*command, name, str(batch)], **pipes))
            for name in names
        }
        ready = {name: process for name, process in waiting.items() if process.stdout.readline()}
        return {name: float(process.communicate("\n")[0]) for name, process in ready.items()}


def replayed_ms(bench: Bench, trtq: Install, job_id: str) -> float:
    """The second method: the job's engine, run by code that shares nothing with trtq."""
    folder, rng = bench.new_folder(), np.random.default_rng(0)
    with Client(home=trtq.home) as client:
        job = client.show(job_id)
        client.download(job.engine_id, folder / "plan")
    for number, (name, shape) in enumerate(job.benchmark.shapes.items()):
        ids = np.ones(shape, int) if "mask" in name else rng.integers(30_000, size=shape)
        values = rng.uniform(-1, 1, shape).astype("f") if name == "image" else ids
        values.tofile(folder / f"{number}.bin")
    files = folder / "plan", bench.folder / "loop.so", json.dumps(job.benchmark.shapes), folder
    return float(run(sys.executable, HERE / "floor.py", job.toolchain.flavour, *files))


def measure(bench: Bench, name: str, batch: int, peers: bool, compiled: float | None) -> list[str]:
    """Each command starts with an empty store."""
    model, size = bench.models / f"{name}.onnx", f"--dim=batch={batch}"
    submitting, optimizing = Install(bench.new_home()), Install(bench.new_home())
    plain = submitting("submit", model, size, "--precision=fp16")
    search = optimizing("optimize", model, size)
    job, found = plain.result["jobs"][-1], search.result
    before, after = job["benchmark"]["median_ms"], found["median_ms"]
    replayed = [
        replayed_ms(bench, submitting, job["id"]),
        replayed_ms(bench, optimizing, found["job_id"]),
    ]
    slim = None
    if peers:
        slimmed = submitting("submit", bench.models / f"{name}-slim.onnx", size, "--precision=fp16")
        slim = slimmed.result["jobs"][-1]["benchmark"]["median_ms"]
    kept = [each["name"] for each in (*found["settings"], *found["rewrites"]) if each["kept"]]
    return [
        *(name, str(batch), f"{before:.3f} ms", f"{after:.3f} ms"),
        *(f"{before / after:.2f}×", f"{replayed[0] / replayed[1]:.2f}×"),
        *(f"{ms:.3f} ms" if ms else "" for ms in (slim, compiled)),
        f"{search.seconds:.0f} s, {search.seconds / plain.seconds:.1f} submits",
        ", ".join(kept),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=[*TUNED, *UNSEEN], metavar="ARCHITECTURE")
    parser.add_argument("--batch", type=int, nargs="+", default=[32, 1])
    parser.add_argument(
        "--no-peers", action="store_true", help="without onnxslim and torch.compile"
    )
    parser.add_argument("--folder", type=Path, help="where to keep the models and the stores")
    arguments = parser.parse_args()
    names, peers = arguments.names, not arguments.no_peers
    with tempfile.TemporaryDirectory(prefix="trtq-bench-") as temporary:
        folder = (arguments.folder or Path(temporary)).absolute()
        (bench := Bench(folder, folder / "models", repeats=1)).models.mkdir(
            parents=True, exist_ok=True
        )
        run("c++", "-O2", "-shared", "-fPIC", HERE / "floor.cpp", "-o", folder / "loop.so")
        modules = [name for name in names if peers and not name.endswith("-torchscript")]
        with ThreadPoolExecutor() as threads:
            exports = threads.map(partial(export, bench.models, slim=peers), names)
            compiled = {batch: compiled_times(modules, batch) for batch in arguments.batch}
            list(exports)
        print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
        for batch in arguments.batch:
            for name in names:
                peer = compiled[batch].get(name.removesuffix("-torchscript"))
                print(f"| {' | '.join(measure(bench, name, batch, peers, peer))} |", flush=True)


if __name__ == "__main__":
    main()
