"""How long jobs will take, from how long their like took before."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from trtq.service.context import Context
from trtq.shared.model.estimates import WorkEstimate
from trtq.shared.model.results import Job
from trtq.shared.model.routing import Offer
from trtq.storage.leases import parse_route
from trtq.storage.queue import NewJob
from trtq.storage.records import Activity, JobType, Records

_JOBS_OF_HISTORY = 10
_REFRESH_SECONDS = 2
# A single round has bars of its own.
_FEWEST_JOBS = 3
# Working out the time left takes at most this share of a wait, however large the run.
_SHARE_OF_A_WAIT = 0.02


class Cost(NamedTuple):
    alone: float
    """Seconds in which its worker can do nothing else."""
    beside_others: float


def estimate_work(context: Context, jobs: Sequence[NewJob], most_builds: int = 0) -> WorkEstimate:
    types = Counter(
        JobType(
            job.model, job.spec.kind, job.spec.precision, job.spec.options.runtime, job.route.key
        )
        for job in jobs
        if not job.skipped
    )
    kinds = Counter(each.kind for each in types.elements())
    live, routes = context.fleet().live, {each.route for each in types}
    return WorkEstimate(
        builds=kinds["build"],
        measurements=kinds["benchmark"],
        most_builds=max(most_builds, kinds["build"]),
        seconds=seconds_for(context.store.records, types, live),
        stranded=not all(any(map(parse_route(route).admits, live)) for route in routes),
    )


def seconds_for(
    records: Records, types: Mapping[JobType, int], offers: Sequence[Offer]
) -> float | None:
    """Until the busiest worker is done, if the able workers share each type of job evenly."""
    able = {each: list(filter(parse_route(each.route).admits, offers)) for each in types}
    if not all(able.values()):
        return None
    costs = {each: _usual_cost(records, each, able[each][0]) for each in types}
    work: dict[tuple[str, int], list[tuple[str, float, Cost]]] = defaultdict(list)
    for each, count in types.items():
        # A model with no history is taken to cost what the run's others do.
        others = (cost for other, cost in costs.items() if cost and other.kind == each.kind)
        if (cost := costs[each] or _middle(list(others))) is None:
            return None
        for offer in able[each]:
            work[offer.name, offer.slots].append((each.kind, count / len(able[each]), cost))
    return max((_on_one_worker(jobs, slots) for (_, slots), jobs in work.items()), default=0)


def _on_one_worker(jobs: Sequence[tuple[str, float, Cost]], slots: int) -> float:
    longest: dict[str, float] = defaultdict(float)
    for kind, _, cost in jobs:
        longest[kind] = max(longest[kind], cost.beside_others)
    side_by_side = sum(count * cost.beside_others for _, count, cost in jobs) / slots
    alone = sum(count * cost.alone for _, count, cost in jobs)
    # However many slots there are, a measurement waits for its build.
    return alone + max(side_by_side, sum(longest.values()))


def _usual_cost(records: Records, like: JobType, offer: Offer) -> Cost | None:
    """A build takes seconds on TensorRT-RTX and minutes on the others, so families are not mixed."""
    route = parse_route(like.route)
    family = route.toolchains(offer)[0].family if route.tensorrt else None
    same = {name: getattr(like, name) for name in ("kind", "model", "precision", "runtime")}
    past = records.jobs(_JOBS_OF_HISTORY, status="succeeded", **same)
    alike = [job for job in past if (job.toolchain and job.toolchain.family) == family]
    return _middle([_cost(job) for job in alike if not (job.engine and job.engine.reused)])


def _cost(job: Job) -> Cost:
    own = max((job.seconds or 0) - job.waited_seconds, 0)
    alone = job.benchmark.sampling_seconds if job.benchmark else 0
    times_on_the_gpu = job.benchmark or (job.toolchain and job.toolchain.family != "rtx")
    if job.gpu_held and times_on_the_gpu:
        alone = job.gpu_held[1] - job.gpu_held[0]
    return Cost(min(alone, own), max(own - alone, 0))


def _middle(costs: Sequence[Cost]) -> Cost | None:
    return Cost(*map(median, zip(*costs, strict=True))) if costs else None


class TimeLeft:
    """Tells how long a run's queued and running jobs will take. Its own finished jobs are history."""

    def __init__(self, context: Context, run_id: str) -> None:
        self._context, self._run_id = context, run_id
        self._live, self._next_look = 0, 0.0
        self._ends_at: float | None = None

    def added_to(self, activity: Activity) -> Activity:
        now = time.monotonic()
        if activity.live < _FEWEST_JOBS and not activity.deciding:
            return activity
        if activity.live != self._live and now >= self._next_look:
            records, fleet = self._context.store.records, self._context.fleet()
            seconds = seconds_for(records, records.live_types(self._run_id), fleet.live)
            self._live, self._ends_at = activity.live, None if seconds is None else now + seconds
            took = time.monotonic() - now
            self._next_look = now + max(_REFRESH_SECONDS, took / _SHARE_OF_A_WAIT)
        if self._ends_at is None or not activity.running or self._ends_at <= now:
            return activity
        return replace(activity, seconds_left=round(self._ends_at - now))
