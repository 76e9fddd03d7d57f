from datetime import UTC, datetime

from support.fleet_stores import add_run, new_job
from trtq.shared.model.suites import Baseline, HistoryPoint, Schedule
from trtq.storage.baselines import Baselines, record_history
from trtq.storage.queue import NewRun
from trtq.storage.schedules import Schedules

PAST = datetime(2020, 1, 1, 0, 0, 0, 123456, tzinfo=UTC)


def baseline(run_id, name="release", cell=""):
    return Baseline(name=name, cell=cell, run_id=run_id, set_at=PAST, user="me")


def test_replaced_baseline_stays_in_the_history_and_is_no_longer_protected(store):
    baselines, (old, new) = Baselines(store.database), (add_run(store, new_job()) for _ in "ab")
    baselines.set([baseline(old)])
    baselines.set([baseline(new)])
    assert baselines.list() == [baseline(new)]
    assert [each.run_id for each in baselines.list("release", history=True)] == [new, old]


def test_concluding_twice_keeps_one_point_a_run_and_the_first_baseline(store):
    baselines, runs = Baselines(store.database), [NewRun("suite", "s", "me", {}) for _ in "ab"]
    for run in runs:
        store.plans.add(run, {}, [])
    for index in (0, 1, 1):
        run_id, at = runs[index].id, PAST.replace(day=1 + index)
        point = HistoryPoint(suite="s", cell="c", run_id=run_id, at=at, verdict="new")
        with store.database.write() as session:
            record_history(session, run_id, [point], [baseline(run_id, "s", "c")])
    assert [point.run_id for point in baselines.points("s", "c", 9)] == [run.id for run in runs]
    assert baselines.latest_points() == [point]
    assert baselines.list(history=True) == [baseline(runs[0].id, "s", "c")]


def test_turn_and_report_are_each_claimed_once(store):
    schedules = Schedules(store.database)
    schedules.put(Schedule(name="s", cron="@daily", timezone="UTC", file="f", next_at=PAST))
    [due], later = schedules.due(), PAST.replace(year=2200)
    runs = [NewRun("suite", "s", "me", {}) for _ in "ab"]
    assert [schedules.start_turn(due, later, run, {}, []) for run in runs] == [[], None]
    assert [bool(store.plans.get(run.id)) for run in runs] == [True, False]
    [running] = schedules.unreported()
    assert [schedules.claim_report(running) for _ in "ab"] == [True, False]
    schedules.reported(running)
    assert (schedules.due(), schedules.unreported()) == ([], [])
