"""Times inferences with CUDA events, keeping the GPU fed throughout."""

import gc
import time
from array import array
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

from trtq.runtime import cuda
from trtq.runtime.cuda import call, driver
from trtq.runtime.execution import Execution, pinned_memory
from trtq.shared.model.measurements import TwoSpeeds
from trtq.shared.options import Options
from trtq.shared.stats.latency import StoppingRule, warm_up

_BATCH_MS = 10.0
_MOST_PER_BATCH = 128
_THROUGHPUT_MS = 60.0
_SECOND_WARM_UP_MS = 120.0
# Below this, Python cannot queue a launch and its event as fast as the GPU retires them.
_OUTRUNS_THE_CPU_MS = 0.03
_HELD_BATCH = 64


@dataclass
class Sampled:
    series: dict[str, "array[float]"] = field(default_factory=dict)
    throughput_qps: float = 0
    seconds: float = 0
    not_switched: str | None = None
    """Why the GPU was left in the state in which the engine was loaded."""
    two_speeds: TwoSpeeds | None = None
    as_loaded: Sequence[float] = ()
    """Latencies from before the switch."""


class _Batch:
    """Inferences that are queued together, and read once the GPU has done them."""

    def __init__(self, executions: Sequence[Execution], size: int, copies: bool) -> None:
        self._executions, self._copies = executions, copies
        self._stages = ("h2d", "compute", "d2h") if copies else ("compute",)
        # The event that ends one stage starts the next, which halves what the events cost.
        marks = size * len(self._stages) + 1
        self._events = [[cuda.new_event() for _ in range(marks)] for _ in executions]
        self._enqueue: list[float] = []

    def queue(self, count: int) -> None:
        """`count` inferences in all, dealt out to the executions in turn."""
        record, clock, enqueue = driver.cuEventRecord, time.perf_counter, self._enqueue
        cursors = list(zip(self._executions, map(iter, self._events), strict=True))
        for execution, events in cursors:
            record(next(events), execution.stream)
        for index in range(count):
            execution, events = cursors[index % len(cursors)]
            if self._copies:
                execution.upload()
                record(next(events), execution.stream)
            before = clock()
            execution.launch()
            enqueue.append(clock() - before)
            record(next(events), execution.stream)
            if self._copies:
                execution.download()
                record(next(events), execution.stream)

    def collect(self, series: dict[str, "array[float]"]) -> None:
        for index, seconds in enumerate(self._enqueue):
            turn, execution = divmod(index, len(self._executions))
            stages = len(self._stages)
            events = self._events[execution][turn * stages : (turn + 1) * stages + 1]
            call(driver.cuEventSynchronize(events[-1]))
            times = [cuda.elapsed_ms(start, end) for start, end in pairwise(events)]
            for name, ms in (*zip(self._stages, times, strict=True), ("enqueue", seconds * 1000)):
                series.setdefault(name, array("f")).append(ms)
            series.setdefault("latency", array("f")).append(sum(times))
        self._enqueue = []


class _Hold:
    """Keeps the streams waiting while a batch is queued, so that it then runs without gaps."""

    def __init__(self, executions: Sequence[Execution]) -> None:
        self._executions = executions
        self._flag = pinned_memory(4).view("u4")
        self._address = call(driver.cuMemHostGetDevicePointer(self._flag.ctypes.data, 0))

    def __enter__(self) -> None:
        at_least = driver.CUstreamWaitValue_flags.CU_STREAM_WAIT_VALUE_GEQ
        released = int(self._flag[0]) + 1
        for execution in self._executions:
            call(driver.cuStreamWaitValue32(execution.stream, self._address, released, at_least))

    def __exit__(self, *_: object) -> None:
        self._flag[0] += 1
        # Queueing the next batch meanwhile would add up to 1 µs to some of these samples.
        for execution in self._executions:
            execution.wait()


def back_to_back(
    executions: Sequence[Execution], turns: int, copies: bool, meanwhile: Any = None
) -> float:
    """Milliseconds per turn of all executions, with no event between the launches."""
    steps: list[Callable[[], object]] = []
    for each in executions:
        steps += [each.upload, each.launch, each.download] if copies else [each.launch]
    start, ends = cuda.new_event(), [cuda.new_event() for _ in executions]
    call(driver.cuEventRecord(start, executions[0].stream))
    for step in steps * turns:
        step()
    for execution, end in zip(executions, ends, strict=True):
        call(driver.cuEventRecord(end, execution.stream))
    if meanwhile:
        meanwhile()
    for execution in executions:
        execution.wait()
    return max(cuda.elapsed_ms(start, end) for end in ends) / turns


def sample(
    executions: Sequence[Execution],
    options: Options,
    graphs: bool,
    switched: bool,
    observe: Callable[[], None],
    as_loaded: bool,
) -> Sampled:
    """Warms up, samples latency, then measures throughput.

    Unless the GPU's state is `switched` already, it warms up in both, and with `as_loaded` it samples
    in both. `observe` is called under load.
    """
    copies, started, result = options.include_copies, time.perf_counter(), Sampled()
    gc.disable()
    run_turns = partial(back_to_back, executions, copies=copies)
    first = last = warm_up(run_turns, options.warmup_ms)
    if not switched:
        if as_loaded:
            series = _sample_latency(executions, first.turn_ms, options, graphs)
            result.as_loaded = series["latency"]
        result.not_switched = cuda.switch_context()
        # The GPU has idled only for a moment, and is still warm.
        last = warm_up(run_turns, min(options.warmup_ms, _SECOND_WARM_UP_MS))
    turn_ms = last.turn_ms
    if turn_ms >= _OUTRUNS_THE_CPU_MS and last.differs_from(first):
        result.two_speeds = TwoSpeeds(as_loaded_ms=first.turn_ms, switched_ms=turn_ms)
    result.series = _sample_latency(executions, turn_ms, options, graphs)
    del result.series["latency"]
    turns = max(int(_THROUGHPUT_MS / turn_ms), 3)
    result.throughput_qps = 1000 * len(executions) / run_turns(turns, meanwhile=observe)
    result.seconds = time.perf_counter() - started
    gc.enable()
    return result


def _sample_latency(
    executions: Sequence[Execution], turn_ms: float, options: Options, graphs: bool
) -> dict[str, Any]:
    """Two batches take turns: the GPU works on one while the CPU reads the other."""
    # Only a graph is sure never to wait for the GPU, which under a hold would be for ever.
    may_hold = graphs and not options.include_copies
    hold = _Hold(executions) if may_hold and turn_ms < _OUTRUNS_THE_CPU_MS else None
    size = min(int(_BATCH_MS / turn_ms) + 1, _HELD_BATCH if hold else _MOST_PER_BATCH)
    series: dict[str, Any] = {}
    rule, queued = StoppingRule(options), 0
    current, other = (_Batch(executions, size, options.include_copies) for _ in range(2))
    started = next_look = time.perf_counter()
    while count := rule.room(queued, size * len(executions)):
        with hold or nullcontext():
            current.queue(count)
        queued += count
        other.collect(series)
        current, other = other, current
        if (now := time.perf_counter()) >= next_look:
            next_look = now + 0.02
            if rule.done(series.get("latency", ()), now - started):
                break
    other.collect(series)
    return series
