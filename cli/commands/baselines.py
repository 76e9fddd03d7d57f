"""The commands for baselines, history and schedules."""

from typing import Any

import click

from trtq.cli.commands.deciding import threshold_flag
from trtq.cli.commands.suite import rebuild_flag, webhook_flag
from trtq.cli.common import Call, command, examples
from trtq.cli.render import suites as render
from trtq.cli.render.terminal import line
from trtq.shared.text import counted

_note_flag = click.option("--note", default="", help="Why, for the history.")


@click.group(epilog=examples("trtq baseline set v1.4 last", "trtq baseline promote last"))
def baseline() -> None:
    """Set, promote and list baselines."""


@command("trtq baseline set v1.4 last", group=baseline, name="set")
@click.argument("name")
@click.argument("id")
@_note_flag
def set_baseline(call: Call, name: str, id: str, note: str) -> None:
    """Give NAME to a run, a job or ID:CELL, so that compare can use it."""
    new = call.client.set_baseline(name, id, note=note)
    target = (new.job_id or new.run_id)[:8]
    call.emit(new, lambda: line(f"{name} is now {target}. Use it with: trtq compare {name} ID"))


@command(
    "trtq baseline promote nightly", "trtq baseline promote 3f9a --cell 'bert fp16'", group=baseline
)
@click.argument("id", default="last")
@click.option(
    "--cell",
    "cells",
    metavar="NAME",
    multiple=True,
    help="Only the cells with these words; repeat it.",
)
@_note_flag
def promote(call: Call, id: str, cells: tuple[str, ...], note: str) -> None:
    """Make a suite's run the baseline of its cells.

    This accepts cells that were slower, or whose outputs moved, and names them. Cells that failed to
    build or to verify, or did not finish, keep their baselines.

    ID may be a suite's name, for its newest run that was not a trial. It is needed if there
    are several suites.
    """
    new = call.client.promote(id, cells=cells, note=note)
    call.emit(new, lambda: render.promoted(new))


@command("trtq baseline list", "trtq baseline list nightly --history", group=baseline, name="list")
@click.argument("name", required=False)
@click.option("--history", is_flag=True, help="Also list those that were replaced or removed.")
def list_baselines(call: Call, name: str | None, history: bool) -> None:
    """List the baselines, or those of one name or suite."""
    found = call.client.baselines(name, history=history)
    call.emit(found, lambda: render.baselines(found))


@command("trtq baseline remove v1.4", group=baseline, name="remove")
@click.argument("name")
@click.option("--cell", metavar="NAME", help="Only this cell of a suite.")
def remove_baseline(call: Call, name: str, cell: str | None) -> None:
    """End a baseline. It stays in the history, and gc may free its files."""
    gone = call.client.remove_baseline(name, cell=cell)
    call.emit(gone, lambda: line(f"Removed {counted(len(gone), 'baseline')}."))


@command("trtq history", "trtq history 'bert fp16' --suite nightly")
@click.argument("cell", required=False)
@click.option("--suite", metavar="NAME")
@click.option("-n", "--limit", type=click.IntRange(1, 10**4), default=60, show_default=True)
@threshold_flag
def history(call: Call, cell: str | None, suite: str | None, limit: int, threshold: float) -> None:
    """Show a suite's CELL over time, and mark where its level shifted. With no CELL, list them."""
    if cell is None:
        latest = call.client.cells(suite)
        call.emit(latest, lambda: render.cells(latest))
    else:
        found = call.client.history(cell, suite=suite, limit=limit, threshold=threshold)
        call.emit(found, lambda: render.history(found))


@click.group(epilog=examples('trtq schedule add nightly.toml "0 2 * * *"', "trtq schedule run"))
def schedule() -> None:
    """Run a suite on a cron expression."""


@command(
    'trtq schedule add nightly.toml "0 2 * * *" --timezone Europe/Paris', group=schedule, name="add"
)
@click.argument("file", type=click.Path(readable=False))
@click.argument("cron")
@click.option("--timezone", default="UTC", show_default=True)
@click.option("--name", help="The schedule's name, if not the suite's.")
@rebuild_flag
def add_schedule(call: Call, file: str, cron: str, **settings: Any) -> None:
    """Run the suite in FILE whenever CRON is due. It replaces a schedule of the same name."""
    new = call.client.add_schedule(file, cron, **settings)
    where = " where the server runs" if call.client.settings.server_url else ""
    due = f"{new.name} is next due at {new.next_at:%Y-%m-%d %H:%M} UTC."
    text = f"{due} Keep this running{where}: trtq schedule run"
    call.emit(new, lambda: line(text))


@command("trtq schedule list", group=schedule, name="list")
def list_schedules(call: Call) -> None:
    """List the schedules."""
    found = call.client.schedules()
    call.emit(found, lambda: render.schedules(found))


@command("trtq schedule remove nightly", group=schedule, name="remove")
@click.argument("name")
def remove_schedule(call: Call, name: str) -> None:
    """Remove a schedule. Its suite keeps its baselines and history."""
    call.client.remove_schedule(name)
    call.emit({"removed": name}, lambda: line(f"Removed {name}."))


@command("trtq schedule run", group=schedule, name="run")
@webhook_flag
def run_scheduler(call: Call, webhook: str | None) -> None:
    """Start suites when they are due, until stopped. With two schedulers, each turn still runs once."""
    call.client.run_scheduler(webhook=webhook)
    call.emit({"stopped": True}, lambda: None)
