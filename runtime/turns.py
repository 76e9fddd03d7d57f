"""Lets the instances of one engine compute one after another, while their copies overlap."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trtq.runtime.cuda import call, driver


class ComputeTurns:
    """Without turns, instances drift into step, and then all copy while the GPU is idle."""

    def __init__(self) -> None:
        self._queueing = threading.Lock()
        self._done = call(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        weakref.finalize(self, driver.cuEventDestroy, self._done).atexit = False

    @contextmanager
    def take(self, stream: Any) -> Iterator[None]:
        """What is queued inside starts on the GPU once the turn before has ended."""
        with self._queueing:
            call(driver.cuStreamWaitEvent(stream, self._done, 0))
            yield
            call(driver.cuEventRecord(self._done, stream))
