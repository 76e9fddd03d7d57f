import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from trtq.client import BadInput, Unreachable
from trtq.service.suites.schedules import next_due
from trtq.storage.schedules import Schedules
from trtq.web.app import create_app


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "zone", "after", "due"),
    [
        ("0 2 * * *", "UTC", "2026-03-02 02:00", "2026-03-03 02:00"),
        ("*/20 9-17 * * mon-fri", "UTC", "2026-03-06 17:40", "2026-03-09 09:00"),
        ("0 0 15 * 7", "UTC", "2026-03-02 00:00", "2026-03-08 00:00"),
        ("0 0 29 feb *", "UTC", "2026-03-02 00:00", "2028-02-29 00:00"),
        ("@daily", "Asia/Tokyo", "2026-03-02 00:00", "2026-03-02 15:00"),
        ("30 2 * * *", "Europe/Paris", "2026-03-29 00:00", "2026-03-29 01:00"),
        ("30 2 * * *", "Europe/Paris", "2026-10-25 00:30", "2026-10-26 01:30"),
    ],
)
def test_next_due_time_follows_cron_and_the_clocks(cron, zone, after, due):
    assert next_due(cron, zone, at(after)) == at(due)


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("0 2 * *", "UTC", "five fields"),
        ("0 24 * * *", "UTC", "bad hour"),
        ("0 0 31 2 *", "UTC", "bad day-of-month"),
        ("0 2 * * *", "Paris", "no time zone 'Paris'"),
    ],
)
def test_wrong_schedule_is_refused_with_the_cause(cron, zone, message):
    with pytest.raises(BadInput, match=message):
        next_due(cron, zone, at("2026-03-02"))


def test_two_schedulers_that_see_one_due_time_start_one_run(replay, suite, make_due, monkeypatch):
    client, barrier, due = replay.client, threading.Barrier(2), Schedules.due
    make_due(client, client.add_schedule(suite(), "0 2 1 1 *"))

    def due_together(schedules):
        found = due(schedules)
        barrier.wait(30)
        return found

    monkeypatch.setattr(Schedules, "due", due_together)
    with ThreadPoolExecutor(2) as pool:
        started = list(pool.map(lambda _: client.run_due_schedules(), range(2)))
    assert sorted(map(len, started)) == [0, 1]
    assert client.schedules()[0].next_at > datetime.now(UTC)


def test_run_that_outlasts_its_turn_is_reported_as_missing(replay, suite, make_due):
    client = replay.client
    for _ in range(2):
        make_due(client, client.add_schedule(suite(), "0 2 1 1 *"))
        client.run_due_schedules()
    assert [point.verdict for point in client.cells()] == ["missing"] * 2


def test_suite_that_cannot_start_leaves_its_error_on_the_schedule(replay, suite, make_due):
    client, file = replay.client, suite()
    make_due(client, client.add_schedule(file, "0 2 1 1 *"))
    file.unlink()
    assert client.run_due_schedules() == []
    assert "nightly.toml" in client.schedules()[0].last_error


def test_outage_at_the_due_time_only_delays_the_run(replay, suite, make_due, monkeypatch):
    def down(*_, **__):
        raise Unreachable("cannot reach the bucket.", "check it")

    client = replay.client
    make_due(client, client.add_schedule(suite(), "0 2 1 1 *"))
    with monkeypatch.context() as outage, pytest.raises(Unreachable):
        outage.setattr(client.context.store.artifacts, "put", down)
        client.run_due_schedules()
    assert len(client.run_due_schedules()) == 1


def test_report_of_a_scheduler_that_died_while_sending_it_is_sent_by_the_next(
    replay, suite, make_due, monkeypatch
):
    client, schedules = replay.client, Schedules(replay.client.context.store.database)
    make_due(client, client.add_schedule(suite(), "0 2 1 1 *"))
    [run_id] = client.run_due_schedules()
    client.wait(run_id)
    monkeypatch.setattr("trtq.storage.schedules.REPORT_SECONDS", -1)
    assert schedules.claim_report(*schedules.unreported())
    for _ in range(2):
        client.run_due_schedules()
    assert replay.messages.count(f"Suite nightly, run {run_id[:8]}: 2 new.") == 1


def test_overdue_schedule_shows_in_doctor_at_home_and_in_the_metrics_until_it_runs(
    replay, suite, make_due, monkeypatch
):
    monkeypatch.setattr("trtq.workers.host.doctor._examine_host", lambda settings: ())
    client, site = replay.client, create_app(replay.client.context, open=True).test_client()

    def alarms():
        [finding] = [each for each in client.doctor() if each.name == "schedule"]
        late = re.search(r'overdue_seconds{schedule="nightly"} (.*)', site.get("/metrics").text)
        said = "overdue since 2020-01-01 00:00 UTC"
        return finding.status, said in site.get("/").text, float(late[1]) > 5 * 365 * 86400

    schedule = client.add_schedule(suite(), "0 2 1 1 *")
    assert alarms() == ("ok", False, False)
    make_due(client, schedule)
    assert alarms() == ("warning", True, True)
    client.run_due_schedules()
    assert alarms() == ("ok", False, False)
