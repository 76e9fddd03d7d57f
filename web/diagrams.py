"""Draws an engine as boxes and arrows. Graphviz places them, and never sees a user's text."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trtq.shared.model.explanations import Explanation, Layer, WorkKind
from trtq.web.charts import in_full, labels

_MOST_BOXES = 24
_REST = "(all others)"
_HEIGHT, _LETTER, _MARGIN = 38, 6.6, 4
_PLACING = threading.Lock()  # Graphviz has global state.


class Box(NamedTuple):
    name: str
    label: str
    layers: Sequence[Layer]
    ms: float
    heat: float
    """Its time over that of the diagram's slowest box."""
    x: float
    y: float
    width: float
    height: float = _HEIGHT


class Diagram(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    arrows: list[str]
    """Each as the data of an SVG path."""


def of_blocks(found: Explanation) -> Diagram:
    """Repeated blocks are one box."""
    names = {at: layer.block or "(no block)" for at, layer in enumerate(found.layers)}
    return _diagram(found.layers, names)


def inside(found: Explanation, box: Box) -> Diagram:
    """A block's layers. Those at the same place in each of its repeats are one box."""
    members, seen, names = set(map(id, box.layers)), Counter[tuple[str, str]](), {}
    is_long = max(Counter(layer.repeat for layer in box.layers).values()) > _MOST_BOXES
    for at, layer in enumerate(found.layers):
        if id(layer) in members:
            seen[layer.repeat, (title := _title(layer))] += 1
            number = seen[layer.repeat, title]
            names[at] = title + f" ({number})" * (number > 1 and not is_long)
    return _diagram(found.layers, names)


def _title(layer: Layer) -> str:
    if layer.work is WorkKind.ATTENTION and len(layer.ops) > 2:
        return "fused attention"
    return " ".join(dict.fromkeys(layer.ops)) or layer.name


def _diagram(layers: Sequence[Layer], names: Mapping[int, str]) -> Diagram:
    """`names` gives the box of each layer that is drawn, by the layer's position."""
    times = defaultdict[str, float](float)
    for at, name in names.items():
        times[name] += layers[at].ms or 0
    slowest = set(sorted(times, key=lambda name: -times[name])[:_MOST_BOXES])
    names = {at: name if name in slowest else _REST for at, name in names.items()}
    members = defaultdict(list)
    for at, name in names.items():
        members[name].append(layers[at])
    numbers = {name: number for number, name in enumerate(members)}
    edges = {
        (numbers[names[source]], numbers[name])
        for at, name in names.items()
        for source in layers[at].after
        if names.get(source, name) != name and _REST not in (name, names[source])
    }
    short = labels(list(members))
    widths = [max(_LETTER * len(label) + 20, 140) for label in short]
    (width, height), centres, arrows = _place(widths, sorted(edges))
    sums = [sum(layer.ms or 0 for layer in own) for own in members.values()]
    boxes = [
        Box(in_full(name), label, own, ms, ms / (max(sums) or 1), x - w / 2, y - _HEIGHT / 2, w)
        for (name, own), label, ms, (x, y), w in zip(
            members.items(), short, sums, centres, widths, strict=True
        )
    ]
    return Diagram(width, height, boxes, arrows)


Point = tuple[float, float]


def _place(
    widths: list[float], edges: list[tuple[int, int]]
) -> tuple[Point, list[Point], list[str]]:
    """The size of the whole, each box's centre, and the arrows, with y running down."""
    from pygraphviz import AGraph

    with _PLACING:
        graph = AGraph(directed=True, ranksep=0.22, nodesep=0.15)
        for number, width in enumerate(widths):
            size = {"width": width / 72, "height": _HEIGHT / 72, "fixedsize": True}
            graph.add_node(number, shape="box", label="", **size)
        graph.add_edges_from(edges, arrowhead="none")
        graph.layout("dot")
        *_, right, top = map(float, graph.graph_attr["bb"].split(","))

        def point(text: str) -> Point:
            x, y = map(float, text.split(","))
            return x + _MARGIN, top - y + _MARGIN

        centres = [point(node.attr["pos"]) for node in map(graph.get_node, range(len(widths)))]
        curves = [list(map(point, edge.attr["pos"].split())) for edge in graph.edges()]
    texts = ([f"{x:.0f},{y:.0f}" for x, y in curve] for curve in curves)
    arrows = [f"M{start} C{' '.join(rest)}" for start, *rest in texts]
    return (right + 2 * _MARGIN, top + 2 * _MARGIN), centres, arrows
