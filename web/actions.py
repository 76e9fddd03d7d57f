"""What can be done to a run or job from its page: a button for those who may, else the command."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flask import Blueprint, redirect
from werkzeug import Response

from trtq.service import control
from trtq.service.context import Context
from trtq.service.decisions import running
from trtq.service.decisions.registry import ENTRIES, entry_of, next_steps
from trtq.shared.errors import NotFound
from trtq.shared.model.access import Role
from trtq.shared.model.results import LIVE, Job, Run
from trtq.storage.records import Target
from trtq.web.access import acting, needs
from trtq.web.rendering import link_to

routes = Blueprint("actions", __name__)
"""Each takes a POST, and leads on to the page that shows what it did."""


class Button(NamedTuple):
    verb: str
    id: str
    purpose: str
    allowed: bool
    cell: str | None = None
    question: str | None = None
    """Asked first, where a slip would cost something."""
    group: tuple[str, ...] = ()
    """The words between `trtq` and the verb in its command."""

    @property
    def command(self) -> str:
        cell = ["--cell", self.cell] if self.cell else []
        return shlex.join(["trtq", *self.group, self.verb, self.id[:8], *cell])


def buttons_for(context: Context, found: Run | Job, cell: str | None = None) -> list[Button]:
    """With `cell`, only those that concern that cell of the run."""
    jobs = [found] if isinstance(found, Job) else [j for j in found.jobs if cell in (None, j.cell)]
    buttons = [] if cell else list(_steering(context, found, jobs))
    if isinstance(found, Job) or not entry_of(found.kind).starts_from_a_failure:
        buttons += _diagnosing(context, jobs)
    return buttons


def _steering(context: Context, found: Run | Job, jobs: Sequence[Job]) -> Iterator[Button]:
    run_id, what = (found.id, "run") if isinstance(found, Run) else (found.run_id, "job")
    allowed = context.caller.may_steer(context.store.records.owner(run_id))
    if found.status in LIVE:
        question = f"Cancel {what} {found.id[:8]}?"
        yield Button("cancel", found.id, f"Stop this {what}.", allowed, question=question)
    elif (isinstance(found, Run) and found.error) or any(map(_can_be_retried, jobs)):
        stored = context.store.plans.get(run_id)
        run = found if isinstance(found, Run) else context.store.records.run(run_id)
        if (stored is None or stored.plan is not None) and not control.has_its_answer(run):
            yield Button("retry", found.id, "Run again what failed or was cancelled.", allowed)


def _can_be_retried(job: Job) -> bool:
    wrong = job.error and job.error.kind == "verification_failed"
    return job.status in ("failed", "cancelled") and not wrong


def _diagnosing(context: Context, jobs: Sequence[Job]) -> Iterator[Button]:
    """The next steps for the first job that failed and has any."""
    for job in (job for job in jobs if job.status == "failed"):
        where = f" in {job.cell}" * any(other.cell != job.cell for other in jobs)
        if offers := next_steps(job, context.store.records.spec(job.id)):
            for kind, what in offers.items():
                purpose = f"{what[0].upper()}{what[1:]}{where}."
                yield Button(kind, job.id, purpose, context.caller.may(Role.SUBMIT))
            return


def back_to(found: Target, **query: object) -> Response:
    path = f"/jobs/{found.job_id}" if found.job_id else f"/runs/{found.run_id}"
    return redirect(link_to(path, **query), 303)


@routes.post("/actions/cancel/<id>")
@needs(Role.SUBMIT)
def cancel(id: str) -> Response:
    found = (context := acting()).store.records.find(id)
    control.cancel(context, found.id)
    return back_to(found)


@routes.post("/actions/retry/<id>")
@needs(Role.SUBMIT)
def retry(id: str) -> Response:
    found = (context := acting()).store.records.find(id)
    control.retry(context, found.id, detach=True)
    return back_to(found)


@routes.post("/actions/<kind>/<id>")
@needs(Role.SUBMIT)
def start(kind: str, id: str) -> Response:
    """Starts a decision that a page has offered as the next step."""
    entry, context = ENTRIES.get(kind), acting()
    if not (entry and entry.starts_from_a_failure):
        raise NotFound(f"there is no action '{kind}'.", "use the buttons of a run's page")
    proposal = entry.start(context, id)
    running.decide(context, proposal, detach=True)
    return redirect(f"/runs/{proposal.run.id}", 303)
