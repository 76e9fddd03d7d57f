"""Takes the steps of every decision.

Any process may do so, under a lease as for a job. A step is stored only if its plan is still as it
was read, so one that comes too late does not count, and one that dies half way leaves nothing.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import ValidationError

from trtq.service import dispatch
from trtq.service.context import Context
from trtq.service.decisions.plan import Plan
from trtq.service.decisions.registry import ENTRIES, entry_of, read_decision
from trtq.service.results import Results
from trtq.shared.errors import DiskFull, Exit, JobFailure, TrtqError, Unreachable
from trtq.shared.model.decisions import Decision
from trtq.shared.model.results import Error, Run
from trtq.shared.text import printable, redact
from trtq.storage.plans import Decided, Plans, StoredPlan
from trtq.storage.queue import MAX_ATTEMPTS

logger = logging.getLogger("trtq.worker")


def preload() -> None:
    """Imports what a step is likely to, for a process that has time now and will have none then."""
    from scipy import special  # noqa: F401

    from trtq.service.rounds import output_check  # noqa: F401


def advance(context: Context, run_id: str) -> None:
    """Takes the next step of a run, if it has a decision to make and no other process is at it."""
    plans, lease = context.store.plans, context.settings.lease
    while attempt := plans.begin_step(run_id, lease):
        with _renewing_the_lease(plans, run_id, lease):
            _take_step(context, run_id, attempt)
        # A job that ended meanwhile found the lease taken, and left its step to this process.
        if not plans.due(lease / 5, run_id):
            return


@contextmanager
def _renewing_the_lease(plans: Plans, run_id: str, seconds: float) -> Iterator[None]:
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(seconds / 5):
            with suppress(Unreachable, DiskFull):
                plans.renew_step(run_id, seconds)

    threading.Thread(target=renew, name="trtq-step", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        plans.end_step(run_id)


def _take_step(context: Context, run_id: str, attempt: int) -> None:
    plans = context.store.plans
    while (stored := plans.get(run_id)) and stored.state == "open":
        results = Results(context, run_id)
        try:
            if attempt > MAX_ATTEMPTS:
                raise JobFailure(
                    "worker_lost",
                    f"the process that took its next step died or froze in each of {MAX_ATTEMPTS} "
                    "attempts.",
                    f"look at the workers' logs and memory, then trtq retry {run_id[:8]}",
                )
            step = _typed(stored).step(results)
        except (Unreachable, DiskFull):
            raise  # The fault is not the run's, so its step is taken again later.
        except Exception as error:
            plans.fail(stored, _as_error(error, run_id))
            continue
        if (ready := plans.store_step(stored, step, results.ended)) is not None:
            dispatch.wake(context, run_id, ready)
            return


def advance_due(context: Context, run_id: str | None = None) -> None:
    """Takes the steps that a dead process left untaken, and looks again at runs that wait."""
    outages = []
    for due in context.store.plans.due(context.settings.lease / 5, run_id):
        try:
            advance(context, due)
        except (Unreachable, DiskFull) as error:
            outages.append(error)  # The next run may not need what this one lacks.
    if outages:
        raise outages[0]


def partial_decision(context: Context, run_id: str) -> Decision | None:
    """What the jobs of a cancelled run show, if that needs no more jobs. It never passes."""
    stored = context.store.plans.get(run_id)
    if stored and stored.state == "cancelled" and stored.plan is not None:
        step = _typed(stored).step(Results(context, run_id))
        if isinstance(step, Decided) and step.decision.exit_code:
            return step.decision
    return None


def as_it_stands(context: Context, run: Run) -> Run:
    """Gives a run its decision's exit code, which is no success once its engine is found wrong.

    A cancelled run may get a partial decision. That is not stored, since it may yet be resumed.
    """
    entry, stored = entry_of(run.kind), run.decision
    if not stored and entry.shows_partial_decision:
        partial = partial_decision(context, run.id)
        stored = partial.to_json() if partial else None
    if not stored:
        return run
    decision, own = read_decision(stored), {job.id for job in run.jobs}
    code = decision.exit_code
    for job in entry.rests_on(context.store, run, decision) if code == Exit.OK else ():
        if job.found_wrong_by not in (None, *own):
            note = (
                f"Job {job.found_wrong_by:.8} has since found the engine {job.engine_id:.8} wrong."
            )
            stored, code = stored | {"notes": [*stored.get("notes", ()), note]}, Exit.FAILED
            break
    return run.model_copy(update={"decision": stored, "decision_exit_code": code})


def _typed(stored: StoredPlan) -> Plan:
    with suppress(KeyError, ValidationError):
        return ENTRIES[stored.kind].plan.model_validate(stored.plan)
    raise JobFailure(
        "schema_mismatch",
        "its plan comes from a newer trtq than the one that was to take its next step.",
        f"upgrade trtq on the workers, then trtq retry {stored.run_id[:8]}",
    )


def _as_error(error: Exception, run_id: str) -> Error:
    if isinstance(error, TrtqError):
        return Error(kind=error.kind, message=printable(error.message), hint=error.hint or None)
    logger.error("Unexpected error in a step of run %s", run_id, exc_info=error)
    return Error(
        kind="internal",
        message=printable(redact(f"its decision failed with {type(error).__name__}: {error}")),
        hint=f"the worker's log shows where; trtq retry {run_id[:8]} tries again",
    )
