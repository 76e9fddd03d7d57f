"""Compares two stored sides by measuring their engines again, in turn on one GPU."""

from collections.abc import Mapping, Sequence
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions.compare.plan import ComparePlan
from trtq.service.decisions.plan import Proposal
from trtq.service.dispatch import nothing_saved
from trtq.service.rounds import remeasuring
from trtq.service.rounds.evidence import Evidence
from trtq.service.rounds.pairs import Terms, contenders
from trtq.service.rounds.remeasuring import request_to_remeasure, route_to_measure
from trtq.shared.errors import BadInput
from trtq.shared.model.results import Job
from trtq.shared.text import counted
from trtq.storage.store import Store

_RUN_BOTH = "name a run that was measured, or run both sides: trtq compare --model A --model B"


def propose(
    context: Context,
    sides: Sequence[Evidence],
    threshold: float,
    max_rounds: int | None,
    ignore_outputs: bool,
    about: Mapping[str, Any],
    patient: bool,
) -> Proposal:
    store, options = context.store, context.options(about).model_copy(update={"rounds": None})
    terms = Terms.of(options, threshold, max_rounds, ignore_outputs)
    with nothing_saved(context):
        firsts = [_first_round(side) for side in sides]
        requests = [
            request_to_remeasure(store, job, route_to_measure(store, job), priority=None, each=None)
            for job in firsts
        ]
        labels = [f"baseline {sides[0].label}", f"candidate {sides[1].label}"]
        both, budget = contenders(context, labels, requests, patient), terms.budget
        for index, (side, job) in enumerate(zip(sides, firsts, strict=True)):
            engines = _engines(store, side)
            both[index] = both[index].model_copy(update={"engines": engines})
            if job.engine_id and not remeasuring.can_rebuild(store, job.engine_id):
                budget = min(budget, len(engines))
            if not budget:
                gone = f"the engines of {side.label} are gone from the store"
                raise BadInput(f"{gone}, and cannot be built again.", _RUN_BOTH)
    cut = f"A side cannot be built again, so it has only its {counted(budget, 'stored engine')}."
    name = f"{sides[1].label} against {sides[0].label}"
    request = {"baseline": sides[0].label, "candidate": sides[1].label, "threshold": threshold}
    request["remeasured"] = [f"{job.run_id[:8]}:{job.cell}".removesuffix(":") for job in firsts]
    run = context.new_run(ComparePlan.kind, name, options, request, [cut] * (budget < terms.budget))
    terms = terms.model_copy(update={"budget": budget})
    return Proposal(run, ComparePlan(baseline=both[0], candidate=both[1], terms=terms))


def _engines(store: Store, side: Evidence) -> tuple[remeasuring.StoredEngine, ...]:
    """One that was found wrong comes first, so that no verdict is reached without it."""
    wrong = {job.engine_id for job in side.jobs if job.found_wrong_by and job.engine_id}
    first = (remeasuring.StoredEngine(id=engine_id) for engine_id in sorted(wrong))
    return (*first, *(e for e in remeasuring.engines_in_store(store, side) if e.id not in wrong))


def _first_round(side: Evidence) -> Job:
    if not side.counted:
        why = "it is trtexec's, and has no engine." if side.imported else side.why_empty
        raise BadInput(f"{side.label} cannot be measured again: {why}", _RUN_BOTH)
    return side.counted[0][0]
