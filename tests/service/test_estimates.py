import pytest
from sqlalchemy import update

from trtq.service.decisions.suite.planning import SuiteRequest, propose
from trtq.service.estimates import TimeLeft, estimate_work
from trtq.service.waiting import Followers
from trtq.storage.tables import JobRow


def took(replay, **seconds):
    """Gives every finished job of each kind that duration."""
    with replay.client.context.store.database.write() as session:
        for kind, length in seconds.items():
            done = update(JobRow).where(JobRow.kind == kind, JobRow.status == "succeeded")
            session.exec(done.values(started_at=1, finished_at=1 + length))


def test_dry_run_counts_the_builds_and_saves_no_run(replay, suite):
    found = replay.client.estimate_suite(suite())
    assert (found.builds, found.measurements, found.seconds) == (6, 6, None)
    assert [cell.why for cell in found.cells] == ["It has no baseline."] * 2
    assert replay.client.jobs() == []


def test_time_comes_from_history_and_falls_with_slots(replay, model, suite):
    client = replay.client
    client.submit(model)
    took(replay, build=100, benchmark=5)
    assert client.estimate_suite(suite()).seconds == pytest.approx(6 * 105)
    replay.workers[0] = replay.workers[0].model_copy(update={"slots": 16})
    # All are prepared together, and then each samples alone for a second.
    assert client.estimate_suite(suite()).seconds == pytest.approx(104 + 6)


def test_want_of_a_worker_is_not_called_want_of_history(replay, model, suite):
    client = replay.client
    client.submit(model)
    jobs = propose(client.context, SuiteRequest(suite())).jobs
    replay.workers.clear()
    said = estimate_work(client.context, jobs).describe()
    assert said == "6 builds and 6 measurements, once a worker can take them."
    assert estimate_work(client.context, []).describe() == "0 builds and 0 measurements."


def test_suite_and_sweep_say_what_they_will_take_and_what_is_left(replay, model, suite):
    client = replay.client
    client.submit(model)
    took(replay, build=100, benchmark=20)
    run_id = client.start_suite(suite())
    assert replay.messages[-1].endswith("6 builds and 6 measurements, about 12 min.")
    client.context.store.leases.claim(replay.workers[0], run_id)
    activity = client.context.store.records.activity(run_id)
    assert TimeLeft(client.context, run_id).added_to(activity).seconds_left == 720
    records = client.context.store.records
    served = Followers(records).progress(client.context, records.find(run_id), 0, False, "", 0)
    assert served.activity.seconds_left == 720
    run = client.sweep(model, batches=[1, 2], precision="fp32", detach=True)
    assert "5 builds and 5 measurements, about 10 min. A close result may take up to 8 builds." in (
        replay.messages
    )
    assert run.request["estimate"]["seconds"] == 600
