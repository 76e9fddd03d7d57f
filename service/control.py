"""Waits for, cancels and retries any run or job."""

from collections.abc import Container

from trtq.service import dispatch, runs
from trtq.service.context import Context
from trtq.service.waiting import follow
from trtq.shared.errors import BadInput, Exit, NotAllowed
from trtq.shared.model.results import Job, Run
from trtq.storage.records import Target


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


def has_its_answer(run: Run) -> bool:
    """Whether it is a search that a retry could only make start over."""
    from trtq.service.decisions.registry import entry_of, read_decision

    if not (run.decision and entry_of(run.kind).starts_from_a_failure):
        return False
    return read_decision(run.decision).exit_code != Exit.UNDECIDED


def retry(context: Context, id: str, detach: bool) -> Run | Job:
    records = context.store.records
    found = records.find(id)
    if has_its_answer(run := records.run(found.run_id)):
        raise BadInput(
            f"the {run.kind} {run.id[:8]} has its answer, and its failed jobs are its findings.",
            f"trtq {run.kind} {run.id[:8]} searches again, in a new run",
        )
    job = next((job for job in run.jobs if job.id == found.job_id), None)
    position = records.log_end(found.run_id)
    with dispatch.cancelled_on_interrupt(context, found.run_id, job):
        if not requeue(context, found, ("failed", "cancelled")):
            wrong = any(each.status == "failed" for each in ([job] if job else run.jobs))
            but = ", except in verification: a wrong output is a result" * wrong
            raise BadInput(
                f"nothing in {found.id[:8]} failed or was cancelled{but}.",
                "submit it again to measure anew",
            )
        if detach:
            dispatch.detach(context, found.run_id)
        else:
            follow(context, found.run_id, after=position)
    return runs.read(context, found)


def requeue(context: Context, found: Target, statuses: Container[str]) -> bool:
    """A run that decides makes its decision anew. False if nothing was left to do."""
    require_own(context, found.run_id)
    context.broker()  # A malformed URL is refused before anything changes.
    plans = context.store.plans
    if (stored := plans.get(found.run_id)) and stored.plan is None:
        raise BadInput(
            f"run {found.run_id[:8]} has no stored plan, so it cannot be retried.",
            f"run trtq {stored.kind} again",
        )
    if (ready := plans.retry(found.run_id, found.job_id, statuses)) is None:
        return False
    dispatch.wake(context, found.run_id, ready)
    return True
