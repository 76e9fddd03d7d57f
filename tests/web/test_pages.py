import re
import sqlite3
import time
from contextlib import closing
from html import unescape
from html.parser import HTMLParser
from urllib.parse import urlencode

import pytest
from sqlalchemy import update
from sqlmodel import select

from support import seeding
from support.seeding import BERT_NEW, BERT_OLD, HOSTILE, NEW, Seeder
from trtq.service.decisions.locate.result import Location, TensorCheck
from trtq.service.decisions.suite.result import SuiteResult
from trtq.shared.model.routing import Route
from trtq.shared.model.specs import Spec
from trtq.shared.model.suites import HistoryPoint
from trtq.shared.units import format_ms
from trtq.storage.plans import Decided
from trtq.storage.queue import NewJob, NewRun
from trtq.storage.tables import EventRow, JobRow, WorkerRow
from trtq.web.rendering import environment

LISTS = ("/", "/runs", "/jobs", "/matrix", "/fleet", "/compare")


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self._parts = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._parts.append(data)

    @property
    def charts(self):
        return [attributes["aria-label"] for tag, attributes in self.elements if tag == "svg"]


def text_of(site, path, code=200):
    response = site.get(path)
    assert response.status_code == code, path
    return Parsed(response.text).text


def test_every_list_of_an_empty_store_says_what_to_run(site):
    for path in (*LISTS, "/names"):
        assert re.search("trtq (submit|up|compare)", text_of(site, path)), path


def test_hostile_names_stay_text_in_every_page_and_report(site, client, store, tmp_path):
    name = " ".join(HOSTILE)
    names = {"layer": name, "tensor": name, "gpu": name, "worker": name}
    decided = seeding.decisions(client, name, **names)
    with Seeder(store) as seed:
        run = seed.run(BERT_OLD[:1], model=name, cell=name, passed=False, **names)
        other = seed.run(BERT_OLD[:1], model=name, **names)
    store.fleet.register(seeding.offer(name, labels={name: name}), 1)
    running = seeding.start(store, name, name, step=name)
    seeding.enqueue(store, name, gpu=name)
    job = store.records.run(run).jobs[1].id
    paths = [
        *LISTS,
        *(f"/runs/{run_id}" for run_id in (running.run_id, *decided.values())),
        *(f"/jobs/{job}", f"/jobs/{running.job_id}", f"/cells/{job}"),
        f"/compare?baseline={other}&candidate={run}",
        "/history?" + urlencode({"suite": name, "cell": f"{name} 1.4"}),
        "/jobs?" + urlencode({"model": name}),
        "/compare?" + urlencode({"baseline": name, "candidate": name}),
    ]
    pages = {path: site.get(path).text for path in paths}
    pages["report"] = client.report(decided["suite"], tmp_path / "suite.html").read_text()
    for path, html in pages.items():
        page = Parsed(html)
        assert name in page.text, path
        for tag, attributes in page.elements:
            assert tag != "img", path
            assert tag != "script" or attributes.get("src") == "/static/live.js", path
            assert not [key for key in attributes if key.startswith("on") or key == "style"], path
    assert site.get(f"/jobs/{job}/log").mimetype == "text/plain"


def test_passwords_in_urls_never_reach_a_page(site, store):
    secret = "postgresql://me:hunter2@db/trtq"
    claim = seeding.start(store, secret, step=secret)
    for path in ("/", "/runs", "/jobs", f"/jobs/{claim.job_id}", f"/jobs/{claim.job_id}/log"):
        html = site.get(path).text
        assert "me:***@db" in html, path
        assert "hunter2" not in html, path


def test_visits_change_nothing_even_when_a_lease_has_run_out(site, store, home):
    with Seeder(store) as seed:
        runs = seed.run(BERT_OLD[:1]), seed.run(BERT_OLD[:1], kind="suite")
    claim = seeding.start(store)
    seeding.open_plan(store, runs[1])
    with store.database.write() as session:
        session.exec(update(JobRow).where(JobRow.id == claim.job_id).values(lease_expires=1))
    with closing(sqlite3.connect(home / "trtq.db")) as watcher:
        before = watcher.execute("PRAGMA data_version").fetchone()
        assert "Its worker no longer reports" in text_of(site, "/")
        assert "Jobs that have ended" in text_of(site, f"/runs/{runs[1]}")
        sides = f"/compare?baseline={runs[0]}&candidate={runs[1]}"
        for path in (*LISTS, f"/jobs/{claim.job_id}", "/metrics", sides):
            text_of(site, path)
            assert site.post(path).status_code == 405
        assert watcher.execute("PRAGMA data_version").fetchone() == before


def test_percentiles_are_shown_and_a_broken_requirement_offers_no_locate(site, client, cases):
    quick = {"runtime": "onnxruntime", "iterations": 5, "warmup_ms": 0, "layer_times": False}
    run = client.submit(cases / "linear.onnx", percentiles=[99.9, 75, 99], **quick)
    p75, p999 = (format_ms(run.benchmark.percentiles[share]) for share in ("75", "99.9"))
    assert f"ms p75 {p75} ms p99.9 {p999} ms Throughput" in text_of(site, f"/runs/{run.id}")
    run = client.submit(cases / "linear.onnx", require="snr>=1000", **quick)
    text = text_of(site, f"/runs/{run.id}")
    assert "snr" in text and "trtq retry" not in text and "Find the first tensor" not in text


@pytest.mark.parametrize("found", [True, False])
def test_a_search_offers_a_retry_only_until_it_has_its_answer(site, store, found):
    job = NewJob(Spec(kind="build"), Route(), "m", 5)
    store.plans.add(new := NewRun("locate", "m", "ci", {}), {"kind": "locate"}, [job])
    store.plans.cancel(run := new.id, job.id)
    first = TensorCheck(tensor="y", node="n", op="Mul", passed=False) if found else None
    location = Location(id=run, job_id="", model="m", first=first, conclusive=found, reason="")
    store.plans.store_step(store.plans.get(run), Decided(location), 0)
    assert ("trtq retry" in text_of(site, f"/runs/{run}")) is not found


def test_a_name_that_opens_a_message_is_not_capitalized():
    sentence = environment(served=True).filters["sentence"]
    assert sentence("cannot open it.") == "Cannot open it."
    for text in ("tensorrt-rtx-1.4 refuses it.", "model.onnx is empty.", "trtq gc took it.", ""):
        assert sentence(text) == text


def test_jobs_filter_and_page(site, store):
    with Seeder(store) as seed:
        seed.run(BERT_OLD * 3)
        seed.run(model="other.onnx")
    path, seen = "/jobs?model=bert.onnx&kind=benchmark", []
    while path:
        html = site.get(path).text
        seen += re.findall(r'href="/jobs/(\w+)"', html)
        path = (older := re.search(r'rel="next" href="(.*?)"', html)) and unescape(older[1])
    assert len(seen) == len(set(seen)) == 60
    assert "No job matches" in text_of(site, "/jobs?model=absent")


@pytest.mark.parametrize("path", ["/runs", "/jobs"])
def test_a_bad_tag_is_explained_under_the_form_that_holds_it(site, path):
    assert "Try: a tag such as branch=main" in text_of(site, f"{path}?q=bert&tag=main", 400)
    fields = Parsed(site.get(f"{path}?q=bert&tag=main").text).elements
    assert [given["value"] for tag, given in fields if tag == "input"] == ["bert", "", "main"]


def test_queue_says_which_job_no_worker_fits(site, store):
    store.fleet.register(seeding.offer(), 1)
    seeding.enqueue(store, gpu="H200")
    assert "No live worker fits" not in text_of(site, "/")
    seeding.enqueue(store, gpu="L4")
    assert "No live worker fits" in text_of(site, "/")


def test_matrix_leads_to_a_history_that_marks_the_shift_and_leaves_out_unlike_runs(site, store):
    with Seeder(store) as seed:
        seed.run(BERT_NEW, toolchain=NEW)
        seed.nights(8, BERT_NEW)
        seed.run([9.0], streams=4)
        first_slow, *_ = seed.nights(6, BERT_OLD, start=8)
    matrix = site.get("/matrix").text
    assert "NVIDIA H200 rtx-1.4.0.76 rtx-1.5.0.114" in Parsed(matrix).text
    (path, slow), (_, fast), _ = re.findall(r'href="(/cells/\w+)">([\d.]+)', matrix)
    assert (float(slow), float(fast)) == pytest.approx((0.424, 0.3765), abs=0.001)
    history = text_of(site, path)
    assert f"Level shifts 1 At run {first_slow[:8]} the level went from 0.3765 to 0.42" in history
    assert "of these 14 runs" in history


@pytest.mark.parametrize(
    ("path", "code", "message"),
    [
        ("/runs/abc", 404, "has the id or name 'abc'"),
        ("/names/prod", 404, "has the name 'prod'"),
        ("/nowhere", 404, "no such page"),
        ("/jobs?before=x", 400, "not a place in the list"),
        ("/jobs?before=" + "9" * 30, 400, "not a place in the list"),
        ("/history?suite=a&cell=%00", 404, "no history"),
        ("/compare?baseline=.&candidate=.", 404, "'.' is not a run, a job or a baseline"),
    ],
)
def test_bad_request_gets_a_page_that_names_the_cause(site, path, code, message):
    assert message in text_of(site, path, code)


def test_report_of_a_real_run_has_its_rounds_layers_outputs_and_phases(client, cases, tmp_path):
    run = client.submit(cases / "convnet.onnx", runtime="onnxruntime", dim="batch=1", iterations=50)
    page = Parsed(client.report(run.id, tmp_path / "run.html").read_text())
    assert [title for title in page.charts if "block" not in title and "roofline" not in title] == [
        "The latency distribution of each round",
        "The slowest layers",
        "The phases on a timeline",
    ]
    assert page.text.index("succeeded verified") < page.text.index("logits 1x10 passed")
    links = [
        value for _, given in page.elements for k, value in given.items() if k in ("href", "src")
    ]
    assert [link for link in links if not link.startswith(("#", "data:"))] == []


def test_reports_of_decisions_lead_with_the_verdict(client, tmp_path):
    decided = seeding.decisions(client)

    def report(kind):
        html = client.report(decided[kind], tmp_path / "report.html").read_text()
        return Parsed(html[html.index("<section") :])

    comparison, sweep = report("compare"), report("sweep")
    assert comparison.text.startswith("slower +12.5%")
    assert "attention 0.0765 0.1237 100.0%" in comparison.text
    assert f"runtime {NEW.name} {seeding.OLD.name}" in comparison.text
    assert sweep.text.startswith("best bert.onnx 1.5")
    assert sweep.charts[0] == "Throughput against latency, with the frontier"


def test_suite_lists_its_worst_cell_first_and_links_to_its_comparison(site, client):
    html = site.get(f"/runs/{seeding.decisions(client)['suite']}").text
    assert "regressed" in Parsed(html).text
    first = unescape(re.search(r'href="(/runs/\w+\?cell=.*?)"', html)[1])
    assert "slower +12.5%" in text_of(site, first)


def test_a_command_that_runs_its_own_jobs_is_not_stranded_until_it_has_gone(site, client, store):
    """As after `trtq up` and `trtq down`, which leave an offline worker of this machine's name."""
    store.fleet.register(own := client.context.local.offers()[0], 1)
    store.fleet.heartbeat(own, 1, "offline")
    jobs = [NewJob(Spec(kind="build"), Route(on={"worker": own.name}), "m", 5) for _ in range(2)]
    store.queue.add(run := NewRun("build", "m", "me", {}), jobs)
    paths = "/", f"/runs/{run.id}", f"/jobs/{jobs[1].id}"

    def age(**columns):
        with store.database.write() as session:
            session.exec(update(JobRow).values(created_at=1, **columns))
            session.exec(update(EventRow).values(at=1))

    for change in (lambda: None, lambda: (store.leases.claim(own), age(lease_expires=1e12))):
        change()
        for text in (text_of(site, path) for path in paths):
            assert "A local trtq process runs it" in text and "No live worker" not in text
    fleet = text_of(site, "/fleet?state=busy") + text_of(site, "/fleet")
    assert f"{own.name} {jobs[0].id[:8]}" in fleet and "Last heard" not in fleet
    age(lease_expires=1)
    for text in (text_of(site, path) for path in paths):
        assert f"no command is running it. trtq wait {run.id[:8]} runs it" in text


def test_home_forgets_old_failures_and_trials_and_names_a_lost_worker(site, client, store):
    with Seeder(store) as seed:
        seed.run(passed=False, at=time.time() - 8 * 86400)
    store.queue.add(NewRun("suite", "pull request", "me", {}, trial=True), [])
    assert "Needs attention nothing" in text_of(site, "/")
    store.fleet.register(seeding.offer(), 1)
    with store.database.write() as session:
        session.exec(update(WorkerRow).values(heartbeat_expires=time.time() - 60))
    assert "rack1-gpu0 lost It stopped reporting" in text_of(site, "/")


def test_a_build_whose_benchmark_was_skipped_is_not_measured_and_gc_takes_its_download(
    site, client, cases, monkeypatch
):
    run = client.submit(cases / "linear.onnx")
    text = text_of(site, f"/runs/{run.id}")
    assert "not measured" in text and "there is no GPU" in text and "Download" in text
    monkeypatch.setattr("trtq.storage.gc.GRACE_SECONDS", -1)
    client.gc(max_size=0)
    text = text_of(site, f"/runs/{run.id}")
    assert "has deleted its file" in text and "Download" not in text


def test_real_wrong_outputs_displace_the_last_good_figure(site, client, cases):
    how = {"runtime": "onnxruntime", "precision": "fp16", "iterations": 5, "warmup_ms": 0}
    client.submit(cases / "linear.onnx", **how)
    [wrong] = client.submit(cases / "linear.onnx", rtol=0, atol=0, **how).jobs
    assert re.findall(r'href="/cells/(\w+)"', site.get("/matrix").text) == [wrong.id]
    assert f"broken In the newest run, {wrong.run_id[:8]}" in text_of(site, f"/cells/{wrong.id}")


def test_the_matrix_calls_no_other_file_of_a_name_and_no_wrong_result_fastest(site, store):
    with Seeder(store) as seed:
        seed.run([0.1], gpu="A", weights="old")
        seed.run([0.2], gpu="B", passed=False)
        seed.run([0.3], gpu="C")
        seed.run([0.4], gpu="D")
    text = text_of(site, "/matrix")
    assert re.findall(r"fastest [\d.]+", text) == ["fastest 0.3000"]
    assert text.count("another file of this name") == 1


def test_unchecked_times_trials_and_old_baselines_never_become_the_matrixs_figure(
    site, client, store, cases, tmp_path
):
    how = {"runtime": "onnxruntime", "iterations": 5, "warmup_ms": 0, "layer_times": False}
    with Seeder(store) as seed:
        night = seed.run([0.4], cell="fp16")
        seed.cell(night, [0.1], cell="fp16 (baseline)")
    client.submit(cases / "linear.onnx", verify=False, **how)
    suite = tmp_path / "pull.toml"
    suite.write_text(f"models = ['{cases / 'linear.onnx'}']\nrounds = 1")
    assert client.run_suite(suite, trial=True, **how).cells[0].ms
    html = site.get("/matrix").text
    bert, _ = re.findall(r'href="/cells/\w+">([\d.]+)', html)
    assert bert == "0.4000" and "--no-verify" in html


def test_comparison_gives_both_speeds_and_shares_that_add_up_to_the_change(site, client, store):
    with Seeder(store) as seed:
        old, new = seed.run(BERT_NEW), seed.run(BERT_OLD[:5])
    with store.database.write() as session:
        for job in session.exec(select(JobRow).where(JobRow.run_id == new, JobRow.median_ms > 0)):
            found = job.outcome["benchmark"]
            layers = [layer | {"ms": layer["ms"] * 0.95} for layer in found["layers"]]
            speeds = {"as_loaded_ms": 0.4567, "switched_ms": 0.4238} if job.round < 3 else None
            job.outcome = job.outcome | {
                "benchmark": found | {"layers": layers, "two_speeds": speeds}
            }
    result, text = (
        client.comparison(old, new),
        text_of(site, f"/compare?baseline={old}&candidate={new}"),
    )
    speeds = "0.4567 as loaded, 0.4238 switched seen in 2 of 5 rounds"
    assert f"two speeds, ms – {speeds}" in text and speeds in text_of(site, f"/runs/{new}")
    assert result.remainders and result.layer_caveat in text
    assert all(f"{part.label} {part.share:.1%}" in text for part in result.remainders)
    shares = re.findall(r"(-?[\d.]+)%", text.partition("Of the change")[2].partition("Accuracy")[0])
    assert sum(map(float, shares)) == pytest.approx(100, abs=0.3)


def test_history_compares_nothing_across_a_change_in_the_gpus_state(site, store):
    for day, (state, ms) in enumerate([(None, 0.46)] * 3 + [("switched", 0.42)] * 2):
        with Seeder(store) as seed:
            run = seed.run((), kind="suite")
        about = {"suite": "s", "cell": "c", "run_id": run, "at": day, "verdict": "same"}
        point = HistoryPoint(rounds=[ms] * 3, ms=ms, state=state, **about)
        seeding.decide(store, run, Decided(SuiteResult(id=run, name="s", cells=()), points=[point]))
    text = text_of(site, "/history?suite=s&cell=c")
    assert "these 2 runs in the GPU's latest state, the time changed by +0.0%" in text
    assert text.count("another GPU state") == 1 and "Level shifts 0" in text
