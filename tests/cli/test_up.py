import shutil
import stat
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, Request, build_opener, urlopen

import psutil
import pytest

from support.processes import is_alive, missing, wait_until
from trtq.client import BadInput, Client


def test_up_serves_jobs_until_down(trtq, cases, tmp_path, monkeypatch):
    shutil.which("redis-server") or missing("redis-server", "apt-get install redis-server")
    home = tmp_path / ("a folder? " + "x" * 100)  # Too long for a socket's path.
    with Client(home=home) as client:
        try:
            services = {service["name"]: service for service in trtq.json("up", "--home", home)}
            assert {service.pid for service in client.up()} == {s["pid"] for s in services.values()}
            assert client.settings.broker_url.startswith("redis+socket://")
            [worker] = client.workers()
            with pytest.raises(BadInput, match="this machine cannot take this job"):
                client.submit(cases / "linear.onnx", on="gpu=H100")
            for on, state in ({"gpu": "H100"}, "queued"), ({}, "skipped"):
                run = client.submit(cases / "linear.onnx", on=on, detach=True)
                assert run.jobs[1].status == state
                client.cancel(run.id)
            build, benchmark = client.submit(cases / "linear.onnx").jobs
            assert (build.worker, build.status, benchmark.status) == (
                worker.name,
                "succeeded",
                "skipped",
            )
            assert urlopen(services["dashboard"]["url"] + "healthz").status == 200
            with pytest.raises(HTTPError, match="401"):
                urlopen(services["dashboard"]["url"] + "engines/last")
            owner, link = build_opener(HTTPCookieProcessor()), services["dashboard"]["sign_in_url"]
            assert owner.open(link).url == services["dashboard"]["url"]
            assert owner.open(services["dashboard"]["url"] + "engines/last").read()
            kept = [path.read_text() for path in (home / "up").glob("*.*") if path.is_file()]
            assert link.partition("=")[2] not in "".join(kept)
            monkeypatch.setenv("TRTQ_DASHBOARD_TOKEN", "set=later")
            services |= {f"{service.name} again": service.to_json() for service in client.up()}
            address = services["dashboard again"]["url"]
            with pytest.raises(HTTPError, match="401"):
                urlopen(address)
            assert urlopen(Request(address, headers={"Authorization": "Bearer set=later"})).read()
            assert services["scheduler again"]["pid"] == services["scheduler"]["pid"]
            monkeypatch.setenv("TRTQ_WEBHOOK_ON", "regression")
            services |= {f"{service.name} last": service.to_json() for service in client.up()}
            assert services["dashboard last"]["pid"] == services["dashboard again"]["pid"]
            given = psutil.Process(services["scheduler last"]["pid"]).environ()
            assert given["TRTQ_WEBHOOK_ON"] == "regression"
            monkeypatch.delenv("TRTQ_WEBHOOK_ON")
            monkeypatch.setenv("TRTQ_DASHBOARD_URL", address)
            services |= {f"{service.name} moved": service.to_json() for service in client.up()}
            given = psutil.Process(services["scheduler moved"]["pid"]).environ()
            assert given["TRTQ_WEBHOOK_ON"] == "regression"
            assert given["TRTQ_DASHBOARD_URL"] == address
            assert "TRTQ_BROKER_URL" not in given  # Or its hints would not name trtq up.
            (file := tmp_path / "nightly.toml").write_text(f"models = ['{cases / 'linear.onnx'}']")
            schedule = client.add_schedule(file, "0 2 1 1 *")
            past = schedule.next_at.replace(year=2020)
            client.context.store.schedules.put(schedule.model_copy(update={"next_at": past}))
            night = wait_until(lambda: client.schedules()[0].last_run_id, "the scheduled run")
            assert client.settings.link_to_run(night) == f"{address}runs/{night}"
            client.cancel(night)
            assert list((home / "up").glob("appendonly*"))
            assert stat.S_IMODE(home.stat().st_mode) == 0o700
            assert {finding.status for finding in client.doctor()} == {"ok", "warning"}
        finally:
            client.down()
        assert not any(is_alive(service["pid"]) for service in services.values())
        assert client.settings.broker_url is None and client.workers() == []
