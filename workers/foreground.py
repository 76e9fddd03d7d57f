"""Runs a run's jobs in the calling process, for when there is no broker."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from trtq.shared.routing import Offer
from trtq.shared.settings import Settings
from trtq.storage.store import Store
from trtq.workers.station import Station


class Foreground:
    def __init__(self, store: Store, settings: Settings, offers: Sequence[Offer]) -> None:
        self._stations = [Station(store, settings, offer) for offer in offers]

    @contextmanager
    def working_on(self, run_id: str, idle: threading.Event) -> Iterator[Callable[[], None]]:
        """Yields a check that raises what stopped a station. Sets `idle` when one runs dry."""
        stopping = threading.Event()
        failures: list[Exception] = []

        def serve(station: Station) -> None:
            try:
                while not stopping.is_set():
                    if not station.run_next(run_id):
                        idle.set()
                        if not stopping.wait(0.2):
                            station.store.leases.reap()
            except Exception as error:
                failures.append(error)

        def check() -> None:
            if failures:
                raise failures[0]

        threads = []
        for station in self._stations:
            station.stopping = stopping
            station.refresh()
            threads.append(threading.Thread(target=serve, args=[station], daemon=True))
            threads[-1].start()
        try:
            yield check
        finally:
            stopping.set()
            for thread in threads:
                thread.join()

    def close(self) -> None:
        for station in self._stations:
            station.close()


if __name__ == "__main__":
    # A detached run with no broker.
    from trtq.client import Client

    with Client() as client:
        client.wait(sys.argv[1])
