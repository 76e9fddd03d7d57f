"""Live progress on standard error: nested bars on a terminal, plain lines elsewhere."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from trtq.cli.common import reader_may_leave
from trtq.client import Activity, LogLine, Observer
from trtq.shared.model.estimates import format_about
from trtq.shared.text import counted, shown

_MOST_JOBS_SHOWN = 6
_SECONDS_BETWEEN_LINES = 30


class Progress(Observer):
    def __init__(self) -> None:
        self.quiet = False
        self._terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._live: Any = None
        self._next_time_left = time.monotonic() + _SECONDS_BETWEEN_LINES
        self._show_log: Callable[[LogLine], None] | None = None
        self._notes: set[str] = set()
        self._has_steps = False

    def message(self, text: str) -> None:
        if self._live:
            self._live.console.print(shown(text), soft_wrap=True)
        else:
            with reader_may_leave(sys.stderr):
                print(shown(text), file=sys.stderr)

    def follow_log(self, show: Callable[[LogLine], None]) -> None:
        self.wants_log, self._show_log = True, show

    def step(self, line: LogLine) -> None:
        self._has_steps = True
        if self._show_log:
            self._show_log(line)
        elif not self.quiet:
            self.message(line.text)

    def line(self, line: LogLine) -> None:
        """A note is said once. A search's own steps show its progress, so its jobs add only notes."""
        if self._show_log:
            self._show_log(line)
        elif not (self.quiet or self._terminal):
            text = line.text.partition("\n")[0]
            if text not in self._notes if line.kind == "note" else not self._has_steps:
                self.message(f"[{line.job_id[:8]}] {text}")
            if line.kind == "note":
                self._notes.add(text)

    def activity(self, activity: Activity | None) -> None:
        if activity is None:
            if self._live:
                self._live.stop()
            self._live = None
        elif self._terminal and not self.quiet:
            self._draw(activity)
        elif not self.quiet:
            self._say_time_left(activity)

    def _say_time_left(self, activity: Activity) -> None:
        """A log has no bar to update, so it gets a line now and then."""
        if activity.seconds_left is not None and time.monotonic() >= self._next_time_left:
            self._next_time_left = time.monotonic() + _SECONDS_BETWEEN_LINES
            left = f"{counted(activity.live, 'job')} left, {format_about(activity.seconds_left)}."
            self.message(left)

    def _draw(self, activity: Activity) -> None:
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        from trtq.cli.render.terminal import console, text

        if self._live is None:
            self._live = Live(console=console(stderr=True), transient=True, auto_refresh=False)
            self._live.start()
        grid = Table.grid(padding=(0, 2))
        grid.add_column(width=44, no_wrap=True, overflow="ellipsis")
        total = sum(activity.counts.values())
        done = total - activity.live
        state = "Jobs" if activity.running else "Waiting for a worker"
        left = f", {format_about(activity.seconds_left)} left" if activity.seconds_left else ""
        overall = ProgressBar(total, done, width=20)
        grid.add_row(text(state, "bold"), overall, f"{done}/{total}{left}")
        for _, title, steps in activity.running[:_MOST_JOBS_SHOWN]:
            grid.add_row(text(title))
            for depth, step in enumerate(steps[: 6 if len(activity.running) == 1 else 2], 1):
                bar = ProgressBar(step.total or None, step.done, width=20)
                count = f"{step.done}/{step.total}" if step.total else ""
                grid.add_row(text("  " * depth + step.name, "dim"), bar, count)
        self._live.update(grid, refresh=True)
