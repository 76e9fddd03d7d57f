"""`trtq up` and `trtq down`: a Redis, one worker per GPU and a scheduler, for this user alone."""

import json
import os
import shutil
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from trtq.shared.errors import BadInput, TrtqError
from trtq.shared.files import private_folder, replacing
from trtq.shared.settings import Settings
from trtq.shared.text import lines
from trtq.shared.values import Value
from trtq.storage.store import Store
from trtq.workers.host.offers import local_offers
from trtq.workers.host.processes import start_detached, start_time

_START_SECONDS = 60
_DASHBOARD_PORT = 8000


class Service(Value):
    name: str
    pid: int
    started: str
    """The kernel's start time of the process, which tells it from a later one with its id."""
    log: str
    url: str | None = None
    sign_in_url: str | None = None
    """For the dashboard, as `up` returns it: a link that signs in once."""

    @property
    def running(self) -> bool:
        return start_time(self.pid) == self.started


def find_redis() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


class PrivateFleet:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.home / "up"
        self._register = self._folder / "services.json"
        self._kept: dict[str, dict[str, str]] = {}
        """By service, the variables of a stopped one that its successor inherits."""

    def services(self) -> dict[str, Service]:
        if not self._register.exists():
            return {}
        found = map(Service.model_validate, json.loads(self._register.read_text()))
        return {service.name: service for service in found if service.running}

    def _alone(self) -> AbstractContextManager[object]:
        from filelock import FileLock  # Here, since every client imports this module.

        return FileLock(private_folder(self._folder) / "lock")

    def _start(
        self, name: str, command: Sequence[str], env: Mapping[str, str], url: str | None = None
    ) -> Service:
        """Starts a service unless it runs already."""
        services = self.services()
        if name not in services:
            log = self._folder / f"{name}.log"
            pid = start_detached(
                command, log, {**self._kept.get(name, {}), **env}, cwd=self._folder
            )
            started = start_time(pid) or ""
            services[name] = Service(name=name, pid=pid, started=started, log=str(log), url=url)
            with replacing(self._register) as draft:
                draft.write_text(json.dumps([service.to_json() for service in services.values()]))
        return services[name]

    def up(self, store: Store, service: Sequence[str], dashboard: bool) -> list[Service]:
        """`service` is the command that runs `worker GPU`, `scheduler` or `dashboard PORT`."""
        if self._settings.broker_url and not self._settings.private_broker:
            raise BadInput(
                "a broker is already configured.", "trtq worker, or unset TRTQ_BROKER_URL"
            )
        if (redis := find_redis()) is None:
            raise BadInput(
                "redis-server is not on PATH, nor is valkey-server.",
                "apt-get install redis-server, or conda install -c conda-forge redis-server",
            )
        with self._alone():
            path = self._socket_path()
            command = [redis, "--port", "0", "--unixsocket", str(path), "--unixsocketperm", "600"]
            command += ["--appendonly", "yes", "--save", ""]
            _await(self._start("redis", command, {}), lambda _: _answers(path))
            (self._folder / "broker-url").write_text(f"redis+socket://{quote(str(path))}")
            env = self._settings.environment()
            worker = [*service, "worker"]
            workers = [
                self._start(offer.name, [*worker, offer.gpu.uuid if offer.gpu else "none"], env)
                for offer in local_offers(self._settings.home)
            ]
            if dashboard:
                port = _free_port()
                address = f"http://127.0.0.1:{port}/"
                served = self._start("dashboard", [*service, "dashboard", str(port)], env, address)
                _await(served, _listens)
                (self._folder / "dashboard-url").write_text(served.url or "")
            for each in workers:
                _await(each, lambda started: _has_registered(started, store))
            # Last, since a suite that is due is planned for the workers that are live.
            self._start("scheduler", [*service, "scheduler"], env)
        return list(self.services().values())

    def stop_if_outdated(self, name: str, variables: Sequence[str]) -> list[str]:
        """Stops a service if any of these variables is now set to a value that it was not started with.

        Returns those variables. One that is unset keeps its value, when `up` starts it again.
        """
        import psutil

        with self._alone(), suppress(psutil.NoSuchProcess):
            if running := self.services().get(name):
                had = psutil.Process(running.pid).environ()
                new = [v for v in variables if os.environ.get(v) not in (None, "", had.get(v))]
                self._kept[name] = {v: had[v] for v in variables if v in had and v not in new}
                _stop([running] if new else [], signal.SIGTERM, lambda _: None)
                return new
        return []

    def _socket_path(self) -> Path:
        """A socket's path is limited to about 100 bytes, and Celery does not unquote it."""
        path = self._folder / "redis.sock"
        if len(bytes(path)) < 100 and quote(str(path)) == str(path):
            return path
        link = self._folder / "socket-folder"
        if not (link.is_dir() and link.stat().st_uid == os.getuid()):
            link.unlink(missing_ok=True)
            link.symlink_to(tempfile.mkdtemp(prefix="trtq-", dir="/tmp"))
        return link.resolve() / path.name

    def down(self, now: bool, say: Callable[[str], None]) -> list[Service]:
        with self._alone():
            services = self.services()
            workers = [service for service in services.values() if service.name != "redis"]
            _stop(workers, signal.SIGKILL if now else signal.SIGTERM, say)
            left = [service for service in services.values() if service.running]
            _stop(left, signal.SIGTERM, say)
            for name in ("broker-url", "dashboard-url", self._register.name):
                (self._folder / name).unlink(missing_ok=True)
        return list(services.values())


def _has_registered(worker: Service, store: Store) -> bool:
    return any(w.pid == worker.pid and w.state != "offline" for w in store.fleet.workers())


def _answers(path: Path) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        connection.connect(str(path))
        connection.sendall(b"PING\r\n")
        return connection.recv(7) == b"+PONG\r\n"
    return False


def _free_port() -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", _DASHBOARD_PORT))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _listens(service: Service) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(service.url or "").port)) == 0


def _await(service: Service, ready: Callable[[Service], bool]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not ready(service):
        if not service.running or time.monotonic() > deadline:
            tail = Path(service.log).read_text(errors="replace").splitlines()[-4:]
            raise TrtqError(
                lines(f"{service.name} did not start:", *tail), "fix that and trtq up, or trtq down"
            )
        time.sleep(0.05)


def _stop(services: Sequence[Service], how: signal.Signals, say: Callable[[str], None]) -> None:
    for service in services:
        with suppress(ProcessLookupError):
            os.kill(service.pid, how)
    tell_at: float | None = time.monotonic() + 5
    while any(service.running for service in services):
        if tell_at and time.monotonic() > tell_at:
            say(
                "Waiting for running jobs to finish. trtq down --now stops them, and they run again later."
            )
            tell_at = None
        time.sleep(0.05)
