"""The Celery worker: one task for each kind of job, whose argument is the job's id."""

import ctypes
import gc
import logging
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any, get_args

from celery import signals
from celery.worker import state as celery_state

from trtq.shared.errors import BadInput, TrtqError
from trtq.shared.files import trying_to
from trtq.shared.model.routing import Offer
from trtq.shared.model.specs import Kind
from trtq.shared.text import lines, one_line, redact
from trtq.storage.blobs import open_blobs
from trtq.storage.broker import SHARED_QUEUE, Broker, queue_of, task_name
from trtq.storage.database import Database
from trtq.storage.fleet import Fleet
from trtq.storage.schema import ensure_current
from trtq.workers.host.processes import start_time
from trtq.workers.housekeeping import Housekeeping
from trtq.workers.identity import Identity
from trtq.workers.signals import stop_requests
from trtq.workers.slot import Slot

logger = logging.getLogger("trtq.worker")


def serve(worker: Identity) -> None:
    """Works until SIGTERM or Ctrl-C, then finishes the job in hand."""
    settings, offer = worker.settings, worker.offer
    _log_to_stderr()
    open_blobs(settings.artifacts_url)  # Refuses a bad URL before the worker registers.
    Broker(settings).publish({})
    database = Database(settings.database_url)
    fleet = Fleet(database, settings.lease)
    _check_state_file(worker)

    def stop() -> None:
        worker.drain()
        celery_state.should_stop = 0  # Celery's exit code.

    # Others see the worker, and may stop it, before Celery has taken over the signals.
    with stop_requests(stop):
        with closing(database):
            ensure_current(database)
            _refuse_twin(fleet, offer)
            fleet.register(offer, worker.pid)
        logger.info("Ready: %s", offer.describe())
        try:
            _consume(worker)
        finally:
            with suppress(TrtqError):
                fleet.heartbeat(offer, worker.pid, "offline")
    ensure_current(database)
    with worker.messages.edit() as last:
        if problem := last.get("left_unhealthy"):
            raise TrtqError(f"the worker left while it could take no job: {problem}", "trtq doctor")
    logger.info("Stopped.")


def _consume(worker: Identity) -> None:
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
    with _stdout_to_stderr():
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
def _stdout_to_stderr() -> Iterator[None]:
    """Celery writes its shutdown notices straight to descriptor 1, which is for results."""
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(results, 1)
        os.close(results)


def _check_state_file(worker: Identity) -> None:
    path = worker.state_file
    # It is replaced, which must never happen to a device such as /dev/null.
    if path and path.exists() and not path.is_file():
        raise BadInput(f"the state file '{path}' is not a plain file.", "another --state-file")
    with trying_to(f"write the state file '{path}'"):
        worker.show_state("starting")


def _refuse_twin(fleet: Fleet, offer: Offer) -> None:
    for worker in fleet.workers():
        if worker.name != offer.name or worker.state == "offline":
            continue
        # A worker that was killed on this host may come back at once under its name.
        runs = worker.pid != os.getpid() and start_time(worker.pid) is not None
        if worker.host != offer.host or runs:
            raise BadInput(
                f"a worker named '{offer.name}' is already running on {worker.host}.",
                "give this one another --name",
            )


class _Formatter(logging.Formatter):
    """No password gets into the log, and no name starts a line of it."""

    def format(self, record: logging.LogRecord) -> str:
        if not record.name.startswith("trtq"):
            record.exc_info = None  # Celery logs a traceback for every lost connection.
        return redact(super().format(record))

    def formatMessage(self, record: logging.LogRecord) -> str:
        return one_line(super().formatMessage(record))

    def formatException(self, ei: Any) -> str:
        return lines(*(f"  | {line}" for line in super().formatException(ei).split("\n")))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logger.setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").setLevel(logging.ERROR)
