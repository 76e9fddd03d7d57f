"""What a client does. Each test runs twice: on the store itself, and through a real server."""

import json
import os
import shutil
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from support.models import linear
from support.serving import Recorder, shared_server
from trtq.client import BadInput, Client, Comparison, Exit, NotFound, WaitTimeout

QUICK = {"runtime": "onnxruntime", "iterations": 5, "warmup_ms": 0}
NOWHERE = {"on": {"worker": "away"}, "detach": True}


@pytest.fixture(scope="module")
def served(pytestconfig):
    return shared_server(pytestconfig)


@pytest.fixture(params=["local", "remote"])
def settings(request, served, monkeypatch, home):
    """Sets the environment for one way of working."""
    direct = {"TRTQ_HOME": str(served.home), "TRTQ_BROKER_URL": served.redis.url}
    for name, value in (direct if request.param == "local" else served.env()).items():
        monkeypatch.setenv(name, value)
    yield request.param
    assert not home.exists()


def assert_no_path_of_the_server(served, run):
    assert str(served.home / "requests") not in json.dumps(run.to_json())


@pytest.fixture
def client(settings):
    with Client(observer=Recorder()) as client:
        yield client


def unique(word):
    return f"{word}-{os.urandom(4).hex()}"


def test_a_grid_is_measured_and_its_points_are_read(client, cases):
    [job] = client.submit(cases / "convnet.onnx", at={"batch": [1, 3]}, **QUICK).jobs
    assert [(p.dims, p.verified) for p in job.points] == [({"batch": n}, True) for n in (1, 3)]


def test_run_with_a_data_set_labels_and_a_metric_is_followed_and_read(
    client, served, cases, tmp_path
):
    shutil.copytree(cases / "external", "models")
    (data := Path("data")).mkdir()
    for number in range(2):
        np.savez(data / f"{number}.npz", x=np.full((4, 64), number + 1, "f"))
    np.save(data / "labels.npy", np.zeros(8, int))
    (data / "notes.txt").write_text("not a batch")
    Path("own.py").write_text("def seven(outputs):\n    return 7\n")
    Path("trtq.toml").write_text('[options]\nlabel = "from the file"')
    files = {"inputs": "data", "labels": tmp_path / "data/labels.npy", "metric": "own.py:seven"}
    with Client(observer=(told := Recorder())) as configured:
        tag = {"case": unique("a")}
        run = configured.submit(
            "models/model.onnx", export_times="t.json", tag=tag, **files, **QUICK
        )
    [job] = run.jobs
    assert_no_path_of_the_server(served, run)
    assert (run.status, run.name, job.model) == ("succeeded", "from the file", "model.onnx")
    assert (
        job.accuracy.passed
        and job.accuracy.metrics["seven"] == 7
        and "top1" in job.accuracy.metrics
    )
    assert "In 'data', these are not read as batches: 'notes.txt'." in run.notes
    assert told.lines == [line for line in client.logs(run.id) if line.kind != "log"]
    assert told.activities[-1] is None
    times = [row["computeMs"] for row in json.loads(Path("t.json").read_text())]
    assert times == pytest.approx(client.samples(job.id[:8])["compute"], abs=1e-5)
    assert client.run(job.id) == client.wait(run.id) == run and client.show(job.id) == job
    assert [each.id for each in client.jobs(tag=f"case={tag['case']}")] == [job.id]
    recently = datetime.now() - timedelta(minutes=30)
    [row] = client.rows(run.id, since=recently)
    assert row["median_ms"] == job.benchmark.median_ms
    assert client.export(run.id, "rows.csv", columns=["job_id"], until="1h") == 0
    assert client.export(run.id, "rows.csv", columns=["job_id"]) == 1
    assert Path("rows.csv").read_text() == f"job_id\n{job.id}\n"
    assert "from the file" in client.report(run.id, "report.html").read_text()


def test_engine_is_built_from_memory_and_downloaded(client):
    run = client.build(linear(seed=5), save_engine="saved.plan", save_outputs=None)
    client.download(run.id, "again.plan")
    engine = client.engine(run.id)
    assert Path("saved.plan").read_bytes() == Path("again.plan").read_bytes()
    assert Path("saved.plan").stat().st_size == engine.bytes
    assert "project" in client.network_text(run.id)
    assert client.repro(run.id, output="bug.zip").bundle == "bug.zip"
    assert zipfile.ZipFile("bug.zip").read("model/model.onnx") == linear(5).SerializeToString()
    for given in (engine.id[:8], "saved.plan"):
        bench = client.bench(given, **NOWHERE)
        assert client.cancel(bench.id).jobs[0].kind == "benchmark"
    with pytest.raises(NotFound, match="has no times"):
        client.download(run.id, "times.json", part="times")
    assert not Path("times.json").exists()


def test_stranded_run_is_explained_given_up_on_cancelled_and_retried(client, cases):
    with pytest.raises(BadInput, match=r"no live worker can(.|\n)*\nThe fleet has:\n"):
        client.check(cases / "linear.onnx", on={"worker": "away"})
    run = client.check(cases / "linear.onnx", **NOWHERE)
    with pytest.raises(WaitTimeout, match=f"trtq wait {run.id[:8]}"):
        client.wait(run.id, timeout=0.1)
    assert [text[:30] for text in client.observer.messages] == [
        "Queued, but no live worker can"
    ] * 2
    assert client.cancel(run.id).exit_code == Exit.FAILED
    assert client.retry(run.jobs[0].id, detach=True).status == "queued"
    assert client.cancel(run.id).status == client.cancel(run.id).status == "cancelled"
    assert "Nothing to cancel" in client.observer.messages[-1]


def test_suite_is_judged_reported_and_promoted(client, served, cases, tmp_path):
    name = unique("nightly")
    shutil.copytree(cases / "external", "models")
    np.savez("x.npz", x=np.ones((4, 64), "f"))
    (file := Path("suites/nightly.toml")).parent.mkdir()
    file.write_text(
        f'name = "{name}"\nrounds = 1\nmodels = ["..\\\\models\\\\model.onnx"]\n'
        f'[options]\ninputs = "{tmp_path}/x.npz"'
    )
    estimate = client.estimate_suite(file, **QUICK)
    assert (estimate.builds, estimate.measurements) == (0, 1)
    result = client.run_suite(file, junit="junit.xml", **QUICK)
    assert_no_path_of_the_server(served, client.run(result.id))
    [cell] = result.cells
    assert (cell.name, cell.verdict, result.exit_code) == ("model / onnxruntime", "new", 4)
    assert cell.name in Path("junit.xml").read_text()
    assert client.run(result.id).request["file"] == "suites/nightly.toml"
    assert client.resume_suite(result.id) == result
    [promoted] = client.promote(result.id, cells=["model"], note="why")
    assert [each.note for each in client.baselines(name, history=True)] == ["why", "first run"]
    assert [point.run_id for point in client.history("model", suite=name).points] == [result.id]
    assert [point.cell for point in client.cells(name)] == [promoted.cell]
    assert client.comparison(name, result.id).baseline.run_id == result.id
    assert [each.current for each in client.remove_baseline(name)] == [False]


def test_trtexec_times_are_compared_under_their_own_names(client):
    for side, ms in (("old", 1.0), ("new", 2.0)):
        Path(side).mkdir()
        for number in range(5):
            queries = [{"computeMs": ms + number / 1000}] * 20
            Path(side, f"{number}.json").write_text(json.dumps(queries))
    saved = client.compare("old", "new", commit="ABCD12", tag={"pr": "7"})
    assert (saved.verdict, saved.baseline.label, saved.candidate.label) == ("slower", "old", "new")
    run = client.run(saved.id)
    assert (run.name, run.commit, run.tags) == ("new against old", "abcd12", {"pr": "7"})
    assert Comparison.model_validate(run.decision) == saved


@pytest.mark.slow
def test_decisions_are_waited_for(client, cases):
    model = cases / "linear.onnx"
    paired = client.compare_paired([model, linear(seed=0)], rounds=2, **QUICK)
    assert client.run(paired.id).decision == paired.to_json() and len(paired.baseline.rounds) == 2
    sweep = client.sweep(model, vary={"seed": [1, 2]}, rounds=1, **QUICK)
    assert [trial.name for trial in sweep.trials] == ["batch 4 / seed=1", "batch 4 / seed=2"]
    best = client.optimize(model, **QUICK)
    client.download(best.id, "best.toml", part="config")
    assert best.outcome == "plain" and Path("best.toml").read_text().startswith("# Optimizes")
    Path("s.toml").write_text(f'name = "{unique("s")}"\nmodels = ["{model}"]\nrounds = 500')
    cut = client.run_suite("s.toml", max_wait=0.1, **QUICK)
    assert cut.exit_code == Exit.UNDECIDED and "Out of time" in client.observer.messages[-1]


def test_mistakes_get_the_same_words(client, cases):
    model = cases / "convnet.onnx"
    Path("bad.toml").write_text(f'models = ["{model}"]\nrouns = 1')
    np.savez("x.npz", wrong=np.ones(3))
    Path("empty").mkdir()
    for mistake, kind, message in [
        (lambda: client.submit("absent.onnx"), BadInput, "cannot read the model 'absent.onnx'"),
        (lambda: client.submit(cases / "external_outside/model.onnx"), BadInput, "outside its"),
        (lambda: client.submit(model, fp61=True), BadInput, "no option 'fp61'"),
        (lambda: client.submit(model, inputs="../no.npz"), BadInput, r"file '\.\./no.npz': No"),
        (lambda: client.submit(model, inputs="empty"), BadInput, "no batches in 'empty'"),
        (lambda: client.submit(model, inputs="x.npz"), BadInput, "'x.npz'"),
        (lambda: client.build(model, save_engine="no/x.plan"), BadInput, "cannot write 'no/x"),
        (lambda: client.build(model, save_engine="x", detach=True), BadInput, "needs one result"),
        (lambda: client.bench("absent.plan"), BadInput, "'absent.plan'"),
        (lambda: client.run_suite("bad.toml"), BadInput, "'rouns' in 'bad.toml' is not a key"),
        (lambda: client.show("f" * 16), NotFound, "no run, job or engine has the id"),
        (lambda: client.show("a/b"), NotFound, "'a/b'"),
        (lambda: client.compare("nothing", "last"), NotFound, "'nothing' is not a run"),
        (lambda: client.rows(table="job"), BadInput, "Did you mean 'jobs'"),
        (lambda: client.jobs(colour="red"), BadInput, "there is no .* 'colour'"),
        (lambda: client.set_baseline("a b", "last"), BadInput, "cannot name a baseline"),
        (lambda: client.remove_schedule("a/b"), NotFound, "no schedule 'a/b'"),
        (lambda: client.export_cache("zz", "c.bin"), NotFound, "keys of 0 caches"),
        (lambda: client.gc(), BadInput, "needs an age"),
    ]:
        with pytest.raises(kind, match=message):
            mistake()


def test_fleet_and_store_are_looked_after(client):
    assert [worker.name for worker in client.workers()] == ["w1"]
    assert client.gc(older_than=3600, dry_run=True).files == 0
    assert client.clear_caches(kind="timing") == [] and isinstance(client.caches(), list)
    name = client.add_token(unique("t"), role="read", expires_in=60).name
    assert name in [token.name for token in client.tokens()]
    client.remove_token(name)
    assert name not in [token.name for token in client.tokens()]


def test_command_prints_progress_json_and_its_exit_code(settings, served, trtq, cases):
    done = trtq("check", cases / "unsupported_op.onnx", "--json", code=Exit.FAILED)
    report = json.loads(done.stdout)
    stored = served.local.run(report["id"])
    assert report == stored.to_json() | stored.jobs[0].support.to_json()
    assert f"[{stored.jobs[0].id[:8]}] Started on w1" in done.stderr
    assert (stored.user == "a-admin") == (settings == "remote")
