"""The stores that 9133d0c wrote open whole, and the work that waited in them finishes."""

import json
import re
from contextlib import closing
from html import unescape
from types import SimpleNamespace

import pytest
from pydantic_core import to_jsonable_python

from support.releases import load_release, lost
from trtq.client import Client
from trtq.storage import schema
from trtq.storage.database import Database
from trtq.web.app import create_app


@pytest.fixture
def released(settings, monkeypatch):
    """The upgraded store's `client`, its `runs` by label or kind, and what the release `read`."""
    monkeypatch.setattr("trtq.storage.migrations._BATCH", 5)
    folder = load_release(settings, "9133d0c")
    read = json.loads((folder / f"{settings.database_url.partition(':')[0]}.json").read_text())
    stored = [run for call, _, run in read["calls"] if call == "run"]
    runs = {run[key]: run["id"] for key in ("kind", "name") for run in stored}
    with closing(Database(settings.database_url)) as database:
        # The client's method would take the waiting decisions' next steps.
        schema.upgrade(database)
    with Client(database_url=settings.database_url) as client:
        yield SimpleNamespace(client=client, runs=runs, read=read)


def test_everything_reads_as_the_release_read_it(released):
    calls = released.read["calls"]
    kinds = {answer["kind"] for call, _, answer in calls if call == "run"}
    assert kinds == {"check", "build", "submit", "compare", "suite"} | {
        "sweep", "bisect", "locate", "repair", "shrink",
    }  # fmt: skip
    engines = [answer for call, _, answer in calls if call == "engine"]
    assert {"conversion" in engine["snapshots"] for engine in engines} == {True, False}
    for call, arguments, then in calls:
        now = getattr(released.client, call)(*arguments)
        assert then and lost(then, to_jsonable_python(list(now) if call == "rows" else now)) == []


def test_its_token_opens_every_page(released):
    client, token = released.client, released.read["admin_token"]
    assert {each.name: each.expired for each in client.tokens()} == {
        "admin-token": False,
        "read-token": True,
    }
    site = create_app(client.context).test_client()
    assert site.get("/api/v1/names").status_code == 401
    paths = ["/", "/runs", "/jobs", "/matrix", "/fleet"]
    for path in paths:  # Grows as it is walked.
        page = site.get(path, headers={"Authorization": f"Bearer {token['token']}"})
        assert page.status_code == 200, path
        links = map(unescape, re.findall(r'href="(/(?:runs|cells|suites)/[^"#]+)', page.text))
        paths += [link for link in dict.fromkeys(links) if link not in paths]
    assert {f"/runs/{run_id}" for run_id in released.runs.values()} <= set(paths)


def test_the_queued_job_and_the_waiting_decisions_finish(released):
    client, runs = released.client, released.runs
    waiting = [runs[name] for name in ("queued", "waiting", "waiting sweep", "weekly")]
    assert {client.run(run_id).status for run_id in waiting} == {"queued"}
    built, compared, swept, night = map(client.wait, waiting)
    assert (built.exit_code, built.naming.name, built.naming.moved) == (0, "next", True)
    assert compared.decision["verdict"] == "broken"
    assert swept.decision["winner"] and swept.decision["goal"]["max_latency_ms"] == {"median": 50}
    assert [cell["verdict"] for cell in night.decision["cells"]] == ["new"]
