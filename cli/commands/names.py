"""The commands about the names of engines."""

from collections.abc import Sequence

import click

from trtq.cli.common import Call, command, examples, id_argument
from trtq.cli.render.terminal import line, table, when
from trtq.shared.model.names import NameMove

name = click.Group(
    "name",
    help="A name stands for an engine wherever an id does. --name on build, submit or refit moves it.",
    epilog=examples("trtq name list", "trtq name history prod", "trtq name rollback prod"),
)


def _label(move: NameMove) -> str:
    return f"{move.name}@{move.version}" if move.version else move.name


def _table(moves: Sequence[NameMove]) -> None:
    rows = []
    for move in moves:
        head = [_label(move), move.action, move.user, when(move.at)]
        engines = [
            [
                each.id[:8],
                each.gpu or "",
                each.toolchain,
                "wrong" if each.found_wrong_by else "yes" if each.verified else "no",
            ]
            for each in move.engines
        ]
        for index, engine in enumerate(engines or [[""] * 4]):
            rows.append([*([""] * len(head) if index else head), *engine])
    table(["name", "moved by", "user", "when", "engine", "gpu", "runtime", "verified"], rows)


@command("trtq name list", group=name, name="list")
def list_names(call: Call) -> None:
    """List the names, and the engines that they stand for."""
    found = call.client.names()
    nothing = "No names. Try: trtq submit MODEL --name prod"
    call.emit(found, lambda: _table(found) if found else line(nothing))


@command("trtq name history prod", group=name)
@click.argument("name")
def history(call: Call, name: str) -> None:
    """List every move of NAME, the newest first."""
    found = call.client.name_history(name)
    call.emit(found, lambda: _table(found))


@command("trtq name set prod staging", "trtq name set prod last", group=name, name="set")
@click.argument("name")
@id_argument
@click.option("--give-to", metavar="TOKEN", help="For admins: let this token make the next move.")
def set_name(call: Call, name: str, id: str, give_to: str | None) -> None:
    """Move NAME to the engines of ID: an engine, a job, a run, a sweep or another name."""
    move = call.client.set_name(name, id, give_to=give_to)
    call.emit(move, lambda: _table([move]))


@command("trtq name rollback prod", "trtq name rollback prod --to 3", group=name)
@click.argument("name")
@click.option(
    "--to",
    type=click.IntRange(1),
    metavar="VERSION",
    help="[default: the version that the present one replaced]",
)
def rollback(call: Call, name: str, to: int | None) -> None:
    """Move NAME back to an earlier version."""
    move = call.client.rollback_name(name, to=to)
    call.emit(move, lambda: _table([move]))


@command("trtq name remove staging", group=name)
@click.argument("name")
def remove(call: Call, name: str) -> None:
    """End NAME, so that gc may take its engines. Its history stays."""
    move = call.client.remove_name(name)
    call.emit(move, lambda: line(f"Removed the name '{name}'."))
