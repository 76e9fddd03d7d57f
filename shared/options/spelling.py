"""Writes options back, as the flags or the --config file that give them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tomli_w

from trtq.shared.formats.grammar import format_item, format_name, format_shape
from trtq.shared.options import DECLARATIONS, flag_of, negated
from trtq.shared.text import one_line


def flags_for(options: Mapping[str, Any]) -> list[str]:
    """The words of a command line, for options as `Options.given` returns them."""
    words = []
    for name, value in options.items():
        flag = flag_of(name)
        if isinstance(value, bool):
            words.append(flag if value else negated(flag))
            continue
        for text in _values(name, value):
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return words


def config_text(options: Mapping[str, Any], comments: Sequence[str] = ()) -> str:
    """A file for --config, with options as `Options.given` returns them."""
    heading = "".join(f"# {one_line(comment)}\n" for comment in comments)
    # The file is also printed, so it spells out what is unprintable. That can only be in a string.
    text = tomli_w.dumps(options)
    return heading + "".join(
        c if c.isprintable() or c == "\n" else f"\\U{ord(c):08x}" for c in text
    )


def value_in_list(name: str, value: Any) -> str:
    """An option's whole value as one item of a list, as in `--vary OPTION=A,B`."""
    if isinstance(value, bool):
        return str(value).lower()
    return "default" if value is None else ",".join(_values(name, value))


def _values(name: str, value: Any) -> Iterator[str]:
    """One for each time that the flag is given."""
    if name == "at":
        yield from (f"{axis}={sizes}" for axis, sizes in value.items())
    elif isinstance(value, dict):
        yield from (_pair(name, *item) for item in value.items())
    elif not isinstance(value, list):
        yield str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    elif name == "profiles":
        yield from (json.dumps({k: v for k, v in each.items() if v}) for each in value)
    else:
        yield from (item if DECLARATIONS[name].path else format_item(str(item)) for item in value)


def _pair(option: str, name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"{'+' if value else '-'}{name}"
    if option == "dim" and not isinstance(value, str):
        value = value[0] if len(set(value)) == 1 else ":".join(map(str, value))
    elif option == "dimension_names":
        value = "/".join(value)
    elif option == "dynamic_ranges":
        value = "..".join(map(str, value))
    elif isinstance(value, list):
        value = format_shape(tuple(value))
    separator = "=" if "=" in DECLARATIONS[option].metavar else ":"
    return (
        f"{format_name(name) if separator in str(value) else format_item(name)}{separator}{value}"
    )
