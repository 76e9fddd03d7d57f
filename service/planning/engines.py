"""Requests that start from an engine: benchmarking it, and refitting it."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from trtq.service.planning.checks import refuse_given
from trtq.service.planning.draft import Shaping, attach_files
from trtq.service.planning.requests import Planner, Request
from trtq.service.targets import meant_by, stored_engines
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, readable
from trtq.shared.formats.grammar import format_shape
from trtq.shared.formats.onnx.analysis import first_difference
from trtq.shared.formats.onnx.outline import Outline, read_outline
from trtq.shared.model.names import NameQuery, is_id
from trtq.shared.model.profiles import ShapePlan, plan_for_engine, plan_shapes
from trtq.shared.model.results import Engine
from trtq.shared.model.routing import Route
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import ENGINE_FILE, Kind, Model
from trtq.shared.options import BUILD_GROUPS, TENSORRT_GROUPS, Options, declared
from trtq.shared.text import counted, printable, quoted
from trtq.storage.leases import parse_route
from trtq.storage.store import Store

_AT_RUN_TIME = ("plugins", "dynamic_plugins")
_NOT_FOR_A_REFIT = ("at", "rounds", "each", "export_times", "export_profile", "energy")


def _engines_or_file(store: Store, given: PathLike) -> list[Engine] | list[Path]:
    text = os.fspath(given)
    on_disk = os.path.isfile(text)  # noqa: PTH113
    named = store.names.find(text) if isinstance(given, str) else None
    if named and on_disk:
        raise BadInput(
            f"'{text}' is both a file and an engine's name.",
            f"./{text}, or {named.name}@{named.version}",
        )
    may_be_a_name = isinstance(given, str) and NameQuery.parse(text) and "." not in text
    if named or ((is_id(text) or may_be_a_name) and not on_disk):
        return stored_engines(store, text)
    path = readable(given, "engine")
    with path.open("rb") as file:
        head = file.read(4)
    if len(head) < 4 or head[0] == 8 or head in (b"vers", b"PK\x03\x04"):
        raise BadInput(
            f"'{path}' is not a TensorRT engine.", "for an ONNX model, trtq submit MODEL"
        )
    return [path]


def engine_requests(
    planner: Planner, kind: str, given: PathLike, model: PathLike | None, options: Options
) -> dict[str, Request]:
    """One request, or where there is an engine for each kind of GPU, one for each by its name."""
    engines = _engines_or_file(planner.store, given)
    plan = bench_request if kind == "bench" else refit_request
    query = NameQuery.parse(given) if isinstance(given, str) else None
    if len(engines) == 1 and not (query and query.gpu and isinstance(engines[0], Engine)):
        return {"": plan(planner, engines[0], model, options)}
    if "gpu" in options.on:
        raise BadInput(
            f"--on gpu cannot choose among the engines of '{given}'.",
            f"leave out --on gpu, and give NAME:{options.on['gpu']} or that engine's id",
        )
    requests = {}
    for engine in engines:
        assert isinstance(engine, Engine)
        request = plan(planner, engine, model, options)
        # A TensorRT-RTX engine loads on other GPUs too, and is to stay the one for its own.
        route = request.route.narrowed(Route(gpu_name=engine.gpu))
        requests[engine.gpu or ""] = replace(request, route=route)
    return requests


def measuring_requests(
    given: PathLike | None, onnx: PathLike | None, planner: Planner, options: Options
) -> dict[str, Request]:
    """Measures what `bench` takes, or a run of a runtime that has no engines, or else a model."""
    if given is None and onnx is not None:
        return {"": planner.model_request("submit", onnx, options)}
    if given is None or onnx is not None:
        raise BadInput("give either an engine or a model.", "an id, a name, or MODEL.onnx")
    store, text = planner.store, os.fspath(given)
    jobs = meant_by(store, text).jobs if is_id(text) and not Path(text).is_file() else ()
    if not jobs or RUNTIMES[jobs[0].runtime].builds_engines:
        return engine_requests(planner, "bench", given, None, options)
    if len({job.cell for job in jobs}) > 1:
        raise BadInput(f"{text} measured several variants.", f"name a job: trtq jobs --run {text}")
    refuse_given(options, dict(declared(*BUILD_GROUPS)), "cannot change what was run")
    ran = store.records.spec(jobs[0].id)
    model, plan = ran.model, ran.plan
    assert model and plan
    options = options.replace(runtime=ran.options.runtime, **ran.options.given(*BUILD_GROUPS))
    within = partial(plan_for_engine, model.inputs, plan.profiles, formulas=plan.formulas)
    draft = planner.draft(options, model, Shaping(model.inputs, within, plan))
    draft.files |= ran.files_in("calibration/")
    attach_files(draft, planner.put, model.inputs, calibrate=False)
    store.artifacts.touch((draft.files | model.files).values())
    route = Route(on=options.on, tensorrt=False, code=bool(options.metric))
    return {
        "": Request(model.name, draft.spec("benchmark", model), ("benchmark",), route, draft.notes)
    }


def _request(
    planner: Planner,
    kind: Kind,
    engine: Engine | Path,
    model: Model | None,
    options: Options,
    weights: Path | None = None,
    notes: tuple[str, ...] = (),
) -> Request:
    stored = engine if isinstance(engine, Engine) else None
    fixed = [n for n, _ in declared(*(BUILD_GROUPS if stored else TENSORRT_GROUPS))]
    refuse_given(
        options, [n for n in fixed if n not in _AT_RUN_TIME], "cannot change a built engine"
    )
    refuse_given(options, ["runtime", "timing_cache_file"], "does not apply to a built engine")
    if not stored and options.verify_range:
        raise BadInput(
            "--verify-range needs the profiles that the engine was built with, and trtq did not "
            "build this file.",
            "trtq bench FILE --model MODEL --shapes …, once for each shape",
        )
    shaping = None
    if model and not model.function:
        if built := stored and stored.spec.plan:
            within = partial(plan_for_engine, model.inputs, built.profiles, formulas=built.formulas)
            shaping = Shaping(model.inputs, within, built)
        else:
            # An engine file's ranges are unknown here, so only those that the options give count.
            shaping = Shaping(model.inputs, partial(plan_shapes, model.inputs), ShapePlan())
    draft = planner.draft(options, model, shaping)
    attach_files(draft, planner.put, model.inputs if model else (), calibrate=False)
    if weights:
        draft.files["weights/arrays"] = planner.put(weights)
    route = Route(on=options.on, gpu=True, code=bool(options.plugin_files or options.metric))
    if isinstance(engine, Path):
        draft.files[ENGINE_FILE] = planner.put(engine)
        name, spec = printable(engine.name), draft.spec(kind, model)
    else:
        name = model.name if model else f"engine {engine.id[:8]}"
        spec, route = draft.spec(kind, model, engine), where_it_loads(engine, route)
        files = spec.files | (model.files if model else {})
        planner.store.artifacts.touch([engine.sha256, *files.values()])
    return Request(name, spec, (kind,), route, notes + draft.notes)


def where_it_loads(engine: Engine, route: Route) -> Route:
    loads, wanted = parse_route(engine.route), route.on.get("toolchain")
    if wanted and loads.oldest_toolchain:
        return loads.narrowed(route)
    if wanted and not engine.toolchain.matches(wanted):
        raise BadInput(
            f"the engine was built with {engine.toolchain.name}, and no other version loads it.",
            "submit its model on that toolchain instead",
        )
    return route.narrowed(loads)


def bench_request(
    planner: Planner, engine: Engine | Path, model: PathLike | None, options: Options
) -> Request:
    if isinstance(engine, Path):
        reference = planner.stored(model, options.fix) if model else None
        return _request(planner, "benchmark", engine, reference, options)
    if model:
        raise BadInput("a stored engine is verified against its own model.", "leave out --model")
    if not engine.has_weights:
        raise BadInput(
            f"the engine {engine.id[:8]} was stripped of its weights, so its times would mean nothing.",
            f"trtq refit {engine.id[:8]} MODEL, and benchmark the result",
        )
    return _request(planner, "benchmark", engine, engine.spec.model, options)


def refit_request(
    planner: Planner, engine: Engine | Path, source: PathLike | None, options: Options
) -> Request:
    assert source is not None
    refuse_given(options, _NOT_FOR_A_REFIT, "is not for a refit")
    if not options.verify:
        raise BadInput("TensorRT reports success for wrong refits.", "leave out --no-verify")
    own_model, graph = engine.spec.model if isinstance(engine, Engine) else None, None
    by_name = Path(source).suffix.lower() in (".npz", ".safetensors")
    weights = readable(source, "weights file") if by_name else None
    fix = (engine.spec.options if isinstance(engine, Engine) else options).fix
    model = own_model if weights else planner.stored(source, fix)
    if isinstance(engine, Engine):
        built = engine.spec.options
        other_model = own_model and model and own_model.digest != model.digest
        identical = built.refit_identical or built.strip_weights
        if not built.takes_other_weights and (weights or other_model or not identical):
            why = "refit-identical, and takes only its own model" if identical else "not refittable"
            raise BadInput(f"the engine {engine.id[:8]} is {why}.", "build it with --refittable")
        refuse_second_refit(planner.store, engine)
    if own_model and not own_model.function:
        file = planner.store.artifacts.fetch(own_model.files[own_model.entry], "engine's model")
        graph = read_outline(file, own_model.name)
    if weights:
        notes = _check_named_weights(engine, graph, weights)
    else:
        notes = _check_graph(graph, planner.open(source, fix).outline, source)
    return _request(planner, "refit", engine, model, options, weights, notes)


def refuse_second_refit(store: Store, engine: Engine) -> None:
    """Before 10.14 and its flag INCLUDE_REFIT, a stripped engine is a plain one after its refit."""
    parent = engine.parent_id
    refits_once = engine.toolchain.family == "10" and engine.toolchain.order < (10, 14)
    if parent and refits_once and not store.records.engine(parent).has_weights:
        raise BadInput(
            f"the engine {engine.id[:8]} is a refit of a stripped engine, which TensorRT leaves "
            f"refittable only from 10.14 on, and it was made with {engine.toolchain.name}.",
            f"trtq refit {parent[:8]} MODEL, which is that stripped engine",
        )


def _check_graph(own: Outline | None, new: Outline | None, source: PathLike) -> tuple[str, ...]:
    """Returns notes. `own` is the graph that the engine was built from, where that is known."""
    if new is None:
        raise BadInput("a refit takes ONNX, .npz or .safetensors.", "export the weights as such")
    if own is None:
        return ("The engine's own graph is unknown, so only verification can tell a mismatch.",)
    if difference := first_difference(own, new):
        raise BadInput(
            f"'{source}' is not the graph that the engine was built from: {difference}.",
            "trtq submit builds a new engine",
        )
    return ()


def _check_named_weights(engine: Engine | Path, own: Outline | None, path: Path) -> tuple[str, ...]:
    """As `_check_graph`, for a file of arrays."""
    from trtq.shared.formats.arrays import read_arrays

    weights = read_arrays(path)
    if own is None or isinstance(engine, Path):
        return ()
    learned = [name for name, w in own.weights.items() if "float" in w.dtype and w.shape]
    for name, values in weights.items():
        if (weight := own.weights.get(name)) is None:
            raise BadInput(f"the model has no weights '{name}'.", f"names among {quoted(learned)}")
        if values.shape != weight.shape:
            raise BadInput(
                f"'{name}' is {format_shape(values.shape)} in '{path}', and "
                f"{format_shape(weight.shape)} in the model.",
                "save it in the model's shape",
            )
    if not (missing := [name for name in learned if name not in weights]):
        return ()
    if not engine.has_weights or not weights:
        raise BadInput(f"these weights are missing: {quoted(missing)}.", "add them to the file")
    some = f"{counted(len(missing), 'weight')} ({quoted(missing, 5)})"
    return (f"Missing from the file, and left as they were: {some}.",)
