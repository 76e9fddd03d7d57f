"""Starts a process that outlives this one, and tells it from a later one with its id."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


def start_time(pid: int) -> str | None:
    """In clock ticks since boot, which setting the clock does not move. None unless it runs."""
    import psutil  # Here, since every client imports this module and few call it.

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        since_boot = process.create_time() - psutil.boot_time()
    except psutil.Error:
        return None
    return str(round(since_boot * os.sysconf("SC_CLK_TCK")))


def start_detached(
    command: Sequence[str], log: Path, env: Mapping[str, str], cwd: Path | None = None
) -> int:
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=cwd,
            env={**os.environ, **env},
            start_new_session=True,
        ).pid
