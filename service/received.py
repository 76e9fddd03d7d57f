"""Lays out the files of a request that came over HTTP, as they lay on the client.

A request lists its files by name and hash. They are linked from the artifact store into a folder of
the request's own, and every name in the request is turned into a path in that folder.
"""

import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from trtq.shared.api.named_files import map_suite, python_file, refuse_url
from trtq.shared.api.operations import Use
from trtq.shared.errors import BadInput, CorruptArtifact, NotFound
from trtq.shared.files import private_folder, read_toml, trying_to, write_toml
from trtq.shared.model.access import Caller, Role
from trtq.shared.text import Lines
from trtq.storage.artifacts import Artifacts

_LONGEST_NAME = 2048
_IN_NO_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # The other surrogates stand for bytes.
_LONGEST_PART = 255
_DEEPEST = 100


class Received:
    """The folder is made only if a name needs it."""

    def __init__(self, artifacts: Artifacts, caller: Caller, files: Mapping[str, str]) -> None:
        self._artifacts, self._caller, self.files = artifacts, caller, files

    def close(self) -> None:
        if "root" in vars(self):
            shutil.rmtree(self.root, ignore_errors=True)

    @cached_property
    def root(self) -> Path:
        with trying_to("make a folder for the request"):
            return Path(tempfile.mkdtemp(dir=private_folder(self._artifacts.scratch)))

    def lay_out(self) -> None:
        first_copies: dict[str, Path] = {}
        taken: dict[Path, str] = {}
        for name, digest in self.files.items():
            if (path := self.path(name)) in taken and taken[path] == digest:
                continue
            # Writing through a link that is already there would change a stored file.
            if os.path.lexists(path):
                raise BadInput(f"two of the request's files are both '{name}'.", "rename one")
            taken[path] = digest
            if (first := first_copies.setdefault(digest, path)) is not path:
                with suppress(OSError):
                    path.hardlink_to(first)
                    continue
            try:
                self._artifacts.place(digest, path, f"file '{name}'")
            except CorruptArtifact:
                raise NotFound(
                    f"the server does not have the file '{name}' ({digest[:12]}).",
                    f"send it again, or upload it: PUT /api/v1/files/{digest}",
                ) from None

    def path(self, name: str) -> Path:
        """Where a name of the client's is, in a folder that exists. No name leads out of `root`."""
        parts = [part for part in posixpath.normpath(name).split("/") if part not in ("", ".")]
        if _IN_NO_NAME.search(name):
            raise BadInput(f"{name!r:.200} is not a file name.", "check the path")
        sizes = [len(os.fsencode(part)) + 1 for part in parts]
        if len(parts) > _DEEPEST or sum(sizes) > _LONGEST_NAME or max([0, *sizes]) > _LONGEST_PART:
            raise BadInput(
                f"the path '{name:.200}' is too long.",
                f"at most {_DEEPEST} folders deep, and {_LONGEST_NAME:,} bytes",
            )
        ups = parts.count("..")  # Once a path is normalized, these can only be at its start.
        path = self.root.joinpath("abs" if name[:1] == "/" else f"up{ups}", *parts[ups:])
        with trying_to(f"place '{name}'"):
            path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def visit(self, name: str, use: Use) -> str:
        """What the service gets in the place of a name."""
        if use is Use.URL:
            raise refuse_url(name)
        if use is Use.MODEL and (network := python_file(name)):
            return self.visit(network[0], Use.CODE) + network[1]
        if use in (Use.ENGINE, Use.SIDE) and not self._holds(name):
            word = name.partition(":")[0] if use is Use.SIDE else name
            if not re.search(r"/|^[~.]|\0", word):
                return name  # An id, or the name of an engine or a baseline.
        path = self.path(name)
        # An engine is a program for the GPU, and may hold code for the host too.
        code = use is Use.CODE or (use is Use.ENGINE and path.exists())
        if code or (use is Use.MODEL and python_file(str(path))):
            self._caller.require(Role.ADMIN, f"'{name}' is code, and sending code")
        if use in (Use.MODEL, Use.SUITE) and not path.is_file():
            raise BadInput(
                f"'{name}' is not among the request's files, and the server reads none of its own.",
                'upload it, and list it with its hash under "files"',
            )
        if use is Use.SUITE:
            table = map_suite(read_toml(path), name, self.visit)
            path.unlink()  # It is a link to the stored file.
            write_toml(path, table)
        return str(path)

    def _holds(self, name: str) -> bool:
        wanted = posixpath.normpath(name)
        within = "" if wanted == "." else wanted.rstrip("/") + "/"
        names = map(posixpath.normpath, self.files)
        return bool(name) and any(each == wanted or each.startswith(within) for each in names)

    def as_given(self, value: Any) -> Any:
        """Text, or a JSON document, with the client's own names in the place of our paths."""
        if "root" not in vars(self):
            return value
        if isinstance(value, dict):
            return {self.as_given(key): self.as_given(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.as_given(each) for each in value]
        if not isinstance(value, str) or str(self.root) not in value:
            return value
        text = re.sub(re.escape(str(self.root)) + r"/(?:abs|up(\d+))(/?)", _own_start, value)
        return Lines(text) if isinstance(value, Lines) else text


def _own_start(match: re.Match[str]) -> str:
    if match[1] is None:
        return "/"
    return "../" * int(match[1]) or ("" if match[2] else ".")
