"""What a suite keeps from night to night: its history, its baselines and its schedule."""

from datetime import datetime
from itertools import pairwise

from trtq.shared.model.decisions import CellVerdict, Interval, Verdict
from trtq.shared.values import Value


class HistoryPoint(Value):
    """One cell in one run of its suite."""

    suite: str
    cell: str
    run_id: str
    at: datetime
    verdict: CellVerdict
    rounds: tuple[float, ...] = ()
    ms: float | None = None
    """None if nothing was measured."""
    interval_ms: Interval | None = None
    toolchain: str | None = None
    gpu: str | None = None
    commit: str | None = None
    state: str | None = None
    """The GPU's, as in `Mode`. Levels in different states are not compared."""


class LevelShift(Value):
    run_id: str
    """The first run at the new level."""
    change: float
    interval: Interval
    before_ms: float
    after_ms: float
    commit_before: str | None = None
    """That of the last run at the old level."""
    commit_after: str | None = None

    @property
    def commits(self) -> str | None:
        """The range that holds the cause, as `git log` takes it."""
        before, after = self.commit_before, self.commit_after
        return f"{before[:12]}..{after[:12]}" if before and after and before != after else None


class Drift(Value):
    """From the first runs to the latest, whether in steps or slowly."""

    verdict: Verdict
    change: float
    interval: Interval


class History(Value):
    suite: str
    cell: str
    points: tuple[HistoryPoint, ...]
    """The oldest first."""
    shifts: tuple[LevelShift, ...] = ()
    drift: Drift | None = None
    baseline_run_id: str | None = None

    @property
    def in_another_state(self) -> list[str]:
        """The runs whose GPU was in another state than in the measured run before."""
        measured = [point for point in self.points if point.ms]
        return [after.run_id for before, after in pairwise(measured) if before.state != after.state]


class Baseline(Value):
    name: str
    """For a suite's cells, the suite's name."""
    cell: str = ""
    run_id: str
    job_id: str | None = None
    set_at: datetime
    user: str
    note: str = ""
    current: bool = True
    replaces: str | None = None
    """The run that was the baseline before. Only `promote` fills this in."""


class Schedule(Value):
    name: str
    cron: str
    timezone: str
    file: str
    next_at: datetime
    last_run_id: str | None = None
    last_error: str | None = None
    rebuild: bool = False
    project: str | None = None
    files: dict[str, str] | None = None
    """If it was added through a server, the hashes of the suite and of all that it names, by path."""
    overdue_seconds: float = 0
    """How long it has been due. It is 0 until a running scheduler would surely have started it."""

    @property
    def problem(self) -> str | None:
        """Why its last turn has no run."""
        if self.overdue_seconds:
            return f"it is overdue since {self.next_at:%Y-%m-%d %H:%M} UTC, and no scheduler has started it."
        return self.last_error

    @property
    def hint(self) -> str:
        if self.overdue_seconds:
            return "trtq up, or keep trtq schedule run running"
        return "fix that before its next turn" + ", and add the schedule again" * bool(self.files)
