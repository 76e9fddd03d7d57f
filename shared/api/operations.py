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


@dataclass(frozen=True)
class ApiOperation:
    function: Callable[..., Any]
    route: str
    """Such as `GET /runs/{id}`."""
    role: Role
    uses: Mapping[str, Use] = field(default_factory=dict)
    starts_run: bool = False
    filters: Callable[[], Iterable[str]] = tuple
    """Gives the names that the method's `**filters` takes."""
    types: Callable[[], dict[str, Any]] = dict
    """Gives the types that the method's module imports only for a type checker."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def method(self) -> str:
        return self.route.partition(" ")[0]

    @property
    def path(self) -> str:
        return self.route.partition(" ")[2]

    @property
    def in_path(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)

    @property
    def takes_defaults(self) -> bool:
        """Whether the options of the client's trtq.toml bear on it."""
        return self.starts_run or "options" in self.parameters

    @property
    def takes_files(self) -> bool:
        return self.takes_defaults or any(
            use not in (Use.OUTPUT, Use.NOT_SENT) for use in self.uses.values()
        )

    @cached_property
    def signature(self) -> inspect.Signature:
        """Without `self`."""
        return inspect.signature(partial(self.function, None))

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return self.signature.parameters

    def marks(self, method: Method) -> Method:
        """So that `operations_of` finds it."""
        vars(method)["operation"] = self
        return method

    def use_of(self, parameter: str) -> Use | None:
        return Use.OPTIONS if parameter == "options" else self.uses.get(parameter)

    @cached_property
    def hints(self) -> dict[str, Any]:
        # A model may be an onnx.ModelProto, but what is sent is always a name.
        late = {"ModelLike": str, **self.types()}
        return get_type_hints(self.function, localns=late, include_extras=True)

    @property
    def waits(self) -> bool:
        """Whether the method may wait for a run. The server leaves that to the client."""
        return "detach" in self.parameters or "max_wait" in self.parameters


def operations_of(kind: type) -> list[ApiOperation]:
    methods = (method for each in reversed(kind.__mro__) for method in vars(each).values())
    return [method.operation for method in methods if hasattr(method, "operation")]
