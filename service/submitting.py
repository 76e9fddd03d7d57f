"""Starts the runs whose jobs are all known at once: submit, build, check, bench and refit."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from trtq.service import dispatch, names, runs
from trtq.service.context import Context
from trtq.service.exports.downloads import OUTPUT_OPTIONS, PARTS, write_part
from trtq.service.planning.engines import bench_request, engine_requests, refit_request
from trtq.service.planning.placement import FleetView, for_rounds, places, round_jobs
from trtq.service.planning.requests import Planner, Request, refuse_given
from trtq.service.waiting import follow
from trtq.shared.errors import WrongEngine
from trtq.shared.files import PathLike
from trtq.shared.model.results import Run
from trtq.shared.options import Options
from trtq.storage.queue import NewJob

Given = Mapping[str, Any]
Requests = Mapping[str, Request]
"""By the label of each one's cell."""

_NEEDS_ONE_RESULT = "needs one result to wait for; trtq download writes it afterwards"


def from_model(
    context: Context,
    kind: str,
    model: PathLike,
    detach: bool,
    given: Given,
    name: str | None = None,
) -> Run:
    """`kind` is `submit`, `build` or `check`."""
    options = context.options(given)

    def plan(planner: Planner) -> Requests:
        return {"": planner.model_request(kind, model, options)}

    return _start(context, kind, detach, options, plan, name)


def bench(
    context: Context, engine: PathLike, model: PathLike | None, detach: bool, given: Given
) -> Run:
    options = context.options(given, for_engine=True)

    def plan(planner: Planner) -> Requests:
        for_one = partial(bench_request, planner, model=model, options=options)
        return engine_requests(planner.store, engine, options, for_one)

    return _start(context, "bench", detach, options, plan)


def refit(
    context: Context,
    engine: PathLike,
    model: PathLike,
    detach: bool,
    given: Given,
    name: str | None = None,
) -> Run:
    options = context.options(given, for_engine=True)

    def plan(planner: Planner) -> Requests:
        for_one = partial(refit_request, planner, source=model, options=options)
        return engine_requests(planner.store, engine, options, for_one)

    return _start(context, "refit", detach, options, plan, name)


def _start(
    context: Context,
    kind: str,
    detach: bool,
    options: Options,
    plan: Callable[[Planner], Requests],
    name: str | None = None,
) -> Run:
    if name is not None:
        names.check_options(context, name, options)
    if detach or options.each or (options.rounds or 1) > 1:
        refuse_given(options, OUTPUT_OPTIONS, _NEEDS_ONE_RESULT)
    with dispatch.nothing_saved(context):
        requests = plan(context.planner())
        if len(requests) > 1:
            refuse_given(options, OUTPUT_OPTIONS, _NEEDS_ONE_RESULT)
        jobs = _jobs(requests, context.fleet(), options, detach)
    if name:
        names.check_jobs(jobs)
    request = next(iter(requests.values()))
    for note in request.notes if detach else ():
        context.observer.message(note)
    run = context.new_run(kind, request.name, options, request.spec.requested, request.notes)
    with dispatch.cancelled_on_interrupt(context, run.id):
        with dispatch.nothing_saved(context):
            ready = context.store.queue.add(run, jobs, name)
        dispatch.wake(context, run.id, ready)
        if detach:
            dispatch.detach(context, run.id)
        else:
            follow(context, run.id)
    result = runs.read_run(context, run.id)
    _write_requested_files(context, result, options)
    return result


def _jobs(requests: Requests, fleet: FleetView, options: Options, patient: bool) -> list[NewJob]:
    rounds = options.rounds or 1
    cells = [
        (request, for_rounds(place, fleet) if rounds > 1 else place, place.label or label)
        for label, request in requests.items()
        for place in places(request, fleet, patient)
    ]
    return [
        job
        for number in range(1, rounds + 1)
        for request, place, cell in cells
        for job in round_jobs(request, place, cell, number, cold=options.rounds is not None)
    ]


def _write_requested_files(context: Context, run: Run, options: Options) -> None:
    for part, option in PARTS.items():
        target = getattr(options, option, None)
        try:
            if target and not write_part(context.store, run.jobs, part, target):
                context.observer.message(f"'{target}' was not written: the run has no {part}.")
        except WrongEngine as error:
            context.observer.message(f"'{target}' was not written: {error.message}")
