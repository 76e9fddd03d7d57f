"""What the decisions that start from a failed job have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

from trtq.service.context import Context
from trtq.service.decisions.entry import DecisionEntry, Result
from trtq.service.decisions.plan import Plan, Proposal
from trtq.service.decisions.repetition import Repetition, command_on_stored
from trtq.service.rounds.sides import find_measured
from trtq.shared.errors import BadInput
from trtq.shared.model.results import LIVE, Job, Run
from trtq.shared.model.specs import ENGINE_FILE, Spec
from trtq.storage.store import Store

RUNNER_DIED = ("crashed", "timeout")
_OF_THE_MODEL = (
    "unsupported_model", "conversion_failed", "build_failed", "engine_rejected", "run_failed",
    "verification_failed", "cuda", "out_of_memory", *RUNNER_DIED,
)  # fmt: skip
"""The kinds of error that a model can cause. The others are the request's, or the fleet's."""
_MOST_BUILDS = 1000


class FailureEntry(DecisionEntry[Result]):
    starts_from_a_failure = True
    is_news = False  # The failure is listed already.

    def repeat(self, store: Store, run: Run) -> Repetition | None:
        """Its request is as `search_proposal` stored it. None once gc has taken the job's files."""
        if (job_id := run.request.get("job")) and not store.keeps_files_of(job_id):
            return None
        asked = {
            f"--{name.replace('_', '-')}": v for name, v in run.request.items() if name != "job"
        }
        flags = (flag if v is True else f"{flag}={v}" for flag, v in asked.items() if v)
        return command_on_stored(run.kind, (job_id or run.id)[:8], *flags)


def search_proposal(
    context: Context, plan: Plan, job: Job, given: Mapping[str, Any], **flags: object
) -> Proposal:
    """`given` are options about the run, and `flags` the command's own."""
    request = {"job": job.id, **flags}
    return Proposal(context.new_run(plan.kind, job.model, context.options(given), request), plan)


def check_budget(max_builds: int, fewest: int) -> None:
    if not fewest <= max_builds <= _MOST_BUILDS:
        raise BadInput(
            f"--max-builds cannot be {max_builds}.", f"from {fewest} to {_MOST_BUILDS:,}"
        )


def starting_point(context: Context, id: str) -> tuple[str, Sequence[Job]]:
    """A short id, and the jobs that it names.

    A search's own jobs fail by design, so its id means the job that it started from.
    """
    found = find_measured(context.store, id)
    if not (job_id := found.job_id):
        run = context.store.records.run(found.run_id, snapshots=True)
        if not (job_id := run.request.get("job")):
            return run.id[:8], run.jobs
        said = f"Starting from the job {job_id[:8]}, as the {run.kind} {run.id[:8]} did."
        context.observer.message(said)
    return job_id[:8], [context.store.records.job(job_id, snapshots=True)]


def failed_job(context: Context, id: str, command: str) -> Job:
    """The job of a run that failed, or the first of them if they are rounds of one cell."""
    short, jobs = starting_point(context, id)
    failed = [job for job in jobs if job.status == "failed"]
    cells = {job.cell: job for job in reversed(failed)}
    if len(cells) > 1:
        listed = [f"{job.id[:8]} ({cell})" for cell, job in reversed(cells.items())]
        raise BadInput(
            f"{short} has {len(cells)} cells that failed.", f"name one job: {', '.join(listed[:8])}"
        )
    if failed:
        return failed[0]
    if any(job.status in LIVE for job in jobs):
        raise BadInput(f"{short} has not ended yet.", f"trtq wait {short}")
    raise BadInput(
        f"{short} did not fail, so there is nothing to {command}.",
        "name a job that did: trtq jobs --status failed",
    )


def can_shrink(job: Job) -> bool:
    """Whether a job failed in a way that a part of its model can cause."""
    of_the_model = job.status == "failed" and job.error and job.error.kind in _OF_THE_MODEL
    return bool(of_the_model) and job.kind in ("check", "build", "benchmark")


def is_from_onnx(spec: Spec) -> bool:
    """Whether trtq can build a job's model again."""
    return bool(spec.model and not spec.model.function) and ENGINE_FILE not in spec.files


def is_wrong_onnx_model(job: Job, spec: Spec | None) -> bool:
    """Whether a benchmark failed verification, and its model can be built again."""
    wrong = job.kind == "benchmark" and job.error and job.error.kind == "verification_failed"
    return bool(wrong and spec and is_from_onnx(spec))


def problem_of(jobs: Sequence[Job]) -> str | None:
    """What went wrong first in a cell."""
    errors = (job.error.message for job in jobs if job.error)
    return next(errors, jobs[-1].accuracy.reason if jobs[-1].accuracy else None)
