"""The OpenAPI document, made from the models that check requests and write results."""

import inspect
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from trtq.shared import VERSION
from trtq.shared.api.messages import IDEMPOTENCY_KEY, ErrorReply, Reply
from trtq.shared.api.operations import PREFIX
from trtq.shared.model.access import Role
from trtq.shared.values import Json
from trtq.web.api import files
from trtq.web.api.calls import JSON_LINES, Endpoint

_SCHEMAS = "#/components/schemas/"
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_HASH = {"type": "string", "pattern": "^[0-9a-f]{64}$"}
_NO_WAITING = (
    "The answer is the run, as soon as it is saved: follow it at /runs/{id}/progress. With "
    "`detach`, it is queued even if no live worker can take it."
)
_REPEATS = {
    "name": IDEMPOTENCY_KEY,
    "in": "header",
    "description": "Requests that are alike and have the same key start one run between them.",
    "schema": {"type": "string"},
}


def document(endpoints: Sequence[Endpoint]) -> Json:
    wanted: list[tuple[str, JsonSchemaMode, TypeAdapter[Any]]] = [
        ("ErrorReply", "serialization", TypeAdapter(ErrorReply)),
    ]
    reply: Any = Reply
    for each in endpoints:
        wanted.append((each.operation.name, "validation", TypeAdapter(each.request_model)))
        if not each.streams:
            answer = TypeAdapter(reply[each.result_type])
            wanted.append((each.operation.name, "serialization", answer))
    found, definitions = TypeAdapter.json_schemas(wanted, ref_template=_SCHEMAS + "{model}")
    schemas = definitions["$defs"]
    paths: dict[str, Json] = {}
    for each in endpoints:
        name, method = each.operation.name, each.operation.method.lower()
        # Each request and reply is written out in its place, since nothing else refers to it.
        asked = schemas.pop(found[name, "validation"]["$ref"].removeprefix(_SCHEMAS))
        described = _operation(each, asked, found.get((name, "serialization")))
        paths.setdefault(PREFIX + each.operation.path, {})[method] = described
    paths[PREFIX + "/files/{sha256}"] = _transfers()
    return {
        "openapi": "3.1.0",
        "info": {"title": "trtq", "version": VERSION},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _described(name: str, function: object, role: Role, success: Json, *more: str) -> Json:
    summary, _, rest = (inspect.getdoc(function) or "").partition("\n")
    paragraphs = [rest.strip(), *more, f"Needs the role `{role}`."]
    refused = {"application/json": {"schema": {"$ref": _SCHEMAS + "ErrorReply"}}}
    return {
        "operationId": name,
        "summary": summary,
        "description": "\n\n".join(filter(None, paragraphs)),
        "x-role": role.value,
        "responses": success
        | {
            "4XX": {"description": "The request is wrong, or not allowed.", "content": refused},
            "5XX": {"description": "The store or the broker cannot be used.", "content": refused},
        },
    }


def _operation(endpoint: Endpoint, asked: Json, reply: Json | None) -> Json:
    operation = endpoint.operation
    content = {"application/json": {"schema": reply}} if reply else {JSON_LINES: {}}
    success = {"200": {"description": "Done.", "content": content}}
    notes = [_NO_WAITING] * operation.waits
    made = _described(operation.name, operation.function, operation.role, success, *notes)
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in operation.in_path
    ]
    if operation.method == "POST":
        made["requestBody"] = {
            "required": "required" in asked,
            "content": {"application/json": {"schema": asked}},
        }
    else:
        parameters += [
            {"name": name, "in": "query", "required": name in asked.get("required", ())}
            | {"schema": schema}
            for name, schema in asked["properties"].items()
        ]
    return made | {"parameters": parameters + [_REPEATS] * operation.starts_run}


def _transfers() -> Json:
    sent = {
        "200": {"description": "The file.", "content": _BYTES},
        "206": {"description": "The part that `Range` asked for.", "content": _BYTES},
    }
    stored = {"204": {"description": "Stored."}}
    name = {"name": "name", "in": "query", "description": "The name to save it under."}
    return {
        "parameters": [{"name": "sha256", "in": "path", "required": True, "schema": _HASH}],
        "get": _described("get_file", files.download, Role.READ, sent)
        | {"parameters": [name | {"schema": {"type": "string"}}]},
        "put": _described("put_file", files.upload, Role.SUBMIT, stored)
        | {"requestBody": {"content": _BYTES}},
    }
