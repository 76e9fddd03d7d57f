"""The commands for suites, baselines, history and schedules."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from trtq.cli.commands.decide import SHOWN_GROUPS, conclude, threshold_flag
from trtq.cli.common import Call, Parsed, command, detach_flag, examples
from trtq.cli.flags import given_options, option_flags
from trtq.shared.errors import BadInput
from trtq.shared.text import counted, shown
from trtq.shared.units import parse_seconds

Function = TypeVar("Function", bound=Callable[..., Any])

_webhook_flag = click.option(
    "--webhook",
    metavar="URL",
    envvar="TRTQ_WEBHOOK_URL",
    help="Post the result as JSON. The URL is never printed or stored. [env: TRTQ_WEBHOOK_URL]",
)
_rebuild_flag = click.option(
    "--rebuild", is_flag=True, help="Build every cell anew, even one that has not changed."
)
_note_flag = click.option("--note", default="", help="Why, for the history.")


def _ending_flags(function: Function) -> Function:
    for flag in (
        _webhook_flag,
        click.option("--junit", metavar="FILE", help="Write the result as JUnit XML."),
        click.option("--markdown", metavar="FILE", help="Write the result as Markdown."),
        click.option(
            "--max-wait",
            type=Parsed("seconds", parse_seconds),
            help="After this long, such as 6h, cancel what is left and report it as missing.",
        ),
    ):
        function = flag(function)
    return function


@click.group(epilog=examples("trtq suite run nightly.toml --junit report.xml"))
def suite() -> None:
    """Judge many models against their baselines."""


@command(
    "trtq suite run nightly.toml",
    "trtq suite run nightly.toml --dry-run",
    "trtq suite run nightly.toml --markdown report.md --junit report.xml",
    "trtq suite run nightly.toml --trial --cell 'bert fp16' --commit $(git rev-parse HEAD)",
    group=suite,
    name="run",
    options=option_flags(*SHOWN_GROUPS),
)
@click.argument("file", type=click.Path(readable=False))
@_ending_flags
@click.option("--fresh", is_flag=True, help="Start anew, even if the last run was interrupted.")
@click.option(
    "--trial",
    is_flag=True,
    help="Judge against the baselines, by no looser rules than theirs, and change neither them "
    "nor the history.",
)
@click.option(
    "--cell",
    "cells",
    metavar="NAME",
    multiple=True,
    help="Run only the cells with these words; repeat it.",
)
@_rebuild_flag
@click.option(
    "--dry-run", is_flag=True, help="Only say what would be built, why, and for how long."
)
@detach_flag
def run_suite(call: Call, file: str, fresh: bool, dry_run: bool, detach: bool, **flags: Any) -> int:
    """Run every cell of the suite in FILE, and judge it against its baseline.

    Exits with 3 if any cell is slower or broken, 0 if all are the same or faster, and otherwise 4.
    A cell's first run becomes its baseline, and exits with 4, since nothing was compared.
    """
    ending = {name: flags.pop(name) for name in ("max_wait", "markdown", "junit", "webhook")}
    options = given_options(flags) | {name: flags[name] for name in ("trial", "cells", "rebuild")}
    if dry_run:
        from trtq.cli.render.suites import work

        estimate = call.client.estimate_suite(file, **options)
        call.emit(estimate, lambda: work(estimate))
        return 0
    if not detach:
        return conclude(call, call.client.run_suite(file, fresh=fresh, **ending, **options))
    if ending["markdown"] or ending["junit"] or ending["max_wait"] is not None:
        raise BadInput(
            "--markdown, --junit and --max-wait need the result, and --detach does not wait for it.",
            "give them to trtq suite resume ID",
        )
    run_id = call.client.start_suite(file, fresh=fresh, **options)
    if ending["webhook"]:
        call.progress.message("The webhook is called by trtq suite resume, not by a detached run.")
    text = f"Queued {run_id}. Get its result with: trtq suite resume {run_id[:8]}"
    queued: dict[str, Any] = {"id": run_id, "kind": "suite", "status": "queued"}
    if call.as_json:
        queued["estimate"] = call.client.run(run_id).request.get("estimate")
    call.emit(queued, lambda: print(shown(text)))
    return 0


@command("trtq suite resume", "trtq suite resume 3f9a --junit report.xml", group=suite)
@click.argument("id", default="last")
@_ending_flags
def resume(call: Call, id: str, **ending: Any) -> int:
    """Finish a suite's run that was detached or interrupted, and give its result."""
    return conclude(call, call.client.resume_suite(id, **ending))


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
    call.emit(
        new, lambda: print(shown(f"{name} is now {target}. Use it with: trtq compare {name} ID"))
    )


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
    from trtq.cli.render.suites import promoted

    new = call.client.promote(id, cells=cells, note=note)
    call.emit(new, lambda: promoted(new))


@command("trtq baseline list", "trtq baseline list nightly --history", group=baseline, name="list")
@click.argument("name", required=False)
@click.option("--history", is_flag=True, help="Also list those that were replaced or removed.")
def list_baselines(call: Call, name: str | None, history: bool) -> None:
    """List the baselines, or those of one name or suite."""
    from trtq.cli.render.suites import baselines

    found = call.client.baselines(name, history=history)
    call.emit(found, lambda: baselines(found))


@command("trtq baseline remove v1.4", group=baseline, name="remove")
@click.argument("name")
@click.option("--cell", metavar="NAME", help="Only this cell of a suite.")
def remove_baseline(call: Call, name: str, cell: str | None) -> None:
    """End a baseline. It stays in the history, and gc may free its files."""
    gone = call.client.remove_baseline(name, cell=cell)
    call.emit(gone, lambda: print(f"Removed {counted(len(gone), 'baseline')}."))


@command("trtq history", "trtq history 'bert fp16' --suite nightly")
@click.argument("cell", required=False)
@click.option("--suite", metavar="NAME")
@click.option("-n", "--limit", type=click.IntRange(1, 10**4), default=60, show_default=True)
@threshold_flag
def history(call: Call, cell: str | None, suite: str | None, limit: int, threshold: float) -> None:
    """Show a suite's CELL over time, and mark where its level shifted. With no CELL, list them."""
    from trtq.cli.render import suites as render_nightly

    if cell is None:
        latest = call.client.cells(suite)
        call.emit(latest, lambda: render_nightly.cells(latest))
    else:
        found = call.client.history(cell, suite=suite, limit=limit, threshold=threshold)
        call.emit(found, lambda: render_nightly.history(found))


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
@_rebuild_flag
def add_schedule(call: Call, file: str, cron: str, **settings: Any) -> None:
    """Run the suite in FILE whenever CRON is due. It replaces a schedule of the same name."""
    new = call.client.add_schedule(file, cron, **settings)
    where = " where the server runs" if call.client.settings.server_url else ""
    due = f"{new.name} is next due at {new.next_at:%Y-%m-%d %H:%M} UTC."
    text = f"{due} Keep this running{where}: trtq schedule run"
    call.emit(new, lambda: print(shown(text)))


@command("trtq schedule list", group=schedule, name="list")
def list_schedules(call: Call) -> None:
    """List the schedules."""
    from trtq.cli.render.suites import schedules

    found = call.client.schedules()
    call.emit(found, lambda: schedules(found))


@command("trtq schedule remove nightly", group=schedule, name="remove")
@click.argument("name")
def remove_schedule(call: Call, name: str) -> None:
    """Remove a schedule. Its suite keeps its baselines and history."""
    call.client.remove_schedule(name)
    call.emit({"removed": name}, lambda: print(shown(f"Removed {name}.")))


@command("trtq schedule run", group=schedule, name="run")
@_webhook_flag
def run_scheduler(call: Call, webhook: str | None) -> None:
    """Start suites when they are due, until stopped. With two schedulers, each turn still runs once."""
    call.client.run_scheduler(webhook=webhook)
    call.emit({"stopped": True}, lambda: None)
