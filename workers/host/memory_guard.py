"""Kills the largest runner before the kernel would kill the whole container for lack of memory.

The kernel normally kills only the largest process. Kubernetes sets `memory.oom.group`, with which
it kills the worker and every other job too.
"""

import fcntl
import logging
import os
import select
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

from trtq.workers.host import capacity

RUNNER_MODULE = "trtq.workers.runner"
_MOST_USED = 0.9
"""The rest is for the kernel, and for what a runner allocates between two looks."""
_EXIT_MILLISECONDS = 5000

logger = logging.getLogger("trtq.worker")


class MemoryGuard:
    def __init__(self) -> None:
        self._limits: dict[Path, int] = {}
        for group in capacity.cgroups():
            with suppress(OSError, ValueError):  # No limit is written as "max".
                if int((group / "memory.oom.group").read_text()):
                    self._limits[group] = int((group / "memory.max").read_text())

    def check(self) -> None:
        """Call it often. The runner that it kills may be another job's, such as a paused one."""
        for group in self._limits:
            # Another guard may have the turn, and the group or the runner may have gone.
            with suppress(OSError):
                if self._nearly_full(group):
                    self._relieve(group)

    def _relieve(self, group: Path) -> None:
        with ExitStack() as cleanup:
            # Every job has a guard. They take turns, so that one shortage costs one runner.
            cleanup.callback(os.close, lock := os.open(group, os.O_RDONLY))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._nearly_full(group) and (pid := _largest_runner(group)):
                cleanup.callback(os.close, runner := os.pidfd_open(pid))
                os.killpg(pid, signal.SIGKILL)
                logger.warning("Killed the largest runner: the container is out of memory.")
                exited = select.poll()
                exited.register(runner, select.POLLIN)
                exited.poll(_EXIT_MILLISECONDS)

    def _nearly_full(self, group: Path) -> bool:
        return capacity.bytes_held(group) > _MOST_USED * self._limits[group]


def _largest_runner(group: Path) -> int | None:
    import psutil  # Here, since a command imports this module before it starts its first runner.

    sizes: dict[int, int] = {}
    for members in group.rglob("cgroup.procs"):
        for pid in map(int, members.read_text().split()):
            with suppress(psutil.Error):
                if RUNNER_MODULE in (process := psutil.Process(pid)).cmdline():
                    sizes[pid] = process.memory_info().rss
    return max(sizes, key=sizes.__getitem__, default=None)
