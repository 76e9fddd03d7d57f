"""Waits for, cancels and retries any run or job."""

from collections.abc import Container

from trtq.service import dispatch, runs
from trtq.service.context import Context
from trtq.service.waiting import follow
from trtq.shared.errors import BadInput, Exit, NotAllowed
from trtq.shared.model.results import Job, Run
from trtq.storage.store import Store

_ENDED_BADLY = ("failed", "cancelled")


class NothingToRetry(BadInput):
    """No job ended in a way that a retry could change."""


def wait(context: Context, id: str, timeout: float | None) -> Run | Job:
    found = context.store.records.find(id)
    # A wait that may give up would break off the job in hand, so a background process does the work.
    may_give_up = context.foreground and timeout is not None
    if may_give_up and not context.store.records.activity(found.run_id, found.job_id).ended:
        context.local.keep_going(found.run_id)
    follow(context, found.run_id, found.job_id, timeout=timeout, work=not may_give_up)
    return runs.read(context, found)


def require_own(context: Context, run_id: str) -> None:
    """Only an admin may stop or restart a run that somebody else started."""
    if not context.caller.may_steer(owner := context.store.records.owner(run_id)):
        raise NotAllowed(
            f"run {run_id[:8]} was started by '{owner}', and '{context.caller.name}' may cancel and "
            "retry only its own.",
            f"ask '{owner}' or an admin",
        )


def cancel(context: Context, id: str) -> Run | Job:
    store = context.store
    found = store.records.find(id)
    require_own(context, found.run_id)
    if not store.plans.cancel(found.run_id, found.job_id):
        context.observer.message(f"Nothing to cancel: {found.id[:8]} has already ended.")
    return runs.read(context, found)


def why_no_retry(
    store: Store, run: Run, job_id: str | None = None, statuses: Container[str] = _ENDED_BADLY
) -> BadInput | None:
    """The refusal to retry a run, or one of its jobs. None if it can be retried."""
    short = run.id[:8]
    if (stored := store.plans.get(run.id)) and stored.plan is None:
        return BadInput(
            f"run {short} has no stored plan, so it cannot be retried.",
            f"run trtq {run.kind} again",
        )
    if _has_its_answer(run):
        return BadInput(
            f"the {run.kind} {short} has its answer, and its failed jobs are its findings.",
            f"trtq {run.kind} {short} searches again, in a new run",
        )
    if (retried := store.plans.would_retry(run.id, job_id, statuses)) is None:
        wrong = any(job.status == "failed" for job in run.jobs if job_id in (None, job.id))
        but = ", except in verification: a wrong output is a result" * wrong
        return NothingToRetry(
            f"nothing in {(job_id or run.id)[:8]} failed or was cancelled{but}.",
            "submit it again to measure anew",
        )
    # The files of all its jobs, since a run that decides may ask for more rounds of any.
    needed = {digest for spec in store.records.specs(run.id) for digest in spec.hashes}
    engines = {job.engine_id for job in run.jobs if job.engine_id and job.id in retried}
    if store.overview.gone(needed | {store.records.engine(id).sha256 for id in engines}):
        return BadInput(
            f"trtq gc has deleted files of run {short}, so it cannot be retried.", runs.SUBMIT_AGAIN
        )
    return None


def _has_its_answer(run: Run) -> bool:
    """Whether it is a search that a retry could only make start over."""
    from trtq.service.decisions.registry import entry_of, read_decision

    if not (run.decision and entry_of(run.kind).starts_from_a_failure):
        return False
    return read_decision(run.decision).exit_code != Exit.UNDECIDED


def retry(context: Context, id: str, detach: bool) -> Run | Job:
    records = context.store.records
    run = records.run((found := records.find(id)).run_id)
    job = next((job for job in run.jobs if job.id == found.job_id), None)
    position = records.log_end(run.id)
    with dispatch.cancelled_on_interrupt(context, run.id, job):
        requeue(context, run, found.job_id, _ENDED_BADLY)
        if detach:
            dispatch.detach(context, run.id)
        else:
            follow(context, run.id, after=position)
    return runs.read(context, found)


def requeue(context: Context, run: Run, job_id: str | None, statuses: Container[str]) -> None:
    """A run that decides makes its decision anew. Every refusal comes before any change."""
    require_own(context, run.id)
    context.broker()  # It refuses a malformed URL.
    if refusal := why_no_retry(context.store, run, job_id, statuses):
        raise refusal
    dispatch.wake(context, run.id, context.store.plans.retry(run.id, job_id, statuses) or [])
