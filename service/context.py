"""What every function of the service works with: settings, the store, the broker and the fleet."""

import getpass
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from trtq.service.observer import Observer
from trtq.service.planning.placement import FleetView
from trtq.service.planning.requests import Planner
from trtq.shared.errors import BadInput, TrtqError
from trtq.shared.files import confined_to
from trtq.shared.model.access import Caller, Role
from trtq.shared.model.routing import Offer
from trtq.shared.options import BUILD_GROUPS, Options, declared
from trtq.shared.settings import FILE_NAME, Settings
from trtq.shared.text import printable
from trtq.storage.broker import Broker
from trtq.storage.queue import NewRun
from trtq.storage.store import Store

if TYPE_CHECKING:
    from trtq.service.received import Received


class LocalWorkers(Protocol):
    """This machine, which runs the jobs when there is no broker."""

    def offers(self) -> Sequence[Offer]: ...

    def working_on(
        self, run_id: str, idle: threading.Event
    ) -> AbstractContextManager[Callable[[], None]]:
        """Works on a run, and sets `idle` when it finds no job. Yields a check that raises faults."""

    def detach(self, run_id: str) -> None:
        """Leaves a run to a new background process."""

    def keep_going(self, run_id: str) -> None:
        """As `detach`, unless the run has a background process."""

    def close(self) -> None: ...


class Context:
    """Opens each connection when it is first needed."""

    def __init__(
        self,
        settings: Settings,
        observer: Observer | None = None,
        local_workers: Callable[["Context"], LocalWorkers] | None = None,
    ) -> None:
        """`local_workers` is needed only where there may be no broker."""
        self.settings = settings
        self.observer = observer or Observer()
        self._local_workers = local_workers
        self.serving = False
        """This is a request to a server, which leaves all waiting to its client."""
        self.received: Received | None = None
        """The files that came with that request."""
        self.run_id: str | None = None
        """The id for the run that it starts, by which a repeat of the request is known."""

    @cached_property
    def store(self) -> Store:
        if self.settings.server_url:
            raise BadInput(
                "this needs the store itself, and does not work through a server.",
                "trtq logout or unset TRTQ_SERVER_URL, or run it on the server or a worker",
            )
        return Store(self.settings)

    @cached_property
    def local(self) -> LocalWorkers:
        assert self._local_workers, "a context with no broker needs local workers"
        return self._local_workers(self)

    @property
    def foreground(self) -> bool:
        """There is no broker, so this machine runs the jobs."""
        return not self.settings.broker_url

    def broker(self) -> Broker | None:
        return None if self.foreground else Broker(self.settings)

    def planner(self) -> Planner:
        return Planner(self.store, self.settings, self.observer.message)

    def fleet(self) -> FleetView:
        if self.foreground:
            live = registered = self.local.offers()
        else:
            registered = workers = self.store.fleet.workers()
            live = [worker for worker in workers if worker.live]
        only_here = self.foreground or (self.settings.private_broker and bool(live))
        return FleetView(live, registered, self.foreground, only_here, served=self.serving)

    def options(self, *layers: Mapping[str, Any], for_engine: bool = False) -> Options:
        """Lays options over the defaults of trtq.toml. Those about building skip a built engine."""
        if defaults := self.settings.options:
            Options.of(defaults, origin=FILE_NAME)
        if for_engine:
            building = dict(declared(*BUILD_GROUPS))
            defaults = {name: value for name, value in defaults.items() if name not in building}
        return Options.of(
            defaults, *({k: v for k, v in layer.items() if v is not None} for layer in layers)
        )

    @cached_property
    def caller(self) -> Caller:
        """Whoever can open the store can change all of it, so this machine's user is an admin."""
        try:
            name = getpass.getuser()
        except (KeyError, OSError):
            name = str(os.getuid())
        return Caller.model_construct(name=printable(name), role=Role.ADMIN)

    def for_caller(self, caller: Caller, observer: Observer | None = None) -> "Context":
        """A context for one request to a server. It shares this one's store, so do not close it."""
        # A server may outlive a `trtq up` or a `trtq down`.
        made = Context(self.settings.with_private_broker(), observer, lambda _: self.local)
        made.store, made.caller, made.serving = self.store, caller, True
        return made

    @contextmanager
    def receiving(self, files: Mapping[str, str]) -> Iterator["Received"]:
        """In this block the only files are these, which a client has sent: their hashes by path."""
        from trtq.service.received import Received

        artifacts = self.store.artifacts
        self.received = received = Received(artifacts, self.caller, files)
        try:
            with confined_to(artifacts.scratch, artifacts.local_root):
                yield received
        except TrtqError as error:
            error.message, error.hint = self.as_given([error.message, error.hint])
            raise
        finally:
            self.received = None
            received.close()

    def as_given(self, value: Any) -> Any:
        """Text or JSON that is to be stored, with any paths in it as the user wrote them."""
        return self.received.as_given(value) if self.received else value

    def new_run(
        self,
        kind: str,
        name: str,
        options: Options,
        request: Mapping[str, Any],
        notes: Sequence[str] = (),
    ) -> NewRun:
        """`name` is for a run that has no --label."""
        name, request, notes = self.as_given([options.label or name, dict(request), notes])
        run = NewRun(
            kind, name, self.caller.name, dict(request), notes, options.commit, options.tag
        )
        return replace(run, id=self.run_id) if self.run_id else run

    def close(self) -> None:
        """A context may be used again afterwards."""
        if "local" in vars(self):
            vars(self).pop("local").close()
        if "store" in vars(self):
            vars(self).pop("store").database.close()
