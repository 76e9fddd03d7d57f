"""Keeps the rounds of a paired run on one worker, and finds another when that one has gone."""

from collections.abc import Sequence
from dataclasses import replace

from trtq.service.context import Context
from trtq.service.planning.placement import FleetView, Place, places
from trtq.service.planning.requests import Request
from trtq.service.results import Results
from trtq.shared.errors import BadInput
from trtq.shared.model.results import Job, Worker
from trtq.shared.model.routing import Offer, Route, describe_fleet
from trtq.shared.text import lines

PATIENCE_IN_LEASES = 8
"""How long a run waits for its worker, when no equal one is live."""


def places_for(request: Request, fleet: FleetView, patient: bool) -> list[Place]:
    """Where a decision runs a request. A `patient` run waits only where it would be refused."""
    try:
        return places(request, fleet)
    except BadInput:
        return places(request, fleet, patient)


def describe_needs(routes: Sequence[Route]) -> str:
    return " and ".join(dict.fromkeys(f"({route.describe()})" for route in routes))


def shared_places(context: Context, requests: Sequence[Request], patient: bool) -> list[Place]:
    """A place for each request, such that one worker can take them all.

    A `patient` run may wait for such a worker to come.
    """
    found, fleet = [], context.fleet()
    # With no broker, the run is kept from other users' workers.
    here = {"host": fleet.live[0].host} if fleet.foreground else {}
    for request in requests:
        # Its own route will not do: the foreground pins each request to the first GPU that suits it.
        place = places_for(request, fleet, patient)[0]
        needs = Route(on=here, gpu=request.route.tensorrt and not place.no_gpu)
        found.append(replace(place, route=request.route.narrowed(needs)))
    routes = [place.route for place in found]
    if _able(fleet.live, routes):
        return found
    why = f"no live worker has {describe_needs(routes)}" if fleet.live else "no worker is live"
    lacking = f"the sides must share one GPU, and {why}."
    has = lines("The fleet has:", describe_fleet(fleet.live))
    if fleet.foreground or not patient:
        raise BadInput(
            lines(lacking, has),
            "start such a worker, or trtq submit --rounds 10 each side and compare the two runs",
        )
    waits = "It waits for such a worker; trtq cancel ID drops it."
    context.observer.message(lines(f"Queued, but {lacking}", has, waits))
    return found


def pinned_worker(results: Results, job: Job) -> str:
    return results.routes[job.id].on["worker"]


def pin_for(results: Results, needs: Sequence[Route], last: Job | None) -> tuple[str | None, bool]:
    """The worker for the pair after `last`, and whether it is lost: away too long, with no equal.

    With no `last`, any able worker will do. It is None until there is one.
    """
    jobs, able = results.run.jobs, _able(results.live_workers, needs)
    if last is None:
        return able[0].name if able else None, False
    name = pinned_worker(results, last)
    if any(offer.name == name for offer in able) or any(job.status == "running" for job in jobs):
        return name, False
    changed = next((offer for offer in results.live_workers if offer.name == name), None)
    if changed:
        # It is there, and has lost a toolchain or a label that the run needs.
        last_news = max(job.finished_at or job.created_at for job in jobs)
        before, seconds = changed, (results.now - last_news).total_seconds()
    elif away := results.registered_workers.get(name):
        before, seconds = away, away.seconds_since_up
    else:
        return name, False  # It is some machine's foreground, which `trtq wait` there resumes.
    if equals := [offer for offer in able if _is_like(offer, before, needs)]:
        return equals[0].name, False
    return name, seconds > PATIENCE_IN_LEASES * results.lease_seconds


def _able(offers: Sequence[Offer], needs: Sequence[Route]) -> list[Offer]:
    """Idle ones first."""
    able = [offer for offer in offers if all(route.admits(offer) for route in needs)]
    return sorted(able, key=lambda offer: isinstance(offer, Worker) and offer.state != "idle")


def _is_like(offer: Offer, before: Offer, needs: Sequence[Route]) -> bool:
    """It has the same kind of GPU, and gives each side any toolchain that `before` still has."""
    same_gpu = (offer.gpu and offer.gpu.name) == (before.gpu and before.gpu.name)
    return all(
        same_gpu and route.toolchains(before)[:1] in ([], route.toolchains(offer)[:1])
        for route in needs
        if route.tensorrt
    )
