"""Hands saved jobs to the workers, and says what was saved when a server cannot be reached."""

from collections.abc import Iterator
from contextlib import contextmanager

from trtq.service.context import Context
from trtq.shared.errors import Unreachable
from trtq.shared.model.results import Job
from trtq.shared.text import lines
from trtq.storage.database import CommitInDoubt
from trtq.storage.leases import parse_route
from trtq.storage.queue import ReadyJobs


@contextmanager
def nothing_saved(context: Context) -> Iterator[None]:
    """Wraps the steps up to saving a run, to say so if one of them cannot get through."""
    context.broker()  # A malformed URL is refused before anything is saved.
    try:
        yield
    except Unreachable as error:
        doubt = isinstance(error, CommitInDoubt)
        saved = "may have been saved; trtq jobs will show" if doubt else "was not saved"
        raise type(error)(lines(error.message, f"The job {saved}."), error.hint) from None


@contextmanager
def cancelled_on_interrupt(context: Context, run_id: str, job: Job | None = None) -> Iterator[None]:
    """With `job`, only its round is cancelled, which may begin with a build."""
    try:
        yield
    except KeyboardInterrupt:
        context.store.plans.cancel(run_id, (job.depends_on or job.id) if job else None)
        what = f"job {job.id[:8]}" if job else f"run {run_id[:8]}"
        context.observer.message(f"Cancelled {what}.")
        raise


def wake(context: Context, run_id: str, jobs: ReadyJobs) -> None:
    try:
        if jobs and (broker := context.broker()):
            broker.dispatch(jobs, context.store.fleet.workers())
    except Unreachable as error:
        saved = (
            f"The job was saved, as run {run_id}, and starts when that is back; "
            f"trtq cancel {run_id[:8]} drops it."
        )
        raise Unreachable(lines(error.message, saved), error.hint) from None


def detach(context: Context, run_id: str) -> None:
    """Leaves the run to the workers, or with no broker to a background process."""
    if context.foreground:
        context.local.detach(run_id)
    for warning in why_stranded(context, run_id):
        context.observer.message(warning)


def why_stranded(context: Context, run_id: str) -> list[str]:
    """A warning for each route of a run's waiting jobs that no live worker admits."""
    routes, fleet = map(parse_route, context.store.records.waiting_routes(run_id)), context.fleet()
    able = list(fleet.live)
    if fleet.foreground:  # The store may be a fleet's, whose workers need no message to find a job.
        able += [worker for worker in context.store.fleet.workers() if worker.live]
    stranded = (route for route in routes if not any(map(route.admits, able)))
    waits = f"It waits for such a worker; trtq cancel {run_id[:8]} drops it."
    return [lines(fleet.lacks(route, "Queued, but "), waits) for route in stranded]
