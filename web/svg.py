"""Turns matplotlib figures into inline SVG that the page's stylesheet colours."""

import io
import json
import threading
import warnings
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, cast
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Each colour becomes a class, and the stylesheet gives that its light and its dark value.
INK, MUTED, GRID = "#1c2430", "#5d6878", "#e1e5eb"
FIRST, SECOND, BAD, GOOD = "#2f6fd0", "#c9701a", "#c2362f", "#1c7c4b"
_CLASSES = {
    INK: "ink", MUTED: "muted", GRID: "grid", FIRST: "first", SECOND: "second", BAD: "bad",
    GOOD: "good",
}  # fmt: skip

WIDTH = 500
_FONT, _PHONE_FONT = 11, 16
"""A phone shows a chart at two thirds of its size. The stylesheet enlarges the text, which needs room."""
_RIGHT, _TOP, _BOTTOM = 14, 8, 46
_TIP = "tip "
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "trtq",
    "text.parse_math": False,  # A name may hold dollar signs.
    "text.usetex": False,
    "font.size": _PHONE_FONT,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": GRID,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "grid.color": GRID,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
# matplotlib's settings are global, and the dashboard has several threads.
_DRAWING = threading.Lock()
P = ParamSpec("P")


def chart(title: str) -> Callable[[Callable[Concatenate[Axes, P], None]], Callable[P, Markup]]:
    """Makes a function that draws on the axes it is given into one that returns inline SVG."""

    def decorate(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
        def as_svg(*values: P.args, **named: P.kwargs) -> Markup:
            with _DRAWING, rc_context(_STYLE), warnings.catch_warnings():
                # The browser sets the text, with its own fonts.
                warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
                figure, buffer = Figure(), io.StringIO()
                draw(figure.add_subplot(), *values, **named)
                figure.savefig(buffer, format="svg", transparent=True)
            return _inline(buffer.getvalue(), title)

        return as_svg

    return decorate


def set_size(axes: Axes, height: float, left: float) -> None:
    """Sets the plot's height and left margin, in pixels. Fitting margins would double the time."""
    whole, left = _TOP + height + _BOTTOM, left * _PHONE_FONT / _FONT
    cast(Figure, axes.figure).set_size_inches(WIDTH / 72, whole / 72)
    axes.set_position((left / WIDTH, _BOTTOM / whole, 1 - (left + _RIGHT) / WIDTH, height / whole))


def tip(text: str, link: str | None = None) -> str:
    """A `gid` for an artist that says `text` on hover, and leads to `link`."""
    return _TIP + json.dumps([text, link])


def _inline(document: str, title: str) -> Markup:
    """A strict content security policy forbids style attributes, so none may be left."""
    root = ElementTree.fromstring(document)
    for element in list(root.iter()):
        element[:] = [child for child in element if not child.tag.endswith(("metadata", "}style"))]
        element.tag = element.tag.rpartition("}")[2]
        given = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        for declaration in given.pop("style", "").split(";"):
            name, _, value = (part.strip() for part in declaration.partition(":"))
            if value and not name.startswith("font"):
                given[name] = value
        # No group keeps its id, since every figure numbers them from 1.
        if element.tag == "g" and (gid := given.pop("id", "")).startswith(_TIP):
            element.insert(0, hover := ElementTree.Element("title"))
            hover.text, link = json.loads(gid.removeprefix(_TIP))
            if link:
                element.tag, given["href"] = "a", link
        painted = [part for part in ("fill", "stroke") if given.get(part) in _CLASSES]
        colours = [f"{part}-{_CLASSES[given[part]]}" for part in painted]
        element.attrib = given | ({"class": " ".join(colours)} if colours else {})
    # A screen reader does not look for links within an image.
    role = "group" if root.findall(".//a") else "img"
    root.attrib = {"viewBox": root.attrib["viewBox"], "class": "chart", "role": role}
    root.set("aria-label", title)
    return Markup(ElementTree.tostring(root, encoding="unicode"))
