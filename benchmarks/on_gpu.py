"""The rows that need a GPU. Their references need Polygraphy and a C++ compiler."""

import json
import os
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from harness import TRTQ, Bench, Row, at_most, run, timed

from trtq.client import Client, InstalledToolchain, Run

HERE = Path(__file__).parent
MEASURED = {
    "MLP": ("mlp", {}),
    "ResNet-50 FP32": ("resnet50", {}),
    "ResNet-50 FP16": ("resnet50", {"precision": "fp16"}),
    "BERT": ("bert", {}),
    "ResNet-50 FP16, batch 64": ("resnet50-batched", {"precision": "fp16", "dim": "batch=64"}),
}


def polygraphy(model: Path, installed: InstalledToolchain, rehearsal: bool = False) -> float:
    start = "import sys; from polygraphy.tools._main import main; sys.exit(main())"
    paths = filter(None, [installed.path, os.environ.get("PYTHONPATH")])
    runners = ["--onnxrt"] if rehearsal else ["--trt", "--onnxrt"]
    # Its default tolerance of 1e-5 fails under TF32, with exit 1, after the same work.
    return timed(
        *(sys.executable, "-c", start, "run", model, *runners, "--atol", "1e9"),
        POLYGRAPHY_USE_TENSORRT_RTX=int(installed.toolchain.family == "rtx"),
        PYTHONPATH=os.pathsep.join(paths),
    )


@contextmanager
def queue(bench: Bench) -> Iterator[Client]:
    with Client(home=bench.new_folder()) as client:
        client.up(dashboard=False)
        try:
            yield client
        finally:
            client.down()


def submit(bench: Bench) -> Iterator[Row]:
    """The first submit starts from nothing: no store, no cache."""
    for title, name in (("ResNet-50", "resnet50"), ("BERT", "bert")):
        model, homes = bench.models / f"{name}.onnx", []
        command = (*TRTQ, "submit", model, *bench.flags)

        def again(command: tuple = command, homes: list[Path] = homes) -> float:
            return timed(*command, TRTQ_HOME=homes[-1])

        def first(homes: list[Path] = homes, again=again) -> float:
            homes.append(bench.new_home())
            return again()

        reference = partial(polygraphy, model, Client().toolchains()[0], bench.rehearsal)
        cold, warm, theirs = bench.alternate(first, again, reference)
        yield at_most(f"First submit, {title}", cold, theirs, 0.8)
        figures = f"{warm:.3g} s", f"{theirs:.3g} s", f"{warm / theirs:.2f}×"
        yield Row(f"The same again, {title}", *figures, "≤ 2.2 s", warm <= 2.2)


def floor_of(bench: Bench, client: Client, built: Run) -> partial[str]:
    folder, job = bench.new_folder(), built.jobs[-1]
    run("c++", "-O2", "-shared", "-fPIC", HERE / "floor.cpp", "-o", folder / "loop.so")
    client.download(built.id, folder / "plan")
    client.repro(built.id, output=folder / "bundle.zip")
    with zipfile.ZipFile(folder / "bundle.zip") as bundle:
        bundle.extractall(
            folder, [name for name in bundle.namelist() if name.startswith("inputs/")]
        )
    arguments = [
        folder / "plan",
        folder / "loop.so",
        json.dumps(job.benchmark.shapes),
        folder / "inputs",
    ]
    for use in job.caches:
        client.export_cache(use.key, folder / "cache")
        arguments.append(folder / "cache")
    return partial(run, sys.executable, HERE / "floor.py", job.toolchain.flavour, *arguments)


def fidelity(bench: Bench) -> Iterator[Row]:
    """Through Redis and a worker: the median and throughput against the floor, and sampling time."""
    with queue(bench) as client:
        for title, (name, options) in MEASURED.items():
            built = client.submit(bench.models / f"{name}.onnx", **options)
            assert built.jobs[-1].accuracy and built.jobs[-1].accuracy.passed, built.jobs[-1].error
            replay, results = floor_of(bench, client, built), []

            def ours(built: Run = built, results: list = results) -> float:
                results.append(client.bench(built.id).benchmark)
                return results[-1].median_ms

            ms, floor, long = bench.alternate(
                ours,
                lambda replay=replay: float(replay()),
                lambda id=built.id: client.bench(id, duration=3).benchmark.median_ms,
            )
            gap = ms - floor
            yield Row(
                f"Median, {title}",
                *(f"{ms:.4f} ms", f"{floor:.4f} ms", f"{gap / floor:+.2%}, {gap * 1000:+.1f} µs"),
                *("0.5% or 2 µs", abs(gap) <= max(0.005 * floor, 0.002)),
            )
            rate = median(result.throughput_qps for result in results)
            share = rate * floor / 1000
            figures = f"{rate:,.0f}/s", f"{1000 / floor:,.0f}/s", f"{share:.3f}×"
            yield Row(f"Throughput, {title}", *figures, "≥ 0.97×", share >= 0.97)
            seconds = median(result.sampling_seconds for result in results)
            drift = ms / long - 1
            yield Row(
                f"Sampling time, {title}",
                *(f"{seconds:.2f} s", "3.2 s", f"median {drift:+.2%} from a 3 s run's"),
                *("≤ 0.6 s, within 0.3%", seconds <= 0.6 and abs(drift) <= 0.003),
            )
            if title == "ResNet-50 FP32" and built.jobs[-1].caches:
                cold, warm = built.benchmark.load_seconds, median(r.load_seconds for r in results)
                yield at_most(
                    f"Context creation, warm cache against cold, {title}", warm, cold, 0.1
                )


def handover(bench: Bench) -> Iterator[Row]:
    """The median gap, which is between two turns of one line, and not between two lines."""
    with queue(bench) as client:
        built = client.submit(bench.models / "resnet50.onnx")
        ids = [client.bench(built.id, detach=True).id for _ in range(20)]
        held = sorted(client.wait(id).jobs[0].gpu_held for id in ids)
    gap = 1000 * median(after[0] - before[1] for before, after in pairwise(held))
    yield Row(
        "GPU handover, 20 queued ResNet-50 jobs", f"{gap:.0f} ms", "", "", "< 100 ms", gap < 100
    )


def paired(bench: Bench) -> Iterator[Row]:
    """Needs two toolchains in the current TRTQ_HOME. It runs once, since each side repeats itself."""
    both = sorted(Client().toolchains(), key=lambda each: each.toolchain.order, reverse=True)[:2]
    if len(both) < 2:
        raise SystemExit("The paired row needs a second version: trtq toolchain add REQUIREMENT")
    model = bench.models / "bert.onnx"
    sides = [argument for each in both for argument in ("--toolchain", each.name)]
    theirs = sum(polygraphy(model, each) for _ in range(2) for each in both)
    started = time.perf_counter()
    verdict = json.loads(run(*TRTQ, "compare", "--model", model, *sides, "--json", codes=(0, 3)))
    ours = time.perf_counter() - started
    theirs += sum(polygraphy(model, each) for _ in range(3) for each in both)
    yield at_most(f"A paired verdict on BERT ({verdict['verdict']})", ours, theirs, 0.5)
