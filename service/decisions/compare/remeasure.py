"""Compares two stored sides by measuring their engines again, in turn on one GPU."""

from collections.abc import Mapping
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions.compare.plan import ComparePlan
from trtq.service.decisions.plan import Proposal
from trtq.service.dispatch import nothing_saved
from trtq.service.planning.requests import Request
from trtq.service.rounds import remeasuring
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.pairs import Terms, contenders
from trtq.service.rounds.sides import find_side
from trtq.shared.errors import BadInput
from trtq.shared.model.results import Job
from trtq.shared.text import counted
from trtq.storage.store import Store


def propose(
    context: Context,
    names: tuple[str, str],
    threshold: float,
    cell: str | None,
    max_rounds: int | None,
    ignore_outputs: bool,
    about: Mapping[str, Any],
    patient: bool,
) -> Proposal:
    store, options = context.store, context.options(about).model_copy(update={"rounds": None})
    terms = Terms.of(options, threshold, max_rounds, ignore_outputs)
    with nothing_saved(context):
        sides = [find_side(store, name, cell) for name in names]
        requests = [_request(store, side) for side in sides]
        labels = [f"baseline {sides[0].label}", f"candidate {sides[1].label}"]
        baseline, candidate = (
            each.model_copy(update={"engines": _engines(store, side)})
            for each, side in zip(
                contenders(context, labels, requests, patient), sides, strict=True
            )
        )
        budget = terms.budget
        for side, contender in zip(sides, (baseline, candidate), strict=True):
            budget = _most_rounds(store, side, len(contender.engines), budget)
    cut = f"A side cannot be built again, so it has only its {counted(budget, 'stored engine')}."
    name = f"{sides[1].label} against {sides[0].label}"
    request = {"baseline": sides[0].label, "candidate": sides[1].label, "threshold": threshold}
    firsts = map(_first_round, sides)
    request["remeasured"] = [f"{job.run_id[:8]}:{job.cell}".removesuffix(":") for job in firsts]
    return Proposal(
        context.new_run(ComparePlan.kind, name, options, request, [cut] * (budget < terms.budget)),
        ComparePlan(
            baseline=baseline,
            candidate=candidate,
            terms=terms.model_copy(update={"budget": budget}),
        ),
    )


def _engines(store: Store, side: Evidence) -> tuple[remeasuring.StoredEngine, ...]:
    """One that was found wrong comes first, so that no verdict is reached without it."""
    wrong = {job.engine_id for job in side.jobs if job.found_wrong_by and job.engine_id}
    first = (remeasuring.StoredEngine(id=engine_id) for engine_id in sorted(wrong))
    return (*first, *(e for e in remeasuring.engines_in_store(store, side) if e.id not in wrong))


def _first_round(side: Evidence) -> Job:
    if not side.counted:
        why = "it is trtexec's, and has no engine." if side.imported else side.why_empty
        hint = "name a run that was measured, or run both sides: trtq compare --model A --model B"
        raise BadInput(f"{side.label} cannot be measured again: {why}", hint)
    return side.counted[0][0]


def _request(store: Store, side: Evidence) -> Request:
    spec = store.records.spec((job := _first_round(side)).id)
    route = remeasuring.route_to_measure(store, job, spec)
    return remeasuring.request_to_remeasure(job.model, spec, route, priority=None, each=None)


def _most_rounds(store: Store, side: Evidence, engines: int, budget: int) -> int:
    """The budget, if new builds can follow the side's stored `engines`."""
    engine_id = _first_round(side).engine_id
    if engine_id is None or remeasuring.can_rebuild(store, engine_id):
        return budget
    if not engines:
        raise BadInput(
            f"the engines of {side.label} are gone from the store, and cannot be built again.",
            "trtq compare --model A --model B",
        )
    return min(engines, budget)
