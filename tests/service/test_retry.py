"""A retry that is given up, or has nothing to gain, loses nothing."""

import pytest

from support.decisions import case
from support.serving import shared_server
from trtq.client import BadInput, Observer
from trtq.web.app import create_app


def failing_at_batch_2(spec, version):
    return {"fails": "crashed" * (spec.plan.shapes["image"][0] == 2)}


def interrupt_retry(replay, id, after_benchmarks=0):
    replay.script = lambda spec, version: {}
    replay.interrupt_after = replay.benchmarks + after_benchmarks
    with pytest.raises(KeyboardInterrupt):
        replay.client.retry(id)


def failed_job(client, run_id):
    return next(job.id for job in client.run(run_id).jobs if job.status == "failed")


@pytest.mark.parametrize("decides", [False, True])
def test_ctrl_c_in_the_retry_of_a_job_leaves_the_runs_other_jobs(replay, model, decides):
    client = replay.client
    if decides:
        run = client.sweep(model, batches=[1, 2], precision="fp32", detach=True)
    else:
        run = client.submit(model, rounds=2, detach=True)
    interrupt_retry(replay, client.cancel(run.jobs[0].id).id)
    run = client.run(run.id)
    assert [job.status for job in run.jobs] == ["cancelled"] * 2 + ["queued"] * 2
    assert run.error is None


@pytest.mark.parametrize("of_one_job", [True, False])
@pytest.mark.parametrize("after_benchmarks", [0, 2], ids=["at once", "while confirming"])
@pytest.mark.slow
def test_ctrl_c_in_a_retry_leaves_a_finished_sweep_its_winner(
    replay, model, of_one_job, after_benchmarks
):
    client, replay.script = replay.client, failing_at_batch_2
    sweep = client.sweep(model, batches=[1, 2], precision="fp32")
    engine = client.engine(sweep.id)
    retried = failed_job(client, sweep.id) if of_one_job else sweep.id
    interrupt_retry(replay, retried, after_benchmarks)
    run = client.run(sweep.id)
    assert (run.decision, run.error, client.engine(sweep.id)) == (sweep.to_json(), None, engine)
    assert not replay.run_next()
    assert client.retry(sweep.id).decision["winner"] == "batch 2"


def test_cancelling_one_job_of_a_retried_run_does_not_end_the_retry(replay, model):
    client, replay.script = replay.client, lambda spec, version: {"fails": "worker_lost"}
    sweep = client.sweep(model, batches=[1, 2], precision="fp32")
    replay.script = lambda spec, version: {}
    client.cancel(client.retry(sweep.id, detach=True).jobs[-1].id)
    assert client.wait(sweep.id).decision["winner"] == "batch 1"


def test_search_that_has_its_answer_is_not_retried(client, tmp_path):
    client.shrink(case("shrink", client, tmp_path).arguments[1])
    run = client.run("last")
    for id in (failed_job(client, run.id), run.id):
        with pytest.raises(BadInput, match=f"(?s)has its answer.*trtq shrink {run.id[:8]}"):
            client.retry(id)
    assert client.run(run.id) == run


def test_wrong_output_is_not_retried_until_a_lucky_run_passes(replay, model):
    client, replay.script = replay.client, lambda spec, version: {"fails": "verification_failed"}
    sweep = client.sweep(model, batches=[1], precision="fp32")
    replay.script = lambda spec, version: {}
    for id in (sweep.id, failed_job(client, sweep.id)):
        with pytest.raises(BadInput, match="a wrong output is a result"):
            client.retry(id)


@pytest.mark.parametrize("deleted", ["model", "engine"])
def test_retry_is_neither_offered_nor_begun_once_gc_has_taken_a_file(
    replay, model, collect, deleted
):
    client, replay.script = replay.client, lambda spec, version: {"fails": "crashed"}
    site = create_app(client.context, open=True).test_client()
    run = client.submit(model)
    assert "trtq retry" in site.get(f"/runs/{run.id}").text
    collect(client)
    if deleted == "engine":
        client.context.store.artifacts.put(model)
    assert "trtq retry" not in site.get(f"/runs/{run.id}").text
    for id in (run.id, failed_job(client, run.id)):
        with pytest.raises(BadInput, match="gc has deleted"):
            client.retry(id)
    assert client.run(run.id).jobs[1].error == run.jobs[1].error


@pytest.fixture(scope="module")
def served(pytestconfig):
    return shared_server(pytestconfig)


def test_ctrl_c_through_a_server_cancels_only_the_job_that_was_retried(served, model):
    class Interrupts(Observer):
        def activity(self, activity):
            if activity:
                raise KeyboardInterrupt

    with served.client(observer=Interrupts()) as client:
        run = client.build(model, rounds=2, on="worker=nowhere", detach=True)
        with pytest.raises(KeyboardInterrupt):
            client.retry(client.cancel(run.jobs[0].id).id)
        assert [job.status for job in client.run(run.id).jobs] == ["cancelled", "queued"]
        client.cancel(run.id)
