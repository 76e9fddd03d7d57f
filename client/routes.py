"""Says of each method of `Client` what it does when the settings name a server."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from trtq.client.outputs import check_outputs, is_downloaded_already
from trtq.client.staging import Staging
from trtq.shared.api.operations import ApiOperation, Use
from trtq.shared.errors import BadInput
from trtq.shared.model.access import Role
from trtq.shared.model.results import Run

Method = TypeVar("Method", bound=Callable[..., Any])
P = ParamSpec("P")
Answer = TypeVar("Answer", covariant=True)


def route(
    route: str,
    role: Role,
    *,
    starts_run: bool = False,
    filters: Iterable[str] = (),
    reports: Mapping[str, str] = {},
    remotely: Callable[..., Any] | None = None,
    **uses: Use,
) -> Callable[[Method], Method]:
    """Offers a method over HTTP. `uses` must name each argument that can be a path.

    The method gets models and arrays that were in memory as files, and runs only if no output
    would replace an input. `remotely` takes the place of `Remote.call`.
    """

    def declare(method: Method) -> Method:
        operation = ApiOperation(method, route, role, uses, starts_run, filters, reports)

        @wraps(method)
        def here_or_there(self: Any, /, *arguments: Any, **named: Any) -> Any:
            call = operation.signature.bind(*arguments, **named)
            given = call.arguments
            with Staging() as staging:
                for name, value in given.items():
                    given[name] = staging.argument(operation.uses.get(name), value)
                if is_downloaded_already(self, operation, given):
                    return None
                check_outputs(self, operation, given)
                if not self.settings.server_url:
                    return method(self, *call.args, **call.kwargs)
                if remotely:
                    return remotely(self._remote, operation, given)
                return self._remote.call(operation, given)

        vars(here_or_there)["operation"] = operation
        return cast("Method", here_or_there)

    return declare


def starts(kind: str, **uses: Any) -> Callable[[Method], Method]:
    """Offers a method that starts a run."""
    return route(f"POST /runs/{kind}", Role.SUBMIT, starts_run=True, **uses)


class Deciding(Protocol[P, Answer]):
    """Tells a type checker that a method returns its run only with `detach`."""

    @overload
    def __call__(self, *args: Any, detach: Literal[False], **kwargs: Any) -> Answer: ...
    @overload
    def __call__(self, *args: Any, detach: bool, **kwargs: Any) -> Answer | Run: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Answer: ...


def decides(
    kind: str, **uses: Use
) -> Callable[[Callable[Concatenate[Any, P], Answer | Run]], Deciding[P, Answer]]:
    """As `starts`, for a method that returns a decision, or with `detach` its run."""
    return starts(kind, **uses)  # type: ignore[return-value]


def local(command: str) -> Callable[[Method], Method]:
    """Marks a method that acts on the machine that it runs on, or needs the store's passwords."""

    def declare(method: Method) -> Method:
        @wraps(method)
        def here_only(self: Any, /, *arguments: Any, **named: Any) -> Any:
            if self.settings.server_url:
                raise BadInput(
                    f"trtq {command} acts on the machine that it runs on, not through a server.",
                    "trtq logout or unset TRTQ_SERVER_URL, or run it on the server or a worker",
                )
            return method(self, *arguments, **named)

        vars(here_only)["local"] = command
        return cast("Method", here_only)

    return declare
