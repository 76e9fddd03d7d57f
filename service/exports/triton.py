"""Describes stored engines as a model for Triton. It only reads the store, and writes no file."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from trtq.service.targets import meant_by, refuse_wrong, stored_engines
from trtq.shared import VERSION
from trtq.shared.errors import BadInput
from trtq.shared.formats.triton import (
    EngineTensor,
    PlanManifest,
    TritonConfig,
    TritonModel,
    configure,
)
from trtq.shared.model.load import LoadTest
from trtq.shared.model.profiles import Profile
from trtq.shared.model.results import Engine, Job
from trtq.shared.options import BUILD_GROUPS
from trtq.shared.text import quoted
from trtq.shared.values import Json
from trtq.storage.store import Store

MODEL_NAME = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"
"""It is a folder's name and a part of Triton's URLs."""
_ONE_AT_A_TIME = "export one at a time, as NAME:GPU or by its id, each with its own --model-name"


def describe_for_triton(
    store: Store, id: str, model_name: str | None, batching: bool | None
) -> TritonModel:
    if model_name is not None and not re.fullmatch(MODEL_NAME, model_name):
        raise BadInput(
            f"'{model_name:.120}' cannot name a model.", "letters, digits, '.', '-' and '_'"
        )
    engines, move = stored_engines(store, id), store.names.find(id)
    run, jobs, chosen = meant_by(store, id)
    for engine in engines:
        refuse_wrong(engine)
        if not engine.has_weights:
            raise BadInput(
                f"the engine {engine.id[:8]} was stripped of its weights, and Triton cannot refit it.",
                f"trtq refit {engine.id[:8]} MODEL, and export the result",
            )
    (config, about_config), *others = (
        configure(_tensors(engine), _profiles(engine), batching) for engine in engines
    )
    if any(other != config for other, _ in others):
        raise BadInput("the engines differ in their inputs, outputs or profiles.", _ONE_AT_A_TIME)
    if len(versions := {engine.toolchain.name for engine in engines}) > 1:
        raise BadInput(
            f"one Triton has one TensorRT, and the engines need {quoted(sorted(versions))}.",
            "build them with --on toolchain=VERSION, or " + _ONE_AT_A_TIME,
        )
    files = _files_by_capability(engines) if others else {}
    plans, notes = [], [chosen] if chosen else []
    tested = [
        job for job in (*jobs, *store.records.jobs_on(engines[0].id)) if job.load and job.load.best
    ]
    if tested and (load := tested[0].load) and not others:
        config = config.with_settings(load)
        notes += _about_settings(tested[0].run_id, load, config)
    for engine in engines:
        file = files.get(engine.compute_capability or "", "model.plan")
        plans.append(plan := plan_manifest(engine, file, store.records.jobs_on(engine.id)))
        notes += _cautions(engine, plan)
    name = model_name or (move.name if move else _name_from_file(engines[0]))
    return TritonModel(
        name=name,
        source=f"{move.name}@{move.version}" if move else store.records.find(id).id,
        commit=run.commit,
        trtq_version=VERSION,
        config=config,
        config_text=config.text(name, files),
        plans=tuple(plans),
        notes=tuple(dict.fromkeys(notes + about_config)),
    )


def _about_settings(run_id: str, load: LoadTest, config: TritonConfig) -> Iterator[str]:
    yield f"The batcher's settings are those that run {run_id[:8]} found for {load.limit}."
    if max(config.max_batch_size, 1) < load.max_batch:
        yield f"That run had batches of {load.max_batch}, so Triton will answer fewer requests."
    if load.pads:
        yield "Triton joins only requests of one length, so its clients must pad them."


def _name_from_file(engine: Engine) -> str:
    stem = PurePath(engine.spec.model.name).stem if engine.spec.model else ""
    return re.sub("[^A-Za-z0-9_.-]+", "_", stem).strip("._-")[:100] or "model"


def _files_by_capability(engines: Sequence[Engine]) -> dict[str, str]:
    capabilities = {engine.compute_capability for engine in engines if engine.compute_capability}
    if len(capabilities) < len(engines):
        found = ", ".join(f"{each.gpu} {each.compute_capability or 'unknown'}" for each in engines)
        raise BadInput(
            f"Triton picks a plan by compute capability, so each needs its own: {found}.",
            _ONE_AT_A_TIME,
        )
    return {each: f"model-sm{each.replace('.', '')}.plan" for each in capabilities}


def _stored_profiles(engine: Engine) -> tuple[Json, ...]:
    return tuple((engine.snapshots.get("builder") or {}).get("profiles", ()))


def _profiles(engine: Engine) -> list[Profile]:
    return [
        {name: (tuple(at["min"]), tuple(at["opt"]), tuple(at["max"])) for name, at in each.items()}
        for each in _stored_profiles(engine)
    ]


def _tensors(engine: Engine) -> list[EngineTensor]:
    """The inputs come first. What the loaded engine reported goes before what was parsed."""
    network, model = engine.snapshots.get("network") or {}, engine.spec.model
    parsed = {
        tensor["name"]: tensor | {"mode": mode}
        for mode, key in (("INPUT", "inputs"), ("OUTPUT", "outputs"))
        for tensor in network.get(key, ())
    }
    loaded = {t["name"]: t for t in (engine.snapshots.get("engine") or {}).get("tensors", ())}
    declared = {t.name: t.shape for t in (*model.inputs, *model.outputs)} if model else {}
    if not (parsed or loaded):
        raise BadInput(
            f"the inputs and outputs of the engine {engine.id[:8]} were not recorded.",
            f"trtq bench {engine.id[:8]} records them",
        )
    tensors, options = [], engine.spec.options
    for name in loaded or parsed:
        before = parsed.get(name, {})
        facts = before | loaded.get(name, {})
        formats = [facts["format"]] if "format" in facts else facts["formats"]
        # A tensor whose format nobody set lists them all, and is linear.
        listed = options.input_formats if facts["mode"] == "INPUT" else options.output_formats
        if (listed or name in options.tensor_formats) and "LINEAR" in formats and len(formats) > 1:
            raise BadInput(
                f"TensorRT was free to choose the format of '{name}', and its choice is unknown.",
                f"trtq bench {engine.id[:8]} records it",
            )
        axes = (*before.get("dimension_names", ())[:1], *declared.get(name, ())[:1])
        tensors.append(
            EngineTensor(
                name=name,
                dtype=facts["dtype"],
                shape=tuple(facts["shape"]),
                is_input=facts["mode"] == "INPUT",
                is_shape_tensor=facts.get("is_shape_tensor", False),
                format="LINEAR" if "LINEAR" in formats else formats[0],
                dynamic_first_axis=(before or facts)["shape"][:1] == [-1],
                first_axis_names=frozenset(axis for axis in axes if isinstance(axis, str)),
            )
        )
    return sorted(tensors, key=lambda tensor: not tensor.is_input)


def plan_manifest(engine: Engine, file: str, jobs: Sequence[Job]) -> PlanManifest:
    """`jobs` are all that ran the engine, the newest first."""
    checks = [(job.accuracy, job.id) for job in jobs if job.accuracy]
    checks.sort(key=lambda check: not check[0].passed)
    accuracy, accuracy_job_id = checks[0] if checks else (None, None)
    timings = [(job.benchmark, job.id) for job in jobs if job.benchmark]
    timings.sort(key=lambda timing: bool(timing[0].disturbed))
    benchmark, benchmark_job_id = timings[0] if timings else (None, None)
    spec = engine.spec
    return PlanManifest(
        file=file,
        sha256=engine.sha256,
        bytes=engine.bytes,
        engine_id=engine.id,
        toolchain=engine.toolchain.name,
        tensorrt_version=engine.toolchain.version,
        gpu=engine.gpu,
        compute_capability=engine.compute_capability,
        precision=spec.precision,
        model=spec.model.name if spec.model else None,
        model_files=spec.model.files if spec.model else {},
        options=spec.options.given(*BUILD_GROUPS),
        profiles=_stored_profiles(engine),
        verified=accuracy.passed if accuracy else None,
        accuracy=accuracy,
        accuracy_job_id=accuracy_job_id,
        benchmark=benchmark.model_dump(mode="json", exclude={"layers"}) if benchmark else None,
        benchmark_job_id=benchmark_job_id,
    )


def _cautions(engine: Engine, plan: PlanManifest) -> Iterator[str]:
    options, short = engine.spec.options, engine.id[:8]
    if plan.accuracy is None:
        yield f"The engine {short} was not verified. On a GPU, trtq bench {short} does that."
    elif not plan.verified:
        yield f"The engine {short} was not verified: {plan.accuracy.reason}"
    if engine.toolchain.family == "rtx":
        yield (
            "This is a TensorRT-RTX engine, which will not load in Triton's stock TensorRT backend. "
            "For that, build with the TensorRT version of your Triton."
        )
    elif options.holds_host_code:
        yield "It holds host code: start Triton with --backend-config=tensorrt,version-compatible=true"
    if names := [PurePath(each).name for each in options.plugins]:
        yield (
            f"It needs the plugins {quoted(names)}: start Triton with "
            "--backend-config=tensorrt,plugins=PATH"
        )
    if names := [
        PurePath(p).name for p in options.dynamic_plugins if p not in options.serialize_plugins
    ]:
        yield (
            f"Triton never registers a library such as {quoted(names)}, so it cannot load this "
            "engine. Build it with --serialize-plugins."
        )
    if options.runtime_platform == "windows_amd64":
        yield "It was built for Windows."
    if not engine.snapshots.get("builder"):
        yield "It comes from an engine file, whose profiles are unknown. Triton will use the first."
