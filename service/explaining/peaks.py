"""A device's peaks. Each is measured once, by an ordinary run of a small model that is tagged."""

from collections.abc import Iterator
from itertools import pairwise
from math import isqrt
from statistics import median
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.explanations import CACHED_BYTES, PEAK_TAG, Peaks
from trtq.shared.model.results import Job
from trtq.shared.model.runtimes import RUNTIMES
from trtq.storage.records import Records

COPY, CACHE, LAUNCH = "copy", "cache", "launch"
_PRODUCTS, _TINY_PRODUCTS = 3, 20
_MOST_JOBS = 200


def device_of(job: Job) -> str:
    assert job.benchmark
    environment = job.benchmark.environment
    return f"{environment.gpu or environment.cpu}, {environment.runtime_version}"


def stored_peaks(records: Records, job: Job, precisions: list[str]) -> tuple[Peaks, list[str]]:
    """The newest that were measured on the job's kind of device and runtime, and those that lack."""
    wanted = [*precisions, LAUNCH, COPY, CACHE]
    found: dict[str, float] = {}
    for name in wanted:
        probes = records.jobs(_MOST_JOBS, kind="benchmark", tag=f"{PEAK_TAG}={name}")
        fitting = (each for each in probes if each.benchmark and device_of(each) == device_of(job))
        measured = (_peak(name, each, found.get(LAUNCH, 0)) for each in fitting)
        found |= next(({name: peak} for peak in measured if peak), {})
    peaks = Peaks(
        flops_per_second={name: found[name] for name in precisions if name in found},
        bytes_per_second=found.get(COPY),
        cached_bytes_per_second=found.get(CACHE),
        launch_ms=found.get(LAUNCH),
    )
    return peaks, [name for name in wanted if name not in found]


def _peak(name: str, probe: Job, launch_ms: float) -> float | None:
    measured = probe.benchmark
    if not measured or measured.disturbed or not measured.layers:
        return None
    # The fastest launch came before the power cap lowered the clocks.
    [(rows, columns)], ms = measured.shapes.values(), measured.compute.min
    if name == LAUNCH:
        return ms / len(measured.layers)
    if name in (COPY, CACHE):
        # On a GPU, the launch is a fifth of the shorter copy's time.
        return 2 * 4 * rows * columns / (max(ms - launch_ms, ms / 2) / 1000)
    # The other layers are casts, which a layer inside a model does not have.
    times = sorted(layer.ms for layer in measured.layers)
    share = median(times[-_PRODUCTS:]) / sum(times)
    return 2 * rows * columns**2 / (share * ms / 1000)


def probes(job: Job, names: tuple[str, ...]) -> Iterator[tuple[onnx.ModelProto, dict[str, Any]]]:
    """The model and the options of the run that measures each peak, on the job's kind of device."""
    on_gpu = RUNTIMES[job.runtime].on_gpu
    side = 4096 if on_gpu else 1024
    on = {"gpu": job.gpu, "toolchain": job.toolchain.name} if on_gpu and job.toolchain else {}
    for name in names:
        options: dict[str, Any] = {
            "runtime": job.runtime,
            "on": on,
            "verify": False,
            "warmup_ms": 0,
        }
        options |= {"label": f"peak of {name}", "tag": {PEAK_TAG: name}, "layer_times": True}
        options["precision"] = "fp32" if name in (COPY, CACHE, LAUNCH) else name
        if name in QUANTIZED:
            rows = np.random.default_rng(0).uniform(-1, 1, (side, side)).astype("f")
            options["calibration_data"] = {"x": rows}
        yield _probe(name, side), options


def _probe(name: str, side: int) -> onnx.ModelProto:
    if name in (COPY, CACHE):
        side = 2 * side if name == COPY else isqrt(CACHED_BYTES // (2 * 4))
        return _model([helper.make_node("Neg", ["x"], ["y"])], side, [])
    return _products(16, _TINY_PRODUCTS) if name == LAUNCH else _products(side, _PRODUCTS)


def _products(side: int, count: int) -> onnx.ModelProto:
    weight = np.random.default_rng(0).normal(0, side**-0.5, (side, side)).astype("f")
    names = ["x", *(f"product{number}" for number in range(1, count)), "y"]
    nodes = [
        helper.make_node("Gemm", [source, "weight"], [result], result, transB=1)
        for source, result in pairwise(names)
    ]
    return _model(nodes, side, [numpy_helper.from_array(weight, "weight")])


def _model(nodes: list[onnx.NodeProto], side: int, weights: list[TensorProto]) -> onnx.ModelProto:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [side, side]) for name in "xy")
    graph = helper.make_graph(nodes, "peak", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
