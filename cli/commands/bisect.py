"""The command that finds the toolchain at fault."""

from typing import Any

import click

from trtq.cli.commands import deciding
from trtq.cli.common import FILE, Call
from trtq.cli.flags import arguments, option_flags, run_command
from trtq.cli.render.comparisons import causes
from trtq.cli.render.terminal import Row, line, percent, span, status, table, text
from trtq.service.decisions.bisect.result import Bisection


@run_command(
    "trtq bisect model.onnx --toolchain 1.3 --toolchain 1.4 --toolchain 1.5",
    "trtq bisect model.onnx --toolchain 10.8,10.12,10.16,11.0 --precision fp16",
    options=option_flags(*deciding.SHOWN_GROUPS),
)
@click.argument("model", type=FILE)
@click.option(
    "--toolchains",
    "--toolchain",
    metavar="VERSION,…",
    multiple=True,
    help="In order, a good one first.",
)
@deciding.threshold_flag
@deciding.max_rounds_flag
def bisect(call: Call, **flags: Any) -> int:
    """Find the first toolchain at which MODEL is slower than at the first one, or wrong.

    Exits with 3 if there is one, 0 if the last toolchain is good, and 4 if that is not known.
    """
    flags["toolchains"] = deciding.listed(flags["toolchains"])
    return deciding.conclude(call, call.client.bisect(**arguments(flags)))


@deciding.renderer.register
def _render(result: Bisection) -> None:
    probes = {probe.toolchain: probe for probe in result.probes}
    rows: list[Row] = [[result.toolchains[0], "reference", "", "", "", ""]]
    for name in result.toolchains[1:]:
        if probe := probes.get(name):
            found = probe.comparison
            figures = percent(found.change), span(found.interval), len(found.candidate.rounds)
            rows.append([name, status(probe.outcome), found.verdict, *figures])
        else:
            rows.append([name, text("not tried", "dim"), "", "", "", ""])
    table(["toolchain", "", "verdict", "change>", "interval", "rounds>"], rows)
    line()
    line(result.reason)
    if result.first_bad:
        causes(probes[result.first_bad].comparison)
        line()
