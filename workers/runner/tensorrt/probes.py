"""Separate passes that look inside an engine: layer times, debug tensors and kernel traces."""

import ctypes
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

import numpy as np

from trtq.runtime.execution import Execution, read_device
from trtq.runtime.library import DTYPES, implement
from trtq.shared.formats.arrays import Array, numpy_type
from trtq.shared.model.measurements import LayerTime
from trtq.shared.stats.kernels import TracedKernel, Untraceable

_PASS_SECONDS = 0.05
_MOST_REPLAYS = 200
_TRACED_MS = 20.0
_FEWEST_TRACED = 5
_MOST_TRACED = 30
_BUFFER_BYTES = 8 << 20


def layer_times(
    execution: Execution, sources: Mapping[str, tuple[str, ...]], graph_ms: float | None
) -> tuple[tuple[LayerTime, ...], int]:
    """Timing each layer adds to it, so these times add up to more than the whole takes.

    `graph_ms` is how long the execution's CUDA graph runs, if it has one.
    """
    passes: list[dict[str, float]] = []

    def report(name: str, ms: float) -> None:
        passes[-1][name] += ms

    profiler = implement(execution.library.trt.IProfiler, report_layer_time=report)
    execution.context.profiler = profiler
    execution.context.enqueue_emits_profile = False
    enqueue_ms: list[float] = []
    deadline = time.perf_counter() + _PASS_SECONDS
    while len(passes) < 7 or (len(passes) < 52 and time.perf_counter() < deadline):
        # Small layers run faster than the CPU launches them, and their times would be the CPU's.
        # Replays of the graph keep the GPU busy until the whole pass is queued behind them.
        if graph_ms and len(enqueue_ms) >= 2:
            for _ in range(min(math.ceil(1.5 * min(enqueue_ms) / graph_ms), _MOST_REPLAYS)):
                execution.launch()
        passes.append(defaultdict(float))
        started = time.perf_counter()
        execution.enqueue()
        enqueue_ms.append((time.perf_counter() - started) * 1000)
        execution.wait()
        execution.context.report_to_profiler()
    del profiler, passes[:2]
    times = {name: [each[name] for each in passes] for name in list(passes[0])}
    layers = tuple(
        LayerTime(name=name, ms=median(ms), mean_ms=fmean(ms), sources=sources.get(name, ()))
        for name, ms in times.items()
    )
    return layers, len(passes)


def debug_tensors(execution: Execution, unfused: bool) -> dict[str, Array]:
    values: dict[str, Array] = {}

    def read(address: int, location: Any, kind: Any, shape: Any, name: str, stream: int) -> bool:
        dtype = numpy_type(DTYPES[kind.name])
        size = math.prod(shape) * dtype.itemsize
        if location.name == "HOST":
            data = np.frombuffer(ctypes.string_at(address, size), np.uint8)
        else:
            data = read_device(address, size, stream)
        values[name] = data.view(dtype).reshape(tuple(shape))
        return True

    listener = implement(execution.library.trt.IDebugListener, process_debug_tensor=read)
    execution.context.set_debug_listener(listener)

    def listen(on: bool) -> None:
        execution.context.set_all_tensors_debug_state(on)
        if unfused:
            execution.context.unfused_tensors_debug_state = on

    listen(True)
    execution.run_plainly()
    listen(False)
    return values


def trace_kernels(execution: Execution, graph_ms: float) -> list[TracedKernel]:
    """Traces the kernels inside a replayed graph. CUPTI slows it and stays, so time nothing after."""
    replays = min(max(int(_TRACED_MS / graph_ms), _FEWEST_TRACED), _MOST_TRACED)
    trace: list[TracedKernel] = []

    def collect(records: Sequence[Any]) -> None:
        trace.extend(TracedKernel(r.correlation_id, r.name, r.start, r.end) for r in records)

    try:
        from cupti import cupti

        cupti.activity_register_callbacks(lambda: (_BUFFER_BYTES, 0), collect)
        cupti.activity_enable(cupti.ActivityKind.CONCURRENT_KERNEL)
    # It has errors of several kinds for a library that is missing, too new, or not permitted.
    except Exception as error:
        raise Untraceable(f"CUPTI does not start: {error}") from None
    execution.instantiate()  # CUPTI may not see into a graph that was instantiated before it.
    for _ in range(replays):
        execution.launch()
    execution.wait()
    cupti.activity_flush_all(1)
    cupti.activity_disable(cupti.ActivityKind.CONCURRENT_KERNEL)
    return trace
