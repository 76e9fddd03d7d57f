"""Sets, promotes and removes baselines."""

import re
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime

from trtq.service.cells import by_cell, chosen_cells, pick_cell
from trtq.service.context import Context
from trtq.service.decisions.suite.plan import SuitePlan
from trtq.service.decisions.suite.verdicts import can_be_baseline
from trtq.service.named_sides import stored_side
from trtq.service.rounds.sides import find_measured
from trtq.service.suites.runs import suite_run_id
from trtq.shared.errors import BadInput, NotFound, suggest
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.results import LIVE, Job, Run
from trtq.shared.model.suites import Baseline
from trtq.shared.text import printable, quoted
from trtq.shared.values import Json

_NOT_WHOLE = "it did not run whole and right"
_OUTPUTS_GONE = "trtq gc has deleted the outputs that later runs would be checked against"


def _signed(context: Context, note: str) -> Json:
    """The fields of a new baseline that say who set it, when and why."""
    now = datetime.fromtimestamp(context.store.database.time(), UTC)
    return {"user": context.caller.name, "set_at": now, "note": printable(note)}


def set_baseline(context: Context, name: str, id: str, note: str) -> Baseline:
    if name == "last" or not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise BadInput(
            f"'{name}' cannot name a baseline.", "letters, digits, '.', '-' and '_', such as v1.4"
        )
    baselines = context.store.baselines
    if baselines.latest_run(SuitePlan.kind, name):
        raise BadInput(
            f"'{name}' is a suite.", f"trtq baseline promote {shlex.quote(id)}, or another name"
        )
    prefix, _, cell = id.partition(":")
    side = stored_side(context.store, prefix, cell or None)
    if side.failure or not side.counted:
        why = f"{side.failure}." if side.failure else side.why_empty
        raise BadInput(f"{side.label} cannot be a baseline: {why}", "name a run that succeeded")
    if _lost_outputs(context, side.jobs):
        context.observer.message(f"Comparisons will need --ignore-outputs, since {_OUTPUTS_GONE}.")
    found, cell = find_measured(context.store, prefix), side.jobs[0].cell
    signed = _signed(context, note)
    new = Baseline(name=name, cell=cell, run_id=found.run_id, job_id=found.job_id, **signed)
    baselines.set([new], retire=[(name, old.cell) for old in baselines.list(name)])
    return new


def cells_to_promote(context: Context, run: Run) -> list[str]:
    """The cells that a run could become the baseline of. None unless it is a suite's, and judged."""
    if run.kind != SuitePlan.kind or not run.decision:
        return []
    current = context.store.baselines.list(run.decision["name"])
    already = {baseline.cell for baseline in current if baseline.run_id == run.id}
    cells = {name for name in by_cell(run.jobs) if not name.endswith(BESIDE)}
    return sorted(cells - already - _unfit(context, run).keys())


def _unfit(context: Context, run: Run) -> dict[str, str]:
    """Why each cell that cannot be a baseline cannot."""
    cells, lost = by_cell(run.jobs), _lost_outputs(context, run.jobs)
    unfit = {name: _NOT_WHOLE for name, jobs in cells.items() if not can_be_baseline(jobs)}
    return {job.cell: _OUTPUTS_GONE for job in lost} | unfit


def _lost_outputs(context: Context, jobs: Sequence[Job]) -> list[Job]:
    stored = [job for job in jobs if "outputs" in job.files]
    gone = context.store.overview.gone(job.files["outputs"] for job in stored)
    return [job for job in stored if job.files["outputs"] in gone]


def promote(context: Context, id: str, wanted: Sequence[str], note: str) -> list[Baseline]:
    store, baselines = context.store, context.store.baselines
    run = store.records.run(_run_to_promote(context, id))
    if run.status in LIVE:
        raise BadInput(f"run {run.id[:8]} has not ended yet.", f"trtq wait {run.id[:8]}")
    plan = SuitePlan.of_run(store, run.id)
    assert plan
    suite, names = plan.suite, [cell.name for cell in plan.cells]
    chosen = chosen_cells(wanted, names, f"run {run.id[:8]}")
    before = {old.cell: old.run_id for old in baselines.list(suite)}
    jobs, new, signed = by_cell(run.jobs), [], _signed(context, note)
    unfit = {name: _NOT_WHOLE for name in names if name not in jobs} | _unfit(context, run)
    for name in chosen or names:
        if name in unfit:
            context.observer.message(f"Not promoted, since {unfit[name]}: {name}")
        else:
            old = before.get(name)
            new.append(Baseline(name=suite, cell=name, run_id=run.id, replaces=old, **signed))
    if not new:
        raise BadInput(
            f"run {run.id[:8]} has no cell to promote: {unfit[(chosen or names)[0]]}.",
            f"run the suite again, and promote that run; trtq show {run.id[:8]} shows this one",
        )
    gone = sorted(before.keys() - set(names)) if plan.whole and not wanted else []
    baselines.set(new, retire=[(suite, cell) for cell in gone])
    moved = {baseline.cell for baseline in new if baseline.replaces != run.id}
    # No later run will report the regressions that are promoted.
    for cell in run.decision["cells"] if run.decision else ():
        if cell["name"] in moved and cell["verdict"] in ("slower", "broken"):
            said = f"Accepted, although it was {cell['verdict']}: {cell['name']}. {cell['reason']}"
            context.observer.message(said)
    for cell in gone:
        context.observer.message(f"Dropped the baseline of a cell that has left the suite: {cell}")
    return new


def _run_to_promote(context: Context, id: str) -> str:
    """Finds the run. A trial is promoted only by its own id, since it may be anybody's change."""
    baselines = context.store.baselines
    if id != "last":
        return baselines.latest_run(SuitePlan.kind, printable(id), trial=False) or suite_run_id(
            context.store, id
        )
    newest = suite_run_id(context.store, id)
    if len(suites := sorted({point.suite for point in baselines.latest_points()})) > 1:
        raise BadInput(f"there are several suites: {quoted(suites)}.", "trtq baseline promote NAME")
    if run_id := baselines.latest_run(SuitePlan.kind, trial=False):
        if run_id != newest:
            context.observer.message(f"Passing over run {newest[:8]}, which was a trial.")
        return run_id
    raise NotFound(
        "every run of a suite so far was a trial.",
        f"trtq suite run FILE, or to accept the last trial: trtq baseline promote {newest[:8]}",
    )


def remove_baseline(context: Context, name: str, cell: str | None) -> list[Baseline]:
    baselines = context.store.baselines
    if not (found := {old.cell: old for old in baselines.list(name)}):
        near = suggest(name, [old.name for old in baselines.list()])
        raise NotFound(f"there is no baseline '{name}'.{near}", "trtq baseline list")
    cells = list(found)
    if cell is not None:
        cells = [pick_cell(cell, cells, f"'{name}'", "its whole name")]
    baselines.set([], retire=[(name, each) for each in cells])
    return [found[each].model_copy(update={"current": False}) for each in cells]
