"""The queue's figures for Prometheus."""

import threading
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from trtq.shared.model.results import Worker
from trtq.shared.model.specs import Kind
from trtq.storage.database import AnyRow
from trtq.storage.store import Store

WORKER_STATES = list(get_args(Worker.model_fields["state"].annotation))
_KINDS = get_args(Kind)
_ENDINGS = ("succeeded", "failed", "cancelled", "skipped")
_WAITS = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 14400)
_BATCH = 500
_RECENT = 1000
# A job's end is stamped before its transaction commits.
_LATE_SECONDS = 300


class Metrics:
    """Counters start at zero with the server, and each scrape adds what has ended since the last.

    Totals read from the store would fall when a job is retried, which Prometheus takes for a reset.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._from = store.database.time()
        self._counted: set[AnyRow] = set()
        self._totals = totals = CollectorRegistry()
        about = "How long finished jobs waited for a worker."
        self._waits = Histogram("trtq_queue_wait_seconds", about, buckets=_WAITS, registry=totals)
        about = "Jobs that ended."
        self._ended = Counter("trtq_jobs_finished", about, ["kind", "status"], registry=totals)
        about = "Uses of the shared caches."
        self._caches = Counter("trtq_cache_lookups", about, ["cache", "result"], registry=totals)
        # A series that appears only with its first event would hide that event from rate().
        for labels in product(_KINDS, _ENDINGS):
            self._ended.labels(*labels)
        for labels in product(("engine", "runtime", "timing"), ("hit", "miss")):
            self._caches.labels(*labels)

    def text(self) -> bytes:
        with self._lock:
            self._catch_up()
        return generate_latest(self._totals) + generate_latest(_gauges(self._store))

    def _catch_up(self) -> None:
        overview, horizon = self._store.overview, self._store.database.time() - _LATE_SECONDS
        new = list(set(overview.finished_since(self._from)) - self._counted)
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            for ending in overview.endings([job.id for job in batch]):
                self._count(ending)
            self._counted.update(batch)  # At once, so that an outage half-way repeats no job.
        self._from = max(self._from, horizon)
        self._counted = {job for job in self._counted if job.finished_at >= self._from}

    def _count(self, job: AnyRow) -> None:
        if job.status not in _ENDINGS:
            return
        self._ended.labels(job.kind, job.status).inc()
        if job.started_at and job.attempts == 1:
            self._waits.observe(max(job.started_at - job.ready_at, 0))
        outcome = job.outcome or {}
        if job.kind == "build" and (engine := outcome.get("engine")):
            self._caches.labels("engine", "hit" if engine.get("reused") else "miss").inc()
        for use in outcome.get("caches", ()):
            if use["state"] != "off":
                self._caches.labels(use["kind"], "hit" if use["state"] == "warm" else "miss").inc()


def _gauges(store: Store) -> CollectorRegistry:
    """The queue, the fleet and the schedules as they are now."""
    registry = CollectorRegistry()

    def gauge(name: str, about: str, *labels: str) -> Gauge:
        return Gauge(name, about, labels, registry=registry)

    live, fleet, now = store.overview.live_jobs(), store.fleet.workers(), store.database.time()
    queued = gauge("trtq_queue_depth", "Jobs that have not started.", "kind")
    running = gauge("trtq_jobs_running", "Jobs that a worker holds.", "kind")
    for kind in _KINDS:
        queued.labels(kind).set(sum(row.jobs for row in live if row[:2] == ("queued", kind)))
        running.labels(kind).set(sum(row.jobs for row in live if row[:2] == ("running", kind)))
    oldest = gauge("trtq_queue_oldest_seconds", "The longest that a job has waited for a worker.")
    oldest.set(max([0, *(now - r.oldest for r in live if r.status == "queued" and r.ready)]))
    workers = gauge("trtq_workers", "Registered workers.", "state")
    for state in WORKER_STATES:
        workers.labels(state).set(sum(worker.state == state for worker in fleet))
    problems = gauge("trtq_worker_problem", "What is wrong with a worker.", "worker", "problem")
    for worker in fleet:
        if worker.problem:
            problems.labels(worker.name, worker.problem).set(1)
    overdue = gauge("trtq_schedule_overdue_seconds", "How long a turn has waited.", "schedule")
    failed = gauge("trtq_schedule_failed", "1 if its last turn could not start.", "schedule")
    for schedule in store.schedules.list():
        overdue.labels(schedule.name).set(schedule.overdue_seconds)
        failed.labels(schedule.name).set(bool(schedule.last_error))
    recent = gauge("trtq_recent_jobs", f"The last {_RECENT} jobs to end.", "kind", "status")
    ended = {row[:2]: row[2] for row in store.overview.recent_endings(_RECENT)}
    for ending in product(_KINDS, _ENDINGS):
        recent.labels(*ending).set(ended.get(ending, 0))
    return registry
