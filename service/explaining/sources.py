"""Reads what an explanation needs, from the store or from a user's model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trtq.graph.cost import count
from trtq.graph.errors import ONNX_ERRORS, InvalidOriginal
from trtq.service.context import Context
from trtq.service.explaining import explanation
from trtq.service.explaining.findings import Examined
from trtq.service.explaining.peaks import device_of, stored_peaks
from trtq.service.exports.onnx_graph import graph_of, laid_out
from trtq.service.targets import meant_by
from trtq.shared.errors import BadInput, NotFound
from trtq.shared.files import PathLike
from trtq.shared.formats.grammar import Shape
from trtq.shared.formats.layer_information import all_layers
from trtq.shared.formats.onnx.outline import read_outline
from trtq.shared.formats.onnx.rewrite_signs import rewrites_by_node
from trtq.shared.model.explanations import Explanation, NodeCost
from trtq.shared.model.profiles import plan_shapes
from trtq.shared.model.results import LIVE, Engine, Job
from trtq.shared.model.rewrites import FOLD
from trtq.shared.model.specs import Model, Spec
from trtq.shared.options import BUILD_GROUPS
from trtq.shared.stats.policy import THRESHOLD
from trtq.shared.values import Json
from trtq.storage.store import Store

_MOST_JOBS = 200


def explain_model(context: Context, path: PathLike, given: Mapping[str, Any]) -> Explanation:
    local = context.planner().open(path)
    if not local.outline:
        raise BadInput("explain counts a graph's nodes, so it needs an ONNX model.", "export it")
    plan = plan_shapes(local.model.inputs, context.options(given))
    nodes = _counted(local.paths[local.model.entry], local.model, plan.shapes)
    examined = Examined(local.model.name, nodes, rewrites_by_node(local.outline))
    found = explanation.of_model(plan.shapes, examined)
    return found.model_copy(update={"notes": plan.notes})


def measured_job(store: Store, id: str) -> Job:
    """The benchmark that an id stands for. A build or an engine stands for its newest one."""
    jobs = meant_by(store, id).jobs
    if not any(job.kind == "benchmark" for job in jobs):
        engines = {job.engine.id for job in jobs if job.engine}
        jobs = [each for engine in engines for each in store.records.jobs_on(engine)]
    benchmarks = [job for job in jobs if job.kind == "benchmark"]
    if not (timed := [job for job in benchmarks if job.benchmark and job.benchmark.layers]):
        if any(job.status in LIVE for job in benchmarks):
            hint = f"trtq wait {id}"
        elif any(job.benchmark for job in benchmarks):
            hint = "measure it without --no-layer-times"
        else:
            hint = f"trtq show {id} says how it ended; with no GPU, trtq explain MODEL.onnx"
        raise NotFound(f"{id} has no times of layers.", hint)
    first = timed[0]
    if any(job.run_id == first.run_id and job.cell != first.cell for job in timed):
        raise BadInput(
            f"{id} measured several variants.", f"name a job: trtq jobs --run {first.run_id[:8]}"
        )
    return first


def explain_job(store: Store, job: Job) -> Explanation:
    measured = job.benchmark
    engine = store.records.engine(job.engine_id) if job.engine_id else None
    built = engine.spec if engine else store.records.spec(job.id)
    if not (measured and built.model and (graph := graph_of(store, job, engine))):
        raise BadInput(
            f"job {job.id[:8]} has no ONNX graph to count.", "build the engine from an ONNX model"
        )
    with laid_out(store.artifacts, graph) as path:
        nodes = _counted(path, built.model, measured.shapes)
    original = store.artifacts.look_at(built.model.files[built.model.entry], "model")
    matches = rewrites_by_node(read_outline(original))
    rewrites = {node: name for node, name in matches.items() if name not in built.rewrites}
    snapshots = engine.snapshots if engine else {}
    examined = Examined(
        job.model,
        nodes,
        rewrites,
        losers=_losers(store, job, built) if rewrites else {},
        precision=built.precision,
        kept_on_request=snapshots.get("conversion", {}).get("kept_fp32", {}).get("requested", ()),
    )
    precisions = {node.precision for node in nodes.values() if node.multiplies}
    peaks, missing = stored_peaks(store.records, job, sorted(filter(None, precisions)))
    described = _described(engine, measured.shapes)
    found = explanation.of_benchmark(measured, described, examined, peaks)
    own = {"job_id": job.id, "device": device_of(job), "missing_peaks": tuple(missing)}
    return found.model_copy(update=own)


def _counted(path: Path, model: Model, shapes: Mapping[str, Shape]) -> dict[str, NodeCost]:
    sizes = {t.name: shapes[t.name] for t in model.inputs if t.dynamic and not t.holds_shape}
    values = {t.name: shapes[t.name] for t in model.inputs if t.holds_shape and t.name in shapes}
    try:
        return {node.name: node for node in count(path, sizes, values)}
    except (*ONNX_ERRORS, InvalidOriginal) as error:
        raise BadInput(
            f"the nodes of '{model.name}' cannot be counted: {error}", "export it again"
        ) from None


def _described(engine: Engine | None, shapes: Mapping[str, Shape]) -> dict[str, Json]:
    """An engine is described once, so the sizes of its layers' tensors may be of another run."""
    snapshot = engine and engine.snapshots.get("engine")
    layers = all_layers(snapshot["layer_information"]) if snapshot else []
    inputs = (tensor for layer in layers for tensor in layer.get("Inputs", ()))
    if any(tuple(t["Dimensions"]) != shapes[t["Name"]] for t in inputs if t["Name"] in shapes):
        layers = [
            layer | {"Outputs": list(map(_sizeless, layer.get("Outputs", ())))} for layer in layers
        ]
    return {layer["Name"]: layer for layer in layers}


def _sizeless(tensor: Json) -> Json:
    return tensor | {"Dimensions": [-1]}


def _losers(store: Store, job: Job, built: Spec) -> dict[str, str]:
    """The rewrites that gained nothing, each with the fastest job that added only it to this one."""
    ours, fastest = job.benchmark, dict[str, tuple[float, str]]()
    assert ours
    request = _apart_from_rewrites(job, built)
    alike = {"kind": "benchmark", "model": job.model, "precision": job.precision}
    for other in store.records.jobs(_MOST_JOBS, status="succeeded", **alike):
        if not (theirs := other.benchmark) or theirs.disturbed:
            continue
        spec = store.records.spec(other.id)
        changed = ({*spec.rewrites} ^ {*built.rewrites}) - {FOLD}
        if len(changed) == 1 and _apart_from_rewrites(other, spec) == request:
            name, found = changed.pop(), (theirs.median_ms, other.id)
            fastest[name] = min(fastest.get(name, found), found)
    no_gain = ours.median_ms * (1 - THRESHOLD / 2)
    return {name: job_id for name, (ms, job_id) in fastest.items() if ms > no_gain}


def _apart_from_rewrites(job: Job, built: Spec) -> tuple[object, ...]:
    """All else that decides a benchmark's time."""
    assert job.benchmark
    return (
        built.model and built.model.digest,
        built.options.given(*BUILD_GROUPS) | {"rewrite": None},
        built.profile,
        job.benchmark.shapes,
        job.benchmark.mode,
        device_of(job),
    )
