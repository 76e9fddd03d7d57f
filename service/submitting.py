"""Starts the runs whose jobs are all known at once: submit, build, check, bench and refit."""

from collections.abc import Mapping
from typing import Any

from trtq.service import dispatch, runs
from trtq.service.context import Context
from trtq.service.exports.downloads import OUTPUT_OPTIONS, PARTS, write_part
from trtq.service.planning import naming
from trtq.service.planning.checks import refuse_given
from trtq.service.planning.engines import engine_requests
from trtq.service.planning.models import LocalModel
from trtq.service.planning.placement import FleetView, for_rounds, places, round_jobs
from trtq.service.planning.requests import Request
from trtq.service.waiting import follow
from trtq.shared.errors import WrongEngine
from trtq.shared.files import PathLike
from trtq.shared.formats.onnx.rewrite_signs import likely_rewrites
from trtq.shared.model.results import Run
from trtq.shared.options import Options
from trtq.storage.queue import NewJob

_NEEDS_ONE_RESULT = "needs one result to wait for; trtq download writes it afterwards"


def start(
    context: Context,
    kind: str,
    source: PathLike,
    detach: bool,
    given: Mapping[str, Any],
    name: str | None = None,
    model: PathLike | None = None,
) -> Run:
    """`source` is a model, or for `bench` and `refit` an engine, which may come with a `model`."""
    on_engine = kind in ("bench", "refit")
    options = context.options(given, for_engine=on_engine)
    if name is not None:
        naming.check_options(context, name, options)
    if detach or options.each or (options.rounds or 1) > 1:
        refuse_given(options, OUTPUT_OPTIONS, _NEEDS_ONE_RESULT)
    with dispatch.nothing_saved(context):
        planner = context.planner()
        if on_engine:
            requests = engine_requests(planner, kind, source, model, options)
        else:
            requests = {"": planner.model_request(kind, source, options)}
        if len(requests) > 1:
            refuse_given(options, OUTPUT_OPTIONS, _NEEDS_ONE_RESULT)
        jobs = _jobs(requests, context.fleet(), options, detach)
    if name:
        naming.check_jobs(jobs)
    request = next(iter(requests.values()))
    for note in request.notes if detach else ():
        context.observer.message(note)
    advice = _rewrites_to_try(planner.open(source), options) if kind == "submit" else ()
    run = context.new_run(
        kind, request.name, options, request.spec.requested, request.notes + advice
    )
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


def _rewrites_to_try(model: LocalModel, options: Options) -> tuple[str, ...]:
    if options.rewrite or not (names := model.outline and likely_rewrites(model.outline)):
        return ()
    return (f"Rewrites match this graph ({', '.join(names)}): trtq optimize measures their gain.",)


def _jobs(
    requests: Mapping[str, Request], fleet: FleetView, options: Options, patient: bool
) -> list[NewJob]:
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
