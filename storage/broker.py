"""Redis, through Celery. A message is a task named for a job's kind, and holds only its id."""

import ssl
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from trtq.shared.errors import BadInput, Unreachable
from trtq.shared.model.results import Worker
from trtq.shared.settings import Settings
from trtq.shared.text import redact
from trtq.shared.values import Json
from trtq.storage.leases import parse_route
from trtq.storage.queue import ReadyJob

SHARED_QUEUE = "trtq"
_TIMEOUT_SECONDS = 3
_URL_HINT = (
    "set TRTQ_BROKER_URL to unix:///PATH, rediss://… or redis://HOST:6379/0, "
    "with :PASSWORD@ before HOST"
)


def task_name(kind: str) -> str:
    return f"trtq.{kind}"


def queue_of(worker: str) -> str:
    return f"trtq.worker.{worker}"


def _connection_settings(url: str) -> dict[str, Any]:
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018  Reading it validates it.
    except ValueError:
        raise BadInput("the broker URL is malformed.", _URL_HINT + ", percent-encoded") from None
    if parts.scheme not in ("redis", "rediss", "unix", "redis+socket"):
        raise BadInput(f"trtq cannot use the broker {redact(url)}.", _URL_HINT)
    tls = None
    if parts.scheme == "unix":
        url = "redis+socket" + url.removeprefix("unix")
    elif parts.scheme == "rediss":
        # Left to itself, Celery would not check the server's certificate.
        tls = dict[str, Any](parse_qsl(parts.query))
        wanted = tls.get("ssl_cert_reqs", "required").upper().removeprefix("CERT_")
        tls["ssl_cert_reqs"] = ssl.CERT_NONE if wanted == "NONE" else ssl.CERT_REQUIRED
        tls["ssl_check_hostname"] = wanted != "NONE"
        url = "redis" + url.removeprefix("rediss").partition("?")[0]
    # These two outrank a CELERY_BROKER_URL that another application left in the environment.
    return {"broker_read_url": url, "broker_write_url": url, "broker_use_ssl": tls}


class Broker:
    def __init__(self, settings: Settings, keep_open: bool = False) -> None:
        """With `keep_open`, each thread keeps its connection, as a worker does between two jobs."""
        if not settings.broker_url:
            raise BadInput("there is no broker.", "trtq up, or " + _URL_HINT)
        self.name = redact(settings.broker_url)
        self._private = settings.private_broker
        self._connection = _connection_settings(settings.broker_url)
        self._per_thread = threading.local() if keep_open else None
        self._publisher = self._app(max_retries=0)

    def _app(self, **transport: object) -> Any:
        from celery import Celery

        app = Celery("trtq", set_as_current=False, fixups=[])
        app.conf.update(
            **self._connection,
            accept_content=["json"],
            task_serializer="json",
            task_ignore_result=True,
            task_publish_retry=False,
            task_default_queue=SHARED_QUEUE,
            broker_transport_options={
                "socket_timeout": _TIMEOUT_SECONDS,
                "socket_connect_timeout": _TIMEOUT_SECONDS,
                "socket_keepalive": True,
                # Recovery goes through SQL leases. A redelivery would only be a stale message.
                "visibility_timeout": 7 * 86400,
                # Priorities are decided in SQL too.
                "priority_steps": [0],
                **transport,
            },
        )
        return app

    def consumer(self) -> Any:
        app = self._app()
        app.conf.update(
            # With any limit, a worker that has reached it stops reading. If its acknowledgement then
            # fails, it never reads again, and never sees that Redis restarted. Taking every message
            # hoards no job, since a message reserves nothing.
            worker_prefetch_multiplier=0,
            worker_enable_remote_control=False,
            worker_redirect_stdouts=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_enable_prefetch_count_reduction=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
        )
        return app

    def dispatch(self, jobs: Sequence[ReadyJob], workers: Sequence[Worker]) -> None:
        """Sends each idle worker the first of these jobs that it can run. One of them gets it.

        Workers that have a slot free are sent it too, if the idle ones are too few. A full worker
        is sent nothing. It finds its next job in SQL, as does one that lost the race.
        """
        firsts: dict[str, ReadyJob] = {}
        for job in jobs:
            firsts.setdefault(job.route, job)
        live = [worker for worker in workers if worker.live]
        messages: dict[str, ReadyJob] = {}
        for route, job in firsts.items():
            able = [w for w in live if len(w.job_ids) < w.slots and parse_route(route).admits(w)]
            idle = [worker for worker in able if worker.state == "idle"]
            for worker in idle if len(idle) >= len(jobs) else able:
                messages.setdefault(queue_of(worker.name), job)
        # With no worker at all, the first to start finds the message.
        self.publish(messages if live or not jobs else {SHARED_QUEUE: jobs[0]})

    def publish(self, messages: Mapping[str, ReadyJob]) -> None:
        """Sends a job's task to each queue. With no messages, it only checks the connection."""
        with self._connected() as connection:
            producer = self._publisher.amqp.Producer(connection, auto_declare=False)
            for queue, job in messages.items():
                self._publisher.send_task(
                    task_name(job.kind), [job.id], task_id=job.id, queue=queue, producer=producer
                )

    def report(self, node: str, events: Mapping[str, Json]) -> None:
        """Sends Celery's events, by type, to whoever is watching."""
        with self._connected() as connection:
            monitors = self._publisher.events.Dispatcher(
                connection, node, buffer_while_offline=False
            )
            for name, fields in events.items():
                monitors.send(name, **fields)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        from kombu.exceptions import KombuError
        from redis.exceptions import RedisError

        idle = vars(self._per_thread) if self._per_thread else {}
        connection = idle.pop("connection", None) or self._publisher.connection_for_write()
        try:
            connection.ensure_connection(max_retries=0)
            yield connection
            if self._per_thread:
                idle["connection"] = connection
            else:
                connection.release()
        except (KombuError, RedisError, OSError, ValueError, TypeError) as error:
            connection.collect()
            hint = "check that Redis is running and that TRTQ_BROKER_URL is right"
            raise Unreachable(
                redact(f"cannot use the broker {self.name}: {str(error).rstrip('.')}."),
                "trtq up starts it again; trtq down goes back to the foreground"
                if self._private
                else hint,
            ) from None
