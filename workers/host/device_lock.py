"""Many jobs prepare at once, or one measures: a readers-writer lock among all trtq of a host.

All work shares the lock of the CPU and that of its GPU. A measurement holds one of the two alone,
which is its turn. Turns go by priority, then in order of arrival, and all that are ready go before
any more work. That starves nobody, since a job must work before it can ask for a turn.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from trtq.shared.model.routing import Offer
from trtq.workers.host.gpus import visible_gpus
from trtq.workers.host.lock_file import POSITIONS, LockFile, Mark, Topic

Waiting = Callable[[], None]
"""Is called again and again during a wait. It may raise, to end the wait."""

_PATIENCE_SECONDS = 10
"""How long a job that is ready lets others get ready too."""
_PLACES = POSITIONS // 16
"""In the line, for each priority."""
# Waking up costs a measurement a little, so only whoever is next looks often.
_POLL_IF_NEXT = 0.005
_POLL = 0.05


def gpu_beside(offer: Offer) -> str | None:
    """The GPU whose measurements this worker must not disturb: its own, or the host's only one."""
    gpus = [offer.gpu] if offer.gpu else visible_gpus()
    return gpus[0].uuid if len(gpus) == 1 else None


class DeviceLock:
    """For one thread. It holds nothing while it waits, so two of them cannot deadlock."""

    def __init__(self, folder: Path, gpu: str | None) -> None:
        self.cpu = LockFile(folder, "cpu")
        self._files = [self.cpu, LockFile(folder, gpu)] if gpu else [self.cpu]
        self._device = self._files[-1]
        self.held = False
        self.alone = False

    @property
    def wanted(self) -> bool:
        """Whether another job has its turn, or has asked all work to stop for it."""
        return any(file.find(Topic.QUIET) for file in self._files)

    def share(self, waiting: Waiting, urgent: bool = False) -> None:
        """An `urgent` one waits only for the turn in progress, and must be brief."""
        if self.held and not self.alone:
            return
        self.leave()
        try:
            for file in self._files if urgent else ():
                file.mark(Topic.LINE)
            while (self.wanted and not urgent) or not self._try_lock(None):
                waiting()
                time.sleep(_POLL)
        finally:
            self._unmark(Topic.LINE)

    def set_preparing(self, preparing: bool) -> None:
        """Asks the jobs that are ready to let this one go on, until it has left the lock."""
        if not preparing:
            self._unmark(Topic.PREPARING)
        for file in self._files if preparing else ():
            file.mark(Topic.PREPARING)

    def take_turn(
        self, on_gpu: bool, priority: int, waiting: Waiting, lined_up: Callable[[], None]
    ) -> None:
        """`lined_up` is called once no later job of this priority can overtake this one."""
        self.leave()
        device = self._device if on_gpu else self.cpu
        start = (10 - priority) * _PLACES
        ahead = device.marks(Topic.LINE, start, start + _PLACES)
        place = ahead[-1].position + 1 if ahead else start
        deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            device.mark(Topic.LINE, place)
            lined_up()
            while True:
                if ready := not device.find(Topic.PREPARING) or time.monotonic() > deadline:
                    device.mark(Topic.QUIET)
                is_next = ready and not device.find(Topic.LINE, 0, place)
                cpu_wanted = device is not self.cpu and self.cpu.find(Topic.QUIET)
                if is_next and not cpu_wanted and self._try_lock(device):
                    return
                waiting()
                time.sleep(_POLL_IF_NEXT if is_next else _POLL)
        except BaseException:
            self.leave()
            raise

    def _try_lock(self, alone: LockFile | None) -> bool:
        # A turn on the CPU has stopped every GPU's work too.
        files = [self.cpu] if alone is self.cpu else self._files
        self.held = all(file.try_lock(file is alone) for file in files)
        self.alone = self.held and alone is not None
        for file in () if self.held else files:
            file.unlock()
        return self.held

    def leave(self) -> None:
        self.held = self.alone = False
        for file in self._files:
            file.unlock()
        self._unmark(Topic.LINE, Topic.QUIET, Topic.PREPARING)

    def _unmark(self, *topics: Topic) -> None:
        for file in self._files:
            file.unmark(*topics)

    def count_context(self, exists: bool) -> None:
        """Says whether this job's runner has the GPU open."""
        self._device.unmark(Topic.CONTEXT)
        if exists:
            self._device.mark(Topic.CONTEXT, int.from_bytes(os.urandom(6)))

    def other_contexts(self) -> int:
        """How many other runners of trtq's have the GPU open. It is exact during a turn."""
        return len(self._device.marks(Topic.CONTEXT))

    def mark_switch(self) -> None:
        """Spares the jobs in line the 0.2 s that switching the GPU's state takes."""
        self._device.mark(Topic.SWITCH, int.from_bytes(os.urandom(6)))

    def switches(self) -> set[Mark]:
        """Those by other jobs that have not yet ended. None is added while this lock is held."""
        return set(self._device.marks(Topic.SWITCH))

    def close(self) -> None:
        self.leave()
        for file in self._files:
            file.close()


@contextmanager
def sharing(folder: Path, gpu: str | None, waiting: Waiting) -> Iterator[DeviceLock]:
    """For work beside the jobs, which no measurement may overlap either."""
    with closing(DeviceLock(folder, gpu)) as lock:
        lock.share(waiting)
        yield lock
