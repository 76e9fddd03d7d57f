"""Stored times come from the database, whatever a host's clock says."""

import time
from contextlib import closing
from datetime import UTC, datetime

from support.fleet_stores import add_run, new_job
from trtq.service.context import Context
from trtq.shared.settings import Settings
from trtq.storage.store import Store
from trtq.storage.tables import EngineRow
from trtq.web.app import create_app
from trtq.workers.foreground import Foreground

TWO_HOURS_FAST = "import time; real = time.time; time.time = lambda: real() + 7200"


def test_worker_whose_clock_is_two_hours_off_stores_true_times(empty_fleet, cases, tmp_path):
    fleet, began = empty_fleet, datetime.now(UTC)
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(TWO_HOURS_FAST)
    worker = fleet.start("fast", PYTHONPATH=site)
    [build] = fleet.client.build(cases / "linear.onnx").jobs
    [job] = fleet.client.submit(cases / "linear.onnx", runtime="onnxruntime", iterations=10).jobs
    url = fleet.environment["TRTQ_DATABASE_URL"]
    store = Store(Settings(tmp_path, database_url=url, artifacts_url=str(tmp_path)))
    with closing(store.database), store.database.read() as session:
        moments = [datetime.fromtimestamp(session.get(EngineRow, 1).created_at, UTC)]
    moments += [cache.updated_at for cache in fleet.client.caches()]
    assert len(moments) > 1
    for each in (build, job):
        log = [line.at for line in fleet.client.logs(each.id)]
        assert each.created_at <= each.started_at <= min(log) <= max(log) <= each.finished_at
        moments += [each.created_at, each.finished_at]
    assert all(began <= moment <= datetime.now(UTC) for moment in moments)
    assert worker.poll() is None


def test_dashboard_whose_clock_is_two_hours_off_shows_true_waits(monkeypatch):
    with closing(Context(Settings.load(), local_workers=Foreground)) as context:
        add_run(store := context.store, new_job())
        monkeypatch.setattr(time, "time", lambda real=time.time: real() + 7200)
        browser = create_app(context, open=True).test_client()
        assert " s</td></tr>" in browser.get("/").text
        store.queue.cancel(add_run(store, new_job()))
        figures = dict(line.rsplit(" ", 1) for line in browser.get("/metrics").text.splitlines())
    assert 0 <= float(figures["trtq_queue_oldest_seconds"]) < 600
    assert figures['trtq_jobs_finished_total{kind="build",status="cancelled"}'] == "1.0"
