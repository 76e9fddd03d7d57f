"""Builds an engine."""

import re
import time
from typing import Any

from trtq.runtime.library import implement
from trtq.shared.errors import JobFailure
from trtq.shared.model.compatibility import Obstacle, refuses_gpu
from trtq.shared.model.complaints import plainly
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.profiles import ShapePlan, plan_shapes
from trtq.shared.model.protocol import CACHE_OUT, ENGINE_OUT, RESULT_FILES
from trtq.shared.options import BUILD_GROUPS
from trtq.shared.options.conflicts import with_implied
from trtq.workers.runner.conversion.result import assigning_blame, model_to_run
from trtq.workers.runner.tensorrt import timing_cache
from trtq.workers.runner.tensorrt.adapter import TensorRT
from trtq.workers.runner.tensorrt.config import build_knobs, configure, read_back
from trtq.workers.runner.tensorrt.loading import load_lean_runtime
from trtq.workers.runner.tensorrt.network import (
    describe_network,
    edit_network,
    inputs_of,
    layers_of,
    network_text,
    read_input,
)
from trtq.workers.runner.tensorrt.parsing import (
    NetworkDraft,
    define_in_python,
    new_draft,
    parse_onnx,
)
from trtq.workers.runner.work import Work

_DATA_DEPENDENT = ("NON_ZERO", "NMS")
_CANNOT_RUN = re.compile(
    r"Profile k(?P<end>MIN|MAX) values are not self-consistent\. (?P<why>.*)", re.S
)


def build(work: Work) -> None:
    assert work.spec.model
    adapter = TensorRT(work)
    draft = new_draft(adapter)
    path = model_to_run(work)
    with work.phase("Parsing"):
        if work.spec.model.function:
            define_in_python(adapter, draft, path, work.spec.model.function)
        else:
            with assigning_blame(work, lambda own: parse_onnx(adapter, new_draft(adapter), own)):
                parse_onnx(adapter, draft, path)
        edit_network(adapter, draft.network)
        plan = _plan(work, draft.network)
        configure(adapter, draft, plan)
        _describe(adapter, draft, plan)
    brought = [work.folder / name for name in work.spec.files_in("caches/")]
    caching = work.task.use_cache or work.options.timing_cache_file
    cache = timing_cache.attach(adapter, draft.config, brought) if caching else None
    no_lean_runtime = load_lean_runtime(adapter.trt) if work.options.version_compatible else None
    with work.phase("Building"):
        draft.config.progress_monitor = monitor = _monitor(adapter.trt, work)
        adapter.errors.clear()
        started = time.monotonic()
        serialized = draft.builder.build_serialized_network(draft.network, draft.config)
        work.build_seconds = round(time.monotonic() - started, 3)
        del monitor
        if serialized is None:
            raise _build_failure(adapter, draft.network, no_lean_runtime)
        _check_the_ends(adapter)
    with work.phase("Saving the engine"):
        (work.folder / ENGINE_OUT).write_bytes(serialized)
        if cache is not None:
            (work.folder / CACHE_OUT).write_bytes(draft.config.get_timing_cache().serialize())
    if work.task.describe_engine:
        from trtq.workers.runner.tensorrt.engines import describe_built

        describe_built(adapter, serialized)


def _check_the_ends(adapter: TensorRT) -> None:
    """TensorRT builds an engine that cannot run at an end of its range, and only warns."""
    for found in filter(None, map(_CANNOT_RUN.match, adapter.warnings)):
        end = "largest" if found["end"] == "MAX" else "smallest"
        problem = f"engine cannot run its {end} shapes: {plainly(found['why'])}"
        if adapter.work.options.verify_range is not False:
            raise JobFailure(
                "range_cannot_run",
                f"the {problem}",
                "export the model with that dimension dynamic, or narrow the range; if those shapes "
                "never occur together, add --no-verify-range",
            )
        adapter.work.note(f"The {problem}")
        adapter.work.snapshot("cannot_run", {"end": end})


def _monitor(trt: Any, work: Work) -> Any:
    def begin(phase: str, parent: str | None, steps: int) -> None:
        work.begin(phase, steps)

    def step(phase: str, index: int) -> bool:
        work.step(phase, index)
        # Anything but True cancels the build. Cancelling is the worker's job: it kills the
        # runner, which also works in the long stretches that report no step.
        return True

    monitor = trt.IProgressMonitor
    return implement(monitor, phase_start=begin, step_complete=step, phase_finish=work.end)


def _plan(work: Work, network: Any) -> ShapePlan:
    """The client's plan, unless TensorRT sees inputs that the client could not."""
    assert work.spec.model
    inputs = [read_input(tensor) for tensor in inputs_of(network)]
    expected = {tensor.name: tensor.holds_shape for tensor in work.spec.model.inputs}
    plan = work.spec.plan
    if plan is None or expected != {tensor.name: tensor.holds_shape for tensor in inputs}:
        plan = plan_shapes(inputs, work.options)
        for note in plan.notes:
            work.note(note)
    return plan


def _describe(adapter: TensorRT, draft: NetworkDraft, plan: ShapePlan) -> None:
    work, knobs = adapter.work, build_knobs(draft.config)
    ends = "min", "opt", "max"
    builder = {
        "requested": work.options.given(*BUILD_GROUPS),
        "read_back": read_back(adapter, draft.config),
        **({"build_knobs": list(knobs.values())} if knobs else {}),
        "profiles": [
            {name: dict(zip(ends, bounds, strict=True)) for name, bounds in profile.items()}
            for profile in plan.profiles
        ],
    }
    work.snapshot("builder", builder)
    work.snapshot("network", describe_network(adapter, draft.network))
    (work.folder / RESULT_FILES["network"]).write_text(network_text(draft.network), "utf-8")


def _build_failure(adapter: TensorRT, network: Any, no_lean_runtime: Obstacle | None) -> JobFailure:
    toolchain, spec, gpu = adapter.toolchain, adapter.work.spec, adapter.work.task.gpu
    if no_lean_runtime and any("nvinfer_lean" in error for error in adapter.errors):
        return adapter.failure("build_failed", *no_lean_runtime)
    odd = [layer for layer in layers_of(network) if layer.type.name in _DATA_DEPENDENT]
    if odd and adapter.toolchain.family == "rtx":
        return adapter.failure(
            "build_failed",
            f"the size of node '{odd[0].name}' ({odd[0].type.name}) depends on the data, which "
            "TensorRT-RTX cannot build",
            "use TensorRT 10 or 11, or cut the model before that node",
        )
    options = with_implied(spec.options)
    refittable = options.refittable or options.refit_identical or options.refit_individual
    if refittable and (why := refuses_gpu(toolchain, gpu, refit=True)):
        return adapter.failure("build_failed", f"the build failed, as {why.cause}", why.hint)
    if spec.precision in QUANTIZED and toolchain.family == "rtx" and toolchain.order < (1, 7):
        name = spec.precision.upper()
        hint = "TensorRT-RTX 1.7 or later: earlier ones build no 8-bit convolution, and 1.4 needs a GPU"
        return adapter.failure("build_failed", f"the {name} build failed", hint)
    if adapter.work.task.lower:
        message = f"the build failed, also after trtq's {adapter.work.graph_change}"
        return adapter.failure("build_failed", message, "trtq logs has the first failure")
    if spec.graph_change:
        hint = (
            "build without --rewrite: if that works, the model is not at fault"
            if spec.rewrites
            else "build without --precision: if that works, the model is not at fault, and "
            "--keep-fp32 leaves a node as it is"
        )
        message = f"the build of trtq's {spec.graph_change} failed"
        return adapter.failure("build_failed", message, hint)
    return adapter.failure("build_failed", "the build failed", "trtq logs; --verbose logs more")
