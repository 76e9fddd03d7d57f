"""Turns the call of a method into requests: upload, ask, follow, download."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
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
from trtq.service.context import Context
from trtq.service.exports.downloads import PARTS
from trtq.service.exports.onnx_graph import weights_beside
from trtq.shared import VERSION
from trtq.shared.api.messages import ErrorReply, WrittenFile
from trtq.shared.api.named_files import map_argument, map_options
from trtq.shared.api.operations import ApiOperation, Use
from trtq.shared.errors import BadInput, NotFound, SchemaMismatch, WrongEngine
from trtq.shared.files import STDOUT, PathLike, private_folder
from trtq.shared.model.access import Caller
from trtq.shared.model.results import Job, Run
from trtq.shared.options import Options
from trtq.shared.settings import FILE_NAME
from trtq.shared.text import counted
from trtq.shared.values import Json

_ABOUT_A_RUN = ("commit", "tag")
"""Arguments that are options too, and take the same spellings."""
_adapter = cache(TypeAdapter)


class Remote:
    def __init__(self, context: Context) -> None:
        """Only the context's settings and observer are used."""
        self.context, settings = context, context.settings
        assert settings.server_url
        self.connection = Connection(settings.server_url, settings.token, self.tell)

    def tell(self, text: str) -> None:
        self.context.observer.message(text)

    def call(self, operation: ApiOperation, given: Json) -> Any:
        if operation.waits and not given.get("detach"):
            with self.starting(operation, given) as (id, run_id, position):
                self.follow(run_id, after=position)
            return self._outcome(operation, id, given)
        (path, sent, key), declared = self._request(operation, given), operation.hints["return"]
        if get_origin(declared) is Iterator:
            return self._rows(path, sent)
        harmless = operation.role == "read"
        reply = self.connection.ask(operation.method, path, sent, key=key, harmless=harmless)
        if output := given.get("output"):
            self._write(reply, output)
        return _typed(declared, reply["result"])

    def follow(self, id: str, timeout: float | None = None, after: int = 0) -> str:
        """Returns the whole id of the run or job once it has ended."""
        return follow(self.connection, self.context.observer, _in_path("id", id), timeout, after)

    def greet(self) -> str:
        caller = _typed(Caller, self.connection.ask("GET", "/caller")["result"])
        return f"{self.connection.url}, as '{caller.name}' with the role {caller.role}"

    def fetch(self, digest: str, target: PathLike) -> None:
        download(self.connection, digest, target)

    def _request(self, operation: ApiOperation, given: Json) -> tuple[str, Json, str | None]:
        """Uploads the files that the arguments name. Gives the path, the JSON and a key for repeats."""
        settings, given = self.context.settings, dict(given)
        given |= given.pop("filters", {})
        path = operation.path.format(**{n: _in_path(n, given.pop(n)) for n in operation.in_path})
        uploads, sent = Uploads(settings.max_model_size), {}
        for name, value in given.items():
            if value is None or (use := operation.uses.get(name)) is Use.NOT_SENT:
                continue
            if use:
                value = map_argument(use, value, uploads.visit)
            elif name in _ABOUT_A_RUN and operation.starts_run:
                value = map_options({name: value}, uploads.visit)[name]
            sent[name] = _plain(name, value, operation.hints.get(name))
        if operation.takes_defaults and settings.options:
            sent["defaults"] = map_options(settings.options, uploads.visit, FILE_NAME)
        if files := uploads.send(self.connection):
            sent["files"] = files
        return path, sent, os.urandom(16).hex() if operation.starts_run else None

    @contextmanager
    def starting(self, operation: ApiOperation, given: Json) -> Iterator[tuple[str, str, int]]:
        """Yields the ids of what was started and of its run, and the place in its log.

        Ctrl-C cancels it.
        """
        (path, sent, key), reply = self._request(operation, given), None
        try:
            reply = self.connection.ask("POST", path, sent, key=key)
            found = _typed(Run | Job, reply["result"])
            yield found.id, getattr(found, "run_id", found.id), reply.get("log_position", 0)
        except KeyboardInterrupt:
            if reply is None and key:
                # The run may have been saved all the same, and only a repeat can tell its id.
                reply = self.connection.ask("POST", path, sent, key=key)
            if started := reply and reply["result"]:
                # Of a job that was retried, only its round is cancelled.
                first = started.get("depends_on") or started["id"]
                self.connection.ask("POST", f"/runs/{first}/cancel", harmless=True)
                what = "job" if "run_id" in started else "run"
                self.tell(f"Cancelled {what} {started['id'][:8]}.")
            raise

    def _outcome(self, operation: ApiOperation, id: str, given: Json) -> Any:
        """What the method returns once its run has ended."""
        if (declared := operation.hints["return"]) not in (Run, Run | Job):
            return self.decision(operation, id)
        ended = _typed(declared, self.connection.ask("GET", f"/runs/{id}")["result"])
        if operation.starts_run:
            self._write_parts(id, self.context.options(given.get("options", {})))
        return ended

    def _write_parts(self, run_id: str, options: Options) -> None:
        """Writes the files that options such as `save_engine` ask for."""
        for part, option in PARTS.items():
            if target := getattr(options, option, None):
                query = {"part": part, "output": target}
                try:
                    reply = self.connection.ask("GET", f"/runs/{run_id}/download", query)
                except (NotFound, WrongEngine) as error:
                    self.tell(f"'{target}' was not written: {error.message}")
                else:
                    self._write(reply, target)

    def decision(self, operation: ApiOperation, run_id: str) -> Any:
        declared = operation.hints["return"]
        reply = self.connection.ask("GET", f"/runs/{run_id}/decision")
        return _typed(next(iter(get_args(declared)), declared), reply["result"])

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
            self.tell(f"Left out {counted(others, 'other file')} that the server listed.")

    def _rows(self, path: str, query: Json) -> Iterator[Json]:
        """A wrong request is refused at once, as it is locally, and the rows are read as taken."""
        response = self.connection.persist(lambda: self.connection.open("GET", path, params=query))

        def read() -> Iterator[Json]:
            try:
                with response as opened:
                    for line in opened.iter_lines():
                        if "error" in (row := json.loads(line)):
                            raise ErrorReply.model_validate(row).error.as_error()
                        yield row
            except httpx.TransportError as error:
                raise self.connection.lost(error, " The rows are not complete.") from None

        return read()


def _in_path(name: str, value: str) -> str:
    if not value:
        raise NotFound(f"the {name} is empty.", "check the variable that gave it")
    # A URL's path is decoded before it is split and tidied, so these are escaped twice.
    whole = re.sub(r"[%/]|^\.", lambda found: f"%{ord(found[0]):X}", value)
    return quote(whole, safe="", errors="backslashreplace")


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


def _typed(kind: Any, document: object) -> Any:
    try:
        return _adapter(kind).validate_python(document)
    except ValidationError as invalid:
        where = ".".join(map(str, invalid.errors()[0]["loc"]))
        raise SchemaMismatch(
            f"the server's answer is not one that trtq {VERSION} knows, at '{where}'.",
            "install the version of trtq that the server runs",
        ) from None
