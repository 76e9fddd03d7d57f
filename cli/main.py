"""The `trtq` command. It imports a subcommand's module only when that command is asked for."""

import gc
import io
import sys
from importlib import import_module
from typing import TYPE_CHECKING

import click

from trtq.shared import VERSION
from trtq.shared.errors import BadInput, Exit, TrtqError, suggest
from trtq.shared.text import redact

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Per section of the help: each command's module and summary.
COMMANDS = {
    "Run": {
        "submit": ("start", "Build, verify and benchmark a model."),
        "build": ("start", "Build an engine."),
        "check": ("start", "Report what TensorRT's parser supports."),
        "bench": ("start", "Verify and benchmark an engine."),
        "refit": ("start", "Give an engine new weights."),
        "name": ("names", "List, set and roll back the names of engines."),
    },
    "Follow": {
        "jobs": ("follow", "List jobs."),
        "show": ("follow", "Show a run or a job."),
        "logs": ("follow", "Print a log."),
        "watch": ("follow", "Follow a run's progress."),
        "wait": ("follow", "Wait quietly for a run to end."),
        "cancel": ("follow", "Cancel a run or a job."),
        "retry": ("follow", "Run again what failed."),
    },
    "Decide": {
        "compare": ("compare", "Is the candidate slower, or wrong?"),
        "suite": ("suite", "Judge many models against their baselines."),
        "baseline": ("baselines", "Set, promote and list baselines."),
        "schedule": ("baselines", "Run a suite on a cron expression."),
        "history": ("baselines", "Show a cell over time."),
        "bisect": ("bisect", "Find the first toolchain that is slower or wrong."),
        "locate": ("locate", "Find the first wrong tensor."),
        "repair": ("repair", "Find the nodes to keep in FP32."),
        "shrink": ("shrink", "Cut a failing model down to a few nodes."),
        "optimize": ("optimize", "Find a faster engine, and prove the gain."),
        "explain": ("explain", "Say why an engine is slow, and what to try."),
        "capacity": ("capacity", "Find how many requests one GPU can answer."),
        "sweep": ("sweep", "Find the best batch size, precision and options."),
    },
    "Output": {
        "report": ("output", "Write a self-contained HTML report."),
        "export": ("output", "Write results as CSV, JSON Lines or Markdown."),
        "serve": ("output", "Serve the HTTP API and the dashboard."),
        "download": ("follow", "Write an engine, a Triton model, or a job's file."),
        "repro": ("follow", "Print the trtexec command; bundle a bug report."),
    },
    "Operate": {
        "up": ("fleet", "Start a private queue with a worker per GPU."),
        "down": ("fleet", "Stop it."),
        "worker": ("fleet", "Take jobs from the queue."),
        "workers": ("fleet", "List the workers."),
        "token": ("tokens", "Add, list and remove the server's tokens."),
        "login": ("tokens", "Work through a server from now on."),
        "logout": ("tokens", "Forget that server and its token."),
        "toolchain": ("maintenance", "Add, list and remove TensorRT versions."),
        "cache": ("maintenance", "List, import, export and clear caches."),
        "gc": ("maintenance", "Free space in the artifact store."),
        "db": ("maintenance", "Upgrade the database."),
        "doctor": ("fleet", "Check this installation."),
        "completion": ("maintenance", "Print the script for shell completion."),
    },
}
_BY_NAME = {name: entry for section in COMMANDS.values() for name, entry in section.items()}

SETTINGS = {
    "--home": "The folder of the default store. [env: TRTQ_HOME]",
    "--server-url": "Work through trtq serve, with the token in TRTQ_TOKEN. [env: TRTQ_SERVER_URL]",
    "--broker-url": "Redis. [env: TRTQ_BROKER_URL]",
    "--database-url": "SQLite or PostgreSQL. [env: TRTQ_DATABASE_URL]",
    "--artifacts-url": "A folder or s3://BUCKET. [env: TRTQ_ARTIFACTS_URL]",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_BY_NAME)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _BY_NAME:
            return None
        module = import_module(f"trtq.cli.commands.{_BY_NAME[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _BY_NAME and not ctx.resilient_parsing:
            ctx.fail(f"there is no command '{args[0]}'.{suggest(args[0], list(_BY_NAME))}")
        return super().resolve_command(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [name for name in _BY_NAME if name.startswith(incomplete)]
        commands = [CompletionItem(name, help=_BY_NAME[name][1]) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), text) for name, (_, text) in commands.items()])


trtq = click.version_option(VERSION, prog_name="trtq")(
    _LazyGroup(
        "trtq",
        help="Build, verify, benchmark and compare TensorRT engines, on one GPU or a fleet.",
        epilog="\b\nExamples:\n  trtq submit model.onnx\n  trtq show last",
        params=[click.Option([flag], help=text) for flag, text in SETTINGS.items()],
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
)


def _fail(error: TrtqError) -> int:
    import json

    print(redact(f"Error: {error}"), file=sys.stderr)
    if "--json" in sys.argv:
        details = {"kind": error.kind, "message": redact(error.message), "hint": error.hint or None}
        print(json.dumps({"error": details}))
    return error.exit_code


def _run() -> int:
    try:
        return int(trtq.main(prog_name="trtq", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as bare:
        bare.show()
        return Exit.BAD_INPUT
    except click.ClickException as usage:
        context = getattr(usage, "ctx", None)
        path = context.command_path if context else "trtq"
        return _fail(BadInput(usage.format_message(), f"{path} --help"))
    except (click.Abort, KeyboardInterrupt):
        interrupted = TrtqError("interrupted.")
        interrupted.kind, interrupted.exit_code = "interrupted", Exit.INTERRUPTED
        return _fail(interrupted)
    except TrtqError as error:
        return _fail(error)
    except OSError as error:
        from trtq.shared.files import explain

        return _fail(explain(error, f"use '{error.filename}'" if error.filename else "go on"))


def main() -> None:
    # Imports allocate much and free nothing. Each command turns the collector on after them.
    gc.disable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks is spelled out, not a reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    code = _run()
    gc.freeze()
    sys.exit(code)
