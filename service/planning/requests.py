"""Turns a request into the spec of its work. Whatever can be refused here is refused here."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from trtq.service.planning.checks import (
    calibrates,
    check_grid,
    check_precision,
    check_values,
    refuse_given,
)
from trtq.service.planning.draft import Shaping, SpecDraft, attach_files
from trtq.service.planning.fixing import with_constants
from trtq.service.planning.metrics import check_coverage, check_requirements
from trtq.service.planning.models import LocalModel, open_model
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike, readable
from trtq.shared.model.profiles import plan_shapes
from trtq.shared.model.routing import AMPERE, WITH_FP8, Route
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import Kind, Model, Spec
from trtq.shared.model.tensors import Tensor
from trtq.shared.options import (
    TENSORRT_GROUPS,
    AccuracyOptions,
    Options,
    OutputOptions,
    ShapeOptions,
)
from trtq.shared.options.conflicts import refuse_conflicts
from trtq.shared.settings import Settings
from trtq.storage.store import Store

# NumPy is imported only for a request that names its own inputs.
if TYPE_CHECKING:
    from trtq.service.planning.datasets import DataSet

_GPU_ONLY = (
    "include_copies", "streams", "cuda_graph", "save_engine", "timing_cache_file",
    "export_layer_info", "save_debug_tensors",
)  # fmt: skip
_NEED_A_BENCHMARK = ("export_times", "export_profile", "save_outputs", "energy")


@dataclass(frozen=True)
class Request:
    """Checked, with its files stored."""

    name: str
    spec: Spec
    steps: tuple[Kind, ...]
    """The kinds of job that make up one round."""
    route: Route
    notes: tuple[str, ...] = ()

    def with_spec(self, **changes: object) -> "Request":
        """With other fields of its spec. Not for `requested`, since the spec caches its options."""
        return replace(self, spec=self.spec.model_copy(update=changes))


def refuse_output_files(options: Options) -> None:
    """For a run that decides, and so has many results."""
    refuse_given(options, OutputOptions.model_fields, "needs one result; see trtq download")


class Planner:
    """Reads and stores each file once, however many requests name it."""

    def __init__(
        self, store: Store, settings: Settings, progress: Callable[[str], None] = lambda _: None
    ) -> None:
        """`progress` tells the user how far the reading of a data set is."""
        self.store, self._progress = store, progress
        self._open = cache(partial(open_model, max_size=settings.max_model_size))
        self.put = cache(store.artifacts.put)
        self._fixed: dict[object, LocalModel] = {}
        self._data_sets: dict[object, DataSet] = {}

    def open(self, model: PathLike, fix: Mapping[str, str] | None = None) -> LocalModel:
        local, key = self._open(os.fspath(model)), (os.fspath(model), *(fix or {}).items())
        if fix and key not in self._fixed:
            self._fixed[key] = with_constants(local, fix)
        return self._fixed.get(key, local)

    def stored(self, model: PathLike, fix: Mapping[str, str]) -> Model:
        local = self.open(model, fix)
        files = {name: self.put(path) for name, path in local.paths.items()}
        return local.model.model_copy(update={"files": files})

    def data_set(
        self, options: Options, inputs: tuple[Tensor, ...] | None, runs: bool = True
    ) -> "DataSet":
        from trtq.service.planning.datasets import read_data_set

        path = Path(options.inputs or "").expanduser()
        labels = readable(options.labels, "labels file") if options.labels else None
        key = path, inputs, labels, self.store.artifacts if runs else None
        if key not in self._data_sets:
            self._data_sets[key] = read_data_set(*key, self._progress)
        return self._data_sets[key]

    def draft(
        self, options: Options, model: Model | None, shaping: Shaping | None, runs: bool = True
    ) -> SpecDraft:
        """Plans what a job runs on and is judged by: its batches, their shapes, labels and metrics.

        `shaping` is None where only TensorRT knows the inputs. A build alone `runs` nothing.
        """
        if not options.energy:
            refuse_given(options, ["energy_window"], "has no effect without --energy")
        check_grid(options, model)
        check_requirements(options, model)
        draft, labels = SpecDraft(options), None
        if options.inputs and options.raw_inputs:
            raise BadInput("--inputs and --raw-inputs were both given.", "use one of them")
        if options.inputs:
            from trtq.service.planning.batch_shapes import add_batches

            data = self.data_set(options, shaping.inputs if shaping else None, runs)
            add_batches(draft, data, shaping, self.store.artifacts, runs)
            labels = data.label_kind
        elif shaping:
            draft.plan = shaping.plan(options)
        if runs and shaping and draft.plan:
            check_values(options, shaping.inputs, draft.plan)
        if model:
            check_coverage(options, model, labels)
        draft.notes += draft.plan.notes if draft.plan else ()
        return draft

    def model_request(
        self, action: str, model: PathLike, options: Options, resize: bool = False
    ) -> Request:
        """`action` is `submit`, `build` or `check`. `resize` fits --inputs to the batch size."""
        local = self.open(model, options.fix)
        about = local.model
        steps = _steps(action, about, options)
        refuse_conflicts(options, about.inputs)
        notes = check_precision(local, options)
        shaping = None
        # A check needs no shapes. With some, it can tell which lowerings they allow.
        if not about.function and (action != "check" or options.given(ShapeOptions)):
            inputs = tuple(_named(tensor, options) for tensor in about.inputs)
            shaping = Shaping(inputs, partial(plan_shapes, inputs), resize=resize)
        draft = self.draft(options, about, shaping, runs="benchmark" in steps)
        attach_files(draft, self.put, about.inputs, calibrates(about, options))
        spec = draft.spec(steps[0], self.stored(model, options.fix))
        route = Route(
            on=options.on,
            tensorrt=RUNTIMES[options.runtime].builds_engines,
            gpu="build" in steps and any(getattr(options, name) for name in options.NEED_A_GPU),
            code=bool(about.function or options.plugin_files or options.metric),
            least_capability=_least_capability(spec),
        )
        return Request(about.name, spec, steps, route, notes + draft.notes)


def _named(tensor: Tensor, options: Options) -> Tensor:
    names = dict(enumerate(options.dimension_names.get(tensor.name, ())))
    shape = (
        names.get(axis) or None if extent is None else extent
        for axis, extent in enumerate(tensor.shape)
    )
    return tensor.model_copy(update={"shape": tuple(shape)})


def _least_capability(spec: Spec) -> str | None:
    if spec.precision == "fp8" and RUNTIMES[spec.options.runtime].on_gpu:
        return WITH_FP8
    # Only such a GPU can build for all of them.
    return AMPERE if spec.options.hardware_compatibility == "ampere_plus" else None


def _steps(action: str, model: Model, options: Options) -> tuple[Kind, ...]:
    runtime = RUNTIMES[options.runtime]
    if model.function and (
        action == "check" or not runtime.builds_engines or options.precision or options.rewrite
    ):
        raise BadInput(
            "check, --runtime onnxruntime, --precision and --rewrite need an ONNX model.",
            "trtq submit FILE.py:FUNCTION, with the types chosen in the network's code",
        )
    if runtime.builds_engines:
        if action != "submit":
            refuse_given(
                options, [*_NEED_A_BENCHMARK, *AccuracyOptions.model_fields], "needs a benchmark"
            )
            return ("build",) if action == "build" else ("check",)
        return "build", "benchmark"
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
    refuse_given(options, ["energy"], f"reads a GPU's counter, and {runtime.title} uses the CPU")
    foreign = [name for name in options.given(*TENSORRT_GROUPS) if name != "mark_outputs"]
    refuse_given(options, [*foreign, *_GPU_ONLY], f"is for TensorRT, not --runtime {runtime.name}")
    if "toolchain" in options.on or "toolchain" in options.each:
        raise BadInput(f"{runtime.title} uses no toolchain.", "leave out the toolchain")
    return ("benchmark",)
