"""Says of each method of `Client` what it does when the settings name a server."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from trtq.client.outputs import check_outputs
from trtq.service.context import Context
from trtq.shared.api.operations import ApiOperation, Use
from trtq.shared.errors import BadInput
from trtq.shared.model.access import Role
from trtq.storage.records import JobFilter

if TYPE_CHECKING:
    from trtq.client.api import Client
    from trtq.client.remote.calls import Remote

Method = TypeVar("Method", bound=Callable[..., Any])


class LateRemote:
    """Connects when first called. A local command never pays for importing an HTTP client."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._remote: Remote | None = None

    def __call__(self) -> "Remote":
        from trtq.client.remote.calls import Remote

        self._remote = self._remote or Remote(self._context)
        return self._remote

    def close(self) -> None:
        if self._remote:
            self._remote.close()
        self._remote = None


def _late_types() -> dict[str, Any]:
    import trtq.client

    return {name: getattr(trtq.client, name) for name in trtq.client.__all__}


def job_filters() -> Iterable[str]:
    return JobFilter.__dataclass_fields__


def row_filters() -> Iterable[str]:
    from trtq.service.exports.tables import FILTERS

    return FILTERS


def route(
    route: str,
    role: Role,
    *,
    starts_run: bool = False,
    filters: Callable[[], Iterable[str]] = tuple,
    **uses: Use,
) -> Callable[[Method], Method]:
    """Offers a method over HTTP. `uses` must name each argument that can be a path."""

    def declare(method: Method) -> Method:
        operation = ApiOperation(method, route, role, uses, starts_run, filters, _late_types)

        @wraps(method)
        def here_or_there(self: "Client", /, *arguments: Any, **named: Any) -> Any:
            check_outputs(self, operation, given := operation.bind(*arguments, **named))
            if self.settings.server_url:
                return self.remote().call(operation, given)
            return method(self, *arguments, **named)

        vars(here_or_there)["operation"] = operation
        return cast("Method", here_or_there)

    return declare


def starts(kind: str, **uses: Use) -> Callable[[Method], Method]:
    """Offers a method that starts a run."""
    return route(f"POST /runs/{kind}", Role.SUBMIT, starts_run=True, filters=tuple, **uses)


def anywhere(method: Method) -> Method:
    """Marks a method that needs no route of its own to work through a server."""
    vars(method)["anywhere"] = True
    return method


def local(command: str) -> Callable[[Method], Method]:
    """Marks a method that acts on the machine that it runs on, or needs the store's passwords."""

    def declare(method: Method) -> Method:
        @wraps(method)
        def here_only(self: "Client", /, *arguments: Any, **named: Any) -> Any:
            if self.settings.server_url:
                raise BadInput(
                    f"trtq {command} acts on the machine that it runs on, not through a server.",
                    "trtq logout or unset TRTQ_SERVER_URL, or run it on the server or a worker",
                )
            return method(self, *arguments, **named)

        vars(here_only)["local"] = command
        return cast("Method", here_only)

    return declare
