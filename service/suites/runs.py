"""Starts, resumes and ends the runs of suites."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import get_args

from trtq.service import dispatch
from trtq.service.context import Context
from trtq.service.control import NothingToRetry, requeue, why_no_retry
from trtq.service.decisions import running
from trtq.service.decisions.driver import advance
from trtq.service.decisions.plan import Proposal
from trtq.service.decisions.suite.plan import SuitePlan
from trtq.service.decisions.suite.planning import SuiteRequest, propose
from trtq.service.decisions.suite.result import FailOn, SuiteResult
from trtq.service.suites.notifications import Webhook, notify_result
from trtq.service.suites.reports import as_junit, as_markdown
from trtq.service.waiting import WaitTimeout, follow
from trtq.shared.errors import BadInput, NotFound
from trtq.shared.files import PathLike, check_writable, replacing
from trtq.shared.text import counted
from trtq.storage.store import Store

# Tonight's run must not pick up what was left of last night's.
_RESUMES_WITHIN_SECONDS = 12 * 3600
_LEFT = ("cancelled",)


@dataclass(frozen=True)
class Delivery:
    """How long the caller waits for a suite's result, and where the result goes."""

    max_wait: float | None = None
    markdown: PathLike | None = None
    junit: PathLike | None = None
    webhook: str | None = None
    webhook_on: str = "always"
    fail_on: FailOn = "undecided"

    def __post_init__(self) -> None:
        for path in filter(None, (self.markdown, self.junit)):
            check_writable(path)
        Webhook(self.webhook, self.webhook_on)
        if self.fail_on not in get_args(FailOn):
            raise BadInput(f"a suite cannot fail on '{self.fail_on}'.", "undecided, or regression")

    def deliver(self, context: Context, result: SuiteResult) -> SuiteResult:
        notes = result.notes
        if self.fail_on == "regression" and result.compared_nothing:
            notes += (
                "No cell was compared with a baseline, so --fail-on regression excuses none.",
            )
        result = result.model_copy(update={"fail_on": self.fail_on, "notes": notes})
        for path, render in ((self.markdown, as_markdown), (self.junit, as_junit)):
            if path:
                with replacing(path) as draft:
                    draft.write_text(render(result), "utf-8")
        notify_result(context, Webhook(self.webhook, self.webhook_on), result)
        return result


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large suite's jobs are many objects and no garbage. Scanning them takes a quarter of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def start(context: Context, request: SuiteRequest, fresh: bool) -> str:
    """Queues the suite, or what its interrupted run has left. Returns the run's id."""
    proposal = propose(context, request)
    if not fresh and (run_id := _interrupted(context, proposal)):
        context.observer.message(f"Resuming run {run_id[:8]}; --fresh starts a new one.")
        _queue_what_is_left(context, run_id)
        return run_id
    running.start(context, proposal)
    announce(context, proposal)
    return proposal.run.id


def announce(context: Context, proposal: Proposal) -> None:
    assert proposal.estimate
    run, work = proposal.run, proposal.estimate.describe()
    cells = counted(len(run.request["cells"]), "cell")
    context.observer.message(f"Suite {run.name}: {cells}, as run {run.id[:8]}. {work}")


def start_detached(context: Context, request: SuiteRequest, fresh: bool) -> str:
    dispatch.detach(context, run_id := start(context, request, fresh))
    return run_id


def resume(context: Context, id: str, delivery: Delivery) -> SuiteResult:
    _queue_what_is_left(context, run_id := suite_run_id(context.store, id))
    return finish(context, run_id, delivery)


def _queue_what_is_left(context: Context, run_id: str) -> None:
    """What failed stays so: that is a result."""
    with suppress(NothingToRetry):
        requeue(context, context.store.records.run(run_id), None, _LEFT)


def _interrupted(context: Context, proposal: Proposal) -> str | None:
    store, new = context.store, proposal.run
    run_id = store.baselines.latest_run(SuitePlan.kind, new.name, new.trial)
    if not (run_id and (stored := store.plans.get(run_id))) or stored.state == "decided":
        return None
    last = store.records.run(run_id)
    alike = last.request["fingerprint"] == new.request["fingerprint"]
    recent = store.database.time() - last.created_at.timestamp() < _RESUMES_WITHIN_SECONDS
    if not (alike and recent and context.caller.may_steer(last.user)):
        return None
    refusal = why_no_retry(store, last, None, _LEFT)
    return run_id if refusal is None or isinstance(refusal, NothingToRetry) else None


def suite_run_id(store: Store, id: str) -> str:
    """`last` is the newest run of any suite."""
    if id == "last":
        if run_id := store.baselines.latest_run(SuitePlan.kind):
            return run_id
        raise NotFound("no suite has run yet.", "trtq suite run FILE")
    found = store.records.run(store.records.find(id).run_id)
    if found.kind != SuitePlan.kind:
        raise BadInput(f"{found.id[:8]} is a {found.kind} run, not a suite's.", "trtq jobs")
    return found.id


def finish(context: Context, run_id: str, delivery: Delivery) -> SuiteResult:
    position = context.store.records.log_end(run_id)
    try:
        with dispatch.cancelled_on_interrupt(context, run_id):
            follow(context, run_id, timeout=delivery.max_wait, after=position)
    except WaitTimeout:
        dropped = counted(cut_short(context, run_id), "job")
        context.observer.message(f"Out of time after {delivery.max_wait:g} s: cancelled {dropped}.")
    except KeyboardInterrupt:
        context.observer.message(f"Finished rounds are kept: trtq suite resume {run_id[:8]}")
        raise
    return delivery.deliver(context, running.decision_of(context, run_id, SuiteResult))


def cut_short(context: Context, run_id: str) -> int:
    """Judges a run now, with the jobs that are left as missing. Returns how many those were."""
    store, cancelled = context.store, 0
    # Between two waves there is nothing to cancel, and the step that follows adds the next.
    while (stored := store.plans.get(run_id)) and stored.state == "open":
        cancelled += store.queue.cancel(run_id)
        advance(context, run_id)
        time.sleep(0.05)  # Another process may be taking the step.
    return cancelled
