"""What each kind of job gives its runner, and what it keeps of the result."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from trtq.shared.errors import CorruptArtifact, JobFailure
from trtq.shared.model.conversion import CONVERSION, Conversion
from trtq.shared.model.cuts import CUT_FOLDER, CUT_RECORD
from trtq.shared.model.other_shapes import points_of
from trtq.shared.model.protocol import (
    CACHE_IN,
    CACHE_OTHER,
    CACHE_OUT,
    ENGINE_OUT,
    RESULT_FILES,
    SAMPLES,
    SURVEY,
)
from trtq.shared.model.results import SNAPSHOT_VERSION, Engine, EngineUse
from trtq.shared.model.routing import Route
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import BATCHES_FILE, ENGINE_FILE, Files, Spec
from trtq.shared.values import Json
from trtq.storage.caches import CacheName
from trtq.storage.leases import Ending, parse_route
from trtq.storage.queue import new_id
from trtq.storage.wrong_engines import same_limits
from trtq.workers.attempt import Attempt
from trtq.workers.conversions import keep_converted, lay_out_conversion, lay_out_parent_conversion
from trtq.workers.lowering import lowering_if_refused


def files_for(spec: Spec, engine: Engine | None) -> Files:
    """What the job's own runner reads. A TensorRT benchmark needs the engine, not the model."""
    engine_only = spec.kind == "benchmark" and RUNTIMES[spec.options.runtime].builds_engines
    files = spec.files | (spec.model.files if spec.model and not engine_only else {})
    if spec.kind == "build":
        files = {name: digest for name, digest in files.items() if name != BATCHES_FILE}
    return files | ({ENGINE_FILE: engine.sha256} if engine else {})


def _use(engine: Engine, reused: bool = False) -> EngineUse:
    fields = {name: getattr(engine, name) for name in EngineUse.model_fields}
    return EngineUse(**fields | {"reused": reused})


def _keep_results(attempt: Attempt) -> Files:
    folder = attempt.folder
    return {role: attempt.keep(at) for role, at in RESULT_FILES.items() if (folder / at).exists()}


def _lay_out_job(attempt: Attempt) -> Engine | None:
    """Puts the runner's files in the attempt's folder, and returns the job's engine, if it has one."""
    engine = None
    if attempt.spec.kind in ("benchmark", "refit") and (engine_id := attempt.claim.engine_id):
        engine = attempt.heartbeat.patiently(lambda: attempt.store.records.engine(engine_id))
    attempt.lay_out(files_for(attempt.spec, engine))
    return engine


def _new_engine(attempt: Attempt, spec: Spec, snapshots: Json, files: Files, **more: Any) -> Engine:
    assert attempt.toolchain
    gpu = attempt.offer.gpu
    return Engine(
        id=new_id(),
        bytes=(attempt.folder / ENGINE_OUT).stat().st_size,
        sha256=attempt.keep(ENGINE_OUT),
        has_weights=not spec.options.strip_weights,
        toolchain=attempt.toolchain,
        gpu=gpu.name if gpu else None,
        compute_capability=gpu.compute_capability if gpu else None,
        job_id=attempt.claim.job_id,
        spec=spec,
        route=spec.engine_route(attempt.toolchain, gpu).key,
        snapshots={"version": SNAPSHOT_VERSION, "engine": None} | snapshots,
        files=files | keep_converted(attempt),
        **more,
    )


def check(attempt: Attempt) -> Ending:
    _lay_out_job(attempt)
    report = lowering_if_refused(attempt, partial(attempt.run, "check"))
    return attempt.ending(report, keep_converted(attempt))


def build(attempt: Attempt) -> Ending:
    spec, toolchain, gpu = attempt.spec, attempt.toolchain, attempt.offer.gpu
    assert spec.model and toolchain
    options = spec.options
    if spec.benchmark_follows:
        attempt.references.request(spec, keep=True)
    # A Python network may read anything, so its text does not say which engine it makes.
    key = None if spec.cold or spec.model.function else spec.engine_key(toolchain, gpu)
    wanted = key and options.reuse and not options.timing_cache_file
    if wanted and (engine := attempt.heartbeat.patiently(lambda: _reusable(attempt, key or ""))):
        attempt.note(
            f"Reused engine {engine.id[:8]} from an identical request (--no-reuse builds anew)."
        )
        files = {role: engine.files[role] for role in RESULT_FILES if role in engine.files}
        outcome = attempt.outcome(engine=_use(engine, reused=True), files=files)
        return Ending(outcome, engine_route=_to_measure(engine))
    _lay_out_job(attempt)
    run = partial(
        attempt.run_cached,
        "build",
        # TensorRT-RTX times no tactics: it takes a timing cache and leaves it empty.
        None if toolchain.family == "rtx" else CacheName.timing(toolchain, gpu),
        partial(_combine_caches, attempt),
        # Timings from another kind of GPU, or edited ones, must not reach everyone's builds.
        publish=not (options.ignore_cache_mismatch or options.editable_timing_cache),
        describe_engine=bool(gpu) and not spec.benchmark_follows,
    )
    report = lowering_if_refused(attempt, run)
    files = _keep_results(attempt)
    if report.error:
        # A bug report needs the graph that TensorRT failed on.
        return attempt.ending(report, files | keep_converted(attempt))
    snapshots, seconds = report.outcome.snapshots or {}, report.build_seconds
    engine = _new_engine(attempt, spec, snapshots, files, build_seconds=seconds)
    if options.timing_cache_file:
        files = files | {"timing-cache": attempt.keep(CACHE_OUT)}
    outcome = attempt.outcome(report.outcome, engine=_use(engine), files=files, snapshots=None)
    # A request that does not waive the ends of its range must fail, and so must build.
    key = None if "cannot_run" in snapshots else key
    return Ending(outcome, new_engine=engine, reuse_key=key, engine_route=_to_measure(engine))


def _to_measure(engine: Engine) -> Route:
    """A run measures the version that it built with, even if others could load the engine."""
    return parse_route(engine.route).narrowed(Route(on={"toolchain": engine.toolchain.name}))


def _reusable(attempt: Attempt, key: str) -> Engine | None:
    if (engine := attempt.store.records.reusable_engine(key)) is None:
        return None
    # An engine stays wrong, so a user who sets other limits needs a new one to be judged by them.
    if engine.found_wrong_by and not same_limits(engine.spec.options, attempt.spec.options):
        attempt.note(f"Building anew, because the engine {engine.id[:8]} gave wrong outputs.")
        return None
    attempt.store.artifacts.touch([engine.sha256, *engine.files.values()])
    try:
        attempt.store.artifacts.fetch(engine.sha256, "engine")
    except CorruptArtifact as error:
        attempt.note(f"Building anew, because {error.message}")
        return None
    return engine


def _combine_caches(attempt: Attempt, theirs: Path, ours: Path) -> Path:
    """Joins two timing caches. Only TensorRT can, so that takes a runner."""
    (attempt.folder / CACHE_IN).unlink(missing_ok=True)
    shutil.copyfile(ours, attempt.folder / CACHE_IN)
    shutil.copyfile(theirs, attempt.folder / CACHE_OTHER)
    if error := attempt.run("merge").error:
        raise JobFailure(error.kind, error.message)
    return attempt.folder / CACHE_OUT


def benchmark(attempt: Attempt) -> Ending:
    spec, toolchain, gpu = attempt.spec, attempt.toolchain, attempt.offer.gpu
    attempt.expect_reference()
    engine = _lay_out_job(attempt)
    describe = bool(engine and not engine.snapshots["engine"])
    name = None
    if toolchain and gpu and toolchain.family == "rtx":
        # Runtime caches cannot be combined, so each engine and shape has one of its own.
        digest = files_for(spec, engine)[ENGINE_FILE]
        description = f"{toolchain.name} on {gpu.name}, engine file {digest[:12]}"
        shapes = spec.plan.shapes if spec.plan else spec.options.shapes
        points = [point.shapes for point in points_of(spec)]
        load = ["under load"] * bool(spec.load)
        name = CacheName.of("runtime", description, digest, gpu.driver, shapes, *points, *load)
    # An engine holds its conversion already.
    failed = None if RUNTIMES[spec.options.runtime].builds_engines else lay_out_conversion(attempt)
    report = failed or attempt.run_cached("benchmark", name, describe_engine=describe)
    files = _keep_results(attempt) | keep_converted(attempt)
    series = [] if report.error else (attempt.folder / SAMPLES).iterdir()
    samples = {path.name: path.read_bytes() for path in series}
    return attempt.ending(report, files, samples=samples, engine_snapshot=report.engine_snapshot)


def refit(attempt: Attempt) -> Ending:
    attempt.expect_reference()
    parent = _lay_out_job(attempt)
    lay_out_parent_conversion(attempt, parent)
    report = attempt.run("refit")
    files = _keep_results(attempt)
    if report.error:
        return attempt.ending(report, files)
    snapshots = (parent.snapshots if parent else {}) | (report.outcome.snapshots or {})
    spec = _refitted_spec(attempt)
    engine = _new_engine(attempt, spec, snapshots, {}, parent_id=parent and parent.id)
    outcome = attempt.outcome(report.outcome, engine=_use(engine), files=files, snapshots=None)
    return Ending(outcome, new_engine=engine)


def _refitted_spec(attempt: Attempt) -> Spec:
    """Describes the new engine as if it had been built from the model that it now computes."""
    model = attempt.spec.model
    if model and (patched := attempt.keep_folder("patched")):
        files = {name.replace("patched/", "model/", 1): digest for name, digest in patched.items()}
        model = model.model_copy(update={"files": files, "entry": "model/model.onnx"})
    files = attempt.spec.files_in("plugins/", "calibration/")
    return attempt.spec.model_copy(update={"model": model, "files": files, "engine_id": None})


def survey(attempt: Attempt) -> Ending:
    _lay_out_job(attempt)
    report = attempt.run("survey")
    return attempt.ending(report, {} if report.error else {"survey": attempt.keep(SURVEY)})


def cut(attempt: Attempt) -> Ending:
    _lay_out_job(attempt)
    report, files = attempt.run("cut"), {}
    if not report.error:
        made = attempt.keep_folder(CUT_FOLDER)
        files = {name.removeprefix(f"{CUT_FOLDER}/"): digest for name, digest in made.items()}
        files["cut"] = attempt.keep(CUT_RECORD)
    return attempt.ending(report, files)


def convert(attempt: Attempt) -> Ending:
    _lay_out_job(attempt)
    if failed := lay_out_conversion(attempt):
        return attempt.ending(failed, {})
    made = Conversion.model_validate_json((attempt.folder / CONVERSION).read_bytes())
    snapshots = {"conversion": made.snapshot()}
    return Ending(attempt.outcome(files=keep_converted(attempt), snapshots=snapshots))


HANDLERS: dict[str, Callable[[Attempt], Ending]] = {
    "check": check,
    "build": build,
    "benchmark": benchmark,
    "refit": refit,
    "survey": survey,
    "cut": cut,
    "convert": convert,
}
