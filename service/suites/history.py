"""A cell's history, with the places where its level shifted."""

from itertools import takewhile

from trtq.service.cells import pick_cell
from trtq.shared.errors import BadInput, NotFound
from trtq.shared.model.suites import History, HistoryPoint, LevelShift
from trtq.shared.stats.policy import DEFAULT_POLICY, Policy
from trtq.shared.stats.shifts import find_shifts
from trtq.shared.text import quoted
from trtq.storage.baselines import Baselines
from trtq.storage.store import Store

_GOOD = ("same", "faster", "new")


def history(store: Store, cell: str, suite: str | None, limit: int, threshold: float) -> History:
    if not (latest := store.baselines.latest_points(suite)):
        which = f"suite '{suite}' has no" if suite else "no suite has a"
        raise NotFound(f"{which} history yet.", "trtq suite run FILE")
    names = list(dict.fromkeys(point.cell for point in latest))
    cell = pick_cell(cell, names, "the history", "give more of the name; trtq history lists them")
    suite, *others = [point.suite for point in latest if point.cell == cell]
    if others:
        raise BadInput(f"'{cell}' is in the suites {quoted([suite, *others])}.", "add --suite NAME")
    return suite_history(store.baselines, suite, cell, limit, Policy(threshold))


def suite_history(
    baselines: Baselines, suite: str, cell: str, limit: int, policy: Policy = DEFAULT_POLICY
) -> History:
    points = baselines.points(suite, cell, limit)
    baseline = next((each.run_id for each in baselines.list(suite) if each.cell == cell), None)
    found = History(suite=suite, cell=cell, points=tuple(points), baseline_run_id=baseline)
    return with_trend(found, policy)


def with_trend(history: History, policy: Policy = DEFAULT_POLICY) -> History:
    """Adds the shifts and the drift. The runs in each state of the GPU are a series of their own."""
    measured = [point for point in history.points if point.rounds]
    shifts: list[LevelShift] = []
    drift = None
    for state in dict.fromkeys(point.state for point in measured):
        series = [point for point in measured if point.state == state]
        trend = find_shifts([point.rounds for point in series], policy)
        shifts += (
            LevelShift(
                run_id=series[shift.index].run_id,
                commit_before=series[shift.index - 1].commit,
                commit_after=series[shift.index].commit,
                **vars(shift),
            )
            for shift in trend.shifts
        )
        if trend.drift and state == measured[-1].state:
            drift = trend.drift
    return history.model_copy(update={"shifts": tuple(shifts), "drift": drift})


def open_alarm(history: History) -> HistoryPoint | None:
    """The failed run that a history should warn of. Its trend omits the runs that have no time.

    Of the runs since the last good or promoted one, it is the first that is still broken, or the
    first that was slower, or else the newest. A cell is mended once a run has its time judged.
    """

    def is_open(point: HistoryPoint) -> bool:
        return point.verdict not in _GOOD and point.run_id != history.baseline_run_id

    since = list(takewhile(is_open, reversed(history.points)))
    unmended = takewhile(lambda p: not (p.ms and p.verdict in ("slower", "inconclusive")), since)
    broken = [point for point in unmended if point.verdict == "broken"]
    slower = [point for point in since if point.verdict == "slower"]
    return next(reversed(broken or slower or since[:1]), None)
