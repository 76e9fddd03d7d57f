"""What every run that decides does with its options and its jobs."""

from collections.abc import Callable
from copy import copy

from trtq.client.deliveries import PARTS
from trtq.client.planning import refuse_given
from trtq.client.running import Running
from trtq.client.session import Observer
from trtq.shared.judging.evidence import NOT_NEEDED
from trtq.shared.options import Options
from trtq.shared.results import LIVE, Error, LogLine
from trtq.storage.queue import end, lock_family, requeue
from trtq.storage.records import Activity
from trtq.storage.store import Store

_OUTPUT_OPTIONS = [option for option in PARTS.values() if option]


class _Steering(Observer):
    def __init__(self, inner: Observer, steer: Callable[[], None]) -> None:
        self._inner, self._steer, self.wants_log = inner, steer, inner.wants_log

    def message(self, text: str) -> None:
        self._inner.message(text)

    def line(self, line: LogLine) -> None:
        self._inner.line(line)

    def activity(self, activity: Activity | None) -> None:
        self._inner.activity(activity)
        if activity:
            self._steer()


def follow_steering(client: Running, run_id: str, after: int, steer: Callable[[], None]) -> int:
    """Waits for a run, and calls `steer` at every look, which may add jobs or end them."""
    if not client.settings.broker_url:
        client._foreground  # noqa: B018  Opened here, so that the copy shares it.
    steered = copy(client)
    steered.observer = _Steering(client.observer, steer)
    return steered._follow(run_id, after=after)


def refuse_output_files(options: Options) -> None:
    if any(getattr(options, name) for name in _OUTPUT_OPTIONS):
        refuse_given(options, _OUTPUT_OPTIONS, "needs one result; trtq download writes a job's")


def drop_live_jobs(store: Store, run_id: str) -> None:
    """Ends the rounds that were queued ahead. They are skipped, since nothing went wrong."""
    reason = Error(kind=NOT_NEEDED, message="the verdict was reached without it.")
    with store.database.write() as session:
        for job in lock_family(session, run_id, None):
            if job.status in LIVE:
                end(session, job, "skipped", reason)


def requeue_cancelled(store: Store, run_id: str) -> list[tuple[str, str]]:
    """Returns the id and route of each queued job. What failed stays so: that is a result."""
    with store.database.write() as session:
        jobs = lock_family(session, run_id, None)
        for job in jobs:
            if job.status == "cancelled":
                requeue(session, job, "Queued again, to resume the suite.")
        return [(job.id, job.route) for job in jobs if job.status == "queued" and job.ready]
