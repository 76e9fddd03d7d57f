"""Shares of the host's memory and of a GPU's, which the jobs of a host get in order of arrival."""

from pathlib import Path
from typing import NamedTuple

from trtq.shared.model.routing import Gpu
from trtq.shared.nvml import free_memory
from trtq.workers.host.capacity import ram
from trtq.workers.host.lock_file import LockFile, Topic

ALL = 1 << 60
"""More bytes than there are, so the job has the device to itself."""
_WHOLE = 1000
_USABLE = 800
"""In thousandths. The rest is for the system, and for estimates that fall short."""
_STRIDE = 1024


class Need(NamedTuple):
    """In bytes."""

    host: int
    gpu: int


def _thousandths(need: int, total: int) -> int:
    if need == ALL:
        return _WHOLE
    # Some GPUs have no memory of their own, and report none.
    return min(need * _WHOLE // total + 1, _WHOLE) if total else 1


def is_nearly_full(gpu: Gpu | None) -> bool:
    """Whether more of its memory is in use, by any program, than jobs may reserve."""
    if gpu is None or (free := free_memory(gpu)) is None:
        return False
    return _thousandths(gpu.memory_bytes - free, gpu.memory_bytes) > _USABLE


class Reservation:
    def __init__(self, folder: Path, gpu: Gpu | None) -> None:
        self._gpu = gpu
        self._files = [LockFile(folder, "cpu"), *([LockFile(folder, gpu.uuid)] if gpu else [])]
        self._need = Need(0, 0)
        self._shares: dict[LockFile, int] = {}
        self._place = 0

    def ask(self, need: Need) -> None:
        """Goes to the end of the line, in place of any earlier request."""
        totals = ram().total, self._gpu.memory_bytes if self._gpu else 0
        self._need = need
        self._shares = dict(zip(self._files, map(_thousandths, need, totals), strict=False))
        # Of two that ask at once, at least one sees the other at or after its place, and asks again.
        while True:
            for file in self._files:
                file.unmark(Topic.MEMORY)
            taken = [at + size for file in self._files for at, size in file.marks(Topic.MEMORY)]
            self._place = max(taken, default=0) // _STRIDE * _STRIDE + _STRIDE
            for file, share in self._shares.items():
                file.mark(Topic.MEMORY, self._place, share)
            if not any(file.find(Topic.MEMORY, self._place) for file in self._files):
                return

    @property
    def granted(self) -> bool:
        """The first in line always is: whether that job fits is for its own attempt to show."""
        ahead = {
            file: sum(mark.size for mark in file.marks(Topic.MEMORY, 0, self._place))
            for file in self._files
        }
        if any(ahead[file] and ahead[file] + own > _USABLE for file, own in self._shares.items()):
            return False
        # Other programs take memory too, and a job may take more than it has reserved.
        on_host, *on_gpu = ahead.values()
        if on_host and self._need.host > ram().free:
            return False
        free = free_memory(self._gpu) if self._gpu and any(on_gpu) else None
        return free is None or self._need.gpu <= free

    @property
    def others_on_host(self) -> bool:
        return self._is_shared(self._files[0])

    @property
    def others_on_device(self) -> bool:
        return self._is_shared(self._files[-1])

    def _is_shared(self, file: LockFile) -> bool:
        """Whoever is in line behind a job that takes it all is only waiting."""
        return self._shares.get(file, 0) < _USABLE and file.find(Topic.MEMORY) is not None

    def close(self) -> None:
        for file in self._files:
            file.close()
