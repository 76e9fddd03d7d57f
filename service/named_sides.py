"""Finds the stored measurements that a name stands for, and compares two such sides."""

import os
from pathlib import Path

from trtq.service.cells import by_cell, pick_cell
from trtq.service.decisions.registry import entry_of
from trtq.service.rounds.evidence import Evidence, evidence_of
from trtq.service.rounds.remeasuring import one_round_an_engine
from trtq.service.rounds.result import Comparison
from trtq.service.rounds.sides import compare_measured, find_measured
from trtq.service.targets import meant_by
from trtq.shared.errors import BadInput, NotFound, suggest
from trtq.shared.files import PathLike, within_reach
from trtq.shared.formats.trtexec_times import read_folder
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.results import LIVE
from trtq.shared.stats.policy import Policy
from trtq.shared.text import printable
from trtq.storage.store import Store


def stored_side(store: Store, id: str, cell: str | None, label: str = "") -> Evidence:
    """A run, a search's choice, or a job's round. Screening rounds count only if it has no others."""
    found = find_measured(store, id)
    run = store.records.run(found.run_id)
    if not run.jobs:
        raise BadInput(f"run {run.id[:8]} measured nothing.", "trtq jobs")
    if found.job_id:
        own = next(job for job in run.jobs if job.id == found.job_id)
        jobs = [job for job in run.jobs if (job.cell, job.round) == (own.cell, own.round)]
    else:
        cells = by_cell(run.jobs)
        # The baseline's rounds are a cell of their own only to those who ask for them.
        beside = set() if BESIDE.strip() in (cell or "") else {name + BESIDE for name in cells}
        cells = {name: found for name, found in cells.items() if name not in beside}
        if not cell and entry_of(run.kind).stands_for and len(cells) > 1:
            chosen = {job.cell for job in meant_by(store, run.id).jobs}
            cells = {name: found for name, found in cells.items() if name in chosen}
        wanted = cell if len(cells) > 1 else None
        jobs = cells[pick_cell(wanted, list(cells), f"run {run.id[:8]}", f"{id}:CELL")]
    if any(job.status in LIVE for job in jobs):
        raise BadInput(f"{found.id[:8]} has not ended yet.", f"trtq wait {found.id[:8]}")
    screened = entry_of(run.kind).screening_rounds
    if any(job.round > screened for job in jobs):
        jobs = [job for job in jobs if job.round > screened or job.found_wrong_by]
    label = label or f"{found.id[:8]} ({jobs[0].cell or run.name})"
    side = evidence_of(store, label, jobs)
    # The waves of a series may measure one engine several times.
    return one_round_an_engine(side) if store.records.spec(jobs[0].id).series else side


def find_side(
    store: Store, given: PathLike, cell: str | None = None, paths: bool = True
) -> Evidence:
    """Takes a folder or file of trtexec's, or an id or baseline with an optional `:CELL`.

    Without `paths` it never looks at the disk, and so may be given a visitor's text.
    """
    text = os.fspath(given)
    name, _, own_cell = text.removeprefix("@").partition(":")
    baselines = store.baselines
    named = baselines.list(name) if isinstance(given, str) else ()
    path = Path(os.path.expanduser(text))  # noqa: PTH111
    on_disk = paths and bool(text) and within_reach(path) and os.path.exists(path)  # noqa: PTH110
    engine = None if text.startswith("@") or not isinstance(given, str) else store.names.find(name)
    spellings = {"a path": f"./{text}"} if on_disk else {}
    spellings |= {"a baseline": f"@{text}"} if named else {}
    spellings |= {"an engine's name": f"{name}@{engine.version}"} if engine else {}
    if len(spellings) > 1:
        hint = ", or ".join(spellings.values())
        raise BadInput(f"'{text}' is both {' and '.join(spellings)}.", hint)
    if text.endswith((".onnx", ".plan", ".engine")) and not (named or engine):
        raise BadInput(
            f"'{text}' is not a measurement.", "trtq compare --model A.onnx --model B.onnx"
        )
    if on_disk:
        return Evidence(printable(text), imported=tuple(read_folder(path)))
    cell = own_cell or cell
    if named:
        cells = {baseline.cell: baseline for baseline in named}
        wanted = cell if len(cells) > 1 else None
        chosen = cells[pick_cell(wanted, list(cells), f"baseline '{name}'", f"{name}:CELL")]
        label = f"{name} ({chosen.run_id[:8]})"
        return stored_side(store, chosen.job_id or chosen.run_id, chosen.cell, label)
    try:
        store.records.find(name)
    except NotFound:
        near = suggest(name, [baseline.name for baseline in baselines.list()])
        raise NotFound(
            f"'{text}' is not a run, a job{', a baseline or a folder' if paths else ' or a baseline'}.{near}",
            "trtq jobs, or trtq baseline list",
        ) from None
    return stored_side(store, name, cell)


def compare_named(
    store: Store,
    baseline: PathLike,
    candidate: PathLike,
    threshold: float,
    cell: str | None,
    ignore_outputs: bool,
) -> Comparison:
    """Finds the two sides and compares them. A side may be a path, so this is not for a visitor."""
    policy = Policy(threshold)
    before, after = find_side(store, baseline, cell), find_side(store, candidate, cell)
    return compare_measured(store, before, after, policy, ignore_outputs)
