"""The commands that run a suite."""

from typing import Any

import click

from trtq.cli.commands.deciding import SHOWN_GROUPS, arguments, conclude
from trtq.cli.common import Call, Parsed, command, detach_flag, examples
from trtq.cli.flags import option_flags
from trtq.cli.render import suites as render
from trtq.cli.render.decisions import renderer
from trtq.cli.render.terminal import (
    line,
)
from trtq.shared.errors import BadInput
from trtq.shared.units import parse_seconds

renderer.register(render.suite)

webhook_flag = click.option(
    "--webhook",
    metavar="URL",
    envvar="TRTQ_WEBHOOK_URL",
    help="Post the result as JSON. The URL is never printed or stored. [env: TRTQ_WEBHOOK_URL]",
)
rebuild_flag = click.option(
    "--rebuild", is_flag=True, help="Build every cell anew, even one that has not changed."
)


def _ending_flags(function: Any) -> Any:
    for flag in (
        webhook_flag,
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
@rebuild_flag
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
    options = arguments(flags)
    if dry_run:
        estimate = call.client.estimate_suite(file, **options)
        call.emit(estimate, lambda: render.work(estimate))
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
    said = f"Queued {run_id}. Get its result with: trtq suite resume {run_id[:8]}"
    queued: dict[str, Any] = {"id": run_id, "kind": "suite", "status": "queued"}
    if call.as_json:
        queued["estimate"] = call.client.run(run_id).request.get("estimate")
    call.emit(queued, lambda: line(said))
    return 0


@command("trtq suite resume", "trtq suite resume 3f9a --junit report.xml", group=suite)
@click.argument("id", default="last")
@_ending_flags
def resume(call: Call, id: str, **ending: Any) -> int:
    """Finish a suite's run that was detached or interrupted, and give its result."""
    return conclude(call, call.client.resume_suite(id, **ending))
