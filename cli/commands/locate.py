"""The command that finds the first wrong tensor."""

from typing import Any

from trtq.cli.commands.deciding import ABOUT_A_RUN, conclude, renderer
from trtq.cli.common import Call, command, detach_flag, id_argument
from trtq.cli.flags import arguments
from trtq.cli.render.terminal import Row, line, section, text
from trtq.service.decisions.locate.result import Location


@command("trtq locate last", options=ABOUT_A_RUN)
@id_argument
@detach_flag
def locate(call: Call, **flags: Any) -> int:
    """Find the first tensor of a run or job that departs from ONNX Runtime's.

    Exits with 3 if there is one, 0 if the outputs are right, and 4 if it cannot tell.
    """
    return conclude(call, call.client.locate(**arguments(flags)))


@renderer.register
def _render(result: Location) -> None:
    line(result.reason)
    if result.first:
        rows: list[Row] = [
            [
                check.tensor,
                check.node,
                check.op,
                "" if check.relative_error is None else f"{check.relative_error:.2g}",
                text("right", "green") if check.passed else text(check.problem or "", "red"),
            ]
            for check in result.near_first
        ]
        section(["tensor", "node", "op", "relative error>", ""], rows)
        line()
