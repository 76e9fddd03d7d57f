import json
import signal
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from support.processes import COMMAND, wait_until
from support.seeding import BERT_OLD, Seeder

WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(flask=None, cheroot=None, prometheus_client=None, werkzeug=None)
from trtq.cli.main import main
main()
"""


@pytest.fixture
def stored(client):
    with Seeder(client.context.store) as seed:
        return seed.run(BERT_OLD * 20)


def test_export_prints_one_json_document_on_request(trtq, stored, tmp_path):
    rows = trtq.json("export", "last", "--kind", "benchmark", "--columns", "round,median_ms")
    assert rows[0] == {"round": 1, "median_ms": BERT_OLD[0]}
    assert trtq.json("export", "-o", "all.md") == {"path": "all.md", "rows": 800}
    assert (tmp_path / "all.md").read_text().startswith("| job_id |")


def test_export_into_a_closed_pipe_ends_quietly(stored):
    with subprocess.Popen(
        [*COMMAND, "export"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline().startswith(b"job_id,run_id,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_without_the_web_extra_report_works_and_serve_says_what_to_install(stored, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-c", WITHOUT_THE_EXTRA, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert run("report", "last", "-o", "run.html").returncode == 0
    assert "<svg" in (tmp_path / "run.html").read_text()
    refused = run("serve", "--port", "0")
    assert refused.returncode == 2
    assert "pip install '.[web]'" in refused.stderr


def test_serve_prints_its_url_wants_the_environments_token_and_stops_cleanly(trtq):
    server = trtq.start("serve", "--port", "0", "--json", TRTQ_DASHBOARD_TOKEN="sesame")
    wait_until(lambda: "}" in server.log.read_text(), "the dashboard")
    url = json.loads(server.log.read_text())["url"]
    assert url.startswith("http://127.0.0.1:")
    get = build_opener(ProxyHandler({})).open
    assert json.load(get(url + "healthz")) == {"status": "ok"}
    with pytest.raises(HTTPError, match="401"):
        get(url + "metrics")
    scrape = Request(url + "metrics", headers={"Authorization": "Bearer sesame"})
    assert b"trtq_queue_depth" in get(scrape).read()
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0
    assert "sesame" not in server.log.read_text()
