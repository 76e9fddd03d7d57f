"""Prints any decision. Each is rendered by its command's module, which registers how."""

from functools import singledispatch

import click

from trtq.cli.main import trtq
from trtq.cli.render.terminal import line, text
from trtq.shared.errors import Exit
from trtq.shared.model.decisions import Decision
from trtq.shared.values import Json


def headline(decision: Decision) -> None:
    """Prints its headline and the reason."""
    style = {Exit.OK: "green", Exit.REGRESSION: "bold red"}.get(decision.exit_code, "yellow")
    line(text(decision.headline, style), ": ", getattr(decision, "reason", ""))


renderer = singledispatch(headline)


def render(decision: Decision, **how: bool) -> None:
    renderer(decision, **how)
    if decision.id:
        line(text(f"Saved as run {decision.id[:8]}.", "dim"))


def render_stored(stored: Json) -> None:
    from trtq.service.decisions.registry import read_decision

    trtq.get_command(click.Context(trtq), stored["kind"])  # Commands are loaded on demand.
    render(read_decision(stored))
