"""The caller's part in a decision: it saves the plan, and may watch."""

from trtq.service import dispatch, runs
from trtq.service.context import Context
from trtq.service.decisions.driver import advance, partial_decision
from trtq.service.decisions.entry import Result
from trtq.service.decisions.plan import Proposal
from trtq.service.decisions.registry import read_decision
from trtq.service.waiting import follow
from trtq.shared.errors import JobFailure
from trtq.shared.model.decisions import Decision
from trtq.shared.model.results import Run
from trtq.shared.values import Json
from trtq.storage.queue import CANCELLED


def start(context: Context, proposal: Proposal) -> None:
    """Saves the run and takes its first step. From then on it needs no caller."""
    run = proposal.run
    with dispatch.cancelled_on_interrupt(context, run.id):
        with dispatch.nothing_saved(context):
            ready = context.store.plans.add(
                run, context.as_given(proposal.plan.to_json()), proposal.jobs, proposal.name
            )
        dispatch.wake(context, run.id, ready)
        if not ready:
            advance(context, run.id)


def decide(context: Context, proposal: Proposal, detach: bool) -> Decision | Run:
    """Returns the decision, or with `detach` the run as soon as it is saved."""
    if proposal.estimate:
        context.observer.message(proposal.estimate.describe())
    start(context, proposal)
    run_id = proposal.run.id
    with dispatch.cancelled_on_interrupt(context, run_id):
        if detach:
            for note in proposal.run.notes:
                context.observer.message(note)
            dispatch.detach(context, run_id)
            return runs.read_run(context, run_id)
        follow(context, run_id)
    return read_decision(decision_json(context, run_id))


def decision_of(context: Context, run_id: str, result: type[Result]) -> Result:
    """The decision of a run that has ended. If it has none, this raises the reason."""
    return result.model_validate(decision_json(context, run_id))


def decision_json(context: Context, run_id: str) -> Json:
    run = context.store.records.run(run_id)
    if decision := runs.noted_decision(context.store, run):
        return decision
    if partial := partial_decision(context, run_id):
        return partial.to_json()
    error = run.error or CANCELLED
    raise JobFailure(
        error.kind,
        f"run {run_id[:8]} ended without a decision: {error.message}",
        error.hint or f"trtq retry {run_id[:8]} resumes it",
    )
