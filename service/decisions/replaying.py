"""Lets a search be written straight through, though a step remembers nothing.

Each step runs the search from its start. Its questions are cells, named by what they ask, and the
first whose jobs are not there ends the step.
"""

from collections.abc import Sequence

from trtq.service import runs
from trtq.service.context import Context
from trtq.service.decisions.evidence import find_measured
from trtq.service.planning.placement import FleetView, Place
from trtq.shared.errors import BadInput
from trtq.shared.model.results import Job, Run
from trtq.shared.model.routing import Offer
from trtq.shared.model.specs import Spec
from trtq.storage.plans import MoreJobs
from trtq.storage.queue import NewJob

_WIDEST = 3
"""Beyond this, guesses that run side by side cost more builds than they save time."""
_MOST_BUILDS = 1000


class Unanswered(Exception):
    def __init__(self, jobs: Sequence[NewJob], *messages: str) -> None:
        self.step = MoreJobs(jobs, messages=messages)


def width_for(place: Place, fleet: FleetView, in_slots: Spec | None = None) -> int:
    """How many questions the fleet can work on at once: one for each worker.

    It is one for each slot where builds like those of `in_slots` run side by side.
    """
    route = place.route

    def room(offer: Offer) -> int:
        if in_slots is None:
            return 1
        on_gpu = route.tensorrt and offer.gpu
        return (
            1 if on_gpu and in_slots.may_time_kernels(route.toolchains(offer)[0]) else offer.slots
        )

    return min(max(sum(room(offer) for offer in fleet.live if route.admits(offer)), 1), _WIDEST)


def check_budget(max_builds: int, fewest: int) -> None:
    if not fewest <= max_builds <= _MOST_BUILDS:
        raise BadInput(
            f"--max-builds cannot be {max_builds}.", f"from {fewest} to {_MOST_BUILDS:,}"
        )


def starting_point(context: Context, id: str) -> Run | Job:
    """A search's own jobs fail by design, so its id means the job that it started from."""
    found = runs.read(context, find_measured(context.store, id))
    if not (isinstance(found, Run) and (job_id := found.request.get("job"))):
        return found
    context.observer.message(
        f"Starting from the job {job_id[:8]}, as the {found.kind} {found.id[:8]} did."
    )
    return runs.read(context, context.store.records.find(job_id))


def only_failure(found: Run | Job, failed: Sequence[Job]) -> Job:
    """The first of those jobs, if they are all rounds of one cell."""
    cells = {job.cell: job for job in reversed(failed)}
    if len(cells) > 1:
        listed = [f"{job.id[:8]} ({cell})" for cell, job in reversed(cells.items())]
        raise BadInput(
            f"{found.id[:8]} has {len(cells)} cells that failed.",
            f"name one job: {', '.join(listed[:8])}",
        )
    return failed[0]


def problem_of(jobs: Sequence[Job]) -> str | None:
    """What went wrong first in a cell."""
    errors = (job.error.message for job in jobs if job.error)
    return next(errors, jobs[-1].accuracy.reason if jobs[-1].accuracy else None)
