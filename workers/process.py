"""Starts runners ahead of their tasks, and watches one while it works."""

import json
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from trtq.shared.model.protocol import Clearance, Event, Task, TextEvent, Turn, read_event
from trtq.shared.model.results import Error
from trtq.shared.model.routing import Gpu, Offer, Route, Toolchain
from trtq.shared.text import printable, redact
from trtq.workers.host.gpus import refuse_mps
from trtq.workers.host.memory_guard import RUNNER_MODULE, MemoryGuard
from trtq.workers.host.toolchains import find_toolchains

_TICK = 0.05
_SIGNAL_SPREAD = 1
"""Slurm signals processes one by one. If the worker is next, the job has not failed."""
_MOST_SPARES = 3
_LONGEST_LINE = 4000
_SECRET_PREFIXES = ("TRTQ_", "AWS_", "PG", "POSTGRES_", "CELERY_", "REDIS")
_SECRET_WORDS = ("PASSWORD", "SECRET", "TOKEN", "CREDENTIAL")


class Installation(NamedTuple):
    """What a runner loads: a TensorRT, or ONNX Runtime if there is no toolchain."""

    toolchain: Toolchain | None = None
    path: str | None = None
    """The folder that has the package, if the environment does not."""

    @property
    def package(self) -> str:
        return self.toolchain.flavour if self.toolchain else "onnxruntime"

    @property
    def name(self) -> str:
        return self.toolchain.name if self.toolchain else self.package


ON_CPU = Installation()


def installation_for(route: Route, offer: Offer, home: Path) -> Installation:
    if not route.tensorrt:
        return ON_CPU
    paths = {installed.toolchain: installed.path for installed in find_toolchains(home)}
    return Installation(toolchain := route.toolchains(offer)[0], paths.get(toolchain))


def runner_environment(installation: Installation, gpu: Gpu | None) -> dict[str, str]:
    if gpu:
        refuse_mps()
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_SECRET_PREFIXES)
        and not any(word in name for word in _SECRET_WORDS)
        and redact(value) == value
    }
    if installation.path:
        paths = [installation.path, environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment | {
        "CUDA_VISIBLE_DEVICES": gpu.uuid if gpu else "",
        "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads would spin during a measurement.
        "ORT_DISABLE_TELEMETRY": "1",
        "PYDANTIC_DISABLE_PLUGINS": "1",  # Looking for them reads every installed package.
        "PYTHONFAULTHANDLER": "1",
        "PYTHONUNBUFFERED": "1",
    }


class Runner:
    def __init__(self, installation: Installation, gpu: Gpu | None) -> None:
        self.on_gpu = gpu is not None
        environment = runner_environment(installation, gpu)
        events, writer = os.pipe()
        arguments = [str(os.getpid()), str(writer), installation.package, "gpu" if gpu else "cpu"]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", RUNNER_MODULE, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            pass_fds=[writer],
            env=environment,
            start_new_session=True,
        )
        os.close(writer)
        assert self._process.stdout
        self._events = os.fdopen(events, "rb", buffering=0)
        self._selector = selectors.PollSelector()
        for pipe in (self._process.stdout, self._events):
            self._selector.register(pipe, selectors.EVENT_READ, bytearray())
        self._tail: deque[str] = deque(maxlen=30)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def settled(self) -> bool:
        """Whether a spare has finished its imports, after which it sleeps."""
        return any(key.fileobj is self._events for key, _ in self._selector.select(0))

    def send(self, message: Task | Clearance | Turn) -> None:
        assert self._process.stdin
        data = memoryview(json.dumps(message.to_json()).encode() + b"\n")
        with suppress(BrokenPipeError):
            while data:
                data = data[self._process.stdin.write(data) :]

    def events(self, tick: Callable[[], None]) -> Iterator[Event]:
        """Yields events until the runner dies. `tick` is called often, and may raise."""
        guard = MemoryGuard()
        while self._selector.get_map():
            guard.check()
            tick()
            # In this order: only a poll after the exit shows that nothing is left to read.
            exited = not self.alive
            ready = self._selector.select(_TICK)
            if exited and not ready:
                return
            for key, _ in ready:
                key.data.extend(chunk := os.read(key.fd, 1 << 16))
                *lines, rest = key.data.split(b"\n")
                is_event = key.fileobj is self._events
                if not is_event and rest and (not chunk or len(rest) > _LONGEST_LINE):
                    lines, rest = [*lines, rest], b""
                key.data[:] = rest
                if not chunk:
                    self._selector.unregister(key.fileobj)
                for line in lines:
                    text = line.decode(errors="replace")
                    event = read_event(text) if is_event else TextEvent(event="log", text=text)
                    yield self._logged(event.text) if event.event == "log" else event

    def _logged(self, line: str) -> TextEvent:
        self._tail.append(text := redact(printable(line[:_LONGEST_LINE].rstrip())))
        return TextEvent(event="log", text=text)

    def death(self, phase: str | None, timeout: float | None = None) -> Error:
        """The error of a runner that ended, or was ended at `timeout`, without a report."""
        if timeout is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
        self.stop()
        code, where = self._process.returncode, f" while {phase.lower()}" if phase else ""
        name = next((s.name for s in signal.Signals if s == -code), None)
        if name == "SIGTERM":
            time.sleep(_SIGNAL_SPREAD)
        if timeout is not None:
            kind, hint = "timeout", "a longer --timeout"
            message = f"the job passed its time limit of {timeout:g} s{where}."
        elif name == "SIGKILL":
            kind, hint = (
                "out_of_memory",
                "a smaller model or shapes, or a host or container with more memory",
            )
            message = f"the runner was killed (SIGKILL){where}, most likely for lack of memory."
        else:
            kind = "crashed"
            hint = "trtq logs shows its last words; trtq repro bundles a bug report"
            message = f"the runner crashed ({name or f'exit status {code}'}){where}."
        error = Error(kind=kind, message=message, hint=hint, phase=phase, signal=name)
        return self.with_tail(error)

    def with_tail(self, error: Error) -> Error:
        changes = {"message": printable(error.message), "log_tail": tuple(self._tail)}
        return error.model_copy(update=changes)

    def pause(self) -> None:
        """Stops the runner and whatever it started, and waits until all its threads stand still."""
        with suppress(ProcessLookupError, ChildProcessError):
            os.killpg(self._process.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGCONT)

    def stop(self) -> None:
        """Kills the runner and whatever it started, and waits until it has let go of the GPU."""
        if self._events.closed:
            return
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout, self._events):
            assert pipe
            pipe.close()


class Runners:
    """Keeps a runner waiting with its imports done, and no CUDA context."""

    def __init__(self, gpu: Gpu | None) -> None:
        self._gpu = gpu
        self._spares: dict[Installation, Runner] = {}
        self._lock = threading.Lock()
        # A runner dies with the thread that started it, so one lasting thread starts them all.
        self._starter = ThreadPoolExecutor(1, "trtq-starter")

    def start(self, installation: Installation) -> Runner:
        gpu = self._gpu if installation.toolchain else None
        return self._starter.submit(Runner, installation, gpu).result()

    def prepare(self, installation: Installation) -> None:
        with self._lock:
            if installation not in self._spares:
                self._spares[installation] = self.start(installation)
            if len(self._spares) > _MOST_SPARES:
                self._spares.pop(next(iter(self._spares))).stop()

    def take(self, installation: Installation) -> Runner:
        with self._lock:
            spare = self._spares.pop(installation, None)
        if spare and spare.alive:
            return spare
        if spare:
            spare.stop()
        return self.start(installation)

    def settled(self) -> bool:
        with self._lock:
            return all(spare.settled() for spare in self._spares.values())

    def drop_spares(self) -> None:
        with self._lock:
            while self._spares:
                self._spares.popitem()[1].stop()

    def close(self) -> None:
        self.drop_spares()
        self._starter.shutdown()
