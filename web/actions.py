"""What can be done to a run or job from its page: a button for those who may, else the command."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from flask import redirect, request
from werkzeug import Response

from trtq.service import control
from trtq.service.context import Context
from trtq.service.decisions import locate, repair, running
from trtq.service.decisions.evidence import by_cell
from trtq.service.decisions.plan import Proposal
from trtq.service.suites import baselines
from trtq.shared.model.access import Role
from trtq.shared.model.decisions import BESIDE, Decision
from trtq.shared.model.results import LIVE, Job, Run
from trtq.shared.stats.cells import can_be_baseline
from trtq.shared.stats.evidence import Evidence
from trtq.shared.text import counted
from trtq.storage.baselines import Baselines
from trtq.storage.records import Target
from trtq.web.access import acting, needs
from trtq.web.rendering import link_to


class Button(NamedTuple):
    verb: str
    id: str
    purpose: str
    allowed: bool
    cell: str | None = None
    question: str | None = None
    """Asked first, where a slip would cost something."""

    @property
    def command(self) -> str:
        group = ["baseline"] * (self.verb == "promote")
        cell = ["--cell", self.cell] if self.cell else []
        return shlex.join(["trtq", *group, self.verb, self.id[:8], *cell])


def buttons_for(context: Context, found: Run | Job, cell: str | None = None) -> list[Button]:
    """With `cell`, only those that concern that cell of the run."""
    jobs = [found] if isinstance(found, Job) else [j for j in found.jobs if cell in (None, j.cell)]
    buttons = [] if cell else list(_steering(context, found, jobs))
    if isinstance(found, Job) or found.kind not in control.SEARCHES:
        buttons += _diagnosing(context, jobs)
    if isinstance(found, Run) and found.kind == "suite" and found.decision:
        buttons += _promoting(context, found, jobs, cell)
    return buttons


def _steering(context: Context, found: Run | Job, jobs: Sequence[Job]) -> Iterator[Button]:
    run_id, what = (found.id, "run") if isinstance(found, Run) else (found.run_id, "job")
    allowed = context.caller.may_steer(context.store.records.owner(run_id))
    if found.status in LIVE:
        question = f"Cancel {what} {found.id[:8]}?"
        yield Button("cancel", found.id, f"Stop this {what}.", allowed, question=question)
    elif (isinstance(found, Run) and found.error) or any(
        job.status in ("failed", "cancelled") and not _is_wrong(job) for job in jobs
    ):
        stored = context.store.plans.get(run_id)
        run = found if isinstance(found, Run) else context.store.records.run(run_id)
        if (stored is None or stored.plan is not None) and not control.has_its_answer(run):
            yield Button("retry", found.id, "Run again what failed or was cancelled.", allowed)


def _diagnosing(context: Context, jobs: Sequence[Job]) -> Iterator[Button]:
    wrong = next((j for j in jobs if j.kind == "benchmark" and _is_wrong(j)), None)
    if wrong is None or (spec := context.store.records.spec(wrong.id)).model is None:
        return
    if not spec.model.function:
        allowed = context.caller.may(Role.SUBMIT)
        where = f" in {wrong.cell}" * any(job.cell != wrong.cell for job in jobs)
        if not (wrong.accuracy and wrong.accuracy.failed_only_requirements):
            purpose = f"Find the first tensor that is wrong{where}."
            yield Button("locate", wrong.id, purpose, allowed)
        if spec.converts_to:
            yield Button("repair", wrong.id, f"Find the nodes to keep in FP32{where}.", allowed)


def _is_wrong(job: Job) -> bool:
    return bool(job.error and job.error.kind == "verification_failed")


def _promoting(
    context: Context, run: Run, jobs: Sequence[Job], cell: str | None
) -> Iterator[Button]:
    assert run.decision
    suite = run.decision["name"]
    current = Baselines(context.store.database).list(suite)
    already = {baseline.cell for baseline in current if baseline.run_id == run.id}
    fit = [
        name
        for name, own in by_cell(jobs).items()
        if name not in already
        and not name.endswith(BESIDE)
        and can_be_baseline(Evidence(name, run.id, tuple(own)))
    ]
    if fit:
        which = "this cell" if cell else counted(len(fit), "cell")
        yield Button(
            "promote",
            run.id,
            f"Make this run the baseline of {which}.",
            context.caller.may(Role.ADMIN),
            cell,
            f"Judge later runs of {suite} against run {run.id[:8]}, in {which}?",
        )


def routes() -> dict[str, Callable[..., Any]]:
    """Each takes a POST, and leads on to the page that shows what it did."""
    views = (cancel, retry, promote, start_locate, start_repair)
    return {f"/actions/{view.__name__.removeprefix('start_')}/<id>": view for view in views}


def _back_to(found: Target, **query: object) -> Response:
    path = f"/jobs/{found.job_id}" if found.job_id else f"/runs/{found.run_id}"
    return redirect(link_to(path, **query), 303)


@needs(Role.SUBMIT)
def cancel(id: str) -> Response:
    found = (context := acting()).store.records.find(id)
    control.cancel(context, found.id)
    return _back_to(found)


@needs(Role.SUBMIT)
def retry(id: str) -> Response:
    found = (context := acting()).store.records.find(id)
    control.retry(context, found.id, detach=True)
    return _back_to(found)


@needs(Role.ADMIN)
def promote(id: str) -> Response:
    found, cell = (context := acting()).store.records.find(id), request.args.get("cell")
    baselines.promote(context, found.run_id, [cell] if cell else [], note="")
    return _back_to(found, cell=cell)


@needs(Role.SUBMIT)
def start_locate(id: str) -> Response:
    return _started(context := acting(), locate.propose(context, id, {}, patient=True))


@needs(Role.SUBMIT)
def start_repair(id: str) -> Response:
    context = acting()
    return _started(context, repair.propose(context, id, repair.MAX_BUILDS, {}, patient=True))


def _started(context: Context, proposal: Proposal) -> Response:
    running.decide(context, proposal, Decision, detach=True)  # type: ignore[type-abstract]
    return redirect(f"/runs/{proposal.run.id}", 303)
