"""The home page: what needs attention, and then the queue."""

from collections import Counter

from trtq.service.context import Context
from trtq.service.decisions.registry import ENTRIES
from trtq.service.holdups import Holdups
from trtq.shared.values import Json
from trtq.storage.lists import Night

DAYS = 7
_MOST = 5
_LOST_WORKER_SECONDS = 86400
_REGRESSIONS = ("slower", "broken", "regressed")
_NO_NEWS = [kind for kind, entry in ENTRIES.items() if not entry.is_news]
_NIGHTS_FIRST = ("regressed", "failed", "cancelled", "inconclusive")


def home_page(context: Context) -> Json:
    store, holdups = context.store, Holdups(context)
    lists, overview, now = store.lists, store.overview, store.database.time()
    regressions = lists.lately(_REGRESSIONS, _NO_NEWS, since := now - DAYS * 86400, _MOST)
    failures = lists.lately(["failed"], _NO_NEWS, since, _MOST)
    nights = sorted(lists.nights(), key=_worst_first)
    # Each with the number of its run's jobs that wait in the same way.
    live = [(job, 1) for job in holdups.running] + [(job, job.jobs) for job in overview.waiting()]
    held = ((job, count, holdups.of(job)) for job, count in live)
    lost = store.fleet.lost_workers(now - _LOST_WORKER_SECONDS)
    lost -= {job.worker for job in holdups.run_locally}
    return {
        "now": now,
        "days": DAYS,
        "nights": [(night, Counter(point.verdict for point in night.points)) for night in nights],
        "schedules": [each for each in store.schedules.list() if each.last_error],
        "regressions": regressions,
        "failures": failures,
        "states": lists.run_states(regressions),
        "errors": lists.errors([run.id for run in failures]),
        "stuck": [(job, n, holdup) for job, n, holdup in held if holdup and holdup.is_fault],
        "unwell": [w for w in holdups.workers if w.state == "unhealthy" or w.name in lost],
        "holdups": holdups,
        "queue": overview.queue(),
    }


def _worst_first(night: Night) -> tuple[int, int]:
    result = night.run.verdict or night.run.status
    rank = _NIGHTS_FIRST.index(result) if result in _NIGHTS_FIRST else len(_NIGHTS_FIRST)
    return rank, -night.run.seq
