"""What all commands share: settings, `--json`, examples, and the client."""

import gc
import inspect
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import wraps
from traceback import walk_stack
from types import FrameType
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import click
from click.shell_completion import CompletionItem

from trtq.cli.main import SETTINGS
from trtq.shared.errors import BadInput
from trtq.shared.files import STDOUT
from trtq.shared.text import shown
from trtq.shared.units import parse_seconds

if TYPE_CHECKING:
    from trtq.cli.render.progress import Progress
    from trtq.cli.render.terminal import Row
    from trtq.client import Client, Job, Run

T = TypeVar("T")


class Sectioned(click.Option):
    """An option that the help lists under a heading."""

    def __init__(self, *declarations: str, section: str, **settings: Any) -> None:
        super().__init__(declarations, **settings)
        self.section = section


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


@contextmanager
def reader_may_leave(stream: TextIO) -> Iterator[None]:
    """A reader such as `head` has seen enough. The work goes on, and so does its exit code."""
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@dataclass
class Call:
    """What a command's function gets as its first argument."""

    client: "Client"
    progress: "Progress"
    as_json: bool
    stdout_taken: bool = False
    """A file goes to standard output, so what is meant for people goes to standard error."""

    def emit(self, document: T, render: Callable[[T], object]) -> None:
        """Prints a value, or a list of values, as JSON. Without --json, `render` prints it."""
        with reader_may_leave(sys.stdout):
            if self.as_json:
                print(json.dumps(document, indent=2, default=lambda value: value.to_json()))
            else:
                with redirect_stdout(sys.stderr if self.stdout_taken else sys.stdout):
                    render(document)

    def say(self, document: object, sentence: str) -> None:
        """As `emit`, where one sentence tells people what happened."""
        self.emit(document, lambda _: print(shown(sentence)))

    def table(
        self, found: Sequence[T], headers: Sequence[str], row: "Callable[[T], Row]", empty: str
    ) -> None:
        """As `emit`, where people get a row for each value, or `empty` if there is none."""
        from trtq.cli.render.terminal import table

        self.emit(found, lambda _: table(headers, map(row, found), empty=empty))

    def conclude(self, found: "Run | Job") -> int:
        """Prints a result, or how to follow it if it is not there yet. Returns the exit code."""
        if self.as_json or found.status in ("queued", "running"):
            self.say(found, f"Queued {found.id}. Follow it with: trtq watch {found.id[:8]}")
        else:
            # Imported here, so that neither --json nor a detached submit pays for rich.
            from trtq.cli.render.runs import run_or_job

            self.emit(found, run_or_job)
        return found.exit_code


detach_flag = click.option("--detach", is_flag=True, help="Queue the work and return at once.")
name_flag = click.option(
    "--name", metavar="NAME", help="Move this name to the new engine, if all goes well."
)


def _complete_id(
    ctx: click.Context, _parameter: click.Parameter, typed: str
) -> list[CompletionItem]:
    from trtq.client import Client, TrtqError

    ids = {"last": "the newest run"}
    with suppress(TrtqError), Client(**ctx.find_root().params) as client:
        ids |= {job.run_id[:8]: job.model for job in client.jobs(limit=50)}
        ids |= {move.name: "an engine's name" for move in client.names()}
    return [CompletionItem(id, help=about) for id, about in ids.items() if id.startswith(typed)]


id_argument = click.argument("id", shell_complete=_complete_id)


def interrupt(number: int, frame: FrameType | None) -> None:
    """Raises KeyboardInterrupt, but never within pydantic, which would turn it into another error."""
    if any(each.f_globals.get("__package__") == "pydantic" for each, _ in walk_stack(frame)):
        threading.Timer(0.01, os.kill, (os.getpid(), number)).start()
    else:
        raise KeyboardInterrupt


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def command(
    *lines: str,
    name: str | None = None,
    cls: type[Command] = Command,
    options: Sequence[click.Parameter] = (),
    head_start: bool = False,
) -> Callable[[Callable[..., int | None]], click.Command]:
    """Makes a command of a function that takes a Call and returns an exit code.

    `lines` are examples. With `head_start`, a runner starts while the command does its imports.
    """

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @wraps(function)
        def run(as_json: bool, **arguments: Any) -> int | None:
            from trtq.shared.options import OutputOptions

            root = click.get_current_context().find_root().params
            keys = [flag[2:].replace("-", "_") for flag in SETTINGS]
            settings = {key: arguments.pop(key) or root.get(key) for key in keys}
            files = ("output", "markdown", "junit", *OutputOptions.model_fields)
            taken = any(arguments.get(name) in (STDOUT, (STDOUT,)) for name in files)
            if taken and as_json:
                raise BadInput(
                    "--json and the file '-' would both go to standard output.", "name a file"
                )
            if head_start and not arguments["detach"]:
                from trtq.workers.head_start import start_runner

                start_runner(settings, arguments.get("runtime"))
            from trtq.cli.render.progress import Progress
            from trtq.client import Client

            gc.freeze()
            gc.enable()
            # A CI runner's SIGTERM cancels a run as Ctrl-C does. A shell's `&` ignores SIGINT.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, interrupt)
            progress = Progress()
            with Client(**settings, observer=progress) as client, reader_may_leave(sys.stdout):
                return function(Call(client, progress, as_json, taken), **arguments)
            return None

        # The examples come before the options, of which there may be a hundred.
        text = f"{inspect.getdoc(function)}\n\n{examples(*lines)}"
        made = click.command(name, cls=cls, help=text)(run)
        made.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document."),
            *options,
            *(Sectioned(flag, section="Settings", help=text) for flag, text in SETTINGS.items()),
        ]
        return made

    return decorate


class CommandGroup(click.Group):
    """The commands under one word, such as `trtq token`. Its help has an example of each."""

    def subcommand(self, name: str, *lines: str, **how: Any) -> Callable[[Any], None]:
        """As `command`, and adds the command to this group."""
        self.epilog = f"{self.epilog}\n  {lines[0]}" if self.epilog else examples(lines[0])
        return lambda function: self.add_command(command(*lines, name=name, **how)(function))


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A value read by one of trtq's own parsers."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = Parsed("time", parse_seconds)
AGE = Parsed("age", lambda text: parse_seconds(text, bare_unit="d"))
FILE = click.Path(readable=False)
"""Completes file names, and leaves it to the client to say what is wrong with one."""
