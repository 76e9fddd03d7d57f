"""What the processes of a worker's pool know in common. Any of them may be killed at any time."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from trtq.shared.values import Json


class SharedState:
    """Make it before the fork. Its lock, unlike multiprocessing's, is freed when a holder dies."""

    def __init__(self) -> None:
        # In memory, since a full disk is one of the things to tell.
        self._file = os.fdopen(os.memfd_create("trtq"), "rb")

    @contextmanager
    def edit(self) -> Iterator[Json]:
        """Lets one thread of one process at a time into the block."""
        # Opened anew, since a lock belongs to an open file.
        descriptor = os.open(f"/proc/self/fd/{self._file.fileno()}", os.O_RDWR)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            before = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
            yield (state := json.loads(before or b"{}"))
            # Padded, so that one write replaces it all.
            os.pwrite(descriptor, json.dumps(state).encode().ljust(len(before)), 0)
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
