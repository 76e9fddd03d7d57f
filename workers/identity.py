"""What all the processes of one worker share, and when the worker leaves."""

import math
import mmap
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trtq.shared.errors import BadInput
from trtq.shared.model.routing import Offer
from trtq.shared.settings import Settings
from trtq.workers.shared_state import SharedState

_TOLD_TO_STOP, _HAND_BACK, _WORKED = range(3)


def _seconds(name: str, given: float | None, default: float) -> float:
    if given is not None and not (isinstance(given, int | float) and given >= 0):
        raise BadInput(f"{name} cannot be {given!r}.", "seconds, from 0 up")
    return default if given is None else given


class Deadline(threading.Event):
    """An event that is set from a moment on, which another process or a signal handler may name."""

    def __init__(self, moment: Callable[[], float]) -> None:
        super().__init__()
        self._moment = moment

    def is_set(self) -> bool:
        return super().is_set() or time.monotonic() >= self._moment()

    def wait(self, timeout: float | None = None) -> bool:
        end = math.inf if timeout is None else time.monotonic() + timeout
        while not self.is_set() and (left := end - time.monotonic()) > 0:
            super().wait(min(left, 0.1))
        return self.is_set()


@dataclass
class Identity:
    """Made in the main process, before Celery forks its pool."""

    settings: Settings
    offer: Offer
    events: bool = False
    exit_when_idle: float | None = None
    drain_time: float | None = None
    state_file: Path | None = None

    def __post_init__(self) -> None:
        self.idle_seconds = _seconds("exit_when_idle", self.exit_when_idle, math.inf)
        # Slurm's SIGKILL follows its SIGTERM within seconds.
        usual = 0 if os.environ.get("SLURM_JOB_ID") else math.inf
        self.drain_seconds = _seconds("drain_time", self.drain_time, usual)
        self.pid = os.getpid()
        self.node = f"{self.offer.name}@{self.offer.host}"
        """Celery's name for the worker."""
        self.interval = self.settings.lease / 5
        """Between two rounds of housekeeping."""
        # Shared across the fork, and with no lock, since signal handlers write to it.
        self._moments = memoryview(mmap.mmap(-1, 3 * 8)).cast("d")
        self._moments[_TOLD_TO_STOP] = self._moments[_HAND_BACK] = math.inf
        self.note_work()
        self.out_of_time = Deadline(lambda: self._moments[_HAND_BACK])
        """Once it is set, the jobs in hand go back to the queue."""
        self.health = SharedState()
        self.messages = SharedState()
        """What the worker has last sent to itself, and last said of its health."""
        self.housekeeper = SharedState()
        """The one process that has it open does the housekeeping."""

    @property
    def draining(self) -> bool:
        return self._moments[_TOLD_TO_STOP] < math.inf

    def drain(self, at_once: bool = False) -> None:
        self._moments[_TOLD_TO_STOP] = now = time.monotonic()
        end = now if at_once else now + self.drain_seconds
        self._moments[_HAND_BACK] = min(end, self._moments[_HAND_BACK])

    def note_work(self) -> None:
        self._moments[_WORKED] = time.monotonic()

    @property
    def idle_for_too_long(self) -> bool:
        return time.monotonic() - self._moments[_WORKED] >= self.idle_seconds

    def show_state(self, state: str) -> None:
        """Writes the state file. Probes read its one word and its age."""
        if self.state_file:
            draft = self.state_file.with_name(f".{self.state_file.name}.{os.getpid()}")
            draft.write_text(f"{state}\n")
            draft.replace(self.state_file)
