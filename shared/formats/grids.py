"""The grammar of --at.

`batch=1,8` is an axis of a grid, and `new/past=128/0,1/128` is one whose dimensions move together.
"""

import math
import re
from collections.abc import Mapping
from itertools import product

from trtq.shared.formats.grammar import unquote

Dims = dict[str, int]
"""Sizes by the name of their dimension."""

MOST_POINTS = 64
"""Each has an execution context of its own, and all are timed in one turn on the GPU."""


def parse_axes(given: object) -> dict[str, str]:
    """Takes `NAME=A,B`, a table of lists, or several of those. Gives each axis's sizes as text."""
    axes: dict[str, str] = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(item, dict):
            name, _, sizes = str(item).rpartition("=")
            if not name or re.search(r"=[\d\s/,]+,", name):
                raise ValueError(f"'{item}' is not one NAME=A,B, such as batch=1,8")
            item = {unquote(name): sizes}
        for name, sizes in item.items():
            text = ",".join(map(str, sizes)) if isinstance(sizes, list | tuple) else str(sizes)
            if axes.setdefault(name, text) != text:
                raise ValueError(f"'{name}' is given twice")
    parsed = [_axis(name, sizes) for name, sizes in axes.items()]
    names = [name for axis in parsed for name in axis[0]]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"'{twice[0]}' is given twice")
    if (count := math.prod(map(len, parsed))) > MOST_POINTS:
        raise ValueError(f"that makes {count:,} points, and one job takes at most {MOST_POINTS}")
    return axes


def _axis(names: str, sizes: str) -> list[Dims]:
    together = [name.strip() for name in str(names).split("/")] if "/" in sizes else [names]
    steps = []
    for step in sizes.split(","):
        parts = step.split("/")
        numbers = all(re.fullmatch(r"\s*[0-9]{1,10}\s*", part) for part in parts)
        if not numbers or not len(parts) == len(together) == len(set(together)):
            raise ValueError(f"'{step}' is not a size for each of '{names}'")
        steps.append(tuple(map(int, parts)))
    return [dict(zip(together, step, strict=True)) for step in dict.fromkeys(steps)]


def combinations(axes: Mapping[str, str]) -> list[Dims]:
    """Every point of the grid. The last axis changes fastest."""
    steps = product(*(_axis(name, sizes) for name, sizes in axes.items())) if axes else ()
    return [{name: size for step in point for name, size in step.items()} for point in steps]


def format_dims(dims: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in dims.items())
