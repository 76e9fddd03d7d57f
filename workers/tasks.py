"""The Celery app: one task for each kind of job, whose argument is the job's id."""

import ctypes
import gc
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import get_args

from celery import signals

from trtq.shared.model.specs import Kind
from trtq.storage.broker import SHARED_QUEUE, Broker, queue_of, task_name
from trtq.workers.housekeeping import Housekeeping
from trtq.workers.identity import Identity
from trtq.workers.slot import Slot


def consume(worker: Identity) -> None:
    """Runs Celery's worker until it is stopped. Its main process only passes messages on.

    Each process of its pool is one slot, with connections and threads that it opens after the fork.
    """
    # Once, and not in each slot at its first step.
    import trtq.service.decisions.driver  # noqa: F401

    gc.freeze()  # Collecting would give each slot its own copy of what was imported.
    sender = ThreadPoolExecutor(1, "trtq-sender")
    opening, opened = threading.Lock(), cache(lambda: Slot(worker, sender))

    def open_slot() -> Slot:
        """While the database is away this raises, and the next call tries again."""
        with opening:
            return opened()

    def run_job(job_id: str) -> None:
        # For each task, since the pool sets a handler of its own after `start_slot`. That one ends
        # the process, which suits an idle slot.
        usual = signal.signal(signal.SIGTERM, leave_at_once)
        try:
            open_slot().run(job_id)
        finally:
            signal.signal(signal.SIGTERM, usual)

    def leave_at_once(*_: object) -> None:
        """Slurm, or a host that shuts down, signals every process. The runners are dying of it."""
        if not worker.draining:
            os.kill(worker.pid, signal.SIGTERM)
        worker.drain(at_once=True)

    def start_slot(**_: object) -> None:
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG
        Housekeeping(worker, open_slot).start()

    app = Broker(worker.settings).consumer()
    for name in map(task_name, get_args(Kind)):
        app.task(name=name, send_events=False)(run_job)  # TaskEvents says why.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_process_init.connect(start_slot, weak=False)
    signals.worker_process_shutdown.connect(lambda **_: sender.shutdown(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: worker.drain(), weak=False)
    with _stdout_kept_clear():
        app.Worker(
            hostname=worker.node,
            queues=[queue_of(worker.offer.name), SHARED_QUEUE],
            pool_cls="prefork",
            concurrency=worker.offer.slots,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=not worker.events,
        ).start()


@contextmanager
def _stdout_kept_clear() -> Iterator[None]:
    """Celery writes its shutdown notices straight to descriptor 1, which is for results."""
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(results, 1)
        os.close(results)
