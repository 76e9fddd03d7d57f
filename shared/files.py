"""Reads and writes the files that users name, with errors that name them back."""

import errno
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from trtq.shared.errors import BadInput, DiskFull, TrtqError
from trtq.shared.text import printable
from trtq.shared.units import format_size

MAX_CONFIG_BYTES = 1 << 20
_LEAST_FREE_BYTES = 64 << 20
STDOUT = "-"
"""As the name of a file to write, standard output."""

PathLike = str | os.PathLike[str]

_reach: ContextVar[tuple[Path, ...] | None] = ContextVar("reach", default=None)


@contextmanager
def confined_to(*folders: Path) -> Iterator[None]:
    """In this block and thread, a file that a user names exists only if it is in these folders.

    A server replaces every name in a request by a path of its own. This holds if one is missed.
    """
    before = _reach.set(folders)
    try:
        yield
    finally:
        _reach.reset(before)


def within_reach(path: Path) -> bool:
    folders = _reach.get()
    return folders is None or any(
        path.is_relative_to(folder) and ".." not in path.relative_to(folder).parts
        for folder in folders
    )


def explain(error: OSError, doing: str) -> TrtqError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return DiskFull(
            f"cannot {doing}: the disk is full.", "free some space, for example with trtq gc"
        )
    return BadInput(f"cannot {doing}: {error.strerror or error}.", "check the path and its owner")


@contextmanager
def trying_to(doing: str) -> Iterator[None]:
    """Turns an OSError into an error such as "cannot write 'x': the disk is full"."""
    try:
        yield
    except OSError as error:
        raise explain(error, doing) from None


def readable(name: PathLike, what: str) -> Path:
    """The path of a regular file that can be opened. Links are left unresolved."""
    path = Path(name).expanduser()
    try:
        if not within_reach(path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        if not stat.S_ISREG(path.stat().st_mode):
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise BadInput(f"the {what} '{path}' is {kind}.", "name the file itself")
        path.open("rb").close()
    except OSError as error:
        raise explain(error, f"read the {what} '{path}'") from None
    except ValueError:
        raise BadInput(f"{str(path)!r} is not a file name.", "check the path") from None
    return path


def read_toml(name: PathLike) -> dict[str, Any]:
    path = readable(name, "configuration file")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise BadInput(
            f"'{path}' is too large: a configuration file may hold {format_size(MAX_CONFIG_BYTES)}.",
            "check that this is the file you meant",
        )
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(
            f"'{path}' is not UTF-8 text, which TOML must be.",
            "save it as UTF-8, not as UTF-16 or ANSI, or check that this is the file you meant",
        ) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "correct that line; write paths with forward slashes, or in single quotes"
        raise BadInput(f"'{path}' is not valid TOML: {error}.", hint) from None


def write_toml(path: Path, table: Mapping[str, Any]) -> None:
    import tomli_w

    try:
        with trying_to(f"write '{path}'"):
            path.write_text(tomli_w.dumps(table), "utf-8")
    except (RecursionError, UnicodeError) as error:
        raise BadInput(f"'{path.name}' cannot be written as TOML: {error}.", "check it") from None


def check_writable(name: PathLike) -> Path:
    """Refuses an output path now, rather than after the work that it was to hold."""
    path = Path(name).expanduser()
    if not within_reach(path):
        raise BadInput(f"cannot write '{path}'.", "a server writes no file that a request names")
    if name == STDOUT:
        return path
    if path.is_dir():
        raise BadInput(f"'{path}' is a folder.", "name a file to write")
    if not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BadInput(
            f"cannot write '{path}'.", f"check that '{path.parent}' is a folder of yours"
        )
    return path


def refuse_to_replace(output: PathLike, inputs: Iterable[Path]) -> None:
    if (path := Path(output).expanduser()).is_file() and any(map(path.samefile, inputs)):
        raise BadInput(
            f"'{output}' is in the way: the output would replace a model or another input.",
            "give the output another name",
        )


@contextmanager
def replacing(name: PathLike) -> Iterator[Path]:
    """Yields a path to write, which becomes `name` only once it is whole."""
    path = check_writable(name)
    if name == STDOUT:
        with tempfile.NamedTemporaryFile(prefix="trtq-") as whole:
            yield Path(whole.name)
            sys.stdout.flush()
            shutil.copyfileobj(whole, sys.stdout.buffer)
        return
    with trying_to(f"write '{path}'"):
        if path.exists() and not path.is_file():  # Such as /dev/stdout.
            yield path
            return
        target = path.resolve()
        draft = target.with_name(f".trtq-{os.urandom(6).hex()}.part")
        try:
            if target.is_file():
                draft.touch(stat.S_IMODE(target.stat().st_mode))  # A private file stays private.
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def private_folder(path: Path) -> Path:
    """Creates `path`, and any missing parent, for the current user alone."""
    with trying_to(f"create the folder '{path}'"):
        if not path.is_dir():
            private_folder(path.parent)
            path.mkdir(mode=0o700, exist_ok=True)
    return path


def is_full(folder: Path) -> bool:
    """No inode is free, or less than 64 MiB; on a small disk, less than a tenth of it."""
    status = os.statvfs(folder)
    free, size = (blocks * status.f_frsize for blocks in (status.f_bavail, status.f_blocks))
    # A file system with no fixed number of inodes reports none at all.
    no_inodes = status.f_files > 0 and status.f_favail == 0
    return no_inodes or free < min(_LEAST_FREE_BYTES, size // 10)


def project_of(file: PathLike) -> str:
    """The file's folder: `acme/vision/ci` in any clone of `acme/vision`, or else its whole path."""
    folder = Path(file).expanduser().parent.resolve()

    def git(*words: str) -> str:
        done = subprocess.run(["git", "-C", folder, *words], capture_output=True, check=True)
        return done.stdout.decode(errors="replace").strip().rstrip("/")

    with suppress(OSError, subprocess.CalledProcessError):
        # The scheme, the credentials and the host differ among clones.
        path = re.sub(r"^\w+://[^/]*|^[^/]*:|\.git$", "", git("remote", "get-url", "origin"))
        repository = "/".join(path.lower().split("/")[-2:])
        return printable(f"{repository}/{git('rev-parse', '--show-prefix')}".strip("/"))
    return printable(str(folder))
