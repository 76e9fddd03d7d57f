from contextlib import closing

import pytest

from support.fleet_stores import add_run, database_url, gpu, new_job, offer
from trtq.service.pools import demand
from trtq.shared.model.routing import Route
from trtq.shared.settings import Settings
from trtq.storage.store import Store


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_a_pool_is_asked_for_only_by_the_jobs_that_it_could_take(request, home, kind):
    url = database_url(request, kind, home)
    store = Store(Settings(home, database_url=url, artifacts_url=str(home / "artifacts")))

    def figures(pool):
        return tuple(demand(store, pool).values())

    with closing(store.database):
        big = offer("big-0", gpu=gpu("H100"), labels={"pool": "big"})
        small = offer("small-0", gpu=gpu("L4"), labels={"pool": "small"})
        for worker in (big, small):
            store.fleet.register(worker, 1)
        build = new_job(route=Route(on={"gpu": "H100"}))
        add_run(store, build, new_job("benchmark", depends_on=build.id))
        add_run(store, new_job(), new_job(route=Route(on={"pool": "big"})))
        assert (figures("big"), figures("small")) == ((3, 0, 3), (1, 0, 1))

        store.leases.claim(big)
        store.fleet.heartbeat(small, 1, "offline")
        assert (figures("big"), figures("small")) == ((2, 1, 3), (1, 0, 1))
        assert figures("never-started") == (1, 0, 1)
