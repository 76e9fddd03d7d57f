"""Reads runs and jobs. Nothing here changes the store."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from trtq.service.context import Context
from trtq.service.exports.downloads import PARTS, read_samples, write_part
from trtq.service.payoff import quantizing_notes
from trtq.service.planning.checks import refuse_unknown
from trtq.service.targets import meant_by, refuse_without_engines, stored_engine
from trtq.shared.errors import BadInput, NotFound
from trtq.shared.files import PathLike
from trtq.shared.formats.grammar import format_shapes
from trtq.shared.model.decisions import PLAIN_KINDS
from trtq.shared.model.results import LIVE, Job, Run
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.values import Json
from trtq.storage.filters import LIST_FILTERS
from trtq.storage.records import Target
from trtq.storage.store import Store

# Builds of one model can differ by 4% on one GPU, so a smaller gap proves nothing.
_PEER_MARGIN = 0.06
SUBMIT_AGAIN = "submit the model again, and go on from that run"


def notes_on(store: Store, run: Run) -> tuple[str, ...]:
    """The run's own notes, and what its results show beside others."""
    peers = slow_peers(run.jobs) if run.kind in ("submit", "bench") else ()
    return run.notes + peers + quantizing_notes(store.records, run)


def noted_decision(store: Store, run: Run) -> Json | None:
    """The stored decision, with what came of --name and what its results show about quantizing."""
    if not (decision := run.decision):
        return None
    if more := quantizing_notes(store.records, run):
        decision = decision | {"notes": [*decision.get("notes", ()), *more]}
    return decision | ({"naming": run.naming.to_json()} if run.naming else {})


def noting_deleted_files(store: Store, job: Job) -> Job:
    """Marks a failed job whose files gc has deleted, so that nothing offers to search from it."""
    if not (job.status == "failed" and (error := job.error)) or store.keeps_files_of(job.id):
        return job
    if error.kind == "verification_failed":  # Its stored hint names a search.
        error = error.model_copy(update={"hint": SUBMIT_AGAIN})
    return job.model_copy(update={"error": error, "files_deleted": True})


def read_run(context: Context, run_id: str) -> Run:
    store = context.store
    run = store.records.run(run_id, snapshots=True)
    jobs, decision = tuple(_as_they_stand(context, run.jobs)), noted_decision(store, run)
    run = run.model_copy(update={"jobs": jobs, "decision": decision, "notes": notes_on(store, run)})
    if run.kind in PLAIN_KINDS or run.status in LIVE:
        return run
    from trtq.service.decisions.driver import as_it_stands

    return as_it_stands(context, run)


def read(context: Context, found: Target) -> Run | Job:
    if not found.job_id:
        return read_run(context, found.run_id)
    return _as_they_stand(context, [context.store.records.job(found.job_id, snapshots=True)])[0]


def _as_they_stand(context: Context, jobs: Sequence[Job]) -> list[Job]:
    """With no worker to take it back, a killed command's job would read as running for ever."""
    jobs = [noting_deleted_files(context.store, job) for job in jobs]
    if not (context.foreground and any(job.status == "running" for job in jobs)):
        return jobs
    abandoned = {job.id for job in context.store.overview.running() if job.silent}
    waiting = {"status": "queued", "worker": None, "started_at": None, "progress": ()}
    return [job.model_copy(update=waiting) if job.id in abandoned else job for job in jobs]


def show(context: Context, id: str) -> Run | Job:
    found = read(context, target := context.store.records.find(id))
    if found.status not in LIVE:
        return found
    from trtq.service.holdups import Holdups

    held = Holdups(context).in_run(target.run_id)
    faults = [why for job, why in held.items() if why.is_fault and target.job_id in (None, job)]
    notes = dict.fromkeys(f"{why.text} {why.hint}" for why in faults)
    return found.model_copy(update={"notes": (*found.notes, *notes)})


def list_jobs(
    context: Context, limit: int, before: str | None, filters: Mapping[str, str | None]
) -> list[Job]:
    records = context.store.records
    if unknown := filters.keys() - set(LIST_FILTERS):
        raise BadInput(f"there is no filter '{min(unknown)}'.", ", ".join(LIST_FILTERS))
    if run_id := filters.get("run_id"):
        filters = {**filters, "run_id": records.find(run_id).run_id}
    found = records.jobs(limit, before and records.find(before).id, **filters)
    wanted = filters.get("status")
    return [job for job in _as_they_stand(context, found) if wanted in (None, job.status)]


def samples(context: Context, id: str) -> dict[str, list[float]]:
    jobs = [job for job in meant_by(context.store, id).jobs if job.benchmark]
    if len(jobs) != 1:
        raise BadInput(f"{id} has {len(jobs)} benchmarks.", "name one benchmark job")
    return read_samples(context.store, jobs[0].id)


def download(context: Context, id: str, output: PathLike, part: str) -> None:
    from trtq.service.decisions.registry import ENTRIES, entry_of

    store = context.store
    run, jobs, note = meant_by(store, id)
    if (write := entry_of(run.kind).parts.get(part)) and not store.records.find(id).job_id:
        if said := write(store.artifacts, run, output):
            context.observer.message(said)
        return
    if part not in PARTS:
        kinds = {name: kind for kind, entry in ENTRIES.items() for name in entry.parts}
        refuse_unknown(part, PARTS | kinds, "part")
        raise NotFound(f"{id} has no {part}.", f"name a run that gave one, as a {kinds[part]} does")
    if store.names.find(id):
        stored_engine(store, id)  # Refuses a name that has one for each kind of GPU.
    if not write_part(store, jobs, part, output):
        if part in ("engine", "bundle"):
            refuse_without_engines(run, jobs)
        short = store.records.find(id).id[:8]
        raise NotFound(f"{short} has no {part}.", f"trtq show {short}")
    if note:
        context.observer.message(note)


def network_text(context: Context, id: str) -> str:
    for job in meant_by(context.store, id).jobs:
        if digest := job.files.get("network"):
            return context.store.artifacts.look_at(digest, "network").read_text("utf-8")
    raise NotFound(f"{id} has no parsed network.", "name a build")


def slow_peers(jobs: Iterable[Job]) -> tuple[str, ...]:
    """Notes on the GPUs that are slower than others of their kind, among jobs of equal options."""
    groups: dict[tuple[object, ...], dict[str, list[float]]] = defaultdict(dict)
    for job in jobs:
        # ONNX Runtime measures the CPU, which says nothing of the worker's GPU.
        if job.benchmark and job.gpu and job.worker and RUNTIMES[job.runtime].on_gpu:
            work = (job.model, job.precision, job.toolchain, format_shapes(job.benchmark.shapes))
            groups[job.gpu, *work].setdefault(job.worker, []).append(job.benchmark.median_ms)
    notes = []
    for (gpu, *_), rounds in groups.items():
        medians = {worker: median(times) for worker, times in rounds.items()}
        for worker, own in medians.items():
            others = [ms for name, ms in medians.items() if name != worker]
            if others and (gap := own / median(others) - 1) > _PEER_MARGIN:
                notes.append(
                    f"{worker} is {gap:.0%} slower than its {gpu} peers. Check its cooling, its "
                    "power limit and what else runs there."
                )
    return tuple(notes)
