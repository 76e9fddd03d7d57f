"""Stores of every kind, and jobs to put in them."""

import multiprocessing
from contextlib import closing

import pytest

from support.servers import S3, Postgres, shared
from trtq.shared.model.routing import Gpu, Offer, Route, Toolchain
from trtq.shared.model.specs import Spec
from trtq.shared.settings import Settings
from trtq.storage.queue import NewJob, NewRun
from trtq.storage.store import Store

RTX = Toolchain(flavour="tensorrt_rtx", version="1.4.0.76")


def gpu(name, capability="9.0"):
    return Gpu(
        name=f"NVIDIA {name}",
        uuid=f"GPU-{name}",
        index=0,
        compute_capability=capability,
        memory_bytes=80 << 30,
        driver="580.1",
        cuda="13.0",
    )


def offer(name="w1", toolchains=(RTX,), **more):
    return Offer(name=name, host=f"host-of-{name}", toolchains=toolchains, **more)


def new_job(kind="build", route=None, priority=5, depends_on=None, **spec):
    return NewJob(
        Spec(kind=kind, **spec), route or Route(), "m.onnx", priority, depends_on=depends_on
    )


def add_run(store, *jobs):
    store.queue.add(run := NewRun("build", "m.onnx", "someone", {}), jobs)
    return run.id


def in_processes(count, function, *arguments):
    """Calls `function(number, *arguments)` in each of `count` processes, all at the same moment."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["trtq.storage.store", "psycopg", "pytest"])
    barrier, results = context.Barrier(count), context.Queue()
    processes = [
        context.Process(target=_call, args=(barrier, results, function, number, *arguments))
        for number in range(count)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * count
    return [results.get() for _ in processes]


def _call(barrier, results, function, *arguments):
    barrier.wait(120)
    results.put(function(*arguments))


def open_elsewhere(number, settings):
    with closing(Store(settings).database):
        return number


def claim_all(number, settings):
    store, taken = Store(settings), []
    while claim := store.leases.claim(offer(f"w{number}")):
        taken.append(claim.job_id)
    return taken


def merge_lines(number, settings, environment, name, rounds):
    """Adds lines to a cache as a worker on a host of its own would, always from a stale base."""
    with pytest.MonkeyPatch.context() as patch:
        for key, value in environment.items():
            patch.setenv(key, value)
        home = settings.home.with_name(f"host-{number}")
        store = Store(Settings(**vars(settings) | {"home": home}))
    grown, combined = home.with_suffix(".cache"), 0

    def union(theirs, ours):
        nonlocal combined
        combined += 1
        ours.write_text("\n".join(sorted({*theirs.read_text().split(), *ours.read_text().split()})))
        return ours

    for step in range(rounds):
        grown.write_text(f"{number}-{step}")
        store.caches.merge(name, grown, None, union)
    return combined


def database_url(request, kind, home):
    if kind == "sqlite":
        return f"sqlite:///{home / 'trtq.db'}"
    return shared(request.config, Postgres).new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, home):
    """An empty database of each kind."""
    url = database_url(request, request.param, home)
    return Settings(home, database_url=url, artifacts_url=str(home / "artifacts"))


@pytest.fixture(params=["sqlite-folder", "postgresql-s3"])
def full_settings(request, home, monkeypatch):
    """An empty database and an empty artifact store, local or remote."""
    database, _, blobs = request.param.partition("-")
    artifacts = str(home / "artifacts")
    if blobs == "s3":
        s3 = shared(request.config, S3)
        artifacts = s3.new_prefix()
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
    return Settings(home, None, database_url(request, database, home), artifacts)


@pytest.fixture
def store(settings):
    with closing((store := Store(settings)).database):
        yield store


@pytest.fixture
def full_store(full_settings):
    with closing((store := Store(full_settings)).database):
        yield store
