"""Turns a suite's cells into one run's jobs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from trtq.service.cells import chosen_cells
from trtq.service.context import Context
from trtq.service.decisions.plan import Proposal
from trtq.service.decisions.suite.cells import PlannedCell, jobs_of_waves
from trtq.service.decisions.suite.engine_reuse import CellPlanner, first_waves
from trtq.service.decisions.suite.file import Suite, SuiteCell, read_suite
from trtq.service.decisions.suite.plan import SuitePlan
from trtq.service.decisions.suite.projects import checked_project
from trtq.service.decisions.suite.trial_rules import BaselineRules, stricter_rules, why_incomparable
from trtq.service.dispatch import nothing_saved
from trtq.service.estimates import estimate_work
from trtq.service.planning.checks import without_unused_calibration
from trtq.service.planning.placement import for_rounds, places
from trtq.service.planning.requests import Planner, Request, refuse_output_files
from trtq.service.rounds.stopping import DEFAULT_ROUNDS, Budget
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.estimates import CellWork, WorkEstimate
from trtq.shared.options import Options
from trtq.shared.text import printable
from trtq.shared.values import fingerprint
from trtq.storage.queue import NewJob

_DEFAULTS = {"priority": 2, "rounds": DEFAULT_ROUNDS}
_OF_THE_FILE = ("name", "threshold", "ignore_outputs", "against")


@dataclass(frozen=True)
class SuiteRequest:
    file: PathLike
    options: Mapping[str, Any] = field(default_factory=dict)
    """They win over the file's."""
    trial: bool = False
    cells: Sequence[str] = ()
    """The only ones to run, if there are any."""
    rebuild: bool = False


def propose(context: Context, asked: SuiteRequest) -> Proposal:
    given = {name: value for name, value in asked.options.items() if value is not None}
    # A label makes another suite, with baselines of its own. That of a trial only names the run.
    label = given.pop("label", None) if asked.trial else None
    suite = read_suite(asked.file, given)
    about = {name: suite.cells[0].options.get(name) for name in ("commit", "tag")}
    options = context.options(about, {"label": label}).model_copy(update={"label": label})
    with nothing_saved(context):
        return _proposal(context, asked, suite, options)


def _only(suite: Suite, wanted: Sequence[str]) -> list[SuiteCell]:
    """Those cells, or all, and the cells that they are judged against."""
    names = [cell.name for cell in suite.cells]
    chosen = set(chosen_cells(wanted, names, f"suite '{suite.name}'") or names)
    chosen |= {cell.against for cell in suite.cells if cell.against and cell.name in chosen}
    return [cell for cell in suite.cells if cell.name in chosen]


def _left_out(suite: Suite, wanted: Sequence[str], judged: Sequence[str]) -> tuple[str, ...]:
    """The `judged` cells that were asked for, and that the file no longer has."""
    present = {cell.name for cell in suite.cells}
    names = sorted(present.union(judged))
    asked = chosen_cells(wanted, names, f"suite '{suite.name}'") or names
    return tuple(name for name in asked if name not in present)


def _proposal(context: Context, asked: SuiteRequest, suite: Suite, options: Options) -> Proposal:
    project = checked_project(context, suite, asked.file)
    planner, fleet, file = context.planner(), context.fleet(), asked.file
    past = CellPlanner(context.store, fleet, suite.name, asked.trial)
    by_name: dict[str, PlannedCell] = {}
    wanted, identity = [], []
    for cell in _only(suite, asked.cells):
        baseline = past.rules(cell) if asked.trial else None
        planned, request = _plan_cell(context, planner, cell, file, baseline)
        spec, last = request.spec, past.last_points.get(cell.name)
        rebuild = asked.rebuild or cell.rebuild or not spec.options.reuse
        files = spec.files, spec.model and spec.model.files
        identity.append([planned.to_json(), rebuild, spec.requested, *files])
        try:
            place = for_rounds(places(request, fleet)[0], fleet, last.gpu if last else None)
        except BadInput as error:
            planned = planned.model_copy(update={"skipped": error.message.partition("\n")[0]})
        else:
            wanted.append(past.planned(planned, request, place, rebuild))
        by_name[cell.name] = planned
    waves = first_waves(wanted)
    cells = (by_name | {each.cell.name: each.cell for each in waves}).values()
    notes = dict.fromkeys(f"{w.request.name}: {note}" for w in waves for note in w.request.notes)
    owner = context.store.baselines.owner(SuitePlan.kind, suite.name)
    plan = SuitePlan(
        cells=tuple(cells),
        suite=suite.name,
        whole=not asked.cells,
        left_out=_left_out(suite, asked.cells, past.judged_cells()) if asked.trial else (),
        sets_baselines=context.caller.may_steer(owner or context.caller.name),
    )
    shown = {*_OF_THE_FILE, "skipped"}
    stored = {
        "file": printable(str(file)),
        "project": project,
        "fingerprint": fingerprint(identity),
        "cells": [cell.model_dump(include=shown, exclude_defaults=True) for cell in cells],
    }
    run = context.new_run(SuitePlan.kind, suite.name, options, stored, tuple(notes))
    jobs = jobs_of_waves(waves, past.offers)
    proposal = Proposal(replace(run, trial=asked.trial), plan, jobs)
    return proposal.estimated(_work(context, plan, jobs))


def _plan_cell(
    context: Context,
    planner: Planner,
    cell: SuiteCell,
    file: PathLike,
    baseline: BaselineRules | None,
) -> tuple[PlannedCell, Request]:
    """Checks one cell of the file. A trial gives the rules of its `baseline`."""
    changed_rules: tuple[str, ...] = ()
    try:
        options = without_unused_calibration(context.options(_DEFAULTS, cell.options))
        refuse_output_files(options)
        if options.each:
            raise BadInput("a suite takes no 'each'.", "list its toolchains and gpus")
        if baseline:
            cell, options, changed_rules = stricter_rules(cell, options, baseline)
        request = planner.model_request("submit", cell.model, options, resize=True)
    except BadInput as error:
        where = f"'{cell.key}' in '{file}', cell '{cell.name}'"
        held = ", held to its baseline's rules" * bool(changed_rules)
        raise BadInput(f"{where}{held}: {error.message}", error.hint) from None
    rounds = request.spec.requested["rounds"]
    return PlannedCell(
        **{name: getattr(cell, name) for name in _OF_THE_FILE},
        budget=Budget(least=min(cell.min_rounds, rounds), most=rounds),
        changed_rules=changed_rules,
        incomparable=why_incomparable(cell, request.spec, baseline) if baseline else None,
    ), request


def _work(context: Context, plan: SuitePlan, jobs: list[NewJob]) -> WorkEstimate:
    """What the first wave will build and measure, and why."""
    owners = {cell.name + suffix: cell.name for suffix in (BESIDE, "") for cell in plan.cells}
    counts = Counter((owners[job.cell], job.spec.kind) for job in jobs if not job.skipped)
    cells = tuple(
        CellWork(
            name=cell.name,
            builds=counts[cell.name, "build"],
            measurements=counts[cell.name, "benchmark"],
            why=_why(cell),
        )
        for cell in plan.cells
    )
    most = sum(max(_most_builds(cell), counts[cell.name, "build"]) for cell in plan.cells)
    return estimate_work(context, jobs, most).model_copy(update={"cells": cells})


def _most_builds(cell: PlannedCell) -> int:
    if cell.budget is None or cell.measures_its_baseline or not cell.is_compared:
        return 0
    sides = [side for side in (cell.own, cell.beside) if side and side.route.tensorrt]
    return sum(max(cell.budget.most - len(side.engines), 0) for side in sides)


def _why(cell: PlannedCell) -> str:
    if cell.skipped:
        return f"Not run: {cell.skipped}"
    if cell.budget is None:
        return "There is no GPU, so it is only built."
    if not cell.is_compared:
        return "It has no baseline."
    state = "Unchanged" if cell.unchanged else "Changed since its baseline"
    how = "Its baseline is measured in turn with it." if cell.beside else "Judged by stored times."
    why = f"Judged against {cell.against}." if cell.against else f"{state}. {cell.note or how}"
    return why + " Stored engines are measured." if cell.own and cell.own.engines else why
