"""Runs a run's jobs and takes its steps on this machine, for when there is no broker."""

import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from trtq.service.context import Context
from trtq.service.waiting import WaitTimeout, follow
from trtq.shared.files import private_folder
from trtq.shared.model.routing import Offer
from trtq.shared.settings import Settings
from trtq.workers.admission import Admission, Admitted, Refusal
from trtq.workers.executor import Executor
from trtq.workers.host.offers import local_offers, with_toolchains
from trtq.workers.host.processes import start_detached
from trtq.workers.scratch import remove_abandoned

_RETRY_SECONDS = 0.5
"""Room for a job may also come from another process, which does not tell."""


class _Slots:
    """One GPU's. Each is a thread with an executor, which is made when it is first needed."""

    def __init__(self, context: Context, offer: Offer) -> None:
        self._context, self.offer = context, offer
        self._executors: list[Executor] = []

    def _free_executor(self, busy: Collection[Executor], stopping: threading.Event) -> Executor:
        """The one that was used last, whose spare runner and reference suit the next job."""
        if (executor := next((e for e in self._executors if e not in busy), None)) is None:
            self._executors.append(executor := Executor(self._context, self.offer))
        executor.stopping = stopping
        return executor

    def serve(self, run_id: str, stopping: threading.Event, news: threading.Event) -> None:
        store, settings = self._context.store, self._context.settings
        admission = Admission(store, settings, self.offer, os.urandom(8).hex())
        remove_abandoned(settings.home)
        offer = with_toolchains(self.offer, settings.home)
        running: dict[Future[None], Executor] = {}

        def next_job() -> Admitted | None:
            while len(running) < offer.slots and (job := store.leases.peek(offer, run_id)):
                if (found := admission.admit(job, offer, run_id)) is not Refusal.NOT_NEXT:
                    return found if isinstance(found, Admitted) else None
            return None

        with ThreadPoolExecutor(offer.slots, "trtq-slot") as threads:
            try:
                while not stopping.is_set():
                    if admitted := next_job():
                        executor = self._free_executor(running.values(), stopping)
                        job = threads.submit(executor.run, admitted, lambda _: news.set())
                        running[job] = executor
                    elif running:
                        done = wait(running, _RETRY_SECONDS, FIRST_COMPLETED).done
                        for future in done:
                            future.result()
                            self._executors.remove(executor := running.pop(future))
                            self._executors.insert(0, executor)
                        if not done:
                            store.leases.reap()
                    else:
                        self._free_executor((), stopping).advance_due(run_id)
                        news.set()
                        if not (store.leases.peek(offer, run_id) or stopping.wait(0.2)):
                            store.leases.reap()
            except BaseException:
                stopping.set()
                raise

    def close(self) -> None:
        for executor in self._executors:
            executor.close()


class Foreground:
    def __init__(self, context: Context) -> None:
        self._context, self._home = context, context.settings.home

    def offers(self) -> Sequence[Offer]:
        return local_offers(self._home, self._context.settings.slots)

    @cached_property
    def _workers(self) -> list[_Slots]:
        return [_Slots(self._context, offer) for offer in self.offers()]

    def keep_going(self, run_id: str) -> None:
        with suppress(Timeout), FileLock(_lock_file(self._home, run_id), blocking=False):
            self.detach(run_id)

    def detach(self, run_id: str) -> None:
        command = [sys.executable, "-P", "-m", __name__, run_id]
        log = private_folder(self._home) / "detached.log"
        start_detached(command, log, self._context.settings.environment())

    @contextmanager
    def working_on(self, run_id: str, idle: threading.Event) -> Iterator[Callable[[], None]]:
        stopping = threading.Event()

        def check() -> None:
            for future in served:
                if future.done():
                    future.result()

        with ThreadPoolExecutor(len(self._workers), "trtq-gpu") as threads:
            try:
                served = [threads.submit(w.serve, run_id, stopping, idle) for w in self._workers]
                yield check
            finally:
                stopping.set()

    def close(self) -> None:
        for worker in vars(self).get("_workers", ()):
            worker.close()


def _lock_file(home: Path, run_id: str) -> Path:
    """The file that a run's background process holds locked."""
    return private_folder(home / "detached") / run_id


def _work_in_background(run_id: str) -> None:
    """Works on a run, once any other background process for it has left."""
    context = Context(Settings.load(), local_workers=Foreground)
    path = _lock_file(context.settings.home, run_id)
    with closing(context), FileLock(path):
        with suppress(WaitTimeout):
            follow(context, run_id)
        path.unlink(missing_ok=True)


if __name__ == "__main__":
    _work_in_background(sys.argv[1])
