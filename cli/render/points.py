"""The points of --at, for people."""

from collections.abc import Iterator, Sequence

from trtq.cli.render.terminal import Fact, Row, facts, line, ms, section, status, text
from trtq.service.figures import Cell
from trtq.service.rounds.result import PointChange
from trtq.shared.formats.grids import format_dims
from trtq.shared.model.points import Point
from trtq.shared.units import format_change, format_interval, format_rate

_VERDICTS = {True: ("verified", "green"), False: ("wrong", "red"), None: ("not verified", "yellow")}


def points(cell: Cell, title: str = "") -> None:
    if not cell.points:
        return
    if title:
        line()
        line(text(title, "bold"))
    several = len({point.profile for point in cell.points}) > 1
    dimensions = [f"{name}>" for name in cell.points[0].dims]
    figures = ["profile>", "median ms>", "p99 ms>", "tokens/s>", "first ms>", "outputs"]
    section([*dimensions, *figures], [_row(point, several) for point in cell.points])
    line()
    facts(_legend(cell))


def _legend(cell: Cell) -> Iterator[Fact]:
    if any(point.first_request_ms for point in cell.points):
        yield "first ms", "the first request at new shapes, with any compiling of kernels"
    if (change := cell.job.shape_change_ms) is not None:
        yield "switching", f"a change of shape adds {ms(change)} ms to a request"
    if any(point.stable is False for point in cell.points):
        yield "warning", text("A median with ~ did not settle. Try a longer --duration.", "yellow")


def _row(point: Point, with_profile: bool) -> Row:
    return [
        *map(str, point.dims.values()),
        str(point.profile) * with_profile,
        "~" * (point.stable is False) + ms(point.median_ms),
        ms(point.p99_ms),
        format_rate(point.tokens_per_second) if point.tokens_per_second else "",
        ms(point.first_request_ms),
        text(*_VERDICTS[point.verified]),
    ]


def point_changes(changes: Sequence[PointChange]) -> None:
    rows: list[Row] = [
        [
            format_dims(each.dims) or "the timed shapes",
            ms(each.baseline_ms),
            ms(each.candidate_ms),
            format_change(each.change),
            format_interval(each.interval),
            status(each.verdict),
        ]
        for each in changes
    ]
    section(["point", "baseline ms>", "candidate ms>", "change>", "interval", "verdict"], rows)
