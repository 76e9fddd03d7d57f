"""Turns the call of a method into requests: upload, ask, follow, download."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin
from urllib.parse import quote

import httpx2 as httpx
from pydantic import TypeAdapter, ValidationError

from trtq.client.remote.connection import Connection
from trtq.client.remote.following import follow
from trtq.client.remote.transfers import Uploads, download
from trtq.client.staging import Staging
from trtq.service.context import Context
from trtq.service.exports.downloads import OUTPUT_OPTIONS, PARTS
from trtq.service.exports.onnx_graph import weights_beside
from trtq.service.waiting import WaitTimeout
from trtq.shared import VERSION
from trtq.shared.api.messages import ErrorReply, WrittenFile
from trtq.shared.api.named_files import map_argument, map_options
from trtq.shared.api.operations import ApiOperation, Use
from trtq.shared.errors import BadInput, NotFound, SchemaMismatch, WrongEngine
from trtq.shared.files import STDOUT, PathLike, private_folder
from trtq.shared.model.access import Caller
from trtq.shared.model.results import Job, Run
from trtq.shared.settings import FILE_NAME
from trtq.shared.text import counted
from trtq.shared.values import Json

_ABOUT_A_RUN = ("commit", "tag")
"""Arguments that are options too, and take the same spellings."""


class Remote:
    def __init__(self, context: Context) -> None:
        """Only the context's settings and observer are used."""
        self._context, settings = context, context.settings
        assert settings.server_url
        self._connection = Connection(settings.server_url, settings.token, self._tell)

    def close(self) -> None:
        self._connection.close()

    def _tell(self, text: str) -> None:
        self._context.observer.message(text)

    def call(self, operation: ApiOperation, given: Json) -> Any:
        given |= given.pop("filters", {})
        path = operation.path.format(**{n: _in_path(n, given[n]) for n in operation.in_path})
        if "max_wait" in operation.parameters:
            return self._run_suite(operation, path, given)
        sent, declared = self._request(operation, given), operation.hints["return"]
        if get_origin(declared) is Iterator:
            return self._rows(path, sent)
        if operation.waits and not given.get("detach"):
            with self._started(operation, path, sent) as (found, run_id, position):
                follow(self._connection, self._context.observer, run_id, after=position)
            return self._outcome(operation, found, given)
        key = os.urandom(16).hex() if operation.starts_run else None
        harmless = operation.role == "read"
        reply = self._connection.ask(operation.method, path, sent, key=key, harmless=harmless)
        for name, use in operation.uses.items():
            if use is Use.OUTPUT and given.get(name):
                self._write(reply, given[name])
        return _typed(declared, reply["result"])

    def wait(self, id: str, timeout: float | None) -> Run | Job:
        observer = self._context.observer
        return self._show(follow(self._connection, observer, _in_path("id", id), timeout=timeout))

    def greet(self) -> str:
        caller = _typed(Caller, self._connection.ask("GET", "/caller")["result"])
        return f"{self._connection.url}, as '{caller.name}' with the role {caller.role}"

    def fetch(self, digest: str, target: PathLike) -> None:
        download(self._connection, digest, target, self._tell)

    def _show(self, id: str) -> Run | Job:
        found: Run | Job = _typed(Run | Job, self._connection.ask("GET", f"/runs/{id}")["result"])
        return found

    def _request(self, operation: ApiOperation, given: Json) -> Json:
        """Uploads the files that the arguments name, and gives the arguments as JSON."""
        settings = self._context.settings
        with Staging() as staging:
            uploads, sent = Uploads(settings.max_model_size, staging), {}
            for name, value in given.items():
                use = operation.use_of(name)
                if value is None or use is Use.NOT_SENT or name in operation.in_path:
                    continue
                if use:
                    value = map_argument(use, _staged(staging, use, value), uploads.visit)
                elif name in _ABOUT_A_RUN and operation.starts_run:
                    value = map_options({name: value}, uploads.visit)[name]
                sent[name] = _plain(name, value, operation.hints.get(name))
            if operation.takes_defaults and settings.options:
                sent["defaults"] = map_options(settings.options, uploads.visit, FILE_NAME)
            if files := uploads.send(self._connection, self._tell):
                sent["files"] = files
        return sent

    @contextmanager
    def _started(
        self, operation: ApiOperation, path: str, sent: Json
    ) -> Iterator[tuple[Run | Job, str, int]]:
        """Yields what was started, its run's id and the place in its log. Ctrl-C cancels it."""
        key = os.urandom(16).hex() if operation.starts_run else None
        reply = None
        try:
            reply = self._connection.ask("POST", path, sent, key=key)
            yield _typed(Run | Job, reply["result"]), _run_id(reply), reply.get("log_position", 0)
        except KeyboardInterrupt:
            if reply is None and key:
                # The run may have been saved all the same, and only a repeat can tell its id.
                reply = self._connection.ask("POST", path, sent, key=key)
            if reply:
                # Of a job that was retried, only its round is cancelled.
                started = reply["result"]
                first = started.get("depends_on") or started["id"]
                self._connection.ask("POST", f"/runs/{first}/cancel", harmless=True)
                self._tell(
                    f"Cancelled {'job' if 'run_id' in started else 'run'} {started['id'][:8]}."
                )
            raise

    def _outcome(self, operation: ApiOperation, found: Run | Job, given: Json) -> Any:
        declared = operation.hints["return"]
        if decisions := [kind for kind in get_args(declared) if kind not in (Run, Job)]:
            return self._decision(found.id, decisions[0])
        ended = self._show(found.id)
        if operation.starts_run:
            options = self._context.options(_only(given.get("options", {}), OUTPUT_OPTIONS))
            for part, option in PARTS.items():
                if target := getattr(options, option, None):
                    self._write_part(ended.id, part, target)
        return ended

    def _decision(self, run_id: str, kind: Any) -> Any:
        return _typed(kind, self._connection.ask("GET", f"/runs/{run_id}/decision")["result"])

    def _write_part(self, run_id: str, part: str, target: str) -> None:
        query = {"part": part, "output": target}
        try:
            reply = self._connection.ask("GET", f"/runs/{run_id}/download", query)
        except NotFound:
            self._tell(f"'{target}' was not written: the run has no {part}.")
        except WrongEngine as error:
            self._tell(f"'{target}' was not written: {error.message}")
        else:
            self._write(reply, target)

    def _write(self, reply: Json, output: PathLike) -> None:
        """The user names the files to write, and never the server."""
        files = _typed(dict[str, WrittenFile], reply.get("files", {}))
        if (asked := Path(output).name) not in files:
            raise NotFound(f"the server sent no file for '{output}'.", "check TRTQ_SERVER_URL")
        targets: dict[str, PathLike] = {asked: output}
        if (weights := f"{asked}.data") in files:
            targets = {weights: weights_beside(output), **targets}
        if len(files) > 1:
            from trtq.service.decisions.registry import ENTRIES

            hashes = {name: file.sha256 for name, file in files.items()}
            for entry in ENTRIES.values():
                targets |= entry.files_beside(output, hashes)
        for name, target in targets.items():
            if "/" in name:
                private_folder(Path(target).parent)
            self.fetch(files[name].sha256, target)
        if (others := len(files) - len(targets)) and output != STDOUT:
            self._tell(f"Left out {counted(others, 'other file')} that the server listed.")

    def _run_suite(self, operation: ApiOperation, path: str, given: Json) -> Any:
        """The reports are written here and the webhook is called from here, not by the server."""
        from trtq.service.suites.runs import Delivery, deliver

        kept = (name for name, use in operation.uses.items() if use is Use.NOT_SENT)
        delivery, observer = Delivery(**{n: given.get(n) for n in kept}), self._context.observer
        sent, run_id = self._request(operation, given), None
        try:
            with self._started(operation, path, sent) as (_, run_id, position):
                follow(
                    self._connection, observer, run_id, timeout=delivery.max_wait, after=position
                )
        except WaitTimeout:
            reply = self._connection.ask("POST", f"/suites/{run_id}/cut-short", harmless=True)
            dropped = counted(reply["result"], "job")
            self._tell(f"Out of time after {delivery.max_wait:g} s: cancelled {dropped}.")
        except KeyboardInterrupt:
            if run_id:
                self._tell(f"Finished rounds are kept: trtq suite resume {run_id[:8]}")
            raise
        assert run_id
        return deliver(observer, self._decision(run_id, operation.hints["return"]), delivery)

    def _rows(self, path: str, query: Json) -> Iterator[Json]:
        """A wrong request is refused at once, as it is locally, and the rows are read as taken."""
        stack = ExitStack()
        response = self._connection.persist(
            lambda: stack.enter_context(self._connection.open("GET", path, params=query))
        )

        def read() -> Iterator[Json]:
            with closing(stack):
                try:
                    for line in response.iter_lines():
                        if "error" in (row := json.loads(line)):
                            raise ErrorReply.model_validate(row).error.as_error()
                        yield row
                except httpx.TransportError as error:
                    raise self._connection.lost(error, " The rows are not complete.") from None

        return read()


def _only(options: Json, names: Sequence[str]) -> Json:
    return {name: value for name, value in options.items() if name.replace("-", "_") in names}


def _run_id(reply: Json) -> str:
    return str(reply["result"].get("run_id", reply["result"]["id"]))


def _in_path(name: str, value: str) -> str:
    if not value:
        raise NotFound(f"the {name} is empty.", "check the variable that gave it")
    # A URL's path is decoded before it is split and tidied, so these are escaped twice.
    whole = re.sub(r"[%/]|^\.", lambda found: f"%{ord(found[0]):X}", value)
    return quote(whole, safe="", errors="backslashreplace")


def _staged(staging: Staging, use: Use, value: Any) -> Any:
    """Writes the models and arrays that are in memory to files."""
    if use in (Use.MODEL, Use.WEIGHTS):
        several = isinstance(value, Sequence) and not isinstance(value, str)
        return staging.models(value) if several else staging.model(value)
    if use is Use.OPTIONS:
        one = isinstance(value, Mapping)
        return staging.options(value) if one else [staging.options(each) for each in value]
    return value


def _plain(name: str, value: Any, hint: Any) -> Any:
    """The value as JSON carries it."""
    if datetime in get_args(hint):
        with suppress(ValueError, OverflowError):
            # A time with no zone is in this machine's, which need not be the server's.
            moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
            return moment.astimezone().isoformat()
    if get_origin(hint) is Sequence and isinstance(value, str):
        return [value]

    def convert(odd: Any) -> Any:
        if isinstance(odd, os.PathLike):
            return os.fspath(odd)
        if isinstance(odd, Mapping | Sequence):
            return dict(odd) if isinstance(odd, Mapping) else list(odd)
        if hasattr(odd, "tolist"):
            return odd.tolist()
        raise BadInput(f"{name}= cannot be of type {type(odd).__name__}.", "give a plain value")

    return json.loads(json.dumps(value, default=convert))


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _typed(kind: Any, document: object) -> Any:
    try:
        return _adapter(kind).validate_python(document)
    except ValidationError as invalid:
        where = ".".join(map(str, invalid.errors()[0]["loc"]))
        raise SchemaMismatch(
            f"the server's answer is not one that trtq {VERSION} knows, at '{where}'.",
            "install the version of trtq that the server runs",
        ) from None
