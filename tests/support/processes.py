"""Runs the real command line, and waits for conditions."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import psutil
import pytest

COMMAND = [sys.executable, "-P", "-m", "trtq.cli"]
_PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_mib(command, env=None):
    """A child's peak counts what its parent held when it forked, so a small process starts it."""
    starter = [sys.executable, "-c", _PRINT_PEAK]
    done = subprocess.run([*starter, *command], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[-1]) / 1024


def in_a_child(check, *arguments):
    """A process that has used CUDA stays on the GPU, and would disturb the later tests."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        child.submit(check, *arguments).result()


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
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _below(pid):
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def descendants(pid):
    """The children come first."""
    return [process.pid for process in _below(pid)]


def runners_of(pid):
    """The runner processes below a worker or a foreground command, the oldest first."""
    found = []
    for process in _below(pid):
        with suppress(psutil.Error):
            if "trtq.workers.runner" in process.cmdline():
                found.append(process.pid)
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
