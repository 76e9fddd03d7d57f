"""Makes flags of the declared options, and options of the flags that were given."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trtq.cli.common import FILE, Command, Sectioned, command, detach_flag
from trtq.shared.errors import BadInput
from trtq.shared.files import read_toml, refuse_to_replace
from trtq.shared.formats.grammar import split_list, unquote
from trtq.shared.formats.trtexec_flags import translate
from trtq.shared.options import (
    DECLARATIONS,
    GROUPS,
    Options,
    anchored,
    declared,
    flag_of,
    layered,
    negated,
)
from trtq.shared.options.declare import Group
from trtq.shared.options.running import OutputOptions
from trtq.shared.text import one_line


class RunCommand(Command):
    """A command that also takes trtexec's spellings."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        own = {
            flag: not option.is_flag
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for flag in (*option.opts, *option.secondary_opts)
        }
        operands = [str(each.name) for each in self.params if isinstance(each, click.Argument)]
        translated = translate(args, own, operands)
        for note in translated.notes:
            print(one_line(note), file=sys.stderr)
        return super().parse_args(ctx, translated.arguments)


def run_command(*lines: str, **how: Any) -> Callable[[Callable[..., int]], click.Command]:
    """As `command`, for one that starts a run: it also takes --detach and trtexec's spellings."""
    return lambda function: command(*lines, cls=RunCommand, **how)(detach_flag(function))


def option_flags(*shown: type[Group], without: tuple[str, ...] = ()) -> list[click.Parameter]:
    """Flags for every option. Groups that are not `shown` stay out of the help."""
    flags: list[click.Parameter] = [
        click.Option(["--config"], metavar="FILE", help="Read options from a TOML file. Flags win.")
    ]
    for group in GROUPS:
        for name, option in declared(group):
            if name in without:
                continue
            field, flag = group.model_fields[name], flag_of(name)
            settings: dict[str, Any] = {"metavar": option.metavar or "N", "multiple": True}
            if option.path:
                settings["type"] = FILE
            elif re.fullmatch(r"\w+(\|\w+)+", option.metavar):
                settings["shell_complete"] = click.Choice(option.metavar.split("|")).shell_complete
            if field.annotation in (bool, bool | None):
                flag, settings = f"{flag}/{negated(flag)}", {"default": None}
            default = "on by default" if field.default is True else f"default: {field.default}"
            extras = [default] if field.default else []
            if option.trtexec not in ("", flag_of(name)):
                extras.append(f"trtexec: {option.trtexec}")
            text = option.help + (f" [{'; '.join(extras)}]" if extras else "")
            hidden = bool(shown) and group not in shown
            flags.append(
                Sectioned(flag, name, section=group.title, help=text, hidden=hidden, **settings)
            )
    return flags


def read_config(file: str) -> dict[str, Any]:
    """Takes the options at the top of the file, or under [options] as in trtq.toml."""
    table = read_toml(file)
    if isinstance(nested := table.get("options"), dict) and len(table) == 1:
        table = nested
    values = anchored(table, Path(file).expanduser().parent)
    Options.of(values, origin=f"'{file}'")
    return values


def given_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """The options of the --config file, under those of the flags."""
    config = read_config(file) if (file := arguments.get("config")) else {}
    values: dict[str, Any] = {}
    for name, value in arguments.items():
        if name not in DECLARATIONS or value is None or value == ():
            continue
        default = Options.model_fields[name].default
        if isinstance(value, bool) or isinstance(default, dict):
            values[name] = value
        elif isinstance(default, tuple):
            items = (unquote(item) for text in value for item in split_list(text))
            values[name] = value if DECLARATIONS[name].path or name == "profiles" else list(items)
        elif len(set(value)) > 1:
            raise BadInput(f"{flag_of(name)} was given more than once.", "keep one")
        else:
            values[name] = value[0]
    for name in OutputOptions.model_fields:
        if file and values.get(name):
            refuse_to_replace(values[name], [Path(file).expanduser()])
    return layered(config, values)


def arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """A command's flags as the arguments of its method: its own as they are, and the options."""
    own = {name: flags[name] for name in flags.keys() - DECLARATIONS.keys() - {"config"}}
    return own | given_options(flags)
