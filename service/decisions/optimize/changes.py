"""The changes that the search may make to the plain engine, and the request for a set of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trtq.service.decisions.reruns import with_options
from trtq.service.planning.requests import Request
from trtq.shared.model.rewrites import REWRITES
from trtq.shared.values import Json

_HIGHEST_LEVEL = 5


class Change(NamedTuple):
    name: str
    option: str
    value: str | int
    choice: str
    """Changes that answer the same choice exclude each other."""

    @property
    def is_inexact_rewrite(self) -> bool:
        return self.option == "rewrite" and not REWRITES[self.name].exact


def rewrite(name: str) -> Change:
    return Change(name, "rewrite", name, REWRITES[name].instead_of or name)


def precision(name: str) -> Change:
    return Change(name, "precision", name, "precision")


def builder_changes(plain: Request, family: str, builder: Json) -> Iterator[Change]:
    """`builder` is the plain engine's snapshot. On TensorRT-RTX these options change nothing."""
    options = plain.spec.options
    if family != "rtx" and options.optimization_level is None:
        name = f"optimization-level={_HIGHEST_LEVEL}"
        yield Change(name, "optimization_level", _HIGHEST_LEVEL, "optimization_level")
    for knob in builder.get("build_knobs", ()) if options.build_route is None else ():
        if listed := re.fullmatch(r"(-\S+)=\[(\S+)\]", knob):
            for setting in (f"{listed[1]}={value}" for value in listed[2].split("|")):
                yield Change(f"route {setting}", "build_route", setting, listed[1])


def changed(plain: Request, changes: Sequence[Change], quantized: Mapping[str, Request]) -> Request:
    """`quantized` are the requests that come with calibration data, by their precision."""

    def values(option: str) -> list[str | int]:
        return [change.value for change in changes if change.option == option]

    request = next((quantized[str(name)] for name in values("precision")), plain)
    options: Json = {
        "keep_fp32": list(plain.spec.options.keep_fp32),
        "rewrite": [name for name in REWRITES if name in values("rewrite")],
        "optimization_level": max(values("optimization_level"), default=None),
        "build_route": " ".join(map(str, values("build_route"))),
    }
    return with_options(request, **{name: value for name, value in options.items() if value})
