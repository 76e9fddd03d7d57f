"""How much work there is for a pool of workers, for whatever starts and stops them."""

from collections.abc import Sequence

from trtq.shared.model.results import Worker
from trtq.shared.model.routing import Route
from trtq.storage.leases import parse_route
from trtq.storage.store import Store


def demand(store: Store, pool: str) -> dict[str, int]:
    """The queued jobs are those that wait only for a worker, and that one of the pool could take."""
    by_route = [(parse_route(row.route), row.jobs) for row in store.overview.waiting()]
    members = [worker for worker in store.fleet.workers() if worker.labels.get("pool") == pool]
    queued = sum(jobs for route, jobs in by_route if _could_take(members, pool, route))
    running = sum(len(worker.job_ids) for worker in members)
    return {"queued": queued, "running": running, "jobs": queued + running}


def _could_take(members: Sequence[Worker], pool: str, route: Route) -> bool:
    if not members:
        # Nothing is known of its GPUs until its first worker has started.
        return route.on.get("pool", pool) == pool
    present = [worker for worker in members if worker.state != "offline"]
    latest = min(members, key=lambda worker: worker.seconds_since_heartbeat)
    return any(map(route.admits, present or [latest]))
