"""trtexec's grammar for shapes and other per-name lists, and trtq's for dimensions."""

import re
import shlex
from collections.abc import Mapping
from itertools import islice

Shape = tuple[int, ...]

_MOST_SHOWN = 6
_MAX_EXTENT = 2**63 - 1
_QUOTED = re.compile(r"""\s*(['"])((?:(?![,\s]\1).)*?[,\s]?)\1(?=\s*[:=,]|\s*$)""", re.DOTALL)
"""A quoted name ends at the latest at a quote that could open the next, which keeps a search linear."""
_ITEM = re.compile(f"(?:{_QUOTED.pattern})?[^,]*", re.DOTALL)


def split_list(text: str) -> list[str]:
    """Splits at commas, except those inside a quoted name."""
    return [item for match in _ITEM.finditer(text) if (item := match[0].strip())]


def unquote(text: str) -> str:
    match = _QUOTED.fullmatch(text)
    return match[2] if match else text.strip()


def parse_pairs(text: str, separator: str = ":") -> dict[str, str]:
    """Reads `name:value,...`. A name may hold the separator, so the last one counts."""
    pairs: dict[str, str] = {}
    for item in split_list(text):
        if name := _QUOTED.match(item):
            key, rest = name[2], item[name.end() :].lstrip()
            found, value = rest[:1] == separator, rest[1:]
        else:
            key, mark, value = item.rpartition(separator)
            key, found = key.strip(), bool(mark)
        if not found or not key:
            raise ValueError(f"'{item}' is not NAME{separator}VALUE")
        if pairs.setdefault(key, value.strip()) != value.strip():
            raise ValueError(f"'{key}' is given twice")
    return pairs


def _integer(text: str, whole: str, expected: str) -> int:
    if not re.fullmatch(r"\s*-?[0-9]{1,19}\s*", text) or abs(int(text)) > _MAX_EXTENT:
        raise ValueError(f"'{whole}' is not {expected}")
    return int(text)


def parse_shape(text: str) -> Shape:
    if text.strip() == "scalar":
        return ()
    parts = re.split("[xX×]", text)
    return tuple(_integer(part, text, "a shape, such as 1x3x224x224") for part in parts)


def parse_range(text: str) -> tuple[int, int, int]:
    """Reads `N` or `MIN:OPT:MAX`."""
    expected = "a size N or a range MIN:OPT:MAX"
    sizes = [_integer(part, text, expected) for part in text.split(":")]
    if len(sizes) not in (1, 3):
        raise ValueError(f"'{text}' is not {expected}")
    low, best, high = sizes * 3 if len(sizes) == 1 else sizes
    return low, best, high


def parse_dimension(text: str) -> tuple[int, int, int] | str:
    """Reads `N` or `MIN:OPT:MAX`. What has a name in it, as `past+new`, is a formula."""
    return text.strip() if re.search(r"\b[^\W\d]", text) and ":" not in text else parse_range(text)


def format_shape(shape: tuple[int | str | None, ...]) -> str:
    extents = ["?" if extent is None else str(extent) for extent in shape]
    if any(isinstance(extent, str) for extent in shape):
        return f"[{', '.join(extents)}]"
    return "x".join(extents) or "scalar"


def format_name(name: str) -> str:
    if re.search(r"""[:,=]|^['"\s]|\s$""", name):
        return f'"{name}"' if "'" in name else f"'{name}'"
    return name


def format_item(name: str) -> str:
    """Quotes a name only where a list would not give it back."""
    return format_name(name) if re.search(r""",|^['"\s]|\s$""", name) else name


def shell_pair(name: str, separator: str, value: str) -> str:
    """`name:value` as one word of a command line."""
    return shlex.quote(f"{format_item(name)}{separator}{value}")


def format_shapes(shapes: Mapping[str, Shape]) -> str:
    return ",".join(f"{format_name(name)}:{format_shape(shape)}" for name, shape in shapes.items())


def format_some_shapes(shapes: Mapping[str, Shape]) -> str:
    """For people. A decoder has two inputs and two outputs for each of its layers."""
    more = len(shapes) - _MOST_SHOWN
    shown = format_shapes(dict(islice(shapes.items(), _MOST_SHOWN)))
    return shown + f", and {more} more" * (more > 0)
