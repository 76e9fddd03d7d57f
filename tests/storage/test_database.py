import math
from contextlib import closing

import pytest
from sqlalchemy import text

from support.fleet_stores import add_run, new_job
from support.servers import Postgres, shared
from trtq.shared.errors import BadInput, DiskFull
from trtq.storage.database import CommitInDoubt, Database
from trtq.storage.queue import NewRun


def test_awkward_text_and_numbers_survive_on_both_databases(store):
    request = {"odd": 'NaN \0 \udc80 " Infinity é', "numbers": [math.inf, -math.inf, math.nan]}
    store.queue.add(run := NewRun("build", "a\0b\udc80", "me", request), [new_job()])
    read = store.records.run(run.id)
    assert read.name == r"a\x00b\udc80"
    assert read.request == request | {"numbers": [math.inf, -math.inf, None]}


def test_failed_transaction_saves_nothing(store):
    add_run(store, new_job())
    with pytest.raises(ZeroDivisionError), store.database.write() as session:
        session.connection().execute(text("UPDATE jobs SET status = 'failed'"))
        raise ZeroDivisionError
    assert store.records.run(store.records.find("last").id).status == "queued"


@pytest.fixture
def postgres(request):
    server = shared(request.config, Postgres)
    with closing(Database(server.new_database())) as database:
        yield server, database


def test_slow_query_is_not_taken_for_a_frozen_server(postgres):
    with postgres[1].read() as session:
        assert session.connection().scalar(text("SELECT 1 FROM pg_sleep(2)")) == 1


def test_connection_lost_during_a_commit_is_reported_as_in_doubt(postgres):
    server, database = postgres
    try:
        with pytest.raises(CommitInDoubt), database.write() as session:
            session.connection().execute(text("CREATE TABLE t (n integer)"))
            server.stop()
    finally:
        server.start()


def test_full_sqlite_disk_is_named(tmp_path):
    with (
        closing(Database(f"sqlite:///{tmp_path / 'small.db'}")) as database,
        pytest.raises(DiskFull, match=r"small\.db is full"),
        database.write() as session,
    ):
        session.connection().execute(text("PRAGMA max_page_count = 4"))
        session.connection().execute(text("CREATE TABLE t AS SELECT zeroblob(1000000)"))


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@127.0.0.1/db",
        "postgresql://me:hunter2@x@127.0.0.1/db",
        "hunter2",
        "sqlite://",
    ],
)
def test_unusable_url_is_refused_without_its_password(url):
    with pytest.raises(BadInput) as caught:
        Database(url)
    assert "hunter2" not in str(caught.value)
