"""Printing. Whatever comes from users or models is shown as text, never read as markup."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.console import Console, JustifyMethod
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from trtq.shared.text import shown
from trtq.shared.tones import TONES
from trtq.shared.units import format_change, format_interval, format_ms, format_size

_STYLES = {"good": "green", "bad": "bold red", "warn": "yellow", "busy": "cyan"}

Printable = str | Text
Row = Sequence[Printable | int | datetime | None]
Fact = tuple[str, Printable | None]
_UNBROKEN = 12
"""A cell of up to this many characters, such as a number or an id, is never wrapped."""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def console(stderr: bool = False) -> Console:
    # A file or pipe has no width to fit, unless COLUMNS gives one.
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    width = shutil.get_terminal_size((200, 50)).columns if piped else None
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def text(value: Printable | int | datetime | None, style: str = "") -> Text:
    """A time is shown in the local zone, and None as nothing."""
    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        value = f"{value.astimezone():%Y-%m-%d %H:%M}"
    elif isinstance(value, int):
        value = str(value)
    return Text("" if value is None else shown(value), style)


def status(word: str) -> Text:
    """A status or a verdict, in the colour of its tone."""
    return text(word, _STYLES.get(TONES.get(word, ""), "dim"))


def ms(value: float | None) -> str:
    return "" if value is None else format_ms(value)


def percent(change: float | None) -> str:
    return "" if change is None else format_change(change)


def span(interval: tuple[float, float] | None) -> str:
    return format_interval(interval) if interval else ""


def size(value: int | None) -> str:
    return "" if value is None else format_size(value)


def line(*parts: Printable) -> None:
    console().print(Text.assemble(*map(text, parts)), soft_wrap=True)


def notes(texts: Iterable[str]) -> None:
    for note in texts:
        line(text("Note: ", "yellow"), note)


def _print(renderable: Table, indent: int) -> None:
    """Without the spaces that pad each line to the table's width."""
    out = console()
    for segments in out.render_lines(Padding.indent(renderable, indent), pad=False):
        rendered = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        rendered.rstrip()
        out.print(rendered, soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Row], indent: int = 0, empty: str = "") -> None:
    """A header that ends in `>` is for a column of numbers. Columns with no value are left out.

    `empty` is printed where there is no row.
    """
    cells = [[text(cell) for cell in row] for row in rows]
    if empty and not cells:
        line(empty)
        return
    titles = [header.removesuffix(">") for header in headers]
    widths = {
        index: max(len(title), *(row[index].cell_len for row in cells))
        for index, title in enumerate(titles)
        if any(row[index] for row in cells)
    }
    if indent + sum(min(width, _UNBROKEN) + 2 for width in widths.values()) - 2 > console().width:
        # Too narrow for columns: one record after another.
        for row in cells:
            facts(zip(titles, row, strict=True), indent)
            line()
        return
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for index, width in widths.items():
        justify: JustifyMethod = "right" if headers[index].endswith(">") else "left"
        short = width <= _UNBROKEN
        grid.add_column(text(titles[index]), justify=justify, overflow="fold", no_wrap=short)
    for row in cells:
        grid.add_row(*(row[index] for index in widths))
    _print(grid, indent)


def section(headers: Sequence[str], rows: Sequence[Row]) -> None:
    """An indented table after an empty line, or nothing where there is no row."""
    if rows:
        line()
        table(headers, rows, indent=2)


def facts(rows: Iterable[Fact], indent: int = 2) -> None:
    """Labelled lines. Those with no value are left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=10, overflow="fold")
    grid.add_column(overflow="fold")
    for label, value in rows:
        if value:
            grid.add_row(text(label), text(value))
    _print(grid, indent)
