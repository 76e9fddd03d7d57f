"""Celery's task events, which Flower and `celery events` show. A task's id is its job's.

Left to itself Celery reports every message, and a doubled one would overwrite its job's state and
duration with those of doing nothing. So the tasks report themselves, once they hold the lease.
"""

import time
from concurrent.futures import Executor

from trtq.shared.model.results import Error
from trtq.shared.text import one_line, redact
from trtq.shared.values import Json
from trtq.storage.broker import Broker, task_name
from trtq.storage.leases import Claim


class TaskEvents:
    def __init__(self, broker: Broker, node: str | None, sender: Executor) -> None:
        """With no `node` to speak for it is silent. `sender` has one thread, to keep the order."""
        self._broker, self._node, self._sender = broker, node, sender

    def started(self, claim: Claim) -> None:
        about = {"name": task_name(claim.kind), "args": repr([claim.job_id]), "kwargs": "{}"}
        # Only a retry lets a monitor move a task on from a state that has ended.
        retried: dict[str, Json] = {"task-retried": {}} if claim.attempt > 1 else {}
        received = {**about, "retries": claim.attempt - 1}
        self._send(claim.job_id, retried | {"task-received": received, "task-started": {}})

    def succeeded(self, job_id: str, seconds: float) -> None:
        fields = {"runtime": seconds, "result": "succeeded", "exception": None}
        self._send(job_id, {"task-succeeded": fields})

    def failed(self, job_id: str, error: Error, seconds: float | None = None) -> None:
        exception = one_line(redact(f"{error.kind}: {error.message}"))
        self._send(job_id, {"task-failed": {"runtime": seconds, "exception": exception}})

    def queued_again(self, job_id: str, reason: str) -> None:
        self._send(job_id, {"task-retried": {"exception": one_line(redact(reason))}})

    def cancelled(self, job_id: str, seconds: float) -> None:
        self._send(job_id, {"task-revoked": {"runtime": seconds, "terminated": True}})

    def _send(self, job_id: str, events: dict[str, Json]) -> None:
        if self._node:
            common = {"uuid": job_id, "timestamp": time.time()}
            stamped = {name: fields | common for name, fields in events.items()}
            # A job neither waits for its monitor nor fails with it.
            self._sender.submit(self._broker.report, self._node, stamped)
