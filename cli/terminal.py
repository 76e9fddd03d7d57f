"""Printing. Whatever comes from users or models is shown as text, never read as markup."""

import shutil
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from trtq.shared.text import printable

STYLES = {
    "succeeded": "green", "ok": "green", "idle": "green", "same": "green", "faster": "green",
    "failed": "bold red", "slower": "bold red", "broken": "bold red",
    "running": "cyan", "busy": "cyan",
    "cancelled": "yellow", "skipped": "yellow", "warning": "yellow", "draining": "yellow",
    "inconclusive": "yellow", "incomparable": "yellow",
    "queued": "dim", "offline": "dim",
}  # fmt: skip

Cell = str | Text


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def console(stderr: bool = False) -> Console:
    # A file or pipe has no width to fit, unless COLUMNS gives one.
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    width = shutil.get_terminal_size((200, 50)).columns if piped else None
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def text(value: Cell, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(value), style)


def status(name: str) -> Text:
    return Text(name, STYLES.get(name, ""))


def line(*parts: Cell) -> None:
    console().print(Text.assemble(*map(text, parts)), soft_wrap=True)


def _print(renderable: Table, indent: int) -> None:
    """Without the spaces that pad each line to the table's width."""
    out = console()
    for segments in out.render_lines(Padding.indent(renderable, indent), pad=False):
        rendered = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        rendered.rstrip()
        out.print(rendered, soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], indent: int = 0) -> None:
    """A header that ends in `>` is for a column of numbers. Columns with no value are left out."""
    rows = list(rows)
    used = [index for index in range(len(headers)) if any(row[index] for row in rows)]
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for header in (headers[index] for index in used):
        numeric = header.endswith(">")
        grid.add_column(
            text(header.removesuffix(">")), justify="right" if numeric else "left", overflow="fold"
        )
    for row in rows:
        grid.add_row(*(text(row[index]) for index in used))
    _print(grid, indent)


def facts(rows: Iterable[tuple[str, Cell | None]], indent: int = 2) -> None:
    """Labelled lines. Those with no value are left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=10, overflow="fold")
    grid.add_column(overflow="fold")
    for label, value in rows:
        if value:
            grid.add_row(text(label), text(value))
    _print(grid, indent)
