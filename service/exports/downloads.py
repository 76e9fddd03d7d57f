"""Writes the files that a run's options asked for, some in trtexec's JSON shapes."""

import json
from array import array
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from trtq.service.exports.bundles import export_bundle
from trtq.service.exports.onnx_graph import StoredGraph, graph_of, write_graph
from trtq.service.targets import refuse_wrong
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, replacing
from trtq.shared.model.measurements import Benchmark
from trtq.shared.model.results import Engine, Job
from trtq.shared.values import Json
from trtq.storage.store import Store

PARTS = {
    "engine": "save_engine",
    "timing-cache": "timing_cache_file",
    "times": "export_times",
    "profile": "export_profile",
    "layer-info": "export_layer_info",
    "outputs": "save_outputs",
    "debug": "save_debug_tensors",
    "bundle": "",
    "network": "",
    "onnx": "",
    "wrong-engine": "",
}
"""What can be downloaded, and the option that asks for it up front."""
OUTPUT_OPTIONS = [option for option in PARTS.values() if option]


def read_samples(store: Store, job_id: str) -> dict[str, list[float]]:
    return {name: array("f", data).tolist() for name, data in store.records.samples(job_id).items()}


def trtexec_times(samples: Mapping[str, Sequence[float]]) -> list[Json]:
    """Durations are as measured. They are laid end to end, since start times are not kept."""
    rows, clock = [], 0.0
    series = (samples.get(name, ()) for name in ("enqueue", "h2d", "compute", "d2h"))
    for enqueue, h2d, compute, d2h in zip_longest(*series, fillvalue=0.0):
        row = {"startEnqMs": clock, "endEnqMs": clock + enqueue}
        for name, ms in (("H2d", h2d), ("Compute", compute), ("D2h", d2h)):
            row |= {f"start{name}Ms": clock, f"end{name}Ms": (clock := clock + ms)}
        row |= {"h2dMs": h2d, "computeMs": compute, "d2hMs": d2h, "latencyMs": h2d + compute + d2h}
        rows.append({name: round(ms, 6) for name, ms in row.items()})
    return rows


def trtexec_profile(benchmark: Benchmark) -> list[Json]:
    count, total = benchmark.layer_iterations, sum(layer.mean_ms for layer in benchmark.layers)
    return [{"count": count}] + [
        {
            "name": layer.name,
            "timeMs": layer.mean_ms * count,
            "averageMs": layer.mean_ms,
            "medianMs": layer.ms,
            "percentage": 100 * layer.mean_ms / total if total else 0,
        }
        for layer in benchmark.layers
    ]


def _content(store: Store, job: Job, part: str) -> object:
    """An artifact's hash, a graph, an engine, a JSON document, or None if the job has no such part."""
    if part == "times":
        return trtexec_times(read_samples(store, job.id)) if job.benchmark else None
    if part == "profile":
        return trtexec_profile(job.benchmark) if job.benchmark and job.benchmark.layers else None
    if part not in ("engine", "bundle", "wrong-engine", "layer-info", "onnx"):
        return job.files.get(part)
    engine_id = job.engine.id if job.engine else job.engine_id if job.kind == "benchmark" else None
    engine = store.records.engine(engine_id) if engine_id else None
    if part == "onnx":
        return graph_of(store, job, engine)
    if engine is None:
        return None
    if part == "layer-info":
        return (engine.snapshots["engine"] or {}).get("layer_information")
    if part != "wrong-engine":
        refuse_wrong(engine)
    return engine if part == "bundle" else engine.sha256


def write_part(store: Store, jobs: Sequence[Job], part: str, target: PathLike) -> bool:
    """False if none of the jobs has that part."""
    found = [(job, content) for job in jobs if (content := _content(store, job, part))]
    if not found:
        return False
    if any(content != found[0][1] for _, content in found):
        ids = ", ".join(job.id[:8] for job, _ in found[:12])
        raise BadInput(f"several jobs have their own {part}: {ids}.", "name one of them")
    if isinstance(content := found[0][1], str):
        store.artifacts.export(content, target, part)
    elif isinstance(content, StoredGraph):
        write_graph(store.artifacts, content, target)
    elif isinstance(content, Engine):
        export_bundle(store, content, target)
    else:
        with replacing(target) as draft:
            draft.write_text(json.dumps(content, indent=1) + "\n")
    return True
