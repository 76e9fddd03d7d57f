"""Which worker gets which job, and in what order."""

import pytest

from support.fleet import Gate
from trtq.client import BadInput


@pytest.fixture
def model(cases):
    return cases / "linear.onnx"


def test_selectors_and_fan_out_reach_the_right_workers(fleet, model):
    fleet.start("night", "--label", "pool=night", allow_code=False)
    listed = {worker["name"]: worker for worker in fleet.cli.json("workers")}
    assert (listed["night"]["state"], listed["night"]["labels"]) == ("idle", {"pool": "night"})
    assert listed["night"]["toolchains"][0]["flavour"] == "tensorrt_rtx"

    assert fleet.client.check(model, on={"pool": "night"}).jobs[0].worker == "night"
    run = fleet.client.check(model, each="worker")
    assert run.status == "succeeded"
    assert [(job.cell, job.worker) for job in run.jobs] == [("night",) * 2, ("steady",) * 2]

    gate = Gate(fleet.folder, is_open=True)
    with pytest.raises(BadInput, match="--allow-code"):
        fleet.client.build(gate.model, on={"pool": "night"})
    waiting = fleet.client.build(gate.model, on={"pool": "night"}, detach=True)
    # The worker takes a later job, so it has seen the code and passed it over.
    assert fleet.client.check(model, on={"worker": "night"}).status == "succeeded"
    assert (fleet.job(waiting).status, gate.arrivals) == ("queued", [])


def test_job_that_no_worker_can_take_says_so_at_once_and_lists_the_fleet(fleet, model):
    before = fleet.client.jobs()
    with pytest.raises(BadInput, match=r"(?s)needs: gpu=H100.*steady \(no GPU, tensorrt-rtx-"):
        fleet.client.build(model, on={"gpu": "H100"})
    assert fleet.client.jobs() == before

    run = fleet.client.build(model, on={"gpu": "H100"}, detach=True)
    assert run.status == "queued"
    assert "Queued, but no live worker can take this job" in fleet.messages.seen[-1]
    assert f"waits for such a worker; trtq cancel {run.id[:8]}" in fleet.messages.seen[-1]


def test_engine_built_on_a_worker_reaches_a_client_that_shares_no_disk(fleet, model, tmp_path):
    build, benchmark = fleet.client.submit(model, save_engine=str(tmp_path / "m.plan")).jobs
    assert (tmp_path / "m.plan").stat().st_size == build.engine.bytes
    assert (benchmark.status, benchmark.error.kind) == ("skipped", "no_gpu")


def test_persons_job_overtakes_the_batch(fleet, model):
    with fleet.occupied("steady"):
        batch = fleet.client.check(model, detach=True, priority=2)
        person = fleet.client.check(model, detach=True)
        assert fleet.state("steady") == "busy"
    assert fleet.finished(person).finished_at <= fleet.finished(batch).started_at
