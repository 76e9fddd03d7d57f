"""The charts. Each takes plain values and returns inline SVG."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from trtq.service.rounds.result import Comparison, LayerChange, Remainder
from trtq.shared.model.measurements import LayerTime
from trtq.shared.model.results import Phase
from trtq.shared.model.suites import History, LevelShift
from trtq.shared.stats.headline import Bulk
from trtq.shared.units import format_change, format_ms
from trtq.web.labels import in_full, labels
from trtq.web.svg import BAD, FIRST, GOOD, GRID, INK, MUTED, SECOND, WIDTH, Tip, chart

_ROW = 20
_LETTER = 6.4
_STEPS = (1, 2, 5, 10)
MOST_BARS = 10
_MOST_PHASES = 16


@dataclass(frozen=True)
class Round:
    name: str
    median_ms: float
    bulk: Bulk | None = None
    candidate: bool = False


def _rows(
    title: str, unit: str, names: Sequence[str], height: float, draw: Callable[[Axes], None]
) -> Markup:
    """A chart with one row for each name, which shows in full on hover."""
    short = labels(names)

    def draw_with_names(axes: Axes) -> None:
        draw(axes)
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.set_yticks([])
        # Plain text is several times quicker to draw than ticks.
        beside: Any = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
        for row, name in enumerate(short):
            axes.text(-0.015, row, name, color=MUTED, gid=f"row {row}", **beside)
        low, high = axes.spines["bottom"].get_bounds() or axes.get_xlim()
        ticks = MaxNLocator(4, steps=_STEPS).tick_values(low, high)
        axes.set_xticks([tick for tick in ticks if low <= tick <= high])
        axes.grid(axis="x")
        axes.set_xlabel(unit)

    margin = min(12 + _LETTER * max(map(len, short)), WIDTH * 0.45)
    tips = {f"row {row}": Tip(in_full(name)) for row, name in enumerate(names)}
    return chart(title, height, margin, draw_with_names, tips)


def rounds(measured: Sequence[Round]) -> Markup:
    """The bulk of each round's samples on a shared axis. A p99 among stalls is given as text."""

    def draw(axes: Axes) -> None:
        for row, each in enumerate(measured):
            colour = SECOND if each.candidate else FIRST
            if each.bulk is None:
                axes.plot(each.median_ms, row, "o", color=colour, markersize=5)
            else:
                _spread(axes, row, np.asarray(each.bulk.samples, float), colour)
        at = np.arange(len(measured))
        axes.vlines([each.median_ms for each in measured], at - 0.45, at + 0.45, INK, lw=1.2)
        stalled = {row: r.bulk.p99 for row, r in enumerate(measured) if r.bulk and r.bulk.cut_short}
        if stalled:
            left, right = axes.get_xlim()
            axes.spines["bottom"].set_bounds(left, right)
            axes.set_xlim(left, right + (right - left) * 0.3)
        edge: Any = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
        for row, p99 in stalled.items():
            axes.text(1, row, f"p99 {format_ms(p99)} →", color=MUTED, **edge)

    height = max(len(measured) * (_ROW if len(measured) <= 12 else 14), 110)
    names = [each.name for each in measured]
    return _rows("The latency distribution of each round", "latency, ms", names, height, draw)


def _spread(axes: Axes, row: int, ordered: Any, colour: str) -> None:
    if (low := ordered[0]) < (high := ordered[-1]):
        # Timers tick, so bins finer than the distinct values would draw a comb.
        bins = int(np.clip(len(np.unique(ordered)) // 3, 1, 36))
        counts, edges = np.histogram(ordered, bins, (low, high))
        half = 0.03 + 0.39 * np.append(counts, counts[-1]) / max(counts.max(), 1)
        axes.fill_between(edges, row - half, row + half, step="post", color=colour, alpha=0.6, lw=0)


def change(comparison: Comparison) -> Markup:
    """The change and its interval, against the band that counts as no change."""
    colour = {"slower": BAD, "broken": BAD, "faster": GOOD, "same": GOOD}.get(comparison.verdict)
    threshold, middle = comparison.threshold, comparison.change or 0.0
    low, high = comparison.interval or (middle, middle)

    def draw(axes: Axes) -> None:
        axes.axvspan(-threshold, threshold, color=GRID, lw=0)
        axes.axvline(0, color=MUTED, lw=1)
        axes.plot([low, high], [0, 0], color=colour or SECOND, lw=3)
        axes.plot(middle, 0, "o", color=colour or SECOND, markersize=9)
        axes.set_yticks([])
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=_STEPS))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.margins(x=0.12)
        axes.set_xlabel(f"change in time; the band is the ±{threshold * 100:g}% threshold")

    return chart("The change and its confidence interval", 44, 14, draw)


def _bars(title: str, unit: str, bars: Sequence[tuple[str, float, str]]) -> Markup:
    def draw(axes: Axes) -> None:
        lengths, colours = [bar[1] for bar in bars], [bar[2] for bar in bars]
        axes.barh(range(len(bars)), lengths, 0.62, color=colours, lw=0)
        axes.axvline(0, color=MUTED, lw=1)

    return _rows(title, unit, [name for name, _, _ in bars], len(bars) * _ROW, draw)


def layers(slowest: Sequence[LayerTime]) -> Markup:
    bars = [(layer.name, layer.ms * 1000, FIRST) for layer in slowest[:MOST_BARS]]
    return _bars("The slowest layers", "time, µs", bars)


def layer_changes(groups: Sequence[LayerChange], beyond: Sequence[Remainder]) -> Markup:
    moved = [(g.label, (g.candidate_ms - g.baseline_ms) * 1000) for g in groups[:MOST_BARS]]
    bars = [(name, us, BAD if us > 0 else GOOD) for name, us in moved]
    bars += [(part.label, part.change_ms * 1000, MUTED) for part in beyond]
    return _bars("The layers that changed most", "candidate minus baseline, µs", bars)


def timeline(phases: Sequence[Phase]) -> Markup:
    """The outer phases, and the longest of those within them."""
    ranked = sorted(phases, key=lambda phase: (phase.depth > 0, phase.start - phase.end))
    shown = sorted(ranked[:_MOST_PHASES], key=lambda phase: (phase.start, phase.depth))
    names = [phase.name for phase in shown]
    least = max(phase.end for phase in shown) / 300

    def draw(axes: Axes) -> None:
        for row, phase in enumerate(shown):
            length, shade = max(phase.end - phase.start, least), max(1 - phase.depth / 4, 0.3)
            axes.barh(row, length, 0.62, phase.start, color=FIRST, alpha=shade, lw=0)
        axes.set_xlim(left=0)

    return _rows("The phases on a timeline", "seconds", names, len(shown) * _ROW, draw)


def frontier(trials: Sequence[Any], winner: str | None, limit_ms: float | None) -> Markup:
    """Takes the rows of a page's table. Each shows its number there, since the names are long."""
    points = [
        (trial.latency_ms, trial.throughput, number, trial)
        for number, trial in enumerate(trials, 1)
        if trial.latency_ms and trial.throughput
    ]

    def draw(axes: Axes) -> None:
        best = sorted(point[:2] for point in points if point[3].on_frontier)
        axes.plot([x for x, _ in best], [y for _, y in best], color=FIRST, lw=1.5)
        for x, y, number, trial in points:
            won = trial.name == winner
            colour = GOOD if won else FIRST if trial.on_frontier else MUTED
            marker = "x" if trial.dropped else "o"
            axes.plot(x, y, marker, color=colour, markersize=10 if won else 6)
            if trial.on_frontier or won or len(points) <= 16:
                above: Any = {"textcoords": "offset points", "ha": "center", "color": colour}
                axes.annotate(str(number), (x, y), (0, 8), **above)
        if limit_ms:
            axes.axvline(limit_ms, color=BAD, lw=1, linestyle="--")
        axes.margins(0.1)
        axes.grid()
        axes.locator_params(nbins=5)
        axes.yaxis.set_major_formatter(
            lambda value, _: f"{value:,.0f}" if value >= 10 else f"{value:g}"
        )
        axes.set(xlabel="latency, ms", ylabel="samples a second")

    return chart("Throughput against latency, with the frontier", 260, 78, draw)


def _levels(axes: Axes, places: Sequence[int], shifts: Mapping[int, LevelShift]) -> None:
    """For the runs of one state of the GPU, since levels in different states are not compared."""
    if not shifts:
        return
    edges = [x - 0.5 for x in (places[0], *shifts, places[-1] + 1)]
    levels = [shifts[min(shifts)].before_ms, *(shift.after_ms for shift in shifts.values())]
    axes.hlines(levels, edges[:-1], edges[1:], MUTED, lw=1)
    for edge, shift in zip(edges[1:], shifts.values(), strict=False):
        colour, top = BAD if shift.change > 0 else GOOD, axes.get_xaxis_transform()
        axes.axvline(edge, color=colour, lw=1, linestyle="--")
        label = f"{format_change(shift.change)} "
        axes.text(edge, 0.95, label, transform=top, ha="right", color=colour)


def history(found: History) -> Markup:
    """Each run with its interval, and the levels between the shifts. A point leads to its run."""
    points = [point for point in found.points if point.ms or point.verdict == "broken"]
    place = {point.run_id: index for index, point in enumerate(points)}
    shifts = [shift for shift in found.shifts if shift.run_id in place]

    def draw(axes: Axes) -> None:
        spans = [(x, *point.interval_ms) for x, point in enumerate(points) if point.interval_ms]
        if spans:
            at, low, high = zip(*spans, strict=True)
            axes.vlines(at, low, high, FIRST, lw=2, alpha=0.35)
        for x, point in enumerate(points):
            colour = BAD if point.verdict == "broken" else FIRST
            style: Any = {"color": colour, "gid": point.run_id, "markersize": 6, "mew": 0}
            if point.ms:
                axes.plot(x, point.ms, "o", **style)
            else:
                at_foot = {"transform": axes.get_xaxis_transform(), "markersize": 10}
                axes.plot(x, 0.05, "X", **style | at_foot)
        for state in dict.fromkeys(point.state for point in points if point.ms):
            own = [x for x, point in enumerate(points) if point.ms and point.state == state]
            _levels(axes, own, {place[s.run_id]: s for s in shifts if place[s.run_id] in own})
        for run_id in found.in_another_state:
            axes.axvline(place[run_id] - 0.5, color=MUTED, lw=1, linestyle=":")
        ticks = sorted({round(x) for x in np.linspace(0, len(points) - 1, 4)})
        one_day = points[0].at.date() == points[-1].at.date()
        axes.set_xticks(ticks, [f"{points[x].at:{'%H:%M' if one_day else '%b %d'}}" for x in ticks])
        axes.set_xlim(-1, len(points))
        axes.margins(y=0.15)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=_STEPS))
        axes.grid(axis="y")
        axes.set(xlabel="runs, the oldest first", ylabel="latency, ms")

    tips = {
        point.run_id: Tip(
            f"Run {point.run_id[:8]}, {point.at:%Y-%m-%d %H:%M}: "
            + (f"{format_ms(point.ms)} ms" if point.ms else point.verdict),
            f"/runs/{point.run_id}" + f"?{urlencode({'cell': point.cell})}" * bool(point.cell),
        )
        for point in points
    }
    return chart("Latency over time, with intervals and level shifts", 220, 64, draw, tips)
