"""An operation of the HTTP API is a method with a route and a role.

The method's signature is the request and its return type is the result. So the server's view, the
OpenAPI document and the remote client all follow from the one declaration.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any, TypeVar, get_type_hints

from trtq.shared.model.access import Role

PREFIX = "/api/v1"
Method = TypeVar("Method", bound=Callable[..., Any])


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


class ApiOperation:
    def __init__(
        self,
        function: Callable[..., Any],
        route: str,
        role: Role,
        uses: Mapping[str, Use] = {},
        starts_run: bool = False,
        filters: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """`route` is like `GET /runs/{id}`. `filters` gives the names that `**filters` takes."""
        self.function, self.name, self.role = function, function.__name__, role
        self.starts_run, self.filters = starts_run, filters
        self.method, self.path = route.split(" ")
        self.in_path: list[str] = re.findall(r"\{(\w+)\}", self.path)
        self.signature = inspect.signature(partial(function, None))  # Without `self`.
        self.parameters = self.signature.parameters
        self.uses = {**uses, "options": Use.OPTIONS} if "options" in self.parameters else uses
        self.takes_defaults = starts_run or "options" in self.parameters
        """Whether the options of the client's trtq.toml bear on it."""
        self.waits = "detach" in self.parameters or "max_wait" in self.parameters
        """Whether the method may wait for a run. The server leaves that to the client."""

    def marks(self, method: Method) -> Method:
        """So that `operations_of` finds it."""
        vars(method)["operation"] = self
        return method

    @cached_property
    def hints(self) -> dict[str, Any]:
        # A model may be an onnx.ModelProto, but what is sent is always a name.
        return get_type_hints(self.function, localns={"ModelLike": str}, include_extras=True)


def operations_of(kind: type) -> list[ApiOperation]:
    methods = (method for each in reversed(kind.__mro__) for method in vars(each).values())
    return [method.operation for method in methods if hasattr(method, "operation")]
