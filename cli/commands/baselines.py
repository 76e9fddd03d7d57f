"""The commands for baselines, history and schedules."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

from trtq.cli.commands.deciding import threshold_flag
from trtq.cli.commands.suite import WEBHOOK_FLAGS, cells_flag, rebuild_flag
from trtq.cli.common import FILE, Call, CommandGroup, command
from trtq.cli.render.terminal import Row, line, ms, percent, span, status, table, text
from trtq.service.suites.history import open_alarm
from trtq.shared.model.suites import Baseline, History, Schedule
from trtq.shared.text import counted

baseline = CommandGroup("baseline", help="Set, promote and list baselines.")
schedule = CommandGroup("schedule", help="Run a suite on a cron expression.")
_note_flag = click.option("--note", default="", help="Why, for the history.")


@baseline.subcommand("set", "trtq baseline set v1.4 last")
@click.argument("name")
@click.argument("id")
@_note_flag
def set_baseline(call: Call, name: str, id: str, note: str) -> None:
    """Give NAME to a run, a job or ID:CELL, so that compare can use it."""
    new = call.client.set_baseline(name, id, note=note)
    target = (new.job_id or new.run_id)[:8]
    call.say(new, f"{name} is now {target}. Use it with: trtq compare {name} ID")


@baseline.subcommand(
    "promote", "trtq baseline promote nightly", "trtq baseline promote 3f9a --cell 'bert fp16'"
)
@click.argument("id", default="last")
@cells_flag
@_note_flag
def promote(call: Call, id: str, cells: tuple[str, ...], note: str) -> None:
    """Make a suite's run the baseline of its cells.

    This accepts cells that were slower, or whose outputs moved, and names them. Cells that failed to
    build or to verify, or did not finish, keep their baselines.

    ID may be a suite's name, for its newest run that was not a trial. It is needed if there
    are several suites.
    """
    call.emit(call.client.promote(id, cells=cells, note=note), _render_promoted)


def _render_promoted(new: Sequence[Baseline]) -> None:
    run, suite = new[0].run_id, new[0].name
    now = "was already" if all(baseline.replaces == run for baseline in new) else "is now"
    line(f"Run {run[:8]} {now} the baseline of {counted(len(new), 'cell')} of {suite}.")
    replaced = Counter(each.replaces for each in new if each.replaces not in (None, run))
    for old, cells in replaced.items():
        line(f"It replaces run {str(old)[:8]} in {counted(cells, 'cell')}.")
    if replaced:
        line("To go back: trtq baseline promote ID, with --cell NAME for only some cells.")


@baseline.subcommand("list", "trtq baseline list", "trtq baseline list nightly --history")
@click.argument("name", required=False)
@click.option("--history", is_flag=True, help="Also list those that were replaced or removed.")
def list_baselines(call: Call, name: str | None, history: bool) -> None:
    """List the baselines, or those of one name or suite."""
    found = call.client.baselines(name, history=history)
    none = "No baseline. Set one with: trtq baseline set NAME ID"
    call.table(found, ["name", "cell", "id", "set", "by", "", "note"], _baseline_row, none)


def _baseline_row(each: Baseline) -> Row:
    id, ended = each.job_id or each.run_id, "" if each.current else "ended"
    return [each.name, each.cell, id[:8], each.set_at, each.user, ended, each.note]


@baseline.subcommand("remove", "trtq baseline remove v1.4")
@click.argument("name")
@click.option("--cell", metavar="NAME", help="Only this cell of a suite.")
def remove_baseline(call: Call, name: str, cell: str | None) -> None:
    """End a baseline. It stays in the history, and gc may free its files."""
    gone = call.client.remove_baseline(name, cell=cell)
    call.say(gone, f"Removed {counted(len(gone), 'baseline')}.")


@command("trtq history", "trtq history 'bert fp16' --suite nightly")
@click.argument("cell", required=False)
@click.option("--suite", metavar="NAME")
@click.option("-n", "--limit", type=click.IntRange(1, 10**4), default=60, show_default=True)
@threshold_flag
def history(call: Call, cell: str | None, suite: str | None, limit: int, threshold: float) -> None:
    """Show a suite's CELL over time, and mark where its level shifted. With no CELL, list them."""
    if cell is None:
        call.table(
            call.client.cells(suite),
            ["suite", "cell", "last run", "verdict", "ms>"],
            lambda point: [point.suite, point.cell, point.at, status(point.verdict), ms(point.ms)],
            "No history. It starts with: trtq suite run FILE",
        )
    else:
        found = call.client.history(cell, suite=suite, limit=limit, threshold=threshold)
        call.emit(found, _render_history)


def _render_history(found: History) -> None:
    line(text(f"{found.cell}, in suite {found.suite}", "bold"))
    if alarm := open_alarm(found):
        since = "in the newest run," if alarm is found.points[-1] else "since run"
        line(status(alarm.verdict), f" {since} {alarm.run_id[:8]}: trtq show {alarm.run_id[:8]}")
    shifts = {shift.run_id: shift for shift in found.shifts}
    rows: list[Row] = []
    breaks = found.in_another_state
    for point in found.points:
        marks = ["baseline"] * (point.run_id == found.baseline_run_id)
        marks += ["another GPU state, not compared with the run above"] * (point.run_id in breaks)
        if shift := shifts.get(point.run_id):
            marks.append(f"level shift {percent(shift.change)} ({span(shift.interval)})")
            marks += [f"in commits {shift.commits}"] * bool(shift.commits)
        interval = " to ".join(map(ms, point.interval_ms or ()))
        figures = ms(point.ms), interval, status(point.verdict)
        built = point.toolchain, (point.commit or "")[:12]
        remarks = text(", ".join(marks), "bold" if shift else "")
        rows.append([point.at, point.run_id[:8], *figures, *built, remarks])
    table(["when", "run", "ms>", "interval", "verdict", "runtime", "commit", ""], rows)
    if drift := found.drift:
        change = f", {percent(drift.change)} ({span(drift.interval)})."
        first = "From the first runs" + " in this GPU state" * bool(breaks)
        to = "latest" if found.points[-1].rounds else "last that was measured"
        trend = drift.verdict if alarm else status(drift.verdict)
        line(f"{first} to the {to}: ", trend, change)


@schedule.subcommand("add", 'trtq schedule add nightly.toml "0 2 * * *" --timezone Europe/Paris')
@click.argument("file", type=FILE)
@click.argument("cron")
@click.option("--timezone", default="UTC", show_default=True)
@click.option("--name", help="The schedule's name, if not the suite's.")
@rebuild_flag
def add_schedule(call: Call, file: str, cron: str, **settings: Any) -> None:
    """Run the suite in FILE whenever CRON is due. It replaces a schedule of the same name."""
    new = call.client.add_schedule(file, cron, **settings)
    own = call.client.settings
    if own.server_url or (own.broker_url and not own.private_broker):
        who = "It needs a scheduler in the fleet, which is a running trtq schedule run."
    elif own.private_broker:
        who = "The scheduler of trtq up will start it."
    else:
        who = "It needs a scheduler: trtq up, or keep trtq schedule run running."
    call.say(new, f"{new.name} is next due at {new.next_at:%Y-%m-%d %H:%M} UTC. {who}")


@schedule.subcommand("list", "trtq schedule list")
def list_schedules(call: Call) -> None:
    """List the schedules."""
    headers = ["name", "cron", "zone", "next, local time", "last run", "file", "problem"]
    none = 'No schedule. Add one with: trtq schedule add FILE "0 2 * * *"'
    call.table(call.client.schedules(), headers, _schedule_row, none)


def _schedule_row(each: Schedule) -> Row:
    last_run, file = (each.last_run_id or "")[:8], each.file + " (--rebuild)" * each.rebuild
    due = text("overdue", "bold red") if each.overdue_seconds else each.next_at
    problem = each.problem and f"{each.problem} Try: {each.hint}"
    return [each.name, each.cron, each.timezone, due, last_run, file, problem]


@schedule.subcommand("remove", "trtq schedule remove nightly")
@click.argument("name")
def remove_schedule(call: Call, name: str) -> None:
    """Remove a schedule. Its suite keeps its baselines and history."""
    call.client.remove_schedule(name)
    call.say({"removed": name}, f"Removed {name}.")


@schedule.subcommand("run", "trtq schedule run", options=WEBHOOK_FLAGS)
def run_scheduler(call: Call, **webhook: Any) -> None:
    """Start suites when they are due, until stopped. With two schedulers, each turn still runs once."""
    call.client.run_scheduler(**webhook)
    call.emit({"stopped": True}, lambda _: None)
