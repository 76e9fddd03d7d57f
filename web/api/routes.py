"""Gives each operation its route."""

import copy
from functools import cache, partial
from typing import Protocol

from flask import Flask, Response, request

from trtq.service import tokens
from trtq.service.context import Context
from trtq.service.waiting import Followers
from trtq.shared.api.messages import MOST_BODY_BYTES
from trtq.shared.api.operations import PREFIX, operations_of
from trtq.shared.errors import BadInput, TooLarge
from trtq.shared.model.access import Role
from trtq.shared.units import format_size
from trtq.web.access import caller, needs
from trtq.web.api import files, openapi
from trtq.web.api.calls import Endpoint, json_response
from trtq.web.api.steps import STEPS

FILE_ROUTE = f"{PREFIX}/files/<sha256>"
_FORM_BYTES = 64 << 10


class Front(Protocol):
    """The `Client`, which is handed in because this layer may not import it."""

    context: Context


def add_routes(app: Flask, context: Context, client: Front | None) -> None:
    app.extensions["followers"] = Followers(context.store.records)
    endpoints = [Endpoint(step, lambda acting: acting) for step in STEPS]
    if client:
        within = partial(_in_context, client)
        endpoints[:0] = [Endpoint(operation, within) for operation in operations_of(type(client))]
    for endpoint in endpoints:
        operation = endpoint.operation
        rule = PREFIX + operation.path.replace("{", "<").replace("}", ">")
        view = needs(operation.role)(partial(endpoint.answer))
        app.add_url_rule(rule, f"api.{operation.name}", view, methods=[operation.method])
    app.put(FILE_ROUTE, endpoint="api.put_file")(needs(Role.SUBMIT)(files.upload))
    app.get(FILE_ROUTE, endpoint="api.get_file")(needs(Role.READ)(files.download))

    app.before_request(_limit_body)
    document = cache(lambda: openapi.document(endpoints))

    @app.get(f"{PREFIX}/openapi.json")
    def describe() -> Response:
        return json_response(document())


def _limit_body() -> None:
    """Goes by the headers, so that a body which is refused is never read."""
    if "Transfer-Encoding" in request.headers:
        raise BadInput("a body needs a Content-Length.", "send a file, not a pipe")
    limit = _FORM_BYTES if caller().name in (tokens.VISITOR, tokens.DASHBOARD) else MOST_BODY_BYTES
    if (size := request.content_length or 0) > limit and request.endpoint != "api.put_file":
        raise TooLarge(
            f"the request holds {format_size(size)}. It may hold {format_size(MOST_BODY_BYTES)}, "
            f"or {format_size(_FORM_BYTES)} without a named token.",
            "upload files with PUT /api/v1/files/SHA256, and name them by their hashes",
        )


def _in_context(client: Front, context: Context) -> Front:
    made = copy.copy(client)
    made.context = context
    return made
