"""A cell's history, with the places where its level shifted."""

from trtq.client.decisions.sides import pick_cell
from trtq.shared.decisions import Drift, History, LevelShift
from trtq.shared.errors import BadInput, NotFound
from trtq.shared.judging import Policy, find_shifts
from trtq.shared.text import printable, quoted
from trtq.storage.baselines import Baselines


def history(
    baselines: Baselines, cell: str, suite: str | None, limit: int, threshold: float
) -> History:
    known = baselines.latest_points(suite and printable(suite))
    if not known:
        which = f"suite '{suite}' has no" if suite else "no suite has a"
        raise NotFound(f"{which} history yet.", "trtq suite run FILE")
    names = list(dict.fromkeys(point.cell for point in known))
    cell = pick_cell(cell, names, "the history", "give more of the name; trtq history lists them")
    suite, *others = [point.suite for point in known if point.cell == cell]
    if others:
        raise BadInput(f"'{cell}' is in the suites {quoted([suite, *others])}.", "add --suite NAME")
    points = tuple(baselines.points(suite, cell, limit))
    measured = [point for point in points if point.rounds]
    trend = find_shifts([point.rounds for point in measured], Policy(threshold))
    return History(
        suite=suite,
        cell=cell,
        points=points,
        shifts=tuple(
            LevelShift(run_id=measured[shift.index].run_id, **vars(shift)) for shift in trend.shifts
        ),
        drift=Drift(**vars(trend.drift)) if trend.drift else None,
        baseline_run_id=next((b.run_id for b in baselines.list(suite) if b.cell == cell), None),
    )
