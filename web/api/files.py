"""Files go up and come down by their hashes, a piece at a time."""

import hashlib
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from flask import Response, request, send_file

from trtq.service.context import Context
from trtq.shared.api.messages import WrittenFile
from trtq.shared.errors import BadInput, DiskFull, NotFound, TooLarge
from trtq.shared.files import private_folder, trying_to
from trtq.shared.text import one_line
from trtq.shared.units import format_size
from trtq.shared.values import Json
from trtq.web.access import acting

_PIECE = 1 << 20
_OFFERED_SECONDS = 900
_ABANDONED_SECONDS = 86400


class Outgoing:
    """Files that were made for one request, such as a report. They wait here to be fetched.

    They stay out of the artifact store, so that reading changes nothing that lasts.
    """

    def __init__(self, context: Context) -> None:
        self._artifacts = context.store.artifacts
        self._folder = context.settings.home / "outgoing"
        self._most_bytes = context.settings.worker_cache_size

    def path(self, digest: str) -> Path:
        return self._folder / digest

    def offer(self, folder: Path) -> Json:
        """Takes all the files in a folder."""
        self.drop_old()
        offered = {}
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            digest, status = self._artifacts.digest_of(path), path.stat()
            if self._artifacts.blobs.size(digest) != status.st_size:
                private_folder(self._folder)
                with trying_to("keep the file to be fetched"):
                    path.replace(self.path(digest))
            file = WrittenFile(sha256=digest, bytes=status.st_size)
            offered[str(path.relative_to(folder))] = file.to_json()
        return offered

    def drop_old(self) -> None:
        files = []
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                files.append((path.stat(), path))
        room = self._most_bytes
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            if room < 0 or time.time() - status.st_mtime > _OFFERED_SECONDS:
                path.unlink(missing_ok=True)
            room -= status.st_size


def clear_leftovers(context: Context) -> None:
    """Removes what a server that was killed left on this disk."""
    Outgoing(context).drop_old()
    for folder in context.store.artifacts.scratch.glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def check_size(context: Context, size: int) -> None:
    if size > (limit := context.settings.max_model_size):
        raise TooLarge(
            f"a file of {format_size(size)} is over the server's limit of {format_size(limit)}.",
            "raise TRTQ_MAX_MODEL_SIZE on the server, if the store and the workers have the room",
        )
    # One upload must not take the room that running jobs need.
    if 2 * size > (free := shutil.disk_usage(private_folder(context.settings.home)).free):
        raise DiskFull(
            f"the server has {format_size(free)} free, too little to take {format_size(size)}.",
            "free some space there, for example with trtq gc",
        )


def _check_hash(sha256: str) -> None:
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise BadInput(f"'{sha256:.80}' is not a SHA-256.", "give it as sha256sum prints it")


def upload(sha256: str) -> Response:
    """Stores the body, if it has this hash. Nothing is kept of a transfer that is cut off."""
    _check_hash(sha256)
    check_size(context := acting(), request.content_length or 0)

    def write(draft: Path) -> None:
        found = hashlib.sha256()
        with draft.open("wb") as file:
            while piece := request.stream.read(_PIECE):
                found.update(piece)
                file.write(piece)
        if found.hexdigest() != sha256:
            raise BadInput(
                f"what was sent has the hash {found.hexdigest()[:12]}, not {sha256[:12]}.",
                "send it again, once nothing is writing to it",
            )

    context.store.artifacts.put_written(write)
    return Response(status=204)


def download(sha256: str) -> Response:
    """Sends an engine or any other file. A `Range` header resumes a transfer."""
    _check_hash(sha256)
    context = acting()
    if not (path := Outgoing(context).path(sha256)).is_file():
        if context.store.artifacts.blobs.size(sha256) is None:
            raise NotFound(f"the server has no file {sha256[:12]}.", "gc may have deleted it")
        path = context.store.artifacts.look_at(sha256)
    name = one_line(os.path.split(request.args.get("name", ""))[1]) or sha256
    return send_file(
        path, "application/octet-stream", as_attachment=True, download_name=name, etag=sha256
    )
