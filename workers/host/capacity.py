"""How many cores and how much memory this process may use, and so how many slots."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trtq.shared.model.routing import Gpu
from trtq.shared.nvml import takes_one_process

_MOST_BY_DEFAULT = 16
_BYTES_A_SLOT = 2 << 30
_CGROUPS = Path("/sys/fs/cgroup")


class Ram(NamedTuple):
    total: int
    free: int


def cgroups() -> Iterator[Path]:
    """This process's control group and those above it. psutil sees none of their limits."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::"):
                own = Path(line.removeprefix("0::/"))
                yield from (_CGROUPS / group for group in (own, *own.parents))


def _numbers(path: Path) -> dict[str, int]:
    rows = map(str.split, path.read_text().splitlines())
    return {name: int(value) for name, value, *_ in rows}


def bytes_held(group: Path) -> int:
    """The memory that the kernel cannot take back from a control group, as it can cached files."""
    used = _numbers(group / "memory.stat")
    return used["anon"] + used.get("shmem", 0)


def cores() -> int:
    count = len(os.sched_getaffinity(0))
    for group in cgroups():
        with suppress(OSError, ValueError):  # No limit is written as "max".
            quota, period = map(int, (group / "cpu.max").read_text().split())
            count = min(count, quota // period)
    return max(count, 1)


def ram() -> Ram:
    kib = _numbers(Path("/proc/meminfo"))
    total, free = kib["MemTotal:"] << 10, kib["MemAvailable:"] << 10
    for group in cgroups():
        with suppress(OSError, ValueError, KeyError):
            limit = int((group / "memory.max").read_text())
            total = min(total, limit)
            free = min(free, limit - bytes_held(group))
    return Ram(total, free)


def default_slots(gpu: Gpu | None, workers: int) -> int:
    """A slot for each core that falls to one of the host's `workers`, as far as memory allows."""
    bounds = [_MOST_BY_DEFAULT, cores() // workers, ram().total // workers // _BYTES_A_SLOT]
    if gpu and gpu.memory_bytes:
        bounds.append(gpu.memory_bytes // _BYTES_A_SLOT)
    if gpu and takes_one_process(gpu):
        bounds.append(1)
    return max(min(bounds), 1)
