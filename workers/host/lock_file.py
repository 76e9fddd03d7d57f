"""A file through which all trtq processes of a host, of any user, see each other.

Nothing is ever written to it. A process says something by holding a read lock on a range of its
bytes, which is called a mark here. The kernel drops the marks of a process that dies, and they need
neither disk space nor process ids. They belong to the open file, so threads see each other's too.

It is shared between users, which is why it is not filelock's. That opens its file for writing, and
Linux refuses this on another user's file in /tmp (fs.protected_regular).
"""

import fcntl
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from trtq.shared.errors import JobFailure
from trtq.shared.values import fingerprint

POSITIONS = 1 << 56
"""How many bytes each topic has."""
_FLOCK = struct.Struct("hhqqi4x")


class Topic(IntEnum):
    LINE = 0
    """A job waits for its turn on the device, or has it. The lowest position is next."""
    QUIET = 1
    """All other work must stop."""
    PREPARING = 2
    """A job is at work that is worth waiting for."""
    CONTEXT = 3
    """A runner has a CUDA context."""
    MEMORY = 4
    """A reservation. The lowest position is the oldest."""
    WORKER = 5
    """The worker at this position has a job in hand."""
    LINED_UP = 6
    """The job at this position has taken its place in the line."""
    SWITCH = 7
    """A job has switched the GPU's state in its turn."""
    NO_ROOM = 8
    """The job at this position waits for memory."""


class Mark(NamedTuple):
    position: int
    size: int


def position_of(*name: object) -> int:
    return int(fingerprint(*name), 16) % POSITIONS


class LockFile:
    """Opens at its first use. It sees the marks of every other LockFile, and not its own."""

    def __init__(self, folder: Path, device: str) -> None:
        self._path = folder / f"trtq-{device}.lock"

    @cached_property
    def _descriptor(self) -> int:
        """Read-only and readable by all, since the next holder may be another user."""
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            try:
                descriptor = os.open(self._path, flags | os.O_CREAT | os.O_EXCL)
            except FileExistsError:
                return os.open(self._path, flags)
        except OSError as error:
            raise JobFailure(
                "gpu_lock",
                f"cannot open the lock '{self._path}': {error.strerror}.",
                "set TRTQ_LOCK_DIR to a folder that every trtq user of this host can write",
            ) from None
        os.fchmod(descriptor, 0o444)
        return descriptor

    def _ask(self, command: int, kind: int, start: int, size: int) -> Mark | None:
        answer = fcntl.fcntl(self._descriptor, command, _FLOCK.pack(kind, 0, start, size, 0))
        kind, _, start, size, _ = _FLOCK.unpack(answer)
        return None if kind == fcntl.F_UNLCK else Mark(start, size)

    def mark(self, topic: Topic, position: int = 0, size: int = 1) -> None:
        self._ask(fcntl.F_OFD_SETLK, fcntl.F_RDLCK, topic * POSITIONS + position, size)

    def unmark(self, *topics: Topic) -> None:
        for topic in topics if self._is_open else ():
            self._ask(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, topic * POSITIONS, POSITIONS)

    def find(self, topic: Topic, start: int = 0, end: int = POSITIONS) -> Mark | None:
        """Any one mark from `start` to before `end`."""
        if start >= end:
            return None
        base = topic * POSITIONS
        found = self._ask(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, base + start, end - start)
        if found is None:
            return None
        # Another program's lock may reach beyond the range. A size of 0 means that it never ends.
        first = max(found.position - base, start)
        last = min(found.position + found.size - base, end) if found.size else end
        return Mark(first, last - first)

    def has(self, topic: Topic, position: int) -> bool:
        return self.find(topic, position, position + 1) is not None

    def marks(self, topic: Topic, start: int = 0, end: int = POSITIONS) -> list[Mark]:
        """All of them, in order. The kernel names only one at a time."""
        if (found := self.find(topic, start, end)) is None:
            return []
        after = self.marks(topic, found.position + found.size, end)
        return [*self.marks(topic, start, found.position), found, *after]

    def try_lock(self, alone: bool) -> bool:
        """Locks the whole file, which is independent of the marks."""
        mode = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
        with suppress(BlockingIOError):
            fcntl.flock(self._descriptor, mode | fcntl.LOCK_NB)
            return True
        return False

    def unlock(self) -> None:
        if self._is_open:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    @property
    def _is_open(self) -> bool:
        return "_descriptor" in vars(self)

    def close(self) -> None:
        # Closing alone would leave the locks to any child that was forked meanwhile.
        self.unlock()
        self.unmark(*Topic)
        if self._is_open:
            os.close(vars(self).pop("_descriptor"))


def lock_problem(folder: Path, device: str) -> str | None:
    """Why a device's file cannot be opened, if it cannot."""
    try:
        with closing(LockFile(folder, device)) as file:
            file.find(Topic.QUIET)
    except JobFailure as error:
        return error.message
    return None


@contextmanager
def exclusive(folder: Path, name: str, waiting: Callable[[], None]) -> Iterator[None]:
    """Lets one holder at a time into the block. `waiting` is called while another is in it."""
    with closing(LockFile(folder, name)) as file:
        while not file.try_lock(alone=True):
            waiting()
            time.sleep(0.03)
        yield
