"""What every method of `Client` works with: settings, a context, and the way to any server."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Self

from trtq.service.context import Context, LocalWorkers
from trtq.service.observer import Observer
from trtq.shared.files import PathLike
from trtq.shared.settings import Settings

if TYPE_CHECKING:
    from trtq.client.remote.calls import Remote


def local_workers(context: Context) -> LocalWorkers:
    from trtq.workers.foreground import Foreground

    return Foreground(context)


class ClientBase:
    def __init__(
        self,
        *,
        home: PathLike | None = None,
        broker_url: str | None = None,
        database_url: str | None = None,
        artifacts_url: str | None = None,
        server_url: str | None = None,
        token: str | None = None,
        observer: Observer | None = None,
    ) -> None:
        """Settings that are not given come from the environment, then from trtq.toml.

        With a `server_url` and its `token`, the client works through `trtq serve`.
        """
        self._flags = {
            "home": home,
            "broker_url": broker_url,
            "database_url": database_url,
            "artifacts_url": artifacts_url,
            "server_url": server_url,
            "token": token,
        }
        self.context = Context(Settings.load(**self._flags), observer, local_workers)
        """For trtq's own code. It is no part of the public API."""

    @property
    def settings(self) -> Settings:
        """Where this client keeps things, and whom it talks to."""
        return self.context.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self.context.settings = settings

    @property
    def observer(self) -> Observer:
        """Who is told what happens while this client waits."""
        return self.context.observer

    @observer.setter
    def observer(self, observer: Observer) -> None:
        self.context.observer = observer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the spare runners and closes the connections."""
        if "_remote" in vars(self):
            vars(self).pop("_remote").connection.close()
        self.context.close()

    @cached_property
    def _remote(self) -> Remote:
        """Connects when first used. A local command never pays for importing an HTTP client."""
        from trtq.client.remote.calls import Remote

        return Remote(self.context)
