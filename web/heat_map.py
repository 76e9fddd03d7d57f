"""Lays out the points of --at as a heat map."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from trtq.shared.model.points import Point

_STRONGEST = 8
"""The style sheet has a class for each step of the colour, from 1."""


class HeatMap(NamedTuple):
    row_title: str
    column_title: str
    columns: list[str]
    rows: dict[str, list[tuple[Point, int]]]
    """By their label: each column's point, and the strength of its colour."""


def of(points: Sequence[Point]) -> HeatMap:
    """The columns are the last axis of the grid. A grid of one axis is a single column."""
    names = list(points[0].dims)

    def labels(part: Sequence[str]) -> list[str]:
        return [" / ".join(str(point.dims[name]) for name in part) for point in points]

    def is_a_product(cut: int) -> bool:
        return len({*labels(names[:cut])}) * len({*labels(names[cut:])}) == len(points)

    cut = next((cut for cut in range(len(names) - 1, 0, -1) if is_a_product(cut)), len(names))
    rows: dict[str, list[tuple[Point, int]]] = {}
    for label, point, heat in zip(labels(names[:cut]), points, _heats(points), strict=True):
        rows.setdefault(label, []).append((point, heat))
    columns = list(dict.fromkeys(labels(names[cut:])))
    return HeatMap(" / ".join(names[:cut]), " / ".join(names[cut:]), columns, rows)


def _heats(points: Sequence[Point]) -> list[int]:
    """On a log scale. Times that are all within a factor of two do not use the whole of it."""
    times = [point.median_ms for point in points if point.median_ms] or [1]
    span = max(math.log(max(times) / min(times)), math.log(2))
    shares = (math.log(p.median_ms / min(times)) / span if p.median_ms else None for p in points)
    return [0 if s is None else round(1 + s * (_STRONGEST - 1)) for s in shares]
