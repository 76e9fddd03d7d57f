"""What each kind of job gives its runner, and what it keeps of the result."""

import shutil
from collections.abc import Callable
from pathlib import Path

from trtq.shared.errors import CorruptArtifact, JobFailure
from trtq.shared.model.protocol import (
    CACHE_IN,
    CACHE_OTHER,
    CACHE_OUT,
    ENGINE_OUT,
    RESULT_FILES,
    SAMPLES,
    Report,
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
from trtq.workers import model_jobs
from trtq.workers.attempt import Attempt
from trtq.workers.conversions import keep_converted, lay_out_conversion, lay_out_parent_conversion
from trtq.workers.scratch import take_in


def files_for(spec: Spec, engine: Engine | None) -> Files:
    """What the job's own runner reads. A TensorRT benchmark needs the engine, not the model."""
    engine_only = spec.kind == "benchmark" and RUNTIMES[spec.options.runtime].builds_engines
    files = spec.files | (spec.model.files if spec.model and not engine_only else {})
    if spec.kind == "build":
        files = {name: digest for name, digest in files.items() if name != BATCHES_FILE}
    return files | ({ENGINE_FILE: engine.sha256} if engine else {})


def _use(engine: Engine, reused: bool) -> EngineUse:
    fields = {name: getattr(engine, name) for name in EngineUse.model_fields}
    return EngineUse(**fields | {"reused": reused})


def _kept_files(attempt: Attempt) -> Files:
    present = {
        role: name for role, name in RESULT_FILES.items() if (attempt.folder / name).exists()
    }
    return {role: attempt.keep(name) for role, name in present.items()}


def _new_engine(
    attempt: Attempt, spec: Spec, snapshots: Json, files: Files, **more: object
) -> Engine:
    assert attempt.toolchain
    gpu = attempt.offer.gpu
    return Engine.model_validate(
        {
            "id": new_id(),
            "bytes": (attempt.folder / ENGINE_OUT).stat().st_size,
            "sha256": attempt.keep(ENGINE_OUT),
            "has_weights": not spec.options.strip_weights,
            "toolchain": attempt.toolchain,
            "gpu": gpu and gpu.name,
            "compute_capability": gpu and gpu.compute_capability,
            "job_id": attempt.job_id,
            "spec": spec,
            "route": spec.engine_route(attempt.toolchain, gpu).key,
            "snapshots": {"version": SNAPSHOT_VERSION, "engine": None} | snapshots,
            "files": files,
            **more,
        }
    )


def _given_engine(attempt: Attempt) -> Engine | None:
    if (engine_id := attempt.engine_id) is None:
        return None
    return attempt.heartbeat.patiently(lambda: attempt.store.records.engine(engine_id))


def check(attempt: Attempt) -> Ending:
    attempt.lay_out(files_for(attempt.spec, None))
    report = lay_out_conversion(attempt) or attempt.run("check")
    return Ending(attempt.outcome(report.outcome, files=keep_converted(attempt)), report.error)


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
        outcome = attempt.outcome(engine=_use(engine, True), files=files)
        return Ending(outcome, engine_route=_to_measure(engine))
    attempt.lay_out(files_for(spec, None))
    unconverted = lay_out_conversion(attempt)
    report = unconverted or attempt.run_cached(
        "build",
        # TensorRT-RTX times no tactics: it takes a timing cache and leaves it empty.
        None if toolchain.family == "rtx" else CacheName.timing(toolchain, gpu),
        _combiner(attempt),
        # Timings from another kind of GPU, or edited ones, must not reach everyone's builds.
        publish=not (options.ignore_cache_mismatch or options.editable_timing_cache),
        describe_engine=bool(gpu) and not spec.benchmark_follows,
    )
    files = _kept_files(attempt)
    if report.error:
        # A bug report needs the graph that TensorRT failed on.
        files |= keep_converted(attempt)
        return Ending(attempt.outcome(report.outcome, files=files), report.error)
    engine = _built_engine(attempt, report, files)
    if options.timing_cache_file:
        files = files | {"timing-cache": attempt.keep(CACHE_OUT)}
    outcome = attempt.outcome(
        report.outcome, engine=_use(engine, False), files=files, snapshots=None
    )
    return Ending(outcome, new_engine=engine, reuse_key=key, engine_route=_to_measure(engine))


def _to_measure(engine: Engine) -> Route:
    """A run measures the version that it built with, even if others could load the engine."""
    return parse_route(engine.route).narrowed(Route(on={"toolchain": engine.toolchain.name}))


def _built_engine(attempt: Attempt, report: Report, files: Files) -> Engine:
    converted = keep_converted(attempt)
    snapshots, seconds = report.outcome.snapshots or {}, report.facts.build_seconds
    return _new_engine(attempt, attempt.spec, snapshots, files | converted, build_seconds=seconds)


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


def _combiner(attempt: Attempt) -> Callable[[Path, Path], Path]:
    """Only TensorRT can join two timing caches, so that takes a runner."""

    def combine(theirs: Path, ours: Path) -> Path:
        folder = attempt.folder
        (folder / CACHE_IN).unlink(missing_ok=True)
        shutil.copyfile(ours, folder / CACHE_IN)
        shutil.copyfile(theirs, folder / CACHE_OTHER)
        if error := attempt.run("merge").error:
            raise JobFailure(error.kind, error.message)
        return folder / CACHE_OUT

    return combine


def benchmark(attempt: Attempt) -> Ending:
    spec, toolchain, gpu = attempt.spec, attempt.toolchain, attempt.offer.gpu
    attempt.expect_reference()
    engine = _given_engine(attempt)
    attempt.lay_out(files := files_for(spec, engine))
    describe = bool(engine and not engine.snapshots["engine"])
    name = None
    if toolchain and gpu and toolchain.family == "rtx":
        # Runtime caches cannot be combined, so each engine and shape has one of its own.
        name = CacheName.of(
            "runtime",
            f"{toolchain.name} on {gpu.name}, engine file {files[ENGINE_FILE][:12]}",
            files[ENGINE_FILE],
            gpu.driver,
            spec.plan.shapes if spec.plan else spec.options.shapes,
        )
    # An engine holds its conversion already.
    failed = None if RUNTIMES[spec.options.runtime].builds_engines else lay_out_conversion(attempt)
    report = failed or attempt.run_cached("benchmark", name, describe_engine=describe)
    kept = _kept_files(attempt) | keep_converted(attempt)
    series = [] if report.error else (attempt.folder / SAMPLES).iterdir()
    return Ending(
        attempt.outcome(report.outcome, files=kept),
        report.error,
        samples={path.name: path.read_bytes() for path in series},
        engine_snapshot=report.facts.engine,
    )


def refit(attempt: Attempt) -> Ending:
    attempt.expect_reference()
    parent = _given_engine(attempt)
    attempt.lay_out(files_for(attempt.spec, parent))
    lay_out_parent_conversion(attempt, parent)
    report = attempt.run("refit")
    files = _kept_files(attempt)
    if report.error:
        return Ending(attempt.outcome(report.outcome, files=files), report.error)
    snapshots = (parent.snapshots if parent else {}) | (report.outcome.snapshots or {})
    spec = attempt.heartbeat.patiently(lambda: _refitted_spec(attempt))
    converted = keep_converted(attempt)
    engine = _new_engine(attempt, spec, snapshots, converted, parent_id=parent and parent.id)
    outcome = attempt.outcome(
        report.outcome, engine=_use(engine, False), files=files, snapshots=None
    )
    return Ending(outcome, new_engine=engine)


def _refitted_spec(attempt: Attempt) -> Spec:
    """Describes the new engine as if it had been built from the model that it now computes."""
    model = attempt.spec.model
    if model and (patched := take_in(attempt.store.artifacts, attempt.folder, "patched")):
        files = {name.replace("patched/", "model/", 1): digest for name, digest in patched.items()}
        model = model.model_copy(update={"files": files, "entry": "model/model.onnx"})
    files = attempt.spec.files_in("plugins/", "calibration/")
    return attempt.spec.model_copy(update={"model": model, "files": files, "engine_id": None})


HANDLERS: dict[str, Callable[[Attempt], Ending]] = {
    "check": check,
    "build": build,
    "benchmark": benchmark,
    "refit": refit,
    "survey": model_jobs.survey,
    "cut": model_jobs.cut,
    "convert": model_jobs.convert,
}
