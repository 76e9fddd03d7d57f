"""The scratch folders in which runners find their files and leave their results."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from trtq.shared.files import private_folder
from trtq.shared.model.specs import Files
from trtq.storage.artifacts import Artifacts

_LOCK = ".lock"
_UNLOCKED_SECONDS = 60
"""How long a new folder is given to get its lock."""


@contextmanager
def scratch(home: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(dir=private_folder(home / "scratch")))
    try:
        with FileLock(folder / _LOCK):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(home: Path) -> None:
    """Removes the folders of killed workers, which are those that nobody holds locked."""
    for folder in (home / "scratch").glob("*"):
        with suppress(OSError, Timeout):
            if time.time() - folder.stat().st_mtime > _UNLOCKED_SECONDS:
                with FileLock(folder / _LOCK, blocking=False):
                    shutil.rmtree(folder)


def lay_out(artifacts: Artifacts, files: Files, folder: Path) -> None:
    for name, digest in files.items():
        if not (folder / name).exists():
            artifacts.place(digest, folder / name, f"file '{name}'")
