"""What trtq may write. Each test with a `client` runs on the store itself, and through a server."""

import json
import stat
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import save_file

from support.models import linear, save_external
from support.serving import Recorder, shared_server
from trtq.cli.main import trtq
from trtq.client import BadInput, Client, NotAllowed
from trtq.client.outputs import check_outputs
from trtq.client.remote.connection import Connection


@pytest.fixture(scope="module")
def served(pytestconfig):
    return shared_server(pytestconfig)


@pytest.fixture(params=["local", "remote"])
def client(request, served, monkeypatch):
    direct = {"TRTQ_HOME": str(served.home), "TRTQ_BROKER_URL": served.redis.url}
    for name, value in (direct if request.param == "local" else served.env()).items():
        monkeypatch.setenv(name, value)
    with Client(observer=Recorder()) as client:
        yield client


@pytest.fixture(scope="module")
def built(served, cases):
    """A build of the model that `save_external` writes."""
    return served.local.build(cases / "external/model.onnx")


@pytest.fixture
def run(monkeypatch):
    """A command, in this process."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    return lambda *words, **more: CliRunner().invoke(trtq, words, catch_exceptions=False, **more)


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_output_replaces_a_model_or_another_input(client, built, run):
    save_external(Path(), 0)
    Path("link").symlink_to("model.onnx")
    Path("edited.onnx").write_bytes(linear(5).SerializeToString())
    np.savez("batch.npz", x=np.ones((4, 64), "f"))
    Path("labels.json").write_text("[0, 0, 0, 0]")
    Path("old.plan").write_bytes(b"ftrt....")
    Path("suite.toml").write_text('models = ["model.onnx"]')
    Path("options.toml").write_text("seed = 1")
    before, data = files(), {"inputs": "batch.npz", "labels": "labels.json"}
    writers = [
        lambda to: client.build("model.onnx", save_engine=to),
        lambda to: client.bench(built.id, export_times=to),
        lambda to: client.download(built.id, to),
        lambda to: client.download(built.id, to, part="network"),
        lambda to: client.report(built.id, to),
        lambda to: client.repro(built.id, output=to),
        lambda to: client.export(built.id, to),
        lambda to: client.run_suite("suite.toml", junit=to),
    ]
    targets = "./model.onnx", "link", "weights.bin", "edited.onnx", "batch.npz", "suite.toml"
    for write, target in [
        *((write, target) for write in writers for target in targets),
        (lambda to: client.submit("model.onnx", export_times=to, **data), "labels.json"),
        (lambda to: client.report(built.id, to), "labels.json"),
        (lambda to: client.refit("old.plan", "model.onnx", save_engine=to), "old.plan"),
        (lambda to: client.run_suite("suite.toml", markdown=to), "suite.toml"),
        (lambda to: client.export(output=to), "model.onnx"),
        (lambda to: client.export_cache("", to), "model.onnx"),
        (lambda to: run("build", "m", "--config", to, "--save-engine", to), "options.toml"),
    ]:
        with pytest.raises(BadInput, match="would replace a model or another input"):
            write(target)
    with pytest.raises(BadInput, match="two outputs"):
        client.submit("model.onnx", save_engine="out", export_times="./out")
    assert files() == before


def test_a_local_suite_that_names_a_url_may_replace_its_report_and_not_itself():
    Path("model.onnx").write_bytes(linear().SerializeToString())
    Path("s.toml").write_text(
        'models = ["model.onnx"]\noptions.remote_auto_tuning = "ssh://unused"'
    )
    Path("report.xml").write_text("<testsuites/>")
    with Client() as client:
        check = partial(check_outputs, client, Client.run_suite.operation)
        check({"file": "s.toml", "junit": "report.xml"})
        with pytest.raises(BadInput, match="would replace"):
            check({"file": "s.toml", "junit": "s.toml"})


def test_labels_and_batches_are_not_replaced_though_they_are_stored_in_another_form(client):
    save_file({"x": np.ones((4, 64))}, "batch.safetensors")
    Path("batch.json").write_text(json.dumps({"x": [[1] * 64] * 4}))
    tables = {
        "labels": "0\n" * 4,
        "a.csv": "label\n0\n",
        "b.csv": "id,label\n1,0\n",
        "c.txt": "0\n",
    }
    for name, text in tables.items():
        Path(name).write_text(text)
    away = {"on": {"worker": "away"}, "detach": True}
    run = client.submit(linear(), inputs="batch.safetensors", labels="labels", **away)
    client.cancel(run.id)
    before = files()
    for write in [
        *(partial(client.export, run.id, name) for name in tables),
        *(partial(client.export, output=name) for name in tables if name != "labels"),
        partial(client.download, run.id, "batch.safetensors", part="outputs"),
        partial(client.download, run.id, "c.txt", part="network"),
        partial(client.submit, linear(), export_times="batch.json"),
    ]:
        with pytest.raises(BadInput, match="would replace a model or another input"):
            write()
    assert files() == before


def test_each_output_that_may_be_named_as_data_replaces_its_earlier_self(client, built):
    outputs = {
        "export_times": "t.json",
        "export_profile": "p.json",
        "save_outputs": "o.safetensors",
    }
    run = client.submit(linear(), runtime="onnxruntime", iterations=5, warmup_ms=0, **outputs)
    for part, name in zip(("times", "profile", "outputs"), outputs.values(), strict=True):
        client.download(run.id, name, part=part)
    for _ in range(2):
        client.download(built.id, "network.txt", part="network")
        for format in ("csv", "jsonl", "markdown"):
            assert client.export(run.id, f"{format}.txt", format=format) == 1
        assert client.export(run.id, "some.csv", columns=["label", "median_ms"]) == 1


@pytest.mark.parametrize("external", [False, True])
def test_a_graph_can_be_downloaded_twice_but_replaces_no_other_model(client, built, external):
    id = built.id if external else client.check(linear()).id
    client.download(id, "given.onnx", part="onnx")
    first = files()
    client.download(id, "given.onnx", part="onnx")
    assert files() == first and len(first) == 1 + external
    Path(max(first)).write_bytes(linear(5).SerializeToString())
    edited = files()
    with pytest.raises(BadInput, match="is in the way"):
        client.download(id, "given.onnx", part="onnx")
    assert files() == edited


def test_an_earlier_output_is_replaced_and_stays_private(client, built):
    (engine := Path("model.plan")).write_text("an older engine")
    engine.chmod(0o600)
    client.build(linear(), inputs={"x": np.ones((4, 64), "f")}, save_engine=engine)
    client.download(built.id, engine)
    assert (engine.stat().st_size, stat.S_IMODE(engine.stat().st_mode)) == (
        built.engine.bytes,
        0o600,
    )
    assert client.export(built.id, "jobs.csv") == client.export(built.id, "jobs.csv") == 1


def test_a_dash_is_standard_output_and_holds_nothing_else(client, built, run, cases):
    client.download(built.id, "model.plan")
    engine, model = Path("model.plan").read_bytes(), str(cases / "external/model.onnx")
    assert run("download", built.id, "-o", "-").stdout_bytes == engine
    building = run("build", model, "--save-engine", "-")
    assert building.stdout_bytes == engine and "succeeded" in building.stderr
    assert run("report", built.id, "-o", "-").stdout.endswith("</html>")
    assert run("repro", built.id, "-o", "-").stdout_bytes[-22:-18] == b"PK\x05\x06"
    assert len(json.loads(run("export", built.id, "-o", "-", "--json").stdout)) == 1
    with pytest.raises(BadInput, match="both go to standard output"):
        run("download", built.id, "-o", "-", "--json")
    assert list(files()) == ["model.plan"]


@pytest.mark.parametrize(
    ("output", "beside"), [("e.plan", []), ("e.onnx", ["e.sh", "e.files/raw/0.bin"])]
)
def test_a_download_writes_only_what_was_asked_for(served, built, monkeypatch, output, beside):
    ask, names = Connection.ask, ["e.sh", "e.plan.sh", "e.files/raw/0.bin", "Makefile", "bin/make"]

    def with_more_files(*arguments, **named):
        reply = ask(*arguments, **named)
        reply["files"] |= dict.fromkeys(names, reply["files"][output] | {"executable": True})
        return reply

    monkeypatch.setattr(Connection, "ask", with_more_files)
    with served.client("read") as client:
        client.download(built.id, output)
    assert files().keys() == {output, *beside}
    assert not any(Path(name).stat().st_mode & 0o111 for name in files())


def test_login_keeps_a_token_that_works_in_a_private_file(served, run, home):
    with pytest.raises(NotAllowed):
        run("login", served.url, input="wrong\n")
    assert not home.exists()
    Path("trtq.toml").write_text(f"server_url = '{served.url}'")
    assert "'a-read'" in run("login", served.url, input=served.tokens["read"] + "\n").stdout
    assert stat.S_IMODE((home / "login.toml").stat().st_mode) == 0o600
    assert "w1" in run("workers").stdout
    Path("trtq.toml").unlink()
    run("logout")
    assert "No workers" in run("workers").stdout
