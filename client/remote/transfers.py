"""Uploads the files that a request names, and downloads those that it wrote."""

import hashlib
import os
import posixpath
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from trtq.client.remote.connection import Connection
from trtq.client.staging import Staging
from trtq.service.planning.models import open_model
from trtq.shared.api.named_files import map_suite, python_file, refuse_url
from trtq.shared.api.operations import Use
from trtq.shared.errors import BadInput, CorruptArtifact
from trtq.shared.files import (
    PathLike,
    check_writable,
    project_of,
    read_toml,
    readable,
    replacing,
    trying_to,
    write_toml,
)
from trtq.shared.text import counted
from trtq.shared.units import format_size
from trtq.shared.values import Json
from trtq.storage.artifacts import hash_file

_PIECE = 1 << 20
_LARGE = 100 << 20
"""A transfer of this many bytes takes a while, so the user is told of it."""
_EMPTY = Path(os.devnull)
_READ_IN_FOLDERS = {Use.DATA: (".npz", ".npy", ".safetensors", ".json"), Use.SIDE: (".json",)}


class Uploads:
    """The files of one request. One that does not exist is left for the server to report."""

    def __init__(self, max_model_size: int) -> None:
        self._max_model_size, self._url = max_model_size, ""
        self._suites: dict[str, Json] = {}
        self.paths: dict[str, Path] = {}
        """By the name that the server knows it under."""

    def visit(self, name: str, use: Use) -> str:
        path = Path(os.path.expanduser(name))  # noqa: PTH111
        if use is Use.URL:
            self._url = name
        elif use is Use.OUTPUT:
            check_writable(name)
        elif use is Use.MODEL:
            self._add_model(name)
        elif use is Use.SUITE:
            self._add_suite(name, path)
        elif use in _READ_IN_FOLDERS and name and os.path.isdir(path):  # noqa: PTH112
            self._add_folder(name, path, _READ_IN_FOLDERS[use])
        elif use is Use.ENGINE and "/" not in name and not os.path.isfile(path):  # noqa: PTH113
            pass  # An id or a name, even if a folder has it too.
        elif name and os.path.exists(path):  # noqa: PTH110
            self._add(name, readable(path, "file"))
        return name

    def _add(self, name: str, path: Path) -> None:
        earlier = self.paths.get(key := posixpath.normpath(name), _EMPTY)
        if _EMPTY not in (earlier, path) and not earlier.samefile(path):
            raise BadInput(
                f"'{earlier}' and '{path}' are different files that a server would take for one.",
                "name them by their absolute paths",
            )
        self.paths[key] = path if earlier == _EMPTY else earlier

    def _add_model(self, name: str) -> None:
        local = open_model(name, self._max_model_size)
        own = network[0] if (network := python_file(name)) else name
        for stored_as, path in local.paths.items():
            beside = posixpath.join(posixpath.dirname(own), stored_as.removeprefix("model/"))
            self._add(own if stored_as == local.model.entry else beside, path)

    def _add_suite(self, name: str, path: Path) -> None:
        def named(inner: str, use: Use) -> str:
            try:
                return self.visit(inner, use)
            except BadInput as error:
                raise BadInput(f"in '{name}': {error.message}", error.hint) from None

        map_suite(table := read_toml(path), name, named)
        self._add(name, path)
        self._suites[posixpath.normpath(name)] = table

    def _add_folder(self, name: str, folder: Path, suffixes: tuple[str, ...]) -> None:
        """What trtq would not read stays here. The server learns its name, to say that it did not."""
        self._add(posixpath.join(name, ".folder"), _EMPTY)
        with trying_to(f"read the folder '{folder}'"):
            paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
        for path in paths:
            inner = posixpath.join(name, path.name)
            if path.is_dir():
                self._add(posixpath.join(inner, ".folder"), _EMPTY)
            else:
                read = path.name.lower().endswith(suffixes)
                self._add(inner, readable(path, "file") if read else _EMPTY)

    def send(self, connection: Connection) -> dict[str, str]:
        """Sends those that the server lacks. Returns the hash of each, by name."""
        if self._url:
            raise refuse_url(self._url)
        with Staging() as staging:
            copies = {name: staging.path("suite.toml") for name in self._suites}
            for name, table in self._suites.items():
                # The server cannot see which folder the file is in.
                write_toml(copies[name], {"project": project_of(self.paths[name])} | table)
            return _upload_missing(connection, self.paths | copies) if self.paths else {}


def _upload_missing(connection: Connection, paths: dict[str, Path]) -> dict[str, str]:
    hashes, sources, sizes = {}, {}, {}
    for name, path in paths.items():
        with trying_to(f"read '{path}'"):
            hashes[name] = digest = hash_file(path)
            sources[digest], sizes[digest] = path, path.stat().st_size
    missing = connection.ask("POST", "/files/missing", {"sizes": sizes}, harmless=True)["result"]
    if (total := sum(sizes[digest] for digest in missing)) > _LARGE:
        connection.tell(f"Uploading {format_size(total)} in {counted(len(missing), 'file')}.")
    for digest in missing:
        connection.persist(partial(_upload, connection, digest, sources[digest], sizes[digest]))
    return hashes


def _upload(connection: Connection, digest: str, path: Path, size: int) -> None:
    def pieces() -> Iterator[bytes]:
        with trying_to(f"read '{path}'"), path.open("rb") as file:
            for start in range(0, size, _PIECE):
                length = min(_PIECE, size - start)
                if len(piece := file.read(length)) < length:
                    raise BadInput(f"'{path}' changed while it was read.", "submit it again")
                yield piece

    body = {"content": pieces(), "headers": {"Content-Length": str(size)}}
    with connection.open("PUT", f"/files/{digest}", **body) as response:
        response.read()


def download(connection: Connection, digest: str, target: PathLike) -> None:
    """Resumes a transfer that is cut off. The target appears only once its hash is right."""
    found, received = hashlib.sha256(), 0
    with replacing(target) as draft, draft.open("wb") as copy:

        def fetch_the_rest() -> None:
            nonlocal received
            headers = {"Range": f"bytes={received}-"} if received else {}
            with connection.open("GET", f"/files/{digest}", headers=headers) as response:
                if (size := int(response.headers.get("Content-Length", 0))) > _LARGE:
                    connection.tell(f"Downloading {format_size(size)} to '{target}'.")
                for piece in response.iter_bytes():
                    found.update(piece)
                    received += copy.write(piece)

        connection.persist(fetch_the_rest, progress=lambda: received)
        if found.hexdigest() != digest:
            raise CorruptArtifact(
                f"what the server sent for '{target}' does not have the hash {digest[:12]}.",
                "download it again",
            )
