"""One process of Celery's pool. It runs the job that a task names, and sends for its next.

A message reserves nothing. A job stays in SQL, open to every worker, until a task claims its lease,
and a task may claim it only while it is the most urgent that its worker can run. Any other task
does nothing but send the right one. So a lost, late or doubled message changes only the timing.
"""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor as Sender
from contextlib import contextmanager

from trtq.service.context import Context
from trtq.shared.errors import TrtqError
from trtq.storage.broker import Broker, queue_of
from trtq.storage.leases import Claim
from trtq.storage.queue import ReadyJobs
from trtq.storage.store import Store
from trtq.workers.admission import Admission, Admitted, Refusal
from trtq.workers.events import TaskEvents
from trtq.workers.executor import Executor, Handled
from trtq.workers.health import Health
from trtq.workers.identity import Identity

logger = logging.getLogger("trtq.worker")


@contextmanager
def _logged() -> Iterator[None]:
    """For what a server's outage may stop. The housekeeping does it again."""
    try:
        yield
    except TrtqError as error:
        logger.warning("%s", error.message)


class Slot:
    def __init__(self, worker: Identity, sender: Sender) -> None:
        """`sender` is a thread for messages. If one fails there, the housekeeping finds its job."""
        self._worker, self._sender = worker, sender
        settings, offer = worker.settings, worker.offer
        context = Context(settings)
        # PostgreSQL allows few connections, and a worker may have many slots.
        context.store = self.store = Store(settings, pool_size=2 if offer.slots == 1 else 1)
        self._broker = Broker(settings, keep_open=True)
        self.events = TaskEvents(self._broker, worker.node if worker.events else None, sender)
        self.health = Health(settings, offer, self.store.artifacts, worker.health)
        self._admission = Admission(self.store, settings, offer, str(worker.pid))
        self._executor = Executor(context, offer, health=self.health)
        self._executor.stopping = worker.out_of_time
        self._executor.warm_up(self.health.offer)
        self._busy = threading.Lock()
        self._reporting = threading.Lock()
        self._health_changes = self.health.found.changes
        self._used_at = 0.0

    @property
    def _takes_jobs(self) -> bool:
        return self.health.fit and not self._worker.draining

    def run(self, job_id: str) -> None:
        """The body of every task."""
        with self._busy, _logged():
            self._used_at = time.monotonic()
            with self._worker.messages.edit() as messages:
                if messages.get("job_id") == job_id:
                    messages["job_id"] = None
            self.health.check_disks()
            self.health.refresh()
            self._note_health()
            self._drop_stale_spares()
            offer = self.health.offer
            job = self.store.leases.peek(offer) if self._takes_jobs else None
            named = job and job.job_id == job_id
            found = self._admission.admit(job, offer) if job and named else Refusal.NOT_NEXT
            if isinstance(found, Admitted):
                self._work_on(found)
            elif found is Refusal.NOT_NEXT:
                self._send_next()

    def _work_on(self, admitted: Admitted) -> None:
        claim, ready = admitted.claim, ReadyJobs()

        def report(handled: Handled) -> None:
            self._worker.note_work()
            ready.extend(handled.ready)
            self._report(claim, handled)
            self._note_health()

        self._worker.note_work()
        self.events.started(claim)
        if self._worker.offer.slots > 1:
            self._sender.submit(self._send_next)
        with _logged():
            self._executor.run(admitted, report)
        self._used_at = time.monotonic()
        self._worker.note_work()
        self._drop_stale_spares()
        # This worker chooses first, since it has the engine that the jobs need.
        own = self._send_next()
        if others := [job for job in ready if job.id != own]:
            self._sender.submit(lambda: self._broker.dispatch(others, self.store.fleet.workers()))

    def _report(self, claim: Claim, handled: Handled) -> None:
        if handled.state == "succeeded":
            self.events.succeeded(claim.job_id, handled.seconds)
        elif handled.state == "dropped":
            # If it went to another worker instead, that one reports.
            if self.store.records.job(claim.job_id).status in ("cancelled", "skipped"):
                self.events.cancelled(claim.job_id, handled.seconds)
        elif handled.error and handled.state == "failed":
            self.events.failed(claim.job_id, handled.error, handled.seconds)
        elif handled.error:
            self.events.queued_again(claim.job_id, handled.error.message)

    def _send_next(self) -> str | None:
        """Sends this worker the task of its next job, for any slot. Returns that job's id."""
        if not (self._takes_jobs and (job := self.store.leases.peek(self.health.offer))):
            return None
        now = time.monotonic()
        with self._worker.messages.edit() as last:
            # Otherwise every stale message in the queue would leave another behind it, for ever.
            if last.get("job_id") == job.job_id and now - last["at"] < self._worker.interval:
                return job.job_id
            last.update(job_id=job.job_id, at=now)
        self._broker.publish({queue_of(self._worker.offer.name): job.as_ready()})
        return job.job_id

    def catch_up(self) -> None:
        """The housekeeping that may have to wait for a measurement."""
        if self._worker.draining:
            return
        self.health.look_for_cure(self._executor.between_measurements)
        self._note_health()
        if self.health.fit:
            with _logged():
                self._executor.advance_due()
        offer = self._worker.offer
        if self.store.fleet.running_on(offer.name) < offer.slots:
            self._send_next()

    def has_work(self) -> bool:
        """Whether the worker, in any slot, has a job or is about to take one."""
        # In this order, a job that is claimed between the two looks is seen by the second.
        waiting = self._takes_jobs and self.store.leases.peek(self.health.offer)
        return bool(waiting or self.store.fleet.running_on(self._worker.offer.name))

    def rest(self) -> None:
        """An idle slot gives up its connection to the database."""
        if not self._busy.locked() and time.monotonic() - self._used_at > self._worker.interval:
            self.store.database.close()

    def _drop_stale_spares(self) -> None:
        if (changes := self.health.found.changes) != self._health_changes:
            self._health_changes = changes
            self._executor.runners.drop_spares()  # One may hold half of a broken library.

    def _note_health(self) -> None:
        with self._worker.messages.edit() as last:
            if (problem := self.health.problem) == last.get("problem"):
                return
            last["problem"] = problem
        if problem is None:
            logger.info("Healthy again.")
        else:
            logger.warning("%s: %s", "Going on" if self.health.fit else "Unhealthy", problem)
        self.heartbeat()

    def heartbeat(self) -> str:
        """Tells the fleet what this worker offers, and whether it takes jobs. Returns that state."""
        health = self.health
        with self._reporting:
            health.refresh()
            state = "draining" if self._worker.draining else "up" if health.fit else "unhealthy"
            self.store.fleet.heartbeat(health.offer, self._worker.pid, state, health.problem)
        return state
