"""Runs the real command line, and waits for conditions."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-P", "-m", "trtq.cli"]


def wait_until(condition, what="the condition", seconds=90):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what} after {seconds} s")
        time.sleep(0.05)
    return value


def missing(what, install):
    """A test may be skipped for want of a program, except in CI."""
    message = f"{what} is missing; install it with: {install}"
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def descendants(pid):
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return children + [below for child in children for below in descendants(child)]


def runners_of(pid):
    """The runner processes below a worker or a foreground command, the oldest first."""
    found = []
    for child in descendants(pid):
        with suppress(OSError):
            if b"trtq.workers.runner" in Path(f"/proc/{child}/cmdline").read_bytes():
                found.append(child)
    return sorted(found)


class Cli:
    """`trtq` as a user runs it. `env` is laid over the test's environment."""

    def __init__(self, folder, **env):
        self.folder, self.env = folder, env
        self._started = []

    def _settings(self, arguments, env):
        environment = os.environ | {name: str(value) for name, value in (self.env | env).items()}
        return {"args": [*COMMAND, *map(str, arguments)], "env": environment, "cwd": self.folder}

    def __call__(self, *arguments, code=0, **env):
        """Runs to the end, and checks the exit code unless `code` is None."""
        done = subprocess.run(**self._settings(arguments, env), capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        )
        return done

    def json(self, *arguments, code=0, **env):
        return json.loads(self(*arguments, "--json", code=code, **env).stdout)

    def start(self, *arguments, **env):
        """Runs in the background, in its own process group. Its output is in `.log`."""
        log = self.folder / f"process-{os.urandom(4).hex()}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                **self._settings(arguments, env),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.log = log
        self._started.append(process)
        return process

    def close(self):
        for process in self._started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)
            process.wait()
