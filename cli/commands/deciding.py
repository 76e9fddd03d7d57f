"""What the commands that decide have in common."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from trtq.cli.common import Call, Parsed
from trtq.cli.flags import option_flags
from trtq.cli.render.decisions import render
from trtq.service.rounds.stopping import DEFAULT_ROUNDS, LARGEST_BUDGET
from trtq.shared import options as groups
from trtq.shared.errors import BadInput
from trtq.shared.files import check_writable
from trtq.shared.formats.grammar import split_list
from trtq.shared.model.decisions import Decision
from trtq.shared.model.results import Run
from trtq.shared.stats.policy import THRESHOLD, parse_threshold

SHOWN_GROUPS = (
    groups.ShapeOptions,
    groups.PrecisionOptions,
    groups.VerifyOptions,
    groups.BenchmarkOptions,
    groups.QueueOptions,
)

ABOUT_A_RUN = [flag for flag in option_flags() if flag.name in ("commit", "tag")]
"""The options that even a run with no model of its own takes."""

threshold_flag = click.option(
    "--threshold",
    type=Parsed("percent", parse_threshold),
    default=THRESHOLD,
    help=f"The smallest change that matters, as 2% or 0.02. [default: {THRESHOLD:.0%}]",
)
max_rounds_flag = click.option(
    "--max-rounds",
    type=click.IntRange(1, LARGEST_BUDGET),
    metavar="N",
    help="Stop adding rounds at this many a side. --rounds runs a fixed number. "
    f"[default: {DEFAULT_ROUNDS}]",
)


def max_builds_flag(default: int) -> Callable[[Any], Any]:
    text = f"Stop after this many builds, with the best that was found. [default: {default}]"
    return click.option("--max-builds", type=int, metavar="N", default=default, help=text)


def listed(values: Sequence[str]) -> list[str]:
    """The items of a flag that takes A,B,… and may be repeated."""
    return [item for value in values for item in split_list(value)]


def check_output(output: str | None, detach: bool) -> None:
    if output and detach:
        raise BadInput(
            "-o needs a result to wait for.",
            "leave it out; trtq download writes the file afterwards",
        )
    if output:
        check_writable(output)


def conclude(call: Call, decision: Decision | Run, **how: bool) -> int:
    """Prints a decision, or the run of one that was detached. `how` is for its renderer."""
    if isinstance(decision, Run):
        return call.conclude(decision)
    call.emit(decision, lambda _: render(decision, **how))
    return decision.exit_code
