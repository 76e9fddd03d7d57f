"""What the commands that decide have in common."""

from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import Any

import click

from trtq.cli.common import Call, Parsed
from trtq.cli.flags import arguments, option_flags
from trtq.cli.main import trtq
from trtq.cli.render.terminal import line, text
from trtq.service.rounds.stopping import DEFAULT_ROUNDS, LARGEST_BUDGET
from trtq.shared import options as groups
from trtq.shared.errors import BadInput, Exit
from trtq.shared.files import check_writable
from trtq.shared.formats.grammar import split_list
from trtq.shared.model.decisions import Decision
from trtq.shared.model.results import Run
from trtq.shared.stats.policy import THRESHOLD, parse_threshold
from trtq.shared.units import parse_seconds
from trtq.shared.values import Json

SHOWN_GROUPS = (
    groups.ShapeOptions,
    groups.PrecisionOptions,
    groups.RewriteOptions,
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
    help = f"Stop after this many builds, with the best that was found. [default: {default}]"
    return click.option("--max-builds", type=int, metavar="N", default=default, help=help)


def latency_limits(text: str) -> list[tuple[str, float]]:
    pairs = (item.rpartition("=") for item in text.split(","))
    try:
        return [
            (name.strip(" <") or "median", round(1000 * parse_seconds(time, "ms"), 9))
            for name, _, time in pairs
        ]
    except ValueError:
        raise ValueError(f"'{text}' is not a limit, such as 5ms or p99=8ms") from None


def listed(values: Sequence[str]) -> list[str]:
    """The items of a flag that takes A,B,… and may be repeated."""
    return [item for value in values for item in split_list(value)]


def headline(decision: Decision) -> None:
    """Prints its headline and the reason."""
    style = {Exit.OK: "green", Exit.REGRESSION: "bold red"}.get(decision.exit_code, "yellow")
    line(text(decision.headline, style), ": ", getattr(decision, "reason", ""))


renderer = singledispatch(headline)
"""Each command registers how its own decision is printed."""


def render(decision: Decision, **how: bool) -> None:
    renderer(decision, **how)
    if decision.id:
        line(text(f"Saved as run {decision.id[:8]}.", "dim"))


def render_stored(stored: Json) -> None:
    from trtq.service.decisions.registry import read_decision

    trtq.get_command(click.Context(trtq), stored["kind"])  # Commands are loaded on demand.
    render(read_decision(stored))


def conclude(call: Call, decision: Decision | Run, **how: bool) -> int:
    """Prints a decision, or the run of one that was detached. `how` is for its renderer."""
    if isinstance(decision, Run):
        return call.conclude(decision)
    call.emit(decision, lambda _: render(decision, **how))
    return decision.exit_code


def search(call: Call, kind: str, part: str, flags: Json, has_part: Callable[[Any], object]) -> int:
    """Runs a decision whose -o writes this part of its result, and prints it."""
    from trtq.service.decisions.registry import entry_of

    if output := flags.pop("output"):
        if flags["detach"]:
            raise BadInput("-o needs a result to wait for.", "leave it out; trtq download ID later")
        check_writable(output)
        entry_of(kind).checks_output(part, output)
    found = getattr(call.client, kind)(**arguments(flags))
    # The result is shown first, so that a full disk does not hide its id.
    code = conclude(call, found, writing=bool(output))
    if output and has_part(found):
        call.client.download(found.id, output, part=part)
        call.progress.message(f"Wrote {output}.")
    elif output:
        call.progress.message(f"'{output}' was not written.")
    return code
