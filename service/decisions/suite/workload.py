"""What a suite's first wave will build and measure, and why."""

from collections import Counter

from trtq.service.context import Context
from trtq.service.decisions.suite.cells import PlannedCell
from trtq.service.decisions.suite.plan import SuitePlan
from trtq.service.estimates import estimate_work
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.estimates import CellWork, WorkEstimate
from trtq.shared.model.specs import Kind
from trtq.storage.queue import NewJob


def suite_work(context: Context, plan: SuitePlan, jobs: list[NewJob]) -> WorkEstimate:
    counts = Counter((job.cell, job.spec.kind) for job in jobs if not job.skipped)

    def count(cell: PlannedCell, kind: Kind) -> int:
        return counts[cell.name, kind] + counts[cell.name + BESIDE, kind]

    cells = tuple(
        CellWork(
            name=cell.name,
            builds=count(cell, "build"),
            measurements=count(cell, "benchmark"),
            why=_why(cell),
        )
        for cell in plan.cells
    )
    most = sum(max(_most_builds(cell), count(cell, "build")) for cell in plan.cells)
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
    as_before = " Its engines of the last run are kept." if cell.own and cell.own.engines else ""
    if cell.against:
        return f"Judged against {cell.against}.{as_before}"
    if not cell.baseline_run:
        return "It has no baseline."
    if cell.note:
        return cell.note + as_before
    if not cell.unchanged:
        return f"Changed since its baseline, which is measured in turn with it.{as_before}"
    if cell.beside:
        return "Unchanged, and rebuilt on request. Its baseline is measured in turn with it."
    if cell.measures_its_baseline:
        return (
            "Unchanged. Its baseline's engines are measured, and held against their stored times."
        )
    return "Unchanged. Judged by the baseline's stored times."
