"""Verifies a session and measures it, whatever its runtime."""

import platform
import socket
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trtq.shared.formats.arrays import digest_of
from trtq.shared.model.measurements import STATISTICS, Benchmark, Energy, Environment
from trtq.shared.model.protocol import SAMPLES
from trtq.shared.model.specs import ENGINE_FILE
from trtq.shared.options.running import MOST_SAMPLES
from trtq.shared.stats.latency import explain, is_stable, percentile, summarize
from trtq.shared.values import Json
from trtq.workers.runner.energy import measure_energy, required_counter
from trtq.workers.runner.session import LayerTimes, Session, Timing
from trtq.workers.runner.verification import Verification
from trtq.workers.runner.work import Work


def benchmark(work: Work, session: Session) -> None:
    counter = required_counter(work) if work.options.energy else None
    verification = Verification(work, session)
    work.set_alone(True)
    with work.phase("Measuring"):
        timing = session.measure()
    verification.check_again()
    timing = _less_the_neighbours(work, _with_disturbances(timing, verification.grid.measure()))
    if verification.may_take_long:
        work.set_alone(False)
    verification.finish()
    energy, layers = None, LayerTimes()
    if counter:
        work.set_alone(True)
        with work.phase("Measuring energy"):
            window = work.options.energy_window
            energy = measure_energy(session, counter, window, timing.throughput_qps)
    if work.spec.load:
        from trtq.workers.runner.load.search import measure_load  # SciPy loads slowly.

        work.set_alone(True)
        work.found["load"] = measure_load(work, session, work.spec.load)
    if work.options.layer_times:
        work.set_alone(True)
        with work.phase("Timing layers"):
            layers = session.time_layers(timing)
    _record(work, session, timing, layers, energy)


def _with_disturbances(timing: Timing, at_points: Sequence[Json]) -> Timing:
    """Whatever disturbed one point has disturbed the round. `at_points` are their environments."""
    environment = dict(timing.environment)
    for each in at_points:
        if others := each.get("other_processes"):
            environment["other_processes"] = max(others, environment.get("other_processes") or 0)
        if reasons := each.get("throttle_reasons"):
            both = {*reasons, *environment.get("throttle_reasons", ())}
            environment["throttle_reasons"] = tuple(sorted(both))
    return replace(timing, environment=environment)


def _less_the_neighbours(work: Work, timing: Timing) -> Timing:
    """Takes trtq's other jobs out of what was read from the GPU as a whole."""
    turn, environment, memory = work.turn, timing.environment, timing.memory
    # They are counted, not matched: in a container NVML reports the host's process ids.
    if others := environment.get("other_processes"):
        environment = environment | {"other_processes": max(others - turn.own_processes, 0)}
    if not turn.had_neighbours:
        return replace(timing, environment=environment)
    if memory:
        parts = (work.folder / ENGINE_FILE).stat().st_size + memory.activations + memory.buffers
        memory = memory.model_copy(update={"total": parts, "estimated": True})
    # Their contexts have already taken the GPU out of the state in which the engine was loaded.
    return replace(timing, environment=environment, memory=memory, two_speeds=None, as_loaded=())


def _processor() -> str:
    # Neither psutil nor the standard library gives the name of the processor.
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _statistics(samples: Sequence[float], percentiles: Sequence[float]) -> dict[str, float]:
    if not samples:
        return {}
    asked = {f"p{p:g}": percentile(np.sort(samples), p) for p in percentiles}
    return summarize(samples).model_dump(include=set(STATISTICS)) | asked


def _record(
    work: Work, session: Session, timing: Timing, layers: LayerTimes, energy: Energy | None
) -> None:
    # Summarized as stored, so that the figures can be derived from the stored samples again.
    stored = {name: np.asarray(samples, "<f4") for name, samples in timing.series.items()}
    total = sum((stored[name] for name in ("h2d", "d2h") if name in stored), stored["compute"])
    if len(total) >= MOST_SAMPLES and work.options.duration:
        work.note(f"Sampling stopped at {len(total):,} samples, the most that are stored.")
    (folder := work.folder / SAMPLES).mkdir()
    for name, samples in stored.items():
        (folder / name).write_bytes(samples.tobytes())
    summaries: dict[str, Any] = {name: summarize(samples) for name, samples in stored.items()}
    latency, stable = summarize(total), is_stable(total)
    environment = Environment(host=socket.gethostname(), cpu=_processor(), **timing.environment)
    work.found["benchmark"] = Benchmark(
        runtime=work.options.runtime,
        median_ms=latency.median,
        p99_ms=latency.p99,
        iterations=len(total),
        stable=stable,
        mode=timing.mode,
        latency=latency,
        percentiles={f"{p:g}": percentile(np.sort(total), p) for p in work.options.percentiles},
        environment=environment,
        warnings=explain(
            latency,
            summaries["compute"],
            summaries.get("enqueue"),
            stable,
            timing.mode,
            environment,
            timing.two_speeds,
        ),
        throughput_qps=timing.throughput_qps,
        sampling_seconds=timing.seconds,
        shapes=session.shapes,
        inputs_digest=digest_of(session.feed),
        memory=timing.memory,
        energy=energy,
        load_seconds=timing.load_seconds,
        layers=layers.alone,
        layer_iterations=layers.passes,
        kernels=layers.in_graph,
        two_speeds=timing.two_speeds,
        as_loaded_ms=_statistics(timing.as_loaded, work.options.percentiles),
        **summaries,
    )
