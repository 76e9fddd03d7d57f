"""What a call through trtq.runtime costs, and whether MLPerf's LoadGen agrees with `capacity`."""

import ctypes
import gc
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import onnx
import psutil
from harness import Bench, Row, run

from support.models import convnet
from support.verification_cases import Graph
from trtq import runtime
from trtq.client import Capacity, Client
from trtq.runtime.batching import Batcher
from trtq.shared.formats.arrays import generate_batch

_LIMIT_MS = {"bert": 10, "vit": 20}
_LOADGEN_SECONDS, _CALLS = 10, 100_000


def _listed(rows: Callable[..., Iterator[Row]], *arguments: object) -> list[Row]:
    return list(rows(*arguments))


def _in_a_child(rows: Callable[..., Iterator[Row]], *arguments: object) -> list[Row]:
    """A process that has loaded an engine stays on the GPU, and would disturb the later rows."""
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(_listed, rows, *arguments).result()


def loadgen_passes(
    batcher: Batcher, requests: list, ms: float, rate: float, seconds: int, logs: Path
) -> bool:
    """LoadGen's server scenario, for a limit on p99."""
    import mlperf_loadgen as loadgen

    def complete(id: int, _: object) -> None:
        loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(id, 0, 0)])

    def issue(samples: list) -> None:
        for sample in samples:
            batcher.submit(requests[sample.index]).add_done_callback(partial(complete, sample.id))

    test, log = loadgen.TestSettings(), loadgen.LogSettings()
    test.scenario, test.mode = loadgen.TestScenario.Server, loadgen.TestMode.PerformanceOnly
    test.server_target_qps, test.server_target_latency_ns = rate, int(ms * 1e6)
    test.min_duration_ms, test.min_query_count = 1000 * seconds, 2000
    log.log_output.outdir, log.enable_trace = str(logs), False
    system = loadgen.ConstructSUT(issue, lambda: None)
    samples = loadgen.ConstructQSL(len(requests), len(requests), lambda _: None, lambda _: None)
    loadgen.StartTestWithLogSettings(system, samples, test, log)
    loadgen.DestroyQSL(samples)
    loadgen.DestroySUT(system)
    return "Result is : VALID" in (logs / "mlperf_log_summary.txt").read_text()


def capacity(bench: Bench) -> Iterator[Row]:
    import mlperf_loadgen  # noqa: F401  If it is missing, say so before the search.

    for name, ms in _LIMIT_MS.items():
        if not (model := bench.models / f"base/{name}.onnx").exists():
            model.parent.mkdir(parents=True, exist_ok=True)
            run(sys.executable, Path(__file__).with_name("architectures.py"), model.parent, name)
        with Client(home=bench.new_home()) as client:
            built = client.build(model, precision="fp16", dim="batch=1:16:64")
            started = time.perf_counter()
            found = client.capacity(built.id, max_latency_ms={"p99": ms})
            seconds = time.perf_counter() - started
            client.download(found.id, bundle := bench.new_folder() / "bundle.zip", part="bundle")
        yield Row(f"The search, {name}", f"{seconds:.0f} s", "", "", "≤ 90 s", seconds <= 90)
        if not (rate := found.requests_per_second):
            raise SystemExit(found.reason)
        gap = found.simulated_per_second / rate - 1
        rates = f"{found.simulated_per_second:,.0f}/s", f"{rate:,.0f}/s"
        yield Row("Simulated against confirmed", *rates, f"{gap:+.0%}", "10%", abs(gap) <= 0.1)
        yield from _in_a_child(_against_loadgen, bench, bundle, found)


def _against_loadgen(bench: Bench, bundle: Path, found: Capacity) -> Iterator[Row]:
    engine = runtime.load(bundle, instances=found.instances)
    shapes = {name: array.shape for name, array in engine.tuned_feed().items()}
    feed = generate_batch(engine.inputs, shapes, 0, {})  # Zeros would be read from one page.
    requests = [{name: rows[at : at + 1] for name, rows in feed.items()} for at in range(16)]
    sys.setswitchinterval(1e-4)  # These two are as in the runner under load.
    gc.freeze()
    with Batcher(engine, found.max_batch, found.max_delay_ms, found.instances) as batcher:
        batcher.prepare(requests[0])
        passes = partial(loadgen_passes, batcher, requests, found.limit_ms)
        passes(0.9 * found.requests_per_second, 1, bench.new_folder())  # A warm-up.
        for share, wanted in ((0.9, "passes"), (1.15, "fails")):
            passed = passes(share * found.requests_per_second, _LOADGEN_SECONDS, bench.new_folder())
            word = "passes" if passed else "fails"
            yield Row(f"LoadGen at {share}× of that", "", "", word, wanted, word == wanted)


def calls(bench: Bench) -> Iterator[Row]:
    yield from _in_a_child(_calls, bench)


def _calls(bench: Bench) -> Iterator[Row]:
    """The reference launches a graph of the same engine, and waits for it."""
    import torch

    from trtq.runtime.execution import Execution
    from trtq.runtime.loaded import LoadedEngine
    from trtq.runtime.opening import library_for

    folder = bench.new_folder()
    with Client(home=bench.new_home()) as client:
        client.download(client.build(convnet(0)).id, plan := folder / "small.plan")
        client.download(client.build(_large_product()).id, large := folder / "large.plan")
    engine = runtime.load(plan)
    raw = Execution(
        LoadedEngine(library_for(None), plan.read_bytes(), None, False), feed := engine.tuned_feed()
    ).warmed()
    assert not raw.capture()
    tensors = {name: torch.from_numpy(array).cuda() for name, array in feed.items()}

    def microseconds(call: object, times: int = 2000) -> float:
        spans = []
        for _ in range(times):
            started = time.perf_counter()
            call()
            spans.append(time.perf_counter() - started)
        return 1e6 * median(spans)

    ours, theirs = bench.alternate(
        partial(microseconds, partial(engine, tensors)),
        partial(microseconds, lambda: (raw.launch(), raw.wait())),
        times=3,
    )
    figures = f"{ours:.1f} µs", f"{theirs:.1f} µs", f"{ours - theirs:+.1f} µs"
    yield Row(
        "A call with GPU arrays, against a raw launch", *figures, "≤ 30 µs", ours - theirs <= 30
    )

    def memory() -> tuple[int, int]:
        ctypes.CDLL(None).malloc_trim(0)  # The C library holds on to what was freed.
        return psutil.Process().memory_info().rss, -torch.cuda.mem_get_info()[0]

    def growth(over: str, times: int, step: Callable[[], object]) -> Iterator[Row]:
        for _warm_up in range(10):
            step()
        before = memory()
        for _ in range(times):
            step()
        for where, was, now in zip(("host", "GPU"), before, memory(), strict=True):
            grown = (now - was) / 2**20
            what = f"Growth on the {where} over {times:,} {over}"
            yield Row(what, f"{grown:.1f} MiB", "", "", "flat", grown < 2)

    yield from growth("calls", _CALLS, partial(engine, tensors))
    yield from growth("dropped engines of 64 MiB", 10, partial(runtime.load, large))


def _large_product() -> onnx.ModelProto:
    """Its weights, input and output are each far larger than what CUDA allocates at a time."""
    g = Graph(0, x=[1024, 4096])
    g.MatMul("x", g.weight(4096, 4096), out="y")
    return g.model(y=(onnx.TensorProto.FLOAT, [1024, 4096]))
