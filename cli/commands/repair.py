"""The command that finds the nodes to keep in FP32."""

from typing import Any

import click

from trtq.cli.commands import deciding
from trtq.cli.common import Call, command, detach_flag, id_argument
from trtq.cli.render.terminal import Row, line, ms, notes, section, text
from trtq.service.decisions.repair import REPAIR_BUILDS
from trtq.service.decisions.repair.result import Necessity, Repair
from trtq.shared.text import counted


@command("trtq repair last", "trtq repair 3f9a -o repair.toml", options=deciding.ABOUT_A_RUN)
@id_argument
@click.option("-o", "--output", metavar="FILE", help="Write the --config file.")
@deciding.max_builds_flag(REPAIR_BUILDS)
@detach_flag
def repair(call: Call, **flags: Any) -> int:
    """Find few nodes to keep in FP32, so that a failed FP16, BF16, INT8 or FP8 engine passes.

    ID is a run or job that failed verification or a --require.

    Exits with 0 once an engine passes, 3 if nothing short of FP32 does, and 4 if that is not known.
    """
    return deciding.search(call, "repair", "config", flags, lambda found: found.config)


@deciding.renderer.register
def _render(result: Repair, writing: bool = False) -> None:
    """`writing` says that the command writes the file, so nobody is told how to."""
    deciding.headline(result)
    rows: list[Row] = [
        [
            node.name,
            node.op,
            f"{node.peak:.3g}" if node.peak else "",
            f"{node.error:.2g}" if node.error and not node.peak else "",
            text(node.why, "yellow" if node.need == Necessity.UNTESTED else ""),
        ]
        for node in result.nodes
    ]
    section(["kept in fp32", "op", "largest value>", "own error>", "why"], rows)
    _times(result)
    line()
    notes(result.notes)
    short = result.id[:8]
    if result.config:
        line("This --config file repeats it:")
        line()
        for row in result.config.splitlines():
            line("  ", row)
        line()
        if not writing:
            line(f"Write it with: trtq download {short} --part config -o repair.toml")
    if result.engine_id:
        line(f"Get the engine with: trtq download {short} -o model.plan")
    if result.shrinkable:
        line(f"Try: trtq show {result.job_id[:8]}, for the ways to find what is at fault")
    elif result.outcome == "fp32_fails":
        line("Try: a --require that the fp32 engine meets")
    line(f"It took {counted(result.builds, 'build')}.")


def _times(result: Repair) -> None:
    times = {
        f"{result.precision}, which fails": result.narrow_ms,
        "repaired": result.repaired_ms,
        "fp32": result.fp32_ms,
    }
    ours = result.repaired_ms
    rows = [
        [name, ms(own), f"{ours / own:.2f}×" if ours and name != "repaired" else ""]
        for name, own in times.items()
        if own
    ]
    section(["engine", "median ms>", "the repaired one takes>"], rows)
