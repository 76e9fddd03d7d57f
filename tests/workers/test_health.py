"""A sick worker hands its job back, takes no other, says why, and rejoins once it is cured."""

import os
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import text

from support.disks import fill, small_disk
from support.fleet import Gate
from support.fleet_stores import gpu
from support.processes import wait_until
from trtq.shared.model.results import Error
from trtq.shared.model.routing import Route
from trtq.shared.settings import Settings
from trtq.storage.store import Store
from trtq.web.app import create_app
from trtq.workers import health as health_module
from trtq.workers.health import Fault, Health
from trtq.workers.host.offers import local_offers
from trtq.workers.process import installation_for
from trtq.workers.shared_state import SharedState

QUICK = {"TRTQ_LEASE": 4}


def listed(fleet, name):
    return next(worker for worker in fleet.client.workers() if worker.name == name)


def becomes(fleet, name, state):
    return wait_until(lambda: (w := listed(fleet, name)).state == state and w, f"{name} {state}")


def assert_ran_once_on(fleet, run, worker):
    job = fleet.finished(run)
    assert (job.status, job.worker, job.attempts) == ("succeeded", worker, 1), job.error


def open_store(fleet):
    url = fleet.environment["TRTQ_DATABASE_URL"]
    return Store(Settings(fleet.folder, database_url=url, artifacts_url=str(fleet.folder)))


def test_worker_with_a_full_scratch_disk_fails_no_job_and_is_shown_everywhere(fleet, cases):
    with small_disk(fleet.home("full") / "scratch") as disk:
        fleet.start("full", **QUICK)
        with fleet.occupied("steady"):
            run, gate = fleet.begin()
            filler = fill(disk)
            gate.open()
            problem = becomes(fleet, "full", "unhealthy").problem
        others = [fleet.client.check(cases / "linear.onnx", detach=True) for _ in range(3)]
        pinned = fleet.client.check(cases / "linear.onnx", detach=True, on={"worker": "full"})
        for each in (run, *others):
            assert_ran_once_on(fleet, each, "steady")
        assert problem == f"the disk of '{disk}' is full."
        assert any(problem in line for line in fleet.states(run))
        assert problem in fleet.messages.seen[-1] and fleet.job(pinned).status == "queued"

        assert problem in fleet.cli("workers", COLUMNS=500).stdout
        assert any(problem in f.detail and f.status == "warning" for f in fleet.client.doctor())
        with closing((store := open_store(fleet)).database), store.database.read() as session:
            query = text("SELECT state, problem FROM trtq_workers WHERE worker = 'full'")
            assert session.connection().execute(query).one() == ("unhealthy", problem)
            browser = create_app(fleet.client.context, open=True).test_client()
            assert f"{disk}&#39; is full." in browser.get("/fleet?state=unhealthy").text
            metrics = browser.get("/metrics").text
            assert 'trtq_workers{state="unhealthy"} 1.0' in metrics
            assert f'trtq_worker_problem{{problem="{problem}",worker="full"}} 1.0' in metrics

        filler.unlink()
        assert_ran_once_on(fleet, pinned, "full")
        assert listed(fleet, "full").problem is None


@pytest.mark.slow
def test_worker_whose_cache_disk_is_full_of_its_own_copies_cures_itself(fleet, cases):
    with small_disk(fleet.home("cache") / "cache") as disk:
        fleet.start("cache", **QUICK)
        filler = fill(disk)
        assert str(disk) in becomes(fleet, "cache", "unhealthy").problem
        (disk / "ab").mkdir()
        filler.rename(disk / "ab" / ("ab" * 32))
        run = fleet.client.check(cases / "linear.onnx", detach=True, on={"worker": "cache"})
        assert_ran_once_on(fleet, run, "cache")


@pytest.mark.slow
def test_job_too_big_for_one_disk_goes_to_another_and_fails_if_too_big_for_all(fleet):
    with small_disk(fleet.home("small") / "scratch", "8k"):
        fleet.start("small", **QUICK)
        with fleet.occupied("steady"):
            run = fleet.client.build(Gate(fleet.folder, is_open=True).model, detach=True)
            wait_until(lambda: "too big" in " ".join(fleet.states(run)), "the job to be passed on")
        assert_ran_once_on(fleet, run, "steady")

        with small_disk(fleet.home("steady") / "scratch", "8k"):
            run = fleet.client.build(Gate(fleet.folder, is_open=True).model, detach=True)
            job = fleet.finished(run)
            assert (job.status, job.error.kind, job.attempts) == ("failed", "disk_full", 1)
            assert "disk is full" in job.error.message
            assert [becomes(fleet, name, "idle").problem for name in fleet.workers] == [None] * 2
        with fleet.occupied("small"):
            fleet.client.retry(run.id, detach=True)
            assert fleet.finished(run).status == "succeeded"


@pytest.mark.slow
def test_full_shared_store_fails_the_job_and_leaves_the_worker_healthy(empty_fleet, tmp_path):
    fleet = empty_fleet
    with small_disk(tmp_path / "store") as disk:
        fleet.client = fleet.new_client(TRTQ_ARTIFACTS_URL=disk)
        for name in ("one", "two"):
            fleet.start(name, TRTQ_ARTIFACTS_URL=disk)
        run, gate = fleet.begin()
        fill(disk)
        gate.open()
        job = fleet.finished(run)
        assert (job.status, job.error.kind, len(gate.arrivals)) == ("failed", "disk_full", 1)
        assert str(disk) in job.error.message and "trtq gc" in job.error.hint
        assert [worker.state for worker in fleet.client.workers()] == ["idle"] * 2


def broken_package(folder):
    (package := folder / "tensorrt_rtx").mkdir(parents=True)
    (package / "__init__.py").write_text("import ctypes; ctypes.CDLL('libgone.so.1')")
    return package


@pytest.mark.slow
def test_worker_whose_default_toolchain_does_not_load_waits_for_its_repair(fleet, cases, tmp_path):
    package = broken_package(tmp_path / "site")
    fleet.start("broken", PYTHONPATH=package.parent, **QUICK)
    run = fleet.client.check(cases / "linear.onnx", detach=True, on={"worker": "broken"})
    assert "cannot be opened: libgone.so.1" in becomes(fleet, "broken", "unhealthy").problem
    package.rename(tmp_path / "elsewhere")
    assert_ran_once_on(fleet, run, "broken")


@pytest.fixture
def examined(home):
    """Makes a Health, and returns it with a function that tells it of a failed job."""
    settings = Settings.load()
    store = Store(settings)

    def examine(**changes):
        offer = local_offers(home)[0].model_copy(update=changes)
        health = Health(settings, offer, store.artifacts, SharedState())

        def fail(kind, route=Route()):  # noqa: B008
            installation = installation_for(route, health.offer, home)
            error = Error(kind=kind, message="it failed.")
            return health.fault_of("job", error, False, installation)

        return health, fail

    with closing(store.database):
        yield examine


def test_broken_toolchain_beside_the_default_is_only_withdrawn(examined, client, tmp_path):
    site = broken_package(tmp_path / "site").parent
    (site / "tensorrt_rtx-1.9.0.dist-info").mkdir()
    client.add_toolchain(path=site)
    health, fail = examined()
    default, _ = health.offer.toolchains
    assert fail("crashed") == Fault.JOB and health.problem is None
    assert fail("internal", Route(on={"toolchain": "1.9"})) == Fault.WORKER
    assert health.fit and health.offer.toolchains == (default,)
    assert health.problem.startswith("tensorrt-rtx-1.9.0 does not load")


def test_gpu_that_is_not_there_makes_the_worker_unfit_until_it_answers(examined, monkeypatch):
    health, fail = examined(gpu=gpu("H100"))
    assert fail("cuda") == Fault.WORKER and not health.fit
    assert health.problem.startswith("GPU 0 (NVIDIA H100) cannot be used: ")
    # No test can bring a GPU back, so the probe's answer stands in for that.
    monkeypatch.setattr(health_module, "gpu_problem", lambda *_: None)
    monkeypatch.setattr(health, "_probed_at", -1e9)
    health.look_for_cure()
    assert health.fit and health.problem is None


def test_job_that_keeps_making_its_worker_sick_fails_in_the_end(examined, home):
    with small_disk(home / "scratch") as disk:
        health, fail = examined()
        fill(disk)
        assert [fail("disk_full") for _ in range(4)] == [Fault.WORKER] * 3 + [Fault.SIZE]
        assert not health.fit


_WORKER_WITH_A_LOST_GPU = """
import sys
from trtq.shared.model.routing import Gpu
from trtq.shared.settings import Settings
from trtq.workers.host.offers import worker_offer
from trtq.workers.identity import Identity
from trtq.workers.worker import serve
offer = worker_offer((settings := Settings.load()).home, "lost", None, {}, False)
serve(Identity(settings, offer.model_copy(update={"gpu": Gpu.model_validate_json(sys.argv[1])})))
"""


@pytest.mark.slow
def test_worker_whose_gpu_is_gone_leaves_the_benchmark_queued(empty_fleet, cases):
    fleet, card = empty_fleet, gpu("H100").model_dump_json()
    command = [sys.executable, "-P", "-c", _WORKER_WITH_A_LOST_GPU, card]
    with subprocess.Popen(command, env=os.environ | fleet.environment) as worker:
        try:
            wait_until(fleet.client.workers, "the worker")
            run = fleet.client.submit(cases / "linear.onnx", detach=True)
            assert "cannot be used" in becomes(fleet, "lost", "unhealthy").problem
            benchmark = fleet.client.run(run.id).jobs[-1]
            assert (benchmark.status, benchmark.attempts) == ("queued", 0)
        finally:
            worker.kill()


def test_with_no_broker_a_full_scratch_disk_fails_the_job_at_once(client, cases, home):
    with small_disk(home / "scratch") as disk:
        fill(disk)
        [job] = client.build(cases / "linear.onnx").jobs
    assert (job.status, job.error.kind, job.attempts) == ("failed", "disk_full", 1)
    assert str(disk) in job.error.message
