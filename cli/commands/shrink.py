"""The command that cuts a failing model down."""

from typing import Any

import click

from trtq.cli.commands import deciding
from trtq.cli.common import Call, command, detach_flag, id_argument
from trtq.cli.render.terminal import facts, line, notes, section
from trtq.service.decisions.shrink import SHRINK_BUILDS
from trtq.service.decisions.shrink.result import Shrinking
from trtq.shared.text import counted

_MOST_NODES = 20


@command(
    "trtq shrink last -o small.onnx",
    "trtq shrink 3f9a -o small.onnx --anonymize",
    options=deciding.ABOUT_A_RUN,
)
@id_argument
@click.option(
    "-o", "--output", metavar="FILE", help="Write the model, and its other files beside it."
)
@click.option(
    "--about",
    metavar="NAME",
    help="The wrong output or refused node to follow. [default: the first]",
)
@click.option(
    "--anonymize",
    is_flag=True,
    help="Replace names, weights and inputs. Gives no files if the failure needs them.",
)
@deciding.max_builds_flag(SHRINK_BUILDS)
@detach_flag
def shrink(call: Call, **flags: Any) -> int:
    """Cut a model that fails to parse, build, run or verify down to few nodes that fail alike.

    ID is a run or job that failed. For a bug report, the model comes with its inputs, a --config
    file and the trtexec command.

    Exits with 0 once it has such a model, and with 4 if the failure does not happen again, or not
    once the model is anonymous.
    """
    return deciding.search(call, "shrink", "engine", flags, lambda found: found.files)


@deciding.renderer.register
def _render(result: Shrinking, writing: bool = False) -> None:
    """`writing` says that the command writes the files, so nobody is told how to."""
    deciding.headline(result)
    if result.nodes:
        rows = [[node.name, node.op] for node in result.nodes[:_MOST_NODES]]
        if more := len(result.nodes) - len(rows):
            rows.append([f"and {more:,} more", ""])
        section(["node", "op"], rows)
        line()
        facts([("error", result.problem), ("replaced", ", ".join(result.anonymized or ()))])
    line()
    notes(result.notes)
    if result.files and not writing:
        line(f"Write its files with: trtq download {result.id[:8]} -o small.onnx")
    line(f"It took {counted(result.builds, 'build')}.")
