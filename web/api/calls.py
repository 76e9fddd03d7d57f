"""Answers a request by calling its operation's method, in the caller's name."""

import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args, get_origin
from urllib.parse import unquote
from weakref import WeakValueDictionary

from flask import Response, g, request
from pydantic import BaseModel, TypeAdapter

from trtq.service import runs
from trtq.service.context import Context
from trtq.service.decisions.running import decision_of
from trtq.service.observer import Observer
from trtq.service.received import Received
from trtq.service.waiting import LeftToCaller
from trtq.shared.api.messages import IDEMPOTENCY_KEY, ErrorReply, Problem
from trtq.shared.api.named_files import map_argument, map_options
from trtq.shared.api.operations import ApiOperation
from trtq.shared.errors import BadInput, TrtqError
from trtq.shared.model.results import Job, Run
from trtq.shared.text import shown
from trtq.shared.values import Json, fingerprint, strict_json
from trtq.web.access import acting
from trtq.web.api.files import Outgoing
from trtq.web.api.requests import check_values, read_arguments, request_model

JSON_LINES = "application/x-ndjson"

_starting: WeakValueDictionary[str, Any] = WeakValueDictionary()
"""A lock for each run that a request is starting, at which a repeat of that request waits."""
_starting_lock = threading.Lock()


class _Messages(Observer):
    def __init__(self) -> None:
        self.texts: list[str] = g.setdefault("messages", [])

    def message(self, text: str) -> None:
        self.texts.append(shown(text))


def json_response(document: object, status: int = 200) -> Response:
    return Response(strict_json(document) + "\n", status, mimetype="application/json")


def refusal(error: TrtqError) -> Response:
    """The error that the command line would print, as JSON."""
    told = ErrorReply(error=Problem.of(error), messages=g.get("messages", ()))
    return json_response(told.to_json(), error.http_status)


class Endpoint:
    def __init__(self, operation: ApiOperation, owner: Callable[[Context], object]) -> None:
        """`owner` makes the operation's first argument, such as a `Client`, of the caller's context."""
        self.operation, self._owner = operation, owner
        self.result_type: Any = operation.hints["return"]
        self.streams = get_origin(self.result_type) is Iterator
        # A request never waits, so it gives the run in the place of its answer.
        if operation.waits:
            self.result_type = Run | Job if Job in get_args(self.result_type) else Run

    @cached_property
    def request_model(self) -> type[BaseModel]:
        return request_model(self.operation)

    @cached_property
    def _result(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.result_type)

    def answer(self, **in_path: str) -> Response:
        in_path = {name: unquote(value) for name, value in in_path.items()}
        check_values(in_path)
        arguments: Json = read_arguments(self.operation, self.request_model) | in_path
        context = acting(told := _Messages())
        context.run_id = self._run_id(context, arguments)
        with context.receiving(arguments.pop("files", {})) as received, _turn(context.run_id):
            try:
                reply = self._reply(context, received, arguments)
            finally:
                told.texts[:] = received.as_given(told.texts)
            if self.streams:
                return Response(_json_lines(reply["result"]), mimetype=JSON_LINES)
            reply["result"] = self._result.dump_python(reply["result"], mode="json")
            return json_response(received.as_given(reply) | {"messages": told.texts})

    def _run_id(self, context: Context, arguments: Json) -> str | None:
        """A repeat asks for the same id, and the database takes an id only once."""
        if not (self.operation.starts_run and (key := request.headers.get(IDEMPOTENCY_KEY))):
            return None
        return fingerprint(context.caller.name, key, self.operation.name, arguments)[:16]

    def _reply(self, context: Context, received: Received, given: Json) -> Json:
        if context.run_id and context.store.records.owner(context.run_id) is not None:
            return {"result": self._once_more(context, context.run_id)}
        received.lay_out()
        # The client's own defaults apply, as they would on its machine, and not the server's.
        defaults = map_options(given.pop("defaults", {}), received.visit)
        context.settings = replace(context.settings, options=defaults)
        arguments = self._with_our_paths(received, given)
        try:
            result = self.operation.function(self._owner(context), **arguments)
        except LeftToCaller as left:
            if context.foreground:
                context.local.keep_going(left.run_id)
            about = given["id"] if self.result_type is not Run else left.run_id
            return {"result": runs.show(context, about), "log_position": left.after}
        if output := arguments.get("output"):
            return {"result": result, "files": Outgoing(context).offer(Path(output).parent)}
        return {"result": result}

    def _with_our_paths(self, received: Received, given: Json) -> Json:
        arguments = {
            name: map_argument(use, value, received.visit) if use else value
            for name, value in given.items()
            for use in [self.operation.uses.get(name)]
        }
        options: Json = arguments.pop("options", {})
        if misplaced := options.keys() & self.operation.parameters.keys():
            raise BadInput(f"'{min(misplaced)}' is no option here.", 'move it out of "options"')
        return arguments | options

    def _once_more(self, context: Context, run_id: str) -> object:
        """The result of a request that has already started its run."""
        if self.result_type is str:
            return run_id
        if self.result_type is Run:
            return runs.read_run(context, run_id)
        return decision_of(context, run_id, self.result_type)


def _turn(run_id: str | None) -> Any:
    if run_id is None:
        return nullcontext()
    with _starting_lock:
        return _starting.setdefault(run_id, threading.Lock())


def _json_lines(rows: Iterator[Json]) -> Iterator[str]:
    """The status has been sent by the time a row cannot be read, so the error is the last line."""
    try:
        for row in rows:
            yield strict_json(row) + "\n"
    except TrtqError as error:
        yield strict_json(ErrorReply(error=Problem.of(error)).to_json()) + "\n"
