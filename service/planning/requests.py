"""Turns a request into the spec of its work. Whatever can be refused here is refused here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trtq.service.exports.downloads import OUTPUT_OPTIONS
from trtq.service.planning.attachments import gather
from trtq.service.planning.inputs import InputPlanner, ReportProgress, Shaping
from trtq.service.planning.models import LocalModel, open_model
from trtq.service.planning.precision import check_precision
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.profiles import plan_shapes
from trtq.shared.model.routing import AMPERE, Route
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import Files, Kind, Model, Spec
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import (
    DECLARATIONS,
    TENSORRT_GROUPS,
    AccuracyOptions,
    Options,
    flag_of,
    negated,
)
from trtq.shared.options.conflicts import refuse_conflicts
from trtq.shared.settings import Settings
from trtq.storage.store import Store

_GPU_ONLY = (
    "include_copies", "streams", "cuda_graph", "save_engine", "timing_cache_file",
    "export_layer_info", "save_debug_tensors",
)  # fmt: skip
_NEED_A_BENCHMARK = (
    "export_times",
    "export_profile",
    "save_outputs",
    "energy",
    *AccuracyOptions.model_fields,
)


@dataclass(frozen=True)
class Request:
    """Checked, with its files stored."""

    name: str
    spec: Spec
    steps: tuple[Kind, ...]
    """The kinds of job that make up one round."""
    route: Route
    notes: tuple[str, ...] = ()


def refuse_given(options: Options, names: Sequence[str], reason: str) -> None:
    """Names them all at once, since a line from trtexec may hold many."""
    given = options.given()
    if not (refused := [name for name in dict.fromkeys(names) if name in given]):
        return
    first, *rest = flags = [
        negated(flag_of(name)) if given[name] is False else flag_of(name) for name in refused
    ]
    also = f" The same goes for {', '.join(rest)}." * bool(rest)
    theirs = [flag for name in refused if (flag := DECLARATIONS[name].trtexec) not in ("", *flags)]
    pasted = f" (in trtexec's spelling: {', '.join(theirs)})" * bool(theirs)
    raise BadInput(f"{first} {reason}.{also}", f"leave {'them' if rest else 'it'} out{pasted}")


def check_energy(options: Options) -> None:
    if not options.energy:
        refuse_given(options, ["energy_window"], "has no effect without --energy")
    elif not RUNTIMES[options.runtime].on_gpu:
        raise BadInput(
            f"--energy reads a GPU's counter, and --runtime {options.runtime} uses the CPU.",
            "leave out --energy",
        )


def refuse_output_files(options: Options) -> None:
    """For a run that decides, and so has many results."""
    if any(getattr(options, name) for name in OUTPUT_OPTIONS):
        refuse_given(options, OUTPUT_OPTIONS, "needs one result; trtq download writes a job's")


class Planner:
    """Reads and stores each file once, however many requests name it."""

    def __init__(
        self, store: Store, settings: Settings, progress: ReportProgress | None = None
    ) -> None:
        self.store, self._settings = store, settings
        self.inputs = InputPlanner(store.artifacts, progress)
        self._opened: dict[str, LocalModel] = {}
        self._models: dict[int, Model] = {}
        self._digests: dict[Path, str] = {}

    def open(self, model: PathLike) -> LocalModel:
        if (key := os.fspath(model)) not in self._opened:
            self._opened[key] = open_model(model, self._settings.max_model_size)
        return self._opened[key]

    def stored(self, local: LocalModel) -> Model:
        if id(local) not in self._models:
            self._models[id(local)] = local.store(self.store.artifacts)
        return self._models[id(local)]

    def put(self, paths: dict[str, Path]) -> Files:
        for path in paths.values():
            if path not in self._digests:
                self._digests[path] = self.store.artifacts.put(path)
        return {name: self._digests[path] for name, path in paths.items()}

    def model_request(
        self, action: str, model: PathLike, options: Options, resize: bool = False
    ) -> Request:
        """`action` is `submit`, `build` or `check`. `resize` fits --inputs to the batch size."""
        local = self.open(model)
        about = local.model
        check_energy(options)
        steps = _steps(action, about, options)
        refuse_conflicts(options, about.inputs)
        notes = check_precision(local, options)
        shaping = None
        if not about.function and action != "check":
            inputs = [_named(tensor, options) for tensor in about.inputs]
            shaping = Shaping(inputs, partial(plan_shapes, inputs), resize=resize)
        fed = self.inputs.plan(options, about, shaping, runs="benchmark" in steps)
        options, plan, notes = fed.options, fed.plan, notes + fed.notes
        calibrate = options.precision in QUANTIZED and about.precision == "fp32"
        attached = gather(options, about.inputs, plan, calibrate)
        spec = Spec(
            kind=steps[0],
            requested=options.given() | attached.renamed | fed.renamed,
            model=self.stored(local),
            plan=plan,
            files=self.put(attached.paths) | fed.files,
        )
        route = Route(
            on=options.on,
            tensorrt=RUNTIMES[options.runtime].builds_engines,
            gpu="build" in steps and any(getattr(options, name) for name in options.NEED_A_GPU),
            code=bool(about.function or options.plugin_files or options.metric),
            # Only such a GPU can build for all of them.
            least_capability=AMPERE if options.hardware_compatibility == "ampere_plus" else None,
        )
        return Request(about.name, spec, steps, route, notes)


def _named(tensor: Tensor, options: Options) -> Tensor:
    names = dict(enumerate(options.dimension_names.get(tensor.name, ())))
    shape = (
        names.get(axis) or None if extent is None else extent
        for axis, extent in enumerate(tensor.shape)
    )
    return tensor.model_copy(update={"shape": tuple(shape)})


def _steps(action: str, model: Model, options: Options) -> tuple[Kind, ...]:
    runtime = RUNTIMES[options.runtime]
    if model.function and (action == "check" or not runtime.builds_engines or options.precision):
        raise BadInput(
            "check, --runtime onnxruntime and --precision need an ONNX model.",
            "trtq submit FILE.py:FUNCTION, with the types chosen in the network's code",
        )
    if runtime.builds_engines:
        if action != "submit":
            refuse_given(options, _NEED_A_BENCHMARK, "needs a benchmark")
        return {"submit": ("build", "benchmark"), "build": ("build",), "check": ("check",)}[action]  # type: ignore[return-value]
    if action != "submit":
        raise BadInput(
            f"{runtime.title} has nothing to {action}.", f"trtq submit --runtime {runtime.name}"
        )
    if odd := [tensor for tensor in model.inputs if tensor.dtype in ("string", "unknown")]:
        inputs = ", ".join(f"input '{tensor.name}' is {tensor.dtype}" for tensor in odd)
        raise BadInput(
            f"{inputs}, and trtq feeds only numbers.",
            "export the model from its first numeric tensors",
        )
    foreign = [name for name in options.given(*TENSORRT_GROUPS) if name != "mark_outputs"]
    refuse_given(options, [*foreign, *_GPU_ONLY], f"is for TensorRT, not --runtime {runtime.name}")
    if "toolchain" in options.on or "toolchain" in options.each:
        raise BadInput(f"{runtime.title} uses no toolchain.", "leave out the toolchain")
    return ("benchmark",)
