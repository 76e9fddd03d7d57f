"""The trtq command that does again what a run, or one of its cells, did."""

from collections.abc import Sequence

from pydantic import ValidationError

from trtq.service.decisions.registry import entry_of
from trtq.service.decisions.repetition import Repetition, command, options_of, without
from trtq.shared.model.decisions import PLAIN_KINDS
from trtq.shared.model.results import Job, Run
from trtq.shared.model.specs import ENGINE_FILE
from trtq.shared.options import BUILD_GROUPS, AccuracyOptions, declared
from trtq.shared.values import Json
from trtq.storage.store import Store


def repeat_run(store: Store, run: Run) -> Repetition | None:
    """None where too little was stored, as for a comparison of trtexec's files."""
    if run.kind in PLAIN_KINDS and run.jobs:
        return _from_job(store, run.jobs[0], run.kind, {})
    try:
        return entry_of(run.kind).repeat(store, run)
    except ValidationError:
        return None  # A newer trtq stored it.


def repeat_cell(store: Store, jobs: Sequence[Job]) -> Repetition | None:
    """One round of a cell or a job, on the toolchain and the kind of GPU that it had."""
    job = next((job for job in jobs if job.kind == "benchmark"), jobs[0])
    if (stored := store.plans.get(job.run_id)) and entry_of(stored.kind).runs_cuts:
        return None
    pins = {
        "toolchain": next((job.toolchain.name for job in jobs if job.toolchain), None),
        "gpu": job.gpu if job.toolchain else None,
    }
    spec = store.records.spec(job.id)
    if job.kind == "benchmark":
        verb = "bench" if spec.engine_id or ENGINE_FILE in spec.files else "submit"
    else:
        verb = "submit" if spec.benchmark_follows else job.kind
    on = spec.requested.get("on", {}) | {name: value for name, value in pins.items() if value}
    changes = dict.fromkeys(("each", "rounds", "priority", "label")) | {"on": on}
    if verb == "build":
        changes |= dict.fromkeys(AccuracyOptions.model_fields)
    return _from_job(store, job, verb, changes) if verb in PLAIN_KINDS else None


def _from_job(store: Store, job: Job, verb: str, changes: Json) -> Repetition:
    spec = store.records.spec(job.id)
    options, words = options_of(spec) | changes, [job.model]
    if spec.engine_id:
        words = [spec.engine_id[:8]]
        options = without(options, *dict(declared(*BUILD_GROUPS)))
    elif verb == "bench" and spec.model:
        words += ["--model", spec.model.name]
    if verb == "refit":
        from_model = spec.model and not spec.files_in("weights/")
        words.append(spec.model.name if spec.model and from_model else "WEIGHTS")
    return command([verb, *words], options)
