"""The vocabulary in which options are declared.

One typed field gives an option its flag, TOML key, Python argument, help, validation, TensorRT
call, snapshot entry and line in the reference:

    direct_io: Switch = option("Forbid reformatting of inputs and outputs.", "--directIO")
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, get_origin

from pydantic import BeforeValidator, ConfigDict, Field

from trtq.shared.formats import grammar
from trtq.shared.units import parse_seconds
from trtq.shared.values import Value

FAMILIES = ("10", "11", "rtx")
CLASSIC = ("10", "11")
TEN = ("10",)
RTX = ("rtx",)


@dataclass(frozen=True)
class Option:
    help: str
    trtexec: str = ""
    """trtexec's name for it."""
    metavar: str = ""
    only: tuple[str, ...] = FAMILIES
    """The TensorRT families that have it and act on it."""
    flag: str = ""
    """The member of BuilderFlag, or for a parser option of OnnxParserFlag, that it sets."""
    attribute: str = ""
    """The attribute of IBuilderConfig that it sets."""
    enum: str = ""
    """The TensorRT enum whose members its values name."""
    weak: bool = False
    """It works only in a weakly typed network."""
    path: bool = False
    """Its values are paths on the client."""
    code: bool = False
    """The files at those paths are run."""
    name: str = ""
    """Its flag, where that is not the field's name."""


class Group(Value):
    """Options that belong together."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    title: ClassVar[str]
    sets_flags: ClassVar[bool] = False
    """Each option sets the TensorRT flag of its own name, unless it gives another as `flag`."""

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        """A table or a list that is not given is empty."""
        for field in cls.model_fields.values():
            if (collection := get_origin(field.annotation)) in (dict, tuple):
                field.default = collection()


def option(
    help: str,
    trtexec: str = "",
    metavar: str = "",
    *,
    default: Any = None,
    choices: tuple[str, ...] = (),
    **more: Any,
) -> Any:
    """Declares a field of a `Group`. `more` are the other attributes of `Option`."""
    field = Field(default, description=help)
    field.metadata.append(Option(help, trtexec, metavar or "|".join(choices), **more))
    if choices:
        field.metadata.append(one_of(*choices))
    return field


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def per_name(parse: Callable[[str], Any] = str, separator: str = ":") -> BeforeValidator:
    """Accepts a table, `name:value,...`, or several of those."""

    def convert(value: Any) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for item in _items(value):
            pairs = grammar.parse_pairs(item, separator) if isinstance(item, str) else item
            if not isinstance(pairs, dict):
                raise ValueError(f"{item!r} is not NAME{separator}VALUE")
            for name, given in pairs.items():
                scalar = isinstance(given, str | int | float)
                parsed = parse(str(given)) if scalar else given
                if table.setdefault(name, parsed) != parsed:
                    raise ValueError(f"'{name}' is given twice")
        return table

    return BeforeValidator(convert)


def _names(value: Any) -> list[Any]:
    """A string is a comma-separated list; the items of a list are taken as they are."""
    if isinstance(value, str):
        return [grammar.unquote(item) for item in grammar.split_list(value)]
    return _items(value)


def numbers_in(text: str) -> str:
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    if not all(re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", n) for n in text.split("/")):
        raise ValueError(f"'{text}' is not a number, or numbers such as 0.667/1/0.8")
    return text


def member_name(text: str) -> str:
    """Folds the spellings of an enum's member: `sameAsBuild`, `same-as-build`, `SAME_AS_BUILD`."""
    return "".join(c for c in text.lower().replace("+", "plus") if c.isalnum())


def one_of(*choices: str, **aliases: str) -> BeforeValidator:
    by_spelling = {member_name(choice): choice for choice in choices}
    by_spelling |= {member_name(alias.lstrip("_")): choice for alias, choice in aliases.items()}

    def convert(value: Any) -> str | None:
        if value is not None and member_name(str(value)) not in by_spelling:
            raise ValueError(f"'{value}' is not one of {', '.join(choices)}")
        return None if value is None else by_spelling[member_name(str(value))]

    return BeforeValidator(convert)


def _toggles(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    names = [name for item in _items(value) for name in _names(str(item))]
    return {name.lstrip("+-"): not name.startswith("-") for name in names}


def _seconds(value: Any) -> Any:
    return parse_seconds(value) if isinstance(value, str) else value


Switch = bool | None
AS_LIST = BeforeValidator(_names)
Names = Annotated[tuple[str, ...], AS_LIST]
PerName = Annotated[dict[str, str], per_name()]
Toggles = Annotated[dict[str, bool], BeforeValidator(_toggles)]
Shapes = Annotated[dict[str, tuple[int, ...]], per_name(grammar.parse_shape)]
Ranges = Annotated[dict[str, tuple[int, int, int] | str], per_name(grammar.parse_dimension, "=")]
_Path = Annotated[str, BeforeValidator(lambda value: value and str(value))]
File = _Path | None
FileList = Annotated[tuple[_Path, ...], BeforeValidator(_items)]
Seconds = Annotated[float, BeforeValidator(_seconds)]
