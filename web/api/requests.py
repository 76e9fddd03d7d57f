"""Reads a request into the arguments of its operation, within the API's limits."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, get_args

from flask import request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from trtq.shared.api.messages import MOST_FILES, MOST_NESTING, Sha256
from trtq.shared.api.operations import ApiOperation, Use
from trtq.shared.errors import BadInput, suggest
from trtq.shared.files import PathLike
from trtq.shared.options import DECLARATIONS, Options
from trtq.shared.values import Json

_LARGEST_INTEGER = 2**63 - 1
_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())
_Count = Annotated[int, Field(ge=0, le=_LARGEST_INTEGER)]
_Name = Annotated[str, Field(description="A name among `files`.")]
_FILES: Any = Field(
    {},
    max_length=MOST_FILES,
    description="The hash of each uploaded file that the request needs, by its path on the client.",
)


_Options = Annotated[Json, BeforeValidator(lambda given: given, json_schema_input_type=Options)]
"""It has the schema of `Options`, which checks them later, in the command line's own words."""


def _type_of(operation: ApiOperation, name: str) -> Any:
    hint, use = operation.hints[name], operation.uses.get(name)
    if use is Use.OPTIONS:
        return list[_Options]
    if use is None or use is Use.VARIED:
        if any(part in (Path, *get_args(PathLike)[1:]) for part in _parts(hint)):
            raise TypeError(f"the route of {operation.name} does not say what '{name}' is for")
        return {int: _Count, int | None: _Count | None}.get(hint, hint)
    several = any(get_args(part) == (str,) and "Sequence" in str(part) for part in get_args(hint))
    sent: Any = _Name if use is Use.MODEL else str
    if several:
        return sent | list[sent]
    return sent | None if type(None) in get_args(hint) else sent


def _parts(hint: Any) -> Iterator[Any]:
    yield hint
    for inner in get_args(hint):
        yield from _parts(inner)


def request_model(operation: ApiOperation) -> type[BaseModel]:
    """Every argument but those in the route's path."""
    fields: dict[str, Any] = {}
    for name, parameter in operation.parameters.items():
        if name == "filters":
            fields |= dict.fromkeys(operation.filters(), (str | None, None))
        elif name == "options":
            fields[name] = _Options, {}
        elif name not in operation.in_path and operation.uses.get(name) is not Use.NOT_SENT:
            required = parameter.default is inspect.Parameter.empty
            fields[name] = _type_of(operation, name), ... if required else parameter.default
    if operation.starts_run or {*operation.uses.values()} - {Use.OUTPUT, Use.NOT_SENT}:
        fields["files"] = dict[str, Sha256], _FILES
    if operation.takes_defaults:
        fields["defaults"] = _Options, Field({}, description="The options of a trtq.toml.")
    title = "".join(word.title() for word in operation.name.split("_"))
    return create_model(f"{title}Request", __config__=_CONFIG, **fields)


def read_arguments(operation: ApiOperation, model: type[BaseModel]) -> Json:
    """Only those that were given, so that the method's own defaults apply."""
    given = _body() if operation.method == "POST" else _query()
    if operation.method == "POST" and request.args:
        raise BadInput("this route takes no query.", "put the arguments in a JSON body")
    try:
        checked = model.model_validate(given)
    except ValidationError as invalid:
        raise _explained(invalid, list(model.model_fields)) from None
    return {name: value for name, value in checked if name in checked.model_fields_set}


def _explained(invalid: ValidationError, accepted: list[str]) -> BadInput:
    problem, hint = invalid.errors()[0], "GET /api/v1/openapi.json describes each request"
    name = str(problem["loc"][0])[:200] if problem["loc"] else "the body"
    if problem["type"] == "extra_forbidden":
        if "options" in accepted and (option := name.lstrip("-").replace("-", "_")) in DECLARATIONS:
            return BadInput(f"'{name}' is an option.", f'give it as "options": {{"{option}": …}}')
        return BadInput(
            f"there is no argument '{name}'.{suggest(name, accepted)}",
            f"one of {', '.join(accepted)}" if accepted else "leave it out",
        )
    return BadInput(f"'{name}': {problem['msg'][0].lower()}{problem['msg'][1:]}.", hint)


def _query() -> Json:
    given: Json = {}
    for name, values in request.args.lists():
        if len(values) > 1:
            raise BadInput(f"'{name}' was given more than once.", "keep one")
        given[name] = values[0]
    refuse_nul(given)
    return given


def _body() -> Json:
    too_deep = BadInput(f"the JSON is nested more than {MOST_NESTING} deep.", "flatten it")
    try:
        document = json.loads(request.get_data() or b"{}")
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise BadInput(f"the body is not JSON: {error}.", "send a JSON object") from None
    if not isinstance(document, dict):
        raise BadInput("the body is not a JSON object.", "send the arguments by name")
    level: list[Any] = [document]
    for _ in range(MOST_NESTING + 1):
        refuse_nul(level)
        level = [inner for value in level for inner in _inside(value)]
    if level:
        raise too_deep
    return document


def _inside(value: object) -> list[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return value if isinstance(value, list) else []


def refuse_nul(values: Json | list[Any]) -> None:
    """No command line can hold one, and PostgreSQL stores none."""
    if any(isinstance(value, str) and "\0" in value for value in _inside(values)):
        raise BadInput("the request holds a NUL character.", "leave it out")
