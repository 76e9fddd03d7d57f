"""The commands about the names of engines."""

from collections.abc import Iterator, Sequence

import click

from trtq.cli.common import Call, CommandGroup, id_argument
from trtq.cli.render.terminal import Row, table
from trtq.shared.model.names import NameMove

name = CommandGroup(
    "name", help="A name stands for an engine wherever an id does. --name on a run moves it."
)


def _rows(move: NameMove) -> Iterator[Row]:
    """One for each engine. Only the first says what the move was."""
    label = f"{move.name}@{move.version}" if move.version else move.name
    head: Row = [label, move.action, move.user, move.at]
    if not move.engines:
        yield [*head, "", "", "", ""]
    for each in move.engines:
        verified = "wrong" if each.found_wrong_by else "yes" if each.verified else "no"
        yield [*head, each.id[:8], each.gpu, each.toolchain, verified]
        head = ["", "", "", ""]


def _table(moves: Sequence[NameMove]) -> None:
    headers = ["name", "moved by", "user", "when", "engine", "gpu", "runtime", "verified"]
    rows = (row for move in moves for row in _rows(move))
    table(headers, rows, empty="No names. Try: trtq submit MODEL --name prod")


@name.subcommand("list", "trtq name list")
def list_names(call: Call) -> None:
    """List the names, and the engines that they stand for."""
    call.emit(call.client.names(), _table)


@name.subcommand("history", "trtq name history prod")
@click.argument("name")
def history(call: Call, name: str) -> None:
    """List every move of NAME, the newest first."""
    call.emit(call.client.name_history(name), _table)


@name.subcommand("set", "trtq name set prod staging", "trtq name set prod last")
@click.argument("name")
@id_argument
@click.option("--give-to", metavar="TOKEN", help="For admins: let this token make the next move.")
def set_name(call: Call, name: str, id: str, give_to: str | None) -> None:
    """Move NAME to the engines of ID: an engine, a job, a run, a sweep or another name."""
    call.emit(call.client.set_name(name, id, give_to=give_to), lambda move: _table([move]))


@name.subcommand("rollback", "trtq name rollback prod", "trtq name rollback prod --to 3")
@click.argument("name")
@click.option(
    "--to",
    type=click.IntRange(1),
    metavar="VERSION",
    help="[default: the version that the present one replaced]",
)
def rollback(call: Call, name: str, to: int | None) -> None:
    """Move NAME back to an earlier version."""
    call.emit(call.client.rollback_name(name, to=to), lambda move: _table([move]))


@name.subcommand("remove", "trtq name remove staging")
@click.argument("name")
def remove(call: Call, name: str) -> None:
    """End NAME, so that gc may take its engines. Its history stays."""
    call.say(call.client.remove_name(name), f"Removed the name '{name}'.")
