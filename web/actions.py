"""What can be done to a run or job from its page: a button for those who may, else the command."""

import shlex
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flask import Blueprint, redirect
from werkzeug import Response

from trtq.service import control
from trtq.service.context import Context
from trtq.service.decisions import running
from trtq.service.decisions.registry import ENTRIES, jobs_standing_for, next_steps
from trtq.shared.errors import NotFound
from trtq.shared.model.access import Role
from trtq.shared.model.results import LIVE, Job, Run
from trtq.storage.database import AnyRow
from trtq.storage.records import Target
from trtq.web.access import acting, needs
from trtq.web.rendering import link_to

routes = Blueprint("actions", __name__)
"""Each takes a POST, and leads on to the page that shows what it did."""
_SEARCHES = [kind for kind, entry in ENTRIES.items() if entry.starts_from_a_failure]
_FILES_ARE_GONE = (
    "trtq gc has deleted the job's files. Submit the model again, to search from that run."
)
_STARTING = threading.Lock()
"""A button whose work is under way only leads to it. The second of two clicks waits here to see that."""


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


class Remark(NamedTuple):
    """A line among the buttons, which may lead to a run."""

    text: str
    run: AnyRow | None = None


def buttons_for(
    context: Context, found: Run | Job, cell: str | None = None
) -> list[Button | Remark]:
    """With `cell`, only those that concern that cell of the run."""
    records = context.store.records
    jobs = [found] if isinstance(found, Job) else [j for j in found.jobs if cell in (None, j.cell)]
    steering = [] if cell else list(_steering(context, found))
    if isinstance(found, Run) and found.kind in _SEARCHES:
        # Its own jobs fail by design, so it leads on from the job that it examined.
        examined = not cell and found.status not in LIVE and found.request.get("job")
        jobs = [records.job(examined)] if examined else []
    elif isinstance(found, Run) and not cell:
        jobs = [*jobs_standing_for(found), *jobs]
    others = [each for each in _searches_from(context, jobs) if each.id != found.id]
    made = (
        Remark(f"Started by {each.submitter} from job {each.job_id[:8]}.", each) for each in others
    )
    return [*steering, *_diagnosing(context, jobs, found.kind), *made]


def _searches_from(context: Context, jobs: Sequence[Job]) -> list[AnyRow]:
    """The searches that were started from these jobs of one run."""
    ids = {job.id for job in jobs}
    found = context.store.lists.started_from(jobs[0].run_id, _SEARCHES) if jobs else ()
    return [search for search in found if search.job_id in ids]


def _steering(context: Context, found: Run | Job) -> Iterator[Button]:
    store = context.store
    run_id, job_id = (found.id, None) if isinstance(found, Run) else (found.run_id, found.id)
    allowed = context.caller.may_steer(store.records.owner(run_id))
    if found.status in LIVE:
        what = "job" if job_id else "run"
        question = f"Cancel {what} {found.id[:8]}?"
        yield Button("cancel", found.id, f"Stop this {what}.", allowed, question=question)
    elif not (job_id and found.status == "succeeded"):  # Spares reading a large run for each job.
        run = found if isinstance(found, Run) else store.records.run(run_id)
        if not control.why_no_retry(store, run, job_id):
            yield Button("retry", found.id, "Run again what failed or was cancelled.", allowed)


def _diagnosing(context: Context, jobs: Sequence[Job], but: str) -> Sequence[Button | Remark]:
    """The next steps for the first job that failed and has any, except one of the kind `but`."""
    for job in (job for job in jobs if job.status == "failed"):
        if not (offers := next_steps(job, context.store.records.spec(job.id))):
            continue
        if not context.store.keeps_files_of(job.id):
            return [Remark(_FILES_ARE_GONE)]
        where = f" in {job.cell}" * any(other.cell != job.cell for other in jobs)
        allowed = context.caller.may(Role.SUBMIT)
        return [
            Button(kind, job.id, f"{what[0].upper()}{what[1:]}{where}.", allowed)
            for kind, what in offers.items()
            if kind != but
        ]
    return []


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
    with _STARTING:
        if context.store.records.activity(found.run_id, found.job_id).ended:
            control.retry(context, found.id, detach=True)
    return back_to(found)


@routes.post("/actions/<kind>/<id>")
@needs(Role.SUBMIT)
def start(kind: str, id: str) -> Response:
    """Starts a decision that a page has offered as the next step."""
    if kind not in _SEARCHES:
        raise NotFound(f"there is no action '{kind}'.", "use the buttons of a run's page")
    proposal = ENTRIES[kind].start(context := acting(), id)
    job = context.store.records.job(proposal.run.request["job"])
    with _STARTING:
        for search in _searches_from(context, [job]):
            if search.kind == kind and search.result in LIVE:
                return redirect(f"/runs/{search.id}", 303)
        running.decide(context, proposal, detach=True)
    return redirect(f"/runs/{proposal.run.id}", 303)
