"""The templates' environment, which reports and the dashboard share."""

import re
from collections import ChainMap
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from trtq.service.decisions.registry import ENTRIES
from trtq.shared import VERSION, units
from trtq.shared.formats.grammar import format_some_shapes
from trtq.shared.formats.grids import format_dims
from trtq.shared.model.requirements import format_metric, format_metrics
from trtq.shared.text import counted, in_order, printable, redact
from trtq.shared.tones import TONES
from trtq.storage.leases import parse_route
from trtq.storage.lists import MOST_CHOICES
from trtq.web import capacity_page, charts, diagrams, heat_map, roofline, sweep_page

STATIC = Path(__file__).parent / "static"
_NOTHING = "–"
_TONES = ChainMap(TONES, *(entry.tones for entry in ENTRIES.values()))


def _shown(value: object) -> object:
    """Every value passes here on its way into a page, before it is escaped."""
    if value is None:
        return _NOTHING
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return printable(redact(str(value))) if plain else value


def _exact(value: str) -> Markup:
    """For a form's value, which must come back as it is stored. `render` leaves entities alone."""
    text = str(escape(printable(redact(value))))
    return Markup(text.encode("ascii", "xmlcharrefreplace").decode())


def _when(moment: datetime | float, layout: str = "%Y-%m-%d %H:%M UTC") -> str:
    at = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return at.astimezone(UTC).strftime(layout)


def _sentence(text: str) -> str:
    """A name that opens the text, such as a model's or a toolchain's, stays as it is spelled."""
    opens_with_a_word = re.match(r"(?!trtq|trtexec|onnxruntime)[a-z]+(?:'s)?[,:]? ", text)
    return text[0].upper() + text[1:] if opens_with_a_word else text


def _setting(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value)) or "none"
    return str(value)


def link_to(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def environment(served: bool) -> Environment:
    """`served` pages link to each other. A report stands alone."""
    made = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    formats = {
        "ms": units.format_ms,
        "size": units.format_size,
        "flops": units.format_flops,
        "joules": units.format_joules,
        "seconds": units.format_seconds,
        "shapes": format_some_shapes,
        "dims": format_dims,
        "when": _when,
        "ago": lambda moment, now: units.format_seconds(max(now - moment, 0)),
        "change": units.format_change,
        "span": units.format_interval,
        "ms_span": lambda ends: f"{units.format_ms(ends[0])} to {units.format_ms(ends[1])}",
        "share": lambda share: f"{share:z.1%}",
        "small": lambda error: f"{error:.2e}" if error else "0",
        "rate": units.format_rate,
        "setting": _setting,
        "needs": lambda route: parse_route(route).describe(),
    }
    for name, format in formats.items():
        made.filters[name] = lambda value, *more, format=format: (
            _NOTHING if value is None else format(value, *more)
        )
    made.filters |= {
        "counted": counted,
        "exact": _exact,
        "ms_heading": "~{} ms>".format,
        "sentence": _sentence,
        "metric": lambda value, name: format_metric(name, value),
        "metrics": format_metrics,
        "tone": lambda word: _TONES.get(word, "plain"),
    }
    deciding = [kind for kind, entry in ENTRIES.items() if not entry.starts_from_a_failure]
    made.globals["measuring_kinds"] = ["submit", "bench", *deciding]
    made.globals.update(served=served, charts=charts, url=link_to, version=VERSION)
    made.globals.update(
        most_choices=MOST_CHOICES, capacity_page=capacity_page, sweep_page=sweep_page
    )
    made.globals.update(diagrams=diagrams, heat_map=heat_map, roofline=roofline)
    return made


def render(templates: Environment, name: str, values: Mapping[str, object]) -> str:
    """The page is searched whole, so that by no way can a name turn the text around it."""
    nothing_to_do: dict[str, object] = {"buttons": (), "held": {}, "outage": None}
    return in_order(templates.get_template(name).render({**nothing_to_do, **values}))
