"""The commands that start from a failure."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from trtq.cli.commands.decide import conclude
from trtq.cli.common import Call, command, detach_flag, id_argument
from trtq.cli.flags import given_options, option_flags
from trtq.shared.errors import BadInput
from trtq.shared.files import check_writable, readable
from trtq.shared.model.repairs import CONFIG_START
from trtq.shared.model.results import Run

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ABOUT_A_RUN = [flag for flag in option_flags() if flag.name in ("commit", "tag")]


def _budget_flag(default: int) -> Callable[[_Function], _Function]:
    return click.option(
        "--max-builds",
        type=int,
        metavar="N",
        default=default,
        show_default=True,
        help="Stop after this many builds, with the best that was found.",
    )


def _check_output(output: str | None, detach: bool) -> None:
    if output and detach:
        raise BadInput(
            "-o needs a result to wait for.",
            "leave it out; trtq download writes the file afterwards",
        )
    if output:
        check_writable(output)


def _check_config_output(output: str) -> None:
    """The file holds no inputs and no requirements, so it must not take the place of a job's own."""
    if not (path := Path(output).expanduser()).is_file():
        return
    start = f"# {CONFIG_START}".encode()
    with readable(path, "file").open("rb") as file:
        if file.read(len(start)) not in (start, b""):
            raise BadInput(
                f"'{output}' is in the way: -o would replace it, and no repair wrote it.",
                "give -o another name, such as repair.toml",
            )


@command("trtq repair last", "trtq repair 3f9a -o repair.toml", options=_ABOUT_A_RUN)
@id_argument
@click.option("-o", "--output", metavar="FILE", help="Write the --config file.")
@_budget_flag(32)
@detach_flag
def repair(
    call: Call, id: str, output: str | None, max_builds: int, detach: bool, **flags: Any
) -> int:
    """Find few nodes to keep in FP32, so that a failed FP16, BF16, INT8 or FP8 engine passes.

    ID is a run or job that failed verification or a --require.

    Exits with 0 once an engine passes, 3 if nothing short of FP32 does, and 4 if that is not known.
    """
    _check_output(output, detach)
    if output:
        _check_config_output(output)
    found = call.client.repair(id, max_builds=max_builds, detach=detach, **given_options(flags))
    code = conclude(call, found, writing=bool(output))
    if output and not isinstance(found, Run):
        if found.config:
            call.client.download(found.id, output, part="config")
        call.progress.message(
            f"Wrote {output}." if found.config else f"'{output}' was not written."
        )
    return code


@command(
    "trtq shrink last -o small.onnx",
    "trtq shrink 3f9a -o small.onnx --anonymize",
    options=_ABOUT_A_RUN,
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
@_budget_flag(128)
@detach_flag
def shrink(
    call: Call,
    id: str,
    output: str | None,
    about: str | None,
    anonymize: bool,
    max_builds: int,
    detach: bool,
    **flags: Any,
) -> int:
    """Cut a model that fails to parse, build, run or verify down to few nodes that fail alike.

    ID is a run or job that failed. For a bug report, the model comes with its inputs, a --config
    file and the trtexec command.

    Exits with 0 once it has such a model, and with 4 if the failure does not happen again, or not
    once the model is anonymous.
    """
    from trtq.service.exports.shrunk import ShrunkPaths

    _check_output(output, detach)
    if output:
        ShrunkPaths.beside(output).check()
    found = call.client.shrink(
        id,
        about=about,
        anonymize=anonymize,
        max_builds=max_builds,
        detach=detach,
        **given_options(flags),
    )
    # The search is shown first, so that a full disk does not hide its id.
    code = conclude(call, found, writing=bool(output))
    if output and not isinstance(found, Run):
        if found.files:
            call.client.download(found.id, output)
        else:
            call.progress.message(f"'{output}' was not written.")
    return code
