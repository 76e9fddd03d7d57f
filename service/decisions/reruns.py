"""Makes a request of a stored job, for the searches that run its model many times over."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from trtq.service.planning.placement import DEFAULT_PRIORITY, FleetView, Place
from trtq.service.planning.requests import Request
from trtq.shared.errors import BadInput
from trtq.shared.model.measurements import Accuracy
from trtq.shared.model.results import Job
from trtq.shared.model.routing import Route
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import BATCHES_FILE, ENGINE_FILE, INPUTS_FILE, Kind, Spec
from trtq.shared.options import BUILD_GROUPS, AccuracyOptions, OutputOptions, declared
from trtq.storage.artifacts import Artifacts
from trtq.storage.queue import NewJob
from trtq.storage.store import Store

_VERIFY_ONLY = {"verify": True, "iterations": 1, "warmup_ms": 0, "layer_times": False}
_OF_ONE_RUN = ("each", "rounds", "on", *dict(declared(OutputOptions)))
_FEWEST_LAUNCHES = 12
_MOST_LAUNCHES = 100_000
MOST_MARKS = 64
"""Each marked tensor takes memory and breaks a fusion, so a large model is searched in passes."""
_WIDEST = 3
"""Beyond this, guesses that run side by side cost more builds than they save time."""


def rebuildable_spec(store: Store, job: Job, command: str) -> Spec:
    """The job's spec, with what its engine was built from if it only ran a stored one.

    It keeps gc from the job's files until the plan does, and refuses a model that gc has freed.
    """
    spec = store.records.spec(job.id)
    if spec.engine_id:
        built = store.records.engine(job.engine_id or spec.engine_id).spec
        changes = {
            "requested": built.options.given(*BUILD_GROUPS) | spec.requested,
            "model": built.model,
            "files": built.files | spec.files_in("inputs/", "dataset/"),
        }
        spec = Spec.model_validate(spec.to_json() | changes | {"engine_id": None})
    sized = spec.plan or spec.kind == "check"
    if not (spec.model and sized) or spec.model.function or ENGINE_FILE in spec.files:
        raise BadInput(
            f"{job.id[:8]} did not come from an ONNX model that trtq built.",
            f"trtq submit MODEL.onnx, then {command} that run",
        )
    store.artifacts.touch((spec.files | spec.model.files).values())
    store.artifacts.fetch(spec.model.files[spec.model.entry], "model")
    return spec


def request_to_rerun(job: Job, spec: Spec) -> Request:
    """Repeats a job on its toolchain and kind of GPU, and as far as it went: to a build, or beyond."""
    tensorrt, runs_it = RUNTIMES[job.runtime].builds_engines, job.kind in ("benchmark", "refit")
    route = Route(
        on={"toolchain": job.toolchain.name} if job.toolchain else {},
        tensorrt=tensorrt,
        gpu=tensorrt and (runs_it or bool(job.gpu)),
        code=bool(spec.options.plugin_files or spec.options.metric),
        gpu_name=job.gpu if tensorrt else None,
    )
    steps: tuple[Kind, ...] = ("build", "benchmark") if tensorrt and runs_it else (job.kind,)
    return with_options(Request(job.model, spec, steps, route), without=_OF_ONE_RUN)


def with_options(request: Request, without: Collection[str] = (), **changes: Any) -> Request:
    """The request with other options. `changes` are JSON values."""
    rest = {name: value for name, value in request.spec.requested.items() if name not in without}
    spec = Spec.model_validate(request.spec.to_json() | {"requested": rest | changes})
    return replace(request, spec=spec)


def only_verifying(request: Request, job: Job, sightings: int = 4) -> Request:
    """Checks outputs and times nothing. A fault of only some launches should show `sightings` times."""
    changes: dict[str, Any] = dict(_VERIFY_ONLY)
    launches = job.accuracy and job.accuracy.launches
    if launches and 0 < launches.wrong < launches.checked:
        needed = math.ceil(sightings * launches.checked / launches.wrong)
        # Where most launches are wrong, it takes as many as the job had to see a right one. The
        # option counts those before the timing, and as many follow it.
        needed = max(needed, launches.checked // 2, _FEWEST_LAUNCHES)
        changes["verify_launches"] = min(needed, _MOST_LAUNCHES)
    return with_options(request, without=("duration", "energy"), **changes)


def sample_of(tensors: Sequence[str], most: int = MOST_MARKS) -> list[str]:
    """Tensors to mark, at even steps up to the last."""
    count = min(len(tensors), most)
    return [tensors[(index + 1) * len(tensors) // count - 1] for index in range(count)]


def marking(request: Request, marks: Sequence[str]) -> Request:
    """Makes these tensors outputs, so that they are checked."""
    assert request.spec.model
    outputs = {tensor.name for tensor in request.spec.model.outputs}
    marked = [name for name in marks if name not in outputs]
    return with_options(request, without=("unmark_outputs",), mark_outputs=marked)


def width_for(place: Place, fleet: FleetView, in_slots: Spec | None = None) -> int:
    """How many questions the fleet can work on at once: one for each worker.

    It is one for each slot where builds like those of `in_slots` run side by side.
    """
    route, width = place.route, 0
    for offer in filter(route.admits, fleet.live):
        on_gpu, toolchains = route.tensorrt and offer.gpu, route.toolchains(offer)
        alone = in_slots is None or (on_gpu and in_slots.may_time_kernels(toolchains[0]))
        width += 1 if alone else offer.slots
    return min(max(width, 1), _WIDEST)


def cpu_job(kind: Kind, request: Request, place: Place, cell: str) -> NewJob:
    """Work on the model that needs ONNX Runtime at most, and so any worker."""
    priority = request.spec.options.priority
    on = {key: value for key, value in place.route.on.items() if key in ("worker", "host")}
    return NewJob(
        spec=request.spec.model_copy(update={"kind": kind}),
        route=Route(on=on, tensorrt=False),
        model=request.name,
        priority=DEFAULT_PRIORITY if priority is None else priority,
        cell=cell,
    )


def on_the_timed_batch(spec: Spec) -> Spec:
    """The same engine, with no data set and no metrics."""
    files = {name: digest for name, digest in spec.files.items() if not name.startswith("dataset/")}
    requested = {k: v for k, v in spec.requested.items() if k not in AccuracyOptions.model_fields}
    return Spec.model_validate(spec.to_json() | {"files": files, "requested": requested})


def on_one_batch(artifacts: Artifacts, spec: Spec, accuracy: Accuracy) -> Spec:
    """The same, on the batch that `accuracy` found wrong or else timed."""
    timed, plan = on_the_timed_batch(spec), spec.plan
    if accuracy.wrong_batch is None or not (spec.model and plan):
        return timed
    from trtq.shared.datasets.rows import Fit
    from trtq.shared.formats.arrays import all_shapes, write_arrays
    from trtq.shared.formats.batches import read_pack

    inputs = spec.model.inputs
    batches = read_pack(artifacts.fetch(spec.files[BATCHES_FILE], "data set"))
    pieces = Fit(inputs, plan.shapes, spec.profile).pieces(batches)
    feed = next(islice(pieces, accuracy.wrong_batch, None)).feed
    files = timed.files | {INPUTS_FILE: artifacts.put_written(partial(write_arrays, arrays=feed))}
    plan = plan.model_copy(update={"shapes": all_shapes(feed, inputs)})
    return Spec.model_validate(timed.to_json() | {"files": files, "plan": plan})
