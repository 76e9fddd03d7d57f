"""What acts on this machine: its services, its toolchains and its login."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from trtq.client.base import local_workers
from trtq.client.methods.suites import SuiteMethods
from trtq.client.routes import local, route
from trtq.service.tokens import new_link
from trtq.shared.errors import BadInput
from trtq.shared.files import PathLike
from trtq.shared.model.access import Role
from trtq.shared.model.results import Worker
from trtq.shared.model.self_test import SelfTest
from trtq.shared.settings import LOGIN_FILE, Settings, save_login, settings_folder
from trtq.shared.text import counted
from trtq.workers.host import toolchains
from trtq.workers.host.doctor import Finding, examine, examine_server, versions
from trtq.workers.host.private_fleet import PrivateFleet, Service
from trtq.workers.host.toolchains import InstalledToolchain

_TOKEN = "TRTQ_DASHBOARD_TOKEN"
_WEB_EXTRA = ("cheroot", "flask", "prometheus_client", "werkzeug")


class HostMethods(SuiteMethods):
    @local("up")
    def up(self, *, dashboard: bool = True, slots: int | None = None) -> list[Service]:
        """Starts a private Redis, one worker per GPU, a scheduler and the dashboard.

        Later runs use them. `slots` is how many jobs each worker prepares at once. The scheduler
        takes its webhook from TRTQ_WEBHOOK_URL and TRTQ_WEBHOOK_ON.
        """
        from trtq.service.suites.notifications import ON_VARIABLE, URL_VARIABLE, Webhook

        Webhook.from_environment()  # The scheduler could refuse it only in its log.
        fleet, tell = PrivateFleet(self.settings.with_slots(slots)), self.observer.message
        if dashboard and not all(map(find_spec, _WEB_EXTRA)):
            tell("The dashboard is left out: it needs trtq's web extra.")
            dashboard = False
        read_at_start = {"scheduler": [URL_VARIABLE, ON_VARIABLE, "TRTQ_DASHBOARD_URL"]}
        read_at_start["dashboard"] = [_TOKEN]
        for name, variables in read_at_start.items():
            if changed := fleet.stop_if_outdated(name, variables):
                tell(f"Restarting the {name} with the new {' and '.join(changed)}.")
        command = [sys.executable, "-P", "-m", "trtq.client.up_service"]
        try:
            started = fleet.up(self.context.store, command, dashboard)
        finally:
            self.settings = Settings.load(**self._flags)
        for worker in self.workers() if slots else ():
            if worker.live and worker.slots != slots:
                tell(
                    f"{worker.name} was running already, and keeps its "
                    f"{counted(worker.slots, 'slot')}. To change that, trtq down first."
                )
        return [
            each.model_copy(update={"sign_in_url": each.url and self.sign_in_url(each.url)})
            for each in started
        ]

    @local("down")
    def down(self, *, now: bool = False) -> list[Service]:
        """Stops what `up` started. Running jobs finish first, unless `now` is set."""
        stopped = PrivateFleet(self.settings).down(now, self.observer.message)
        self.settings = Settings.load(**self._flags)
        return stopped

    @local("worker")
    def work(
        self,
        *,
        name: str | None = None,
        gpu: str | None = None,
        labels: Mapping[str, str] | None = None,
        allow_code: bool = False,
        events: bool = False,
        slots: int | None = None,
        exit_when_idle: float | None = None,
        drain_time: float | None = None,
        state_file: PathLike | None = None,
    ) -> None:
        """Makes this process a worker, until SIGTERM or Ctrl-C.

        `gpu` is an index, UUID or "none". With `events`, Flower can watch its jobs. `slots` is how
        many jobs it prepares at once. It returns after `exit_when_idle` seconds with no job. Jobs
        that still run `drain_time` seconds after the signal are handed back. `state_file` is for
        probes.
        """
        from trtq.workers.host.offers import worker_offer
        from trtq.workers.identity import Identity
        from trtq.workers.worker import serve

        slots = self.settings.with_slots(slots).slots
        offer = worker_offer(self.settings.home, name, gpu, labels or {}, allow_code, slots)
        self.close()  # The worker forks, and opens connections of its own.
        path = Path(state_file) if state_file else None
        serve(Identity(self.settings, offer, events, exit_when_idle, drain_time, path))

    @route("GET /workers", Role.READ)
    def workers(self, *, offline: bool = False) -> list[Worker]:
        """The registered workers. Those that have left are listed only on request."""
        return [w for w in self.context.store.fleet.workers() if offline or w.state != "offline"]

    @local("serve")
    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        token: str | None = None,
        open: bool = False,
        ready: Callable[[str], object] | None = None,
    ) -> None:
        """Serves the API and the dashboard until interrupted. `ready` gets its URL once it listens.

        Unless it is `open` for reading, it wants a token: one from `add_token`, or `token`, which
        may only read and defaults to TRTQ_DASHBOARD_TOKEN.
        """
        if not all(map(find_spec, _WEB_EXTRA)):
            raise BadInput(
                "the dashboard needs trtq's web extra, which is not installed.",
                "in trtq's checkout, pip install '.[web]'; trtq report works without it",
            )
        from trtq.web import server

        announce = ready or (lambda url: self.observer.message(f"The dashboard is at {url}"))
        server.serve(self, host, port, token or os.environ.get(_TOKEN) or None, open, announce)

    @local("serve")
    def sign_in_url(self, url: str) -> str:
        """A link that signs in once, for reading, to the dashboard that this machine serves at `url`."""
        return new_link(self.context, url)

    def doctor(self) -> list[Finding]:
        """Checks the store, the broker, the GPUs and the toolchains, or the server and the token."""
        if self.settings.server_url:
            return list(examine_server(lambda: self._remote.greet(), self.workers, self.schedules))
        return list(examine(self.settings, lambda: self.context.store))

    @local("doctor --self-test")
    def self_test(self) -> SelfTest:
        """Runs real jobs on each toolchain and GPU of this host, in a temporary store."""
        from trtq.service.selftest.running import self_test

        return self_test(self.settings, self.observer, local_workers, versions())

    def login(self, token: str | None = None) -> str:
        """Tries this client's server, and keeps it and the token in the user's private settings."""
        if not self.settings.server_url:
            raise BadInput("there is no server to log in to.", "Client(server_url=…).login(TOKEN)")
        self.settings = replace(self.settings, token=token or self.settings.token)
        self.close()
        greeting = self._remote.greet()
        save_login(self._flags["home"], self.settings)
        return greeting

    def logout(self) -> None:
        """Forgets what `login` kept. The token stays valid, and this client keeps it."""
        (settings_folder(self._flags["home"]) / LOGIN_FILE).unlink(missing_ok=True)

    @local("toolchain list")
    def toolchains(self) -> list[InstalledToolchain]:
        """The TensorRT versions on this host. The first is the default."""
        return toolchains.find_toolchains(self.settings.home)

    @local("toolchain add")
    def add_toolchain(
        self, requirement: str | None = None, *, path: PathLike | None = None
    ) -> InstalledToolchain:
        """Installs a pip requirement in a folder of its own, or takes a folder that holds one."""
        return toolchains.add_toolchain(self.settings.home, requirement, path)

    @local("toolchain remove")
    def remove_toolchain(self, name: str) -> str:
        """Removes an added toolchain, and returns its full name."""
        return toolchains.remove_toolchain(self.settings.home, name)
