"""An operation of the HTTP API is a method with a route and a role.

The method's signature is the request and its return type is the result. So the server's view, the
OpenAPI document and the remote client all follow from the one declaration.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any, get_type_hints

from trtq.shared.model.access import Role

PREFIX = "/api/v1"


class Use(Enum):
    """What an argument that is not a plain value stands for."""

    MODEL = auto()
    """An ONNX file with its external weights, FILE.py:FUNCTION, or a list of those."""
    WEIGHTS = auto()
    """A model, or a file of arrays."""
    ENGINE = auto()
    """An id, a name, or a file."""
    SIDE = auto()
    """An id, a baseline, or trtexec's file or folder of times."""
    SUITE = auto()
    FILE = auto()
    DATA = auto()
    """A file, or a folder of batches."""
    CODE = auto()
    URL = auto()
    OUTPUT = auto()
    """A file to write."""
    OPTIONS = auto()
    """A table of options, or a list of tables."""
    VARIED = auto()
    """Lists of values, by option."""
    NOT_SENT = auto()
    """The client deals with it, as with a webhook."""


@dataclass
class ApiOperation:
    function: Callable[..., Any]
    route: str
    """Such as `GET /runs/{id}`."""
    role: Role
    uses: Mapping[str, Use] = field(default_factory=dict)
    starts_run: bool = False
    filters: Iterable[str] = ()
    """The names that `**filters` takes."""
    reports: Mapping[str, str] = field(default_factory=dict)
    """The arguments that name files which the client writes, each with how such a file starts."""

    def __post_init__(self) -> None:
        self.name = self.function.__name__.lstrip("_")
        self.method, self.path = self.route.split(" ")
        self.in_path: list[str] = re.findall(r"\{(\w+)\}", self.path)
        self.signature = inspect.signature(partial(self.function, None))  # Without `self`.
        self.parameters = self.signature.parameters
        self.uses = {**self.uses, "options": Use.OPTIONS}
        self.takes_defaults = self.starts_run or "options" in self.parameters
        """Whether the options of the client's trtq.toml bear on it."""
        self.waits = "detach" in self.parameters or "max_wait" in self.parameters
        """Whether the method may wait for a run. The server leaves that to the client."""

    @cached_property
    def hints(self) -> dict[str, Any]:
        # A model may be an onnx.ModelProto, but what is sent is always a name.
        return get_type_hints(self.function, localns={"ModelLike": str}, include_extras=True)


def operations_of(kind: type) -> list[ApiOperation]:
    methods = (method for each in reversed(kind.__mro__) for method in vars(each).values())
    return [method.operation for method in methods if hasattr(method, "operation")]
