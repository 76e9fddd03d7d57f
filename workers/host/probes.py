"""Asks whether a disk, a GPU or a runtime works."""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from trtq.shared.errors import TrtqError
from trtq.shared.files import is_full, private_folder, trying_to
from trtq.shared.model.routing import Gpu
from trtq.shared.text import one_line, redact
from trtq.workers.process import Installation, runner_environment

_PATIENCE_SECONDS = 120


def disk_problem(folder: Path) -> str | None:
    try:
        with trying_to(f"write to '{folder}'"):
            if is_full(private_folder(folder)):
                return f"the disk of '{folder}' is full."
            # A quota, or a disk that went read-only, shows only in a write.
            with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
                file.write(b"\0")
    except TrtqError as error:
        return error.message
    return None


def gpu_problem(gpu: Gpu, installation: Installation) -> str | None:
    """Why the GPU cannot be used, if it cannot. Hold its lock, since this creates a context."""
    try:
        run_probe(["gpu"], runner_environment(installation, gpu))
    except TrtqError as error:
        hint = f" Try: {error.hint}." if error.hint else ""
        return f"GPU {gpu.index} ({gpu.name}) cannot be used: {error.message.rstrip('.')}.{hint}"
    return None


def try_runtime(installation: Installation, gpu: Gpu | None) -> None:
    """Raises what keeps it from loading. With a GPU it creates a CUDA context too."""
    version = [installation.toolchain.version] if installation.toolchain else []
    environment = runner_environment(installation, gpu)
    try:
        run_probe([installation.package, *version], environment)
    except TrtqError as error:
        message = f"{installation.name} does not load: {error.message}."
        raise TrtqError(message, error.hint) from None


def run_probe(arguments: list[str], environment: dict[str, str]) -> str:
    """Runs runner/probe.py in a new process: this one never loads CUDA, and a library may crash."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "trtq.workers.runner.probe", *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
            start_new_session=True,  # A Ctrl-C that drains the worker is no fault of the GPU.
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise TrtqError(f"no answer in {_PATIENCE_SECONDS} s") from None
    if done.returncode == 0:
        return done.stdout
    said = done.stderr.strip().splitlines() if done.returncode > 0 else []
    reason, hint = redact(said[-1]) if said else "it crashed", ""
    with suppress(ValueError, TypeError):  # Only a failure that the probe foresaw is JSON.
        reason, hint = json.loads(reason)
    raise TrtqError(one_line(reason)[:700].rstrip("."), one_line(hint))
