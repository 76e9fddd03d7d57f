import json
import os
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import cycle
from xml.etree import ElementTree

import pytest

from trtq.client import BadInput
from trtq.service.suites.history import open_alarm
from trtq.web.app import create_app

ONE, TWO = "convnet / batch=1", "convnet / batch=2"


def verdicts(result):
    return [cell.verdict for cell in result.cells]


def only_batch_2(plot):
    return lambda spec, version: plot if spec.plan.shapes["image"][0] == 2 else {}


def test_first_night_sets_the_baselines_and_is_not_a_pass(replay, suite):
    first, second = replay.client.run_suite(suite()), replay.client.run_suite(suite())
    assert (verdicts(first), first.exit_code) == (["new", "new"], 4)
    assert (verdicts(second), second.exit_code) == (["same", "same"], 0)
    assert {baseline.run_id for baseline in replay.client.baselines()} == {first.id}
    assert {job.priority for job in replay.client.run(first.id).jobs} == {2}


@pytest.mark.parametrize(
    ("plot", "verdict", "code"),
    [
        ({"factor": 1.5}, "slower", 3),
        ({"build_fails": True}, "broken", 3),
        ({"outputs": 2.0}, "broken", 3),
        ({"fails": "worker_lost"}, "missing", 4),
        ({"verified": None}, "unverified", 4),
        ({"throttled": True}, "inconclusive", 4),
    ],
)
def test_one_bad_cell_keeps_the_suite_from_passing(replay, suite, plot, verdict, code):
    replay.client.run_suite(suite())
    replay.script, rebuild = only_batch_2(plot), "build_fails" in plot
    result = replay.client.run_suite(suite(), rebuild=rebuild)
    assert (verdicts(result), result.exit_code) == (["same", verdict], code)


def test_cell_with_no_worker_is_skipped_and_the_others_run(replay, suite):
    result = replay.client.run_suite(suite(rest="gpus = ['H200', 'L4']"))
    assert verdicts(result) == ["new", "skipped"]
    assert "gpu=L4" in result.cells[1].reason


def test_cell_that_left_the_file_is_missing_until_a_promotion(replay, suite):
    replay.client.run_suite(suite())
    smaller = suite(rest="shapes = ['batch=1']")
    assert verdicts(replay.client.run_suite(smaller)) == ["same", "missing"]
    replay.client.promote()
    assert replay.client.run_suite(smaller).exit_code == 0


def test_promotion_accepts_a_slower_cell_but_not_a_broken_one(replay, suite):
    client = replay.client
    first = client.run_suite(suite())
    replay.script = lambda *job: {"factor": 2} | only_batch_2({"build_fails": True})(*job)
    second = client.run_suite(suite(), rebuild=True)
    client.promote(second.id, note="accepted")
    assert [(b.cell, b.run_id, b.current) for b in client.baselines("nightly", history=True)] == [
        (ONE, second.id, True),
        (ONE, first.id, False),
        (TWO, first.id, True),
    ]


def test_baseline_toolchain_gives_a_verdict_on_the_first_night(replay, suite):
    replay.script = lambda spec, version: {"recording": f"bert-6x384 {version}"}
    file = suite("rounds = 4\nbaseline_toolchain = '1.5'", "toolchains = ['1.5', '1.4']")
    assert verdicts(replay.client.run_suite(file)) == ["new", "slower"]


def test_interrupted_suite_resumes_without_repeating_a_round(replay, suite):
    replay.interrupt_after = 2
    with pytest.raises(KeyboardInterrupt):
        replay.client.run_suite(suite())
    interrupted = replay.client.run("last")
    assert [cell["verdict"] for cell in interrupted.decision["cells"]] == ["missing"] * 2
    result = replay.client.run_suite(suite())
    assert (result.id, verdicts(result), replay.benchmarks) == (interrupted.id, ["new"] * 2, 6)


def test_changed_suite_is_not_resumed(replay, suite):
    left = replay.client.start_suite(suite())
    assert replay.client.start_suite(suite()) == left
    assert replay.client.start_suite(suite(), seed=1) != left


def test_detached_run_that_nobody_waited_for_is_the_next_ones_baseline(replay, suite):
    replay.client.start_suite(suite())
    while replay.run_next():
        pass
    assert replay.client.run_suite(suite()).exit_code == 0


def test_what_is_left_when_time_runs_out_is_missing(replay, suite):
    result = replay.client.run_suite(suite(), max_wait=0)
    assert (verdicts(result), replay.client.baselines()) == (["missing"] * 2, [])


def test_retried_suite_is_judged_anew(replay, suite):
    replay.script = only_batch_2({"fails": "worker_lost"})
    run_id = replay.client.run_suite(suite()).id
    replay.script = only_batch_2({})
    assert [c["verdict"] for c in replay.client.retry(run_id).decision["cells"]] == ["new"] * 2


def test_history_marks_the_run_where_the_level_shifted(replay, suite):
    file, runs = suite("rounds = 1", "shapes = ['batch=2']"), []
    for night in range(10):
        replay.script = only_batch_2({"factor": 1.3 if night >= 6 else 1})
        runs.append(replay.client.run_suite(file).id)
    history = replay.client.history("convnet")
    assert [point.run_id for point in history.points] == runs
    assert [shift.run_id for shift in history.shifts] == [runs[6]]
    assert (history.drift.verdict, history.baseline_run_id) == ("slower", runs[0])
    assert [point.run_id for point in replay.client.cells()] == runs[-1:]


def test_missing_model_is_refused_with_its_key_before_anything_runs(replay, suite):
    with pytest.raises(BadInput, match=r"'models\[2\]'.*gone\.onnx"):
        replay.client.run_suite(suite(rest="[[models]]\npath = 'gone.onnx'"))
    assert replay.client.jobs() == []


def test_odd_names_stay_text_in_markdown_and_junit(replay, suite, tmp_path):
    name = "=cmd()|<script>[a](b)"
    file = suite("rounds = 1", f"name = '{name}'\ngpus = ['H200', 'L4']")
    replay.script = lambda spec, version: {"build_fails": True}
    replay.client.run_suite(file, markdown="report.md", junit="report.xml")
    assert r"| \=cmd()\|&lt;script&gt;\[a\](b) / H200 |" in (tmp_path / "report.md").read_text()
    root = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert [(case.get("name"), case[0].tag) for case in root.iter("testcase")] == [
        (f"{name} / H200", "failure"),
        (f"{name} / L4", "error"),
    ]
    assert root.attrib == {"tests": "2", "failures": "1", "errors": "1"}


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.answer)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.answer = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cret"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_webhook_gets_the_result_and_its_url_is_never_printed_or_stored(
    replay, suite, webhook, home
):
    webhook.answer = 500
    result = replay.client.run_suite(suite(), webhook=webhook.url)
    assert [(p["id"], p["exit_code"], p["counts"]) for p in webhook.posts] == [
        (result.id, 4, {"new": 2})
    ]
    assert replay.messages[-1] == "The webhook was not delivered: it answered HTTP 500."
    assert not any(b"s3cret" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def noisy(more=None):
    """Rounds that are 25% faster or slower, in turns that no cell's rounds fall in step with."""
    factors = cycle([0.8, 0.8, 1.25, 1.25])
    return lambda spec, version: (
        {"factor": next(factors) if spec.kind != "build" else 1} | (more or {})
    )


@pytest.mark.parametrize(
    ("plot", "verdict", "code"),
    [
        ({}, "inconclusive", 0),
        ({"outputs": 2}, "broken", 3),
        ({"fails": "crash"}, "broken", 3),
        ({"fails": "worker_lost"}, "missing", 4),
        ({"verified": None}, "unverified", 4),
        ({"throttled": True}, "inconclusive", 4),
    ],
)
def test_regressions_only_excuses_noise_and_nothing_that_went_unchecked(
    replay, suite, webhook, plot, verdict, code
):
    client, file = replay.client, suite("rounds = 3")
    client.context.settings = replace(client.settings, dashboard_url="https://trtq.example/")
    only = {"fail_on": "regression", "webhook": webhook.url, "webhook_on": "regression"}
    first = client.run_suite(file, junit="report.xml", **only)
    assert (first.exit_code, webhook.posts) == (4, [])
    assert ElementTree.parse("report.xml").getroot().get("errors") == "2"
    assert "excuses none" in first.notes[-1]
    replay.script = noisy(plot)
    result = client.run_suite(file, trial=True, junit="report.xml", **only)
    assert (result.counts, result.exit_code) == ({verdict: 2}, code)
    root = ElementTree.parse("report.xml").getroot()
    assert int(root.get("failures")) + int(root.get("errors")) == 2 * bool(code)
    link = f"https://trtq.example/runs/{result.id}"
    posted = [(post["url"], post["text"].splitlines()[-1]) for post in webhook.posts]
    assert posted == [(link, link)] * bool(code)
    assert client.resume_suite(result.id).exit_code == (code or 4)


@pytest.mark.parametrize(
    ("plot", "asked", "code"),
    [
        ({}, {}, 0),
        ({}, {"trial": False}, 3),
        ({}, {"fail_on": "undecided"}, 3),
        ({}, {"warmup_ms": 7}, 3),
        ({"driver": "999.1"}, {}, 3),
        ({"verified": None}, {}, 3),
    ],
)
def test_regressions_only_excuses_a_slow_host_in_a_trial_that_changes_nothing(
    replay, suite, plot, asked, code
):
    client, file = replay.client, suite("rounds = 3")
    client.run_suite(file)
    replay.script = lambda spec, version: plot | {"factor": 1.4 if spec.kind != "build" else 1}
    result = client.run_suite(file, **{"trial": True, "fail_on": "regression"} | asked)
    assert (result.counts, result.exit_code) == ({"slower": 2}, code)


_SLOW_HOST = """
import os, sys, time

if "trtq.workers.runner" in sys.orig_argv:
    from onnxruntime import InferenceSession

    run, pause = InferenceSession.run, float(os.environ["PAUSE"])
    InferenceSession.run = lambda *given: time.sleep(pause) or run(*given)
"""


@pytest.mark.slow
def test_a_slow_host_is_excused_on_a_runtime_that_has_no_engines(client, suite, monkeypatch):
    file = suite("rounds = 10", "shapes = ['batch=1']")
    how = {"runtime": "onnxruntime", "iterations": 10, "warmup_ms": 0, "layer_times": False}
    file.with_name("sitecustomize.py").write_text(_SLOW_HOST)
    monkeypatch.setenv("PYTHONPATH", str(file.parent), prepend=os.pathsep)
    monkeypatch.setenv("PAUSE", "0.01")
    client.run_suite(file, **how)
    monkeypatch.setenv("PAUSE", "0.2")
    result = client.run_suite(file, trial=True, fail_on="regression", **how)
    assert (result.counts, result.exit_code) == ({"slower": 1}, 0), result.cells[0].reason


def test_outputs_that_are_gone_bar_a_promotion_and_are_named_beside_a_noisy_time(
    replay, suite, collect
):
    client, file = replay.client, suite("rounds = 3")
    site = create_app(client.context, open=True).test_client()
    first = client.run_suite(file)
    replay.script = noisy({"outputs": 2})
    moved = client.run_suite(file)
    assert "Make this run the baseline" in site.get(f"/runs/{moved.id}").text
    collect(client)
    assert "Make this run the baseline" not in site.get(f"/runs/{moved.id}").text
    with pytest.raises(BadInput, match="gc has deleted the outputs"):
        client.promote(moved.id)
    client.context.store.artifacts.blobs.delete(client.run(first.id).jobs[-1].files["outputs"])
    result = client.run_suite(file, fail_on="regression")
    assert result.exit_code == 4 and "outputs could not be compared" in result.cells[0].reason


def test_history_is_not_broken_once_the_outputs_are_right_again(replay, suite):
    client, file = replay.client, suite("rounds = 3")
    alarms = []
    for script in (replay.script, noisy({"outputs": 2}), noisy({"verified": None}), noisy()):
        replay.script = script
        client.run_suite(file)
        alarms.append(getattr(open_alarm(client.history("batch=1")), "verdict", None))
    assert alarms == [None, "broken", "broken", "inconclusive"]


def test_scheduled_run_is_reported_once_when_it_ends(replay, suite, webhook, make_due):
    client = replay.client
    make_due(client, client.add_schedule(suite(), "0 2 1 1 *"))
    [run_id] = client.run_due_schedules(webhook=webhook.url)
    assert (client.run_due_schedules(webhook=webhook.url), webhook.posts) == ([], [])
    while replay.run_next():
        pass
    for _ in range(2):
        client.run_due_schedules(webhook=webhook.url)
    assert [post["id"] for post in webhook.posts] == [run_id]
