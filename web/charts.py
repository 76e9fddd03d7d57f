"""The charts that several pages share. Each takes plain values and returns inline SVG."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter

from trtq.service.rounds.result import Comparison, LayerChange, Remainder
from trtq.shared.model.measurements import LayerTime
from trtq.shared.model.results import Phase
from trtq.shared.model.suites import History, HistoryPoint, LevelShift
from trtq.shared.stats.headline import Bulk
from trtq.shared.text import one_line, redact
from trtq.shared.units import format_change, format_ms
from trtq.web.svg import BAD, FIRST, GOOD, GRID, INK, MUTED, SECOND, chart, set_size, tip

_ROW = 20
_WIDEST_LABEL = 200
_STEPS = (1, 2, 5, 10)
_PART = re.compile(r"^\d+ x |[^/_ ]+[/_ ]*|[/_ ]+")
LONGEST_LABEL = 32
MOST_BARS = 10
MOST_ROUNDS = 24
"""How many rounds of one side a chart draws."""
_MOST_PHASES = 16


class Round(NamedTuple):
    name: str
    median_ms: float
    bulk: Bulk | None = None
    candidate: bool = False


def in_full(name: str) -> str:
    """A user's text on one line."""
    text = " ".join(one_line(redact(name)).split())
    return re.sub("[\ufffe\uffff]", "\ufffd", text)  # XML cannot hold these two.


def labels(names: Sequence[str]) -> list[str]:
    """Short labels, no two alike: `/bert/layer.0/attention/MatMul` may become `…layer.0/…MatMul`."""
    parted = [_PART.findall(in_full(name)) for name in names]
    names_with = Counter(part for parts in parted for part in set(parts))
    short = [_shortened(parts, names_with) for parts in parted]
    counts, seen = Counter(short), Counter[str]()
    for row, text in enumerate(short):
        if counts[text] > 1:
            seen[text] += 1
            short[row] = _cut(text, f" ({seen[text]})")
    return short


def _shortened(parts: list[str], names_with: Counter[str]) -> str:
    """Leaves out the parts that the most names have, until the rest fits. The last always stays."""
    shown = set(range(len(parts)))
    for index in sorted(range(len(parts) - 1), key=lambda index: -names_with[parts[index]]):
        if not _fits(_joined(parts, shown)):
            shown.remove(index)
    return _cut(_joined(parts, shown))


def _width(text: str) -> float:
    """About how many pixels a label takes in the widest of the page's fonts."""
    return sum(
        11 if c in "mwMW" or not c.isascii() else 4 if c in "ijlftr./ " else 8 if c.isupper() else 7
        for c in text
    )


def _joined(parts: list[str], shown: set[int]) -> str:
    runs = groupby(enumerate(parts), lambda part: part[0] in shown)
    return "".join("".join(part for _, part in run) if keep else "…" for keep, run in runs)


def _fits(label: str) -> bool:
    return len(label) <= LONGEST_LABEL and _width(label) <= _WIDEST_LABEL


def _cut(text: str, ending: str = "") -> str:
    """Leaves out the middle of `text`, as far as it must to fit with its `ending`."""
    label, side = text + ending, LONGEST_LABEL // 2
    while not _fits(label):
        side -= 1
        label = f"{text[:side]}…{text[-side:]}{ending}"
    return label


def _name_rows(axes: Axes, names: Sequence[str], unit: str, height: float) -> None:
    """Finishes a chart that has one row for each name. A name shows in full on hover."""
    short = labels(names)
    set_size(axes, height, left=12 + max(map(_width, short)))
    axes.set(ylim=(len(names) - 0.4, -0.6), yticks=[], xlabel=unit)
    # Plain text is several times quicker to draw than ticks.
    for row, name in enumerate(names):
        _row_text(axes, -0.015, row, short[row]).set_gid(tip(in_full(name)))
    low, high = axes.spines["bottom"].get_bounds() or axes.get_xlim()
    ticks = MaxNLocator(4, steps=_STEPS).tick_values(low, high)
    axes.set_xticks([tick for tick in ticks if low <= tick <= high])
    axes.grid(axis="x")


def _row_text(axes: Axes, end: float, row: int, text: str) -> Text:
    """Writes a text that ends at a share of the plot's width."""
    across = axes.get_yaxis_transform()
    return axes.text(end, row, text, color=MUTED, transform=across, ha="right", va="center")


@chart("The latency distribution of each round")
def rounds(axes: Axes, measured: Sequence[Round]) -> None:
    """The bulk of each round's samples on a shared axis. A p99 among stalls is given as text."""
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
        axes.set_xlim(left, right + (right - left) * 0.42)
    for row, p99 in stalled.items():
        _row_text(axes, 1, row, f"p99 {format_ms(p99)} →")
    height = max(len(measured) * (_ROW if len(measured) <= 12 else 16), 110)
    _name_rows(axes, [each.name for each in measured], "latency, ms", height)


def _spread(axes: Axes, row: int, ordered: Any, colour: str) -> None:
    if (low := ordered[0]) < (high := ordered[-1]):
        # Timers tick, so bins finer than the distinct values would draw a comb.
        bins = int(np.clip(len(np.unique(ordered)) // 3, 1, 36))
        counts, edges = np.histogram(ordered, bins, (low, high))
        half = 0.03 + 0.39 * np.append(counts, counts[-1]) / max(counts.max(), 1)
        axes.fill_between(edges, row - half, row + half, step="post", color=colour, alpha=0.6, lw=0)


@chart("The change and its confidence interval")
def change(axes: Axes, comparison: Comparison) -> None:
    """The change and its interval, against the band that counts as no change."""
    colour = {"slower": BAD, "broken": BAD, "faster": GOOD, "same": GOOD}.get(comparison.verdict)
    threshold, middle = comparison.threshold, comparison.change or 0.0
    set_size(axes, height=44, left=14)
    axes.axvspan(-threshold, threshold, color=GRID, lw=0)
    axes.axvline(0, color=MUTED, lw=1)
    axes.plot(comparison.interval or (middle, middle), [0, 0], color=colour or SECOND, lw=3)
    axes.plot(middle, 0, "o", color=colour or SECOND, markersize=9)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=_STEPS))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.margins(x=0.12)
    axes.set(yticks=[], xlabel=f"change in time; the band is the ±{threshold * 100:g}% threshold")


def _bars(axes: Axes, unit: str, bars: Sequence[tuple[str, float, str]]) -> None:
    names, lengths, colours = zip(*bars, strict=True)
    axes.barh(range(len(bars)), lengths, 0.62, color=colours, lw=0)
    axes.axvline(0, color=MUTED, lw=1)
    _name_rows(axes, names, unit, len(bars) * _ROW)


@chart("The slowest layers")
def layers(axes: Axes, slowest: Sequence[LayerTime]) -> None:
    _bars(axes, "time, µs", [(each.name, each.ms * 1000, FIRST) for each in slowest[:MOST_BARS]])


@chart("The layers that changed most")
def layer_changes(axes: Axes, groups: Sequence[LayerChange], beyond: Sequence[Remainder]) -> None:
    moved = [(g.label, (g.candidate_ms - g.baseline_ms) * 1000) for g in groups[:MOST_BARS]]
    bars = [(name, us, BAD if us > 0 else GOOD) for name, us in moved]
    bars += [(part.label, part.change_ms * 1000, MUTED) for part in beyond]
    _bars(axes, "change in time, µs", bars)


@chart("The phases on a timeline")
def timeline(axes: Axes, phases: Sequence[Phase]) -> None:
    """The outer phases, and the longest of those within them."""
    ranked = sorted(phases, key=lambda phase: (phase.depth > 0, phase.start - phase.end))
    shown = sorted(ranked[:_MOST_PHASES], key=lambda phase: (phase.start, phase.depth))
    least = max(phase.end for phase in shown) / 300
    for row, phase in enumerate(shown):
        length, shade = max(phase.end - phase.start, least), max(1 - phase.depth / 4, 0.3)
        axes.barh(row, length, 0.62, phase.start, color=FIRST, alpha=shade, lw=0)
    axes.set_xlim(left=0)
    _name_rows(axes, [phase.name for phase in shown], "seconds", len(shown) * _ROW)


def _levels(axes: Axes, places: Sequence[int], shifts: Mapping[int, LevelShift]) -> None:
    """For the runs of one state of the GPU, since levels in different states are not compared."""
    edges = [x - 0.5 for x in (places[0], *shifts, places[-1] + 1)]
    levels = [shifts[min(shifts)].before_ms, *(shift.after_ms for shift in shifts.values())]
    axes.hlines(levels, edges[:-1], edges[1:], MUTED, lw=1)
    for edge, shift in zip(edges[1:], shifts.values(), strict=False):
        colour, top = BAD if shift.change > 0 else GOOD, axes.get_xaxis_transform()
        axes.axvline(edge, color=colour, lw=1, linestyle="--")
        label = f"{format_change(shift.change)} "
        axes.text(edge, 0.95, label, transform=top, ha="right", color=colour)


def _run_point(axes: Axes, x: int, point: HistoryPoint) -> None:
    """A run with its interval, which leads to its page. One that has no time is at the foot."""
    figure = f"{format_ms(point.ms)} ms" if point.ms else point.verdict
    page = f"/runs/{point.run_id}" + f"?{urlencode({'cell': point.cell})}" * bool(point.cell)
    gid = tip(f"Run {point.run_id[:8]}, {point.at:%Y-%m-%d %H:%M}: {figure}", page)
    style: Any = {"color": FIRST, "marker": "o", "markersize": 6}
    if point.verdict == "broken":
        style = {"color": BAD, "marker": "X", "markersize": 10}
    if point.interval_ms:
        axes.plot([x, x], point.interval_ms, color=FIRST, lw=2, alpha=0.35, solid_capstyle="butt")
    at_the_foot: Any = {} if point.ms else {"transform": axes.get_xaxis_transform()}
    axes.plot(x, point.ms or 0.05, gid=gid, mew=0, **style, **at_the_foot)


@chart("Latency over time, with intervals and level shifts")
def history(axes: Axes, found: History) -> None:
    """Each run, and the levels between the shifts."""
    points = [point for point in found.points if point.ms or point.verdict == "broken"]
    place = {point.run_id: index for index, point in enumerate(points)}
    shifts = {place[shift.run_id]: shift for shift in found.shifts if shift.run_id in place}
    set_size(axes, height=220, left=64)
    for x, point in enumerate(points):
        _run_point(axes, x, point)
    for state in dict.fromkeys(point.state for point in points if point.ms):
        own = [x for x, point in enumerate(points) if point.ms and point.state == state]
        if own_shifts := {x: shifts[x] for x in own if x in shifts}:
            _levels(axes, own, own_shifts)
    for run_id in found.in_another_state:
        axes.axvline(place[run_id] - 0.5, color=MUTED, lw=1, linestyle=":")
    ticks = sorted({round(x) for x in np.linspace(0, len(points) - 1, 4)})
    one_day = points[0].at.date() == points[-1].at.date()
    axes.set_xticks(ticks, [f"{points[x].at:{'%H:%M' if one_day else '%b %d'}}" for x in ticks])
    axes.margins(y=0.15)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=_STEPS))
    axes.grid(axis="y")
    axes.set(xlim=(-1, len(points)), xlabel="runs, the oldest first", ylabel="latency, ms")
