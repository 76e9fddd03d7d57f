"""Reads a request into the arguments of its operation, within the API's limits."""

import inspect
import json
from typing import Annotated, Any, get_args

from flask import request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from trtq.shared.api.messages import MOST_FILES, MOST_NESTING, Sha256
from trtq.shared.api.operations import ApiOperation, Use
from trtq.shared.errors import BadInput, suggest
from trtq.shared.options import DECLARATIONS, Options
from trtq.shared.values import Json

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())
Count = Annotated[int, Field(ge=0, lt=2**63)]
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
        if "Path" in str(hint):
            raise TypeError(f"the route of {operation.name} does not say what '{name}' is for")
        return {int: Count, int | None: Count | None}.get(hint, hint)
    if use is Use.MODEL:
        return hint
    return str | None if type(None) in get_args(hint) else str


def request_model(operation: ApiOperation) -> type[BaseModel]:
    """Every argument but those in the route's path."""
    fields: dict[str, Any] = {}
    for name, parameter in operation.parameters.items():
        if name == "filters":
            fields |= dict.fromkeys(operation.filters, (str | None, None))
        elif name == "options":
            fields[name] = _Options, {}
        elif name not in operation.in_path and operation.uses.get(name) is not Use.NOT_SENT:
            required = parameter.default is inspect.Parameter.empty
            fields[name] = _type_of(operation, name), ... if required else parameter.default
    reads_files = any(operation.uses.get(name) not in (None, Use.OUTPUT) for name in fields)
    if operation.starts_run or reads_files:
        fields["files"] = dict[str, Sha256], _FILES
    if operation.takes_defaults:
        fields["defaults"] = _Options, Field({}, description="The options of a trtq.toml.")
    title = "".join(word.title() for word in operation.name.split("_"))
    return create_model(f"{title}Request", __config__=_CONFIG, **fields)


def read_arguments(operation: ApiOperation, model: type[BaseModel]) -> Json:
    """Only those that were given, so that the method's own defaults apply."""
    given = _body() if operation.method == "POST" else _query()
    check_values(given)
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
    for name, values in request.args.lists():
        if len(values) > 1:
            raise BadInput(f"'{name}' was given more than once.", "keep one")
    return request.args.to_dict()


def _body() -> Json:
    if request.args:
        raise BadInput("this route takes no query.", "put the arguments in a JSON body")
    try:
        document = json.loads(request.get_data() or b"{}")
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the body is not JSON: {error}.", "send a JSON object") from None
    if not isinstance(document, dict):
        raise BadInput("the body is not a JSON object.", "send the arguments by name")
    return document


def check_values(value: object, depth: int = 0) -> None:
    """Refuses deep nesting, and NUL, which no command line can hold and PostgreSQL cannot store."""
    if depth > MOST_NESTING:
        raise BadInput(f"the JSON is nested more than {MOST_NESTING} deep.", "flatten it")
    if isinstance(value, str) and "\0" in value:
        raise BadInput("the request holds a NUL character.", "leave it out")
    if isinstance(value, dict):
        value = [*value, *value.values()]
    for inner in value if isinstance(value, list) else ():
        check_values(inner, depth + 1)
