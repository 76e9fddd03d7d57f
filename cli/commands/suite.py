"""The commands that run a suite."""

from typing import Any, get_args

import click

from trtq.cli.commands.deciding import SHOWN_GROUPS, conclude, renderer
from trtq.cli.common import DURATION, FILE, Call, CommandGroup, detach_flag
from trtq.cli.flags import arguments, option_flags
from trtq.cli.render.terminal import Row, facts, line, ms, notes, percent, span, status, table, text
from trtq.service.decisions.suite.result import FailOn, SuiteResult
from trtq.service.rounds.evidence import tally
from trtq.service.suites.notifications import ON_VARIABLE, URL_VARIABLE, WEBHOOK_ON
from trtq.shared.errors import BadInput, Exit
from trtq.shared.model.decisions import exit_code_of
from trtq.shared.model.estimates import WorkEstimate
from trtq.shared.model.requirements import format_metrics
from trtq.shared.text import counted

_MOST_EXPLAINED = 20

suite = CommandGroup("suite", help="Judge many models against their baselines.")
WEBHOOK_FLAGS = [
    click.Option(
        ["--webhook"],
        metavar="URL",
        envvar=URL_VARIABLE,
        help=f"Post the result as JSON. The URL is never printed or stored. [env: {URL_VARIABLE}]",
    ),
    click.Option(
        ["--webhook-on"],
        type=click.Choice(WEBHOOK_ON),
        default="always",
        envvar=ON_VARIABLE,
        help="regression posts only if a cell is slower, broken or could not be checked. "
        f"[default: always; env: {ON_VARIABLE}]",
    ),
]
rebuild_flag = click.option(
    "--rebuild", is_flag=True, help="Build every cell anew, even one that has not changed."
)
cells_flag = click.option(
    "--cell", "cells", metavar="NAME", multiple=True, help="Only cells with these words; repeat it."
)
_ENDING_FLAGS = [
    click.Option(
        ["--max-wait"],
        type=DURATION,
        help="After this long, such as 6h, cancel what is left and report it as missing.",
    ),
    click.Option(["--markdown"], metavar="FILE", help="Write the result as Markdown."),
    click.Option(["--junit"], metavar="FILE", help="Write the result as JUnit XML."),
    click.Option(
        ["--fail-on"],
        type=click.Choice(get_args(FailOn)),
        default="undecided",
        help="regression lets a cell pass if it is new, or only its time is inconclusive. "
        "[default: undecided]",
    ),
    *WEBHOOK_FLAGS,
]


@suite.subcommand(
    "run",
    "trtq suite run nightly.toml",
    "trtq suite run nightly.toml --dry-run",
    "trtq suite run nightly.toml --markdown report.md --junit report.xml",
    "trtq suite run nightly.toml --trial --cell 'bert fp16' --commit $(git rev-parse HEAD)",
    options=[*_ENDING_FLAGS, *option_flags(*SHOWN_GROUPS)],
)
@click.argument("file", type=FILE)
@click.option("--fresh", is_flag=True, help="Start anew, even if the last run was interrupted.")
@click.option(
    "--trial",
    is_flag=True,
    help="Judge against the baselines, by no looser rules than theirs, and change neither them "
    "nor the history.",
)
@cells_flag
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
    ending = {flag.name: flags.pop(flag.name) for flag in _ENDING_FLAGS if flag.name}
    options = arguments(flags)
    if dry_run:
        call.emit(call.client.estimate_suite(file, **options), _render_estimate)
        return 0
    if not detach:
        return conclude(call, call.client.run_suite(file, fresh=fresh, **ending, **options))
    reports = ending["markdown"] or ending["junit"]
    if reports or ending["max_wait"] is not None or ending["fail_on"] != "undecided":
        raise BadInput(
            "--markdown, --junit, --fail-on and --max-wait need the result, and --detach does not "
            "wait for it.",
            "give them to trtq suite resume ID",
        )
    run_id = call.client.start_suite(file, fresh=fresh, **options)
    if ending["webhook"]:
        call.progress.message("The webhook is called by trtq suite resume, not by a detached run.")
    said = f"Queued {run_id}. Get its result with: trtq suite resume {run_id[:8]}"
    queued: dict[str, Any] = {"id": run_id, "kind": "suite", "status": "queued"}
    if call.as_json:
        queued["estimate"] = call.client.run(run_id).request.get("estimate")
    call.say(queued, said)
    return 0


@suite.subcommand(
    "resume",
    "trtq suite resume",
    "trtq suite resume 3f9a --junit report.xml",
    options=_ENDING_FLAGS,
)
@click.argument("id", default="last")
def resume(call: Call, id: str, **ending: Any) -> int:
    """Finish a suite's run that was detached or interrupted, and give its result."""
    return conclude(call, call.client.resume_suite(id, **ending))


def _render_estimate(estimate: WorkEstimate) -> None:
    rows: list[Row] = [[c.name, c.builds, c.measurements, c.why] for c in estimate.cells]
    table(["cell", "builds>", "measurements>", ""], rows)
    line()
    line(estimate.describe())


@renderer.register
def _render(result: SuiteResult) -> None:
    cells = result.worst_first
    rows: list[Row] = [
        [
            c.name,
            status(c.verdict),
            ms(c.baseline_ms),
            ms(c.ms),
            percent(c.change),
            span(c.interval),
            c.rounds or None,
            c.builds or None,
            format_metrics(c.comparison.baseline.key_metrics if c.comparison else {}),
            format_metrics(c.key_metrics),
        ]
        for c in cells
    ]
    times = ["baseline ms>", "ms>", "change>", "interval", "rounds>", "builds>"]
    table(["cell", "verdict", *times, "baseline metrics", "metrics"], rows)
    line()
    settled = "new" if result.sets_baselines and not result.trial else None
    open_cells = [cell for cell in cells if exit_code_of(cell.verdict) and cell.verdict != settled]
    regressed = [cell for cell in result.failing if exit_code_of(cell.verdict) == Exit.REGRESSION]
    for cell in open_cells[:_MOST_EXPLAINED]:
        line(text(f"{cell.name}: ", "bold"), cell.reason)
        if (found := cell.comparison) and exit_code_of(cell.verdict) == Exit.REGRESSION:
            layers = [("layers", f"{g.label} ({g.share:.0%} of the change)") for g in found.layers]
            changes = [(d.name, f"{d.baseline} -> {d.candidate}") for d in found.differences]
            facts(changes + layers[:1])
    if len(open_cells) > _MOST_EXPLAINED:
        line(f"--json and --markdown explain the other {len(open_cells) - _MOST_EXPLAINED}.")
    if result.trial:
        line("This was a trial: the baselines and the history are as they were.")
    elif settled and (new := result.counts.get(settled)):
        without = f"{counted(new, 'cell')} that had none to be judged by"
        line(f"This run becomes the baseline of {without}.")
    if any(cell.comparison and not cell.comparison.candidate.failure for cell in regressed):
        when = " once it is merged" * result.trial
        line(f"To accept a change{when}: trtq baseline promote {result.id[:8]} --cell NAME")
    if open_cells and not result.exit_code:
        line(f"--fail-on regression excuses {counted(len(open_cells), 'cell')}.")
    notes(result.notes)
    line(text(f"Suite {result.title}: ", "bold"), tally(result.counts), ".")
