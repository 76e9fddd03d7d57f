"""What only a client of a server meets."""

import inspect
import os
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from sqlmodel import col, update

from support.fleet import Gate
from support.models import linear
from support.processes import wait_until
from support.servers import S3, Postgres, free_port, shared
from support.serving import Recorder, Served, shared_server
from trtq.client import BadInput, Client, Exit, NotAllowed, Unreachable
from trtq.client.remote import connection
from trtq.client.remote.connection import Connection
from trtq.shared.api.operations import operations_of
from trtq.shared.options import DECLARATIONS
from trtq.storage.artifacts import hash_file
from trtq.storage.tables import ArtifactRow, ScheduleRow
from trtq.web.api.requests import request_model

NOWHERE = {"on": {"worker": "away"}, "detach": True}


@pytest.fixture(scope="module")
def served(pytestconfig):
    return shared_server(pytestconfig)


def test_every_public_method_works_through_a_server_or_says_that_it_cannot(served, home):
    methods = {n: m for n, m in inspect.getmembers(Client, inspect.isfunction) if n[0] != "_"}
    unmarked = {n for n, method in methods.items() if not {"operation", "local"} & {*vars(method)}}
    composed = {"explain_both", "measure_peaks"}
    assert (
        unmarked
        == {"close", "doctor", "download_triton", "export", "login", "logout", "wait"} | composed
    )
    for operation in operations_of(Client):
        request_model(operation)  # It refuses a path that the route does not declare.
    local = [name for name, method in methods.items() if hasattr(method, "local")]
    assert {"work", "up", "self_test", "serve"} <= set(local)
    with served.client() as client:
        for name in local:
            with pytest.raises(BadInput, match=r"not through a server(.|\n)*unset TRTQ_SERVER_URL"):
                getattr(client, name)()
    assert not home.exists()


def test_every_option_that_names_a_file_says_so():
    """Or a client would not upload the file."""
    for name, option in DECLARATIONS.items():
        assert option.path == bool(re.search("FILE|DIR|PATH", option.metavar or "")), name


@pytest.mark.parametrize("text", ["team/prod", "..", ".", "%41/x", "%00", "prod:a/b"])
def test_a_name_that_a_url_would_change_is_refused_as_it_is_locally(served, text):
    def refusal(call, *arguments):
        with pytest.raises(BadInput) as caught:
            call(*arguments)
        return caught.value.kind, caught.value.message, caught.value.hint

    with served.client() as client:
        for method, *rest in (["show"], ["set_name", "last"], ["remove_token"]):
            here, there = getattr(served.local, method), getattr(client, method)
            assert refusal(there, text, *rest) == refusal(here, text, *rest)


def test_a_role_that_is_too_low_is_named_without_the_route_that_met_it(served):
    refused = pytest.raises(NotAllowed, match=r"^this needs the role submit, and 'a-read' has read")
    with served.client("read") as client, refused:
        client.submit(linear())


def test_doctor_tries_the_server_and_the_token(served):
    with served.client("read") as client:
        _, server, workers = client.doctor()
    assert server.detail == f"{served.url}, as 'a-read' with the role read"
    assert workers.status == "ok" and "w1" in workers.detail
    with Client(server_url=served.url, token="trtq_wrong") as client:
        _, server = client.doctor()
    assert (server.status, server.exit_code) == ("failed", 2) and "is wrong" in server.detail


@pytest.mark.slow
def test_client_needs_no_password_of_a_server_on_postgresql_and_s3(
    pytestconfig, monkeypatch, tmp_path, trtq, cases
):
    postgres, s3 = shared(pytestconfig, Postgres), shared(pytestconfig, S3)
    urls = {"TRTQ_DATABASE_URL": postgres.new_database(), "TRTQ_ARTIFACTS_URL": s3.new_prefix()}
    for name, value in (secrets := urls | s3.environment).items():
        monkeypatch.setenv(name, value)
    with closing(Served(tmp_path, queued=True)) as served:
        env = dict.fromkeys(secrets, "") | served.env("submit")
        first, again, report = (tmp_path / name for name in ("a.plan", "b.plan", "report.html"))
        trtq("build", cases / "external/model.onnx", "--save-engine", first, "--name", "n", **env)
        shutil.rmtree(served.home / "cache")
        trtq("download", "n", "-o", again, **env)
        trtq("report", "last", "-o", report, **env)
        assert served.local.run("last").user == "a-submit" and "model.onnx" in report.read_text()
        assert hash_file(first) == hash_file(again) == served.local.engine("n").sha256


def test_file_that_the_server_has_is_not_sent_again(served, monkeypatch):
    sent, send = [], Connection.open
    monkeypatch.setattr(
        Connection, "open", lambda self, *a, **k: sent.append(a[0]) or send(self, *a, **k)
    )
    model = linear(seed=int.from_bytes(os.urandom(4)))
    with served.client("submit") as client:
        for _ in range(2):
            client.cancel(client.check(model, **NOWHERE).id)
    assert sent.count("PUT") == 1


def test_submit_token_sends_no_code_and_steers_only_its_own_runs(served, cases):
    model = cases / "linear.onnx"
    for name in ("net.py", "lib.so", "x.plan"):
        Path(name).write_text("def f(outputs): pass")
    Path("code.toml").write_text(
        f'[[models]]\npath = "{model}"\noptions.dynamic-plugins = "lib.so"'
    )
    Path("network.toml").write_text('models = ["net.py:f"]')
    with served.client("submit") as client, served.client("admin") as admin:
        for sending in [
            lambda: client.build("net.py:f"),
            lambda: client.build(model, plugins=["lib.so"]),
            lambda: client.build(model, serialize_plugins="lib.so"),
            lambda: client.submit(model, metric="net.py:f"),
            lambda: client.bench("x.plan"),
            lambda: client.refit("last", "net.py:f"),
            lambda: client.compare_paired(model, configs=[{}, {"plugins": "lib.so"}]),
            lambda: client.compare_paired([model, "net.py:f"]),
            lambda: client.sweep(model, vary={"plugins": ["lib.so"]}),
            lambda: client.start_suite("code.toml"),
            lambda: client.start_suite("network.toml"),
        ]:
            with pytest.raises(NotAllowed, match="is code, and sending code needs the role admin"):
                sending()
        theirs, ours = (
            admin.build(model, plugins="lib.so", **NOWHERE),
            client.check(model, **NOWHERE),
        )
        assert (theirs.user, ours.user) == ("a-admin", "a-submit")
        with pytest.raises(NotAllowed, match="only its own"):
            client.cancel(theirs.id)
        assert client.cancel(ours.id).status == admin.cancel(theirs.id).status == "cancelled"


def test_schedule_keeps_its_files_from_gc_and_runs_without_the_client(served, cases):
    shutil.copytree(cases / "external", "nightly/models")
    (file := Path("nightly/s.toml")).write_text(
        f'name = "s{os.urandom(4).hex()}"\nmodels = ["models/model.onnx"]\nrounds = 1'
    )
    with served.client(observer=(told := Recorder())) as client:
        added = client.add_schedule(file, "0 2 1 1 *")
        shutil.rmtree("nightly")
        assert added.file == "nightly/s.toml" and "as they are now" in told.messages[0]
        with served.local.context.store.database.write() as session:
            its_files = col(ArtifactRow.sha256).in_(added.files.values())
            assert (
                session.exec(update(ArtifactRow).where(its_files).values(used_at=0)).rowcount == 3
            )
            session.exec(update(ScheduleRow).values(next_at=0))
        assert client.gc(older_than=86400).files == 0
        [run_id] = served.local.run_due_schedules()
        client.remove_schedule(added.name)
        run = client.cancel(run_id)
    assert run.request["file"] == added.file and run.jobs[0].model == "model.onnx"
    assert served.local.context.received is None


def test_interrupted_command_cancels_its_run(served, trtq, tmp_path):
    gate = Gate(tmp_path)
    command = trtq.start("build", gate.model, **served.env())
    gate.runner()
    command.send_signal(signal.SIGTERM)
    assert command.wait() == Exit.INTERRUPTED
    run = served.local.show("last")
    assert run.status == "cancelled" and f"Cancelled run {run.id[:8]}." in command.log.read_text()


@pytest.mark.slow
def test_waiting_client_rides_out_a_restart_of_a_server_that_has_no_broker(tmp_path):
    gate, told, served = Gate(tmp_path), Recorder(), Served(tmp_path)
    try:
        with served.client(observer=told) as client, ThreadPoolExecutor(1) as pool:
            try:
                waiting = pool.submit(client.build, gate.model)
                wait_until(lambda: waiting.done() or (gate.arrivals and told.lines))
                served.kill()
                wait_until(lambda: waiting.done() or told.messages)
                served.start()
            finally:
                gate.open()
            run = waiting.result()
        assert run.status == "succeeded" and len(served.local.jobs()) == len(gate.arrivals) == 1
        assert told.lines == [line for line in served.local.logs(run.id) if line.kind != "log"]
        assert told.messages == ["The server does not answer. Trying for 120 s."]
    finally:
        served.close()


def test_wrong_settings_name_their_cause(served, monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_CONTACT_SECONDS", 0)
    other = HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)
    threading.Thread(target=other.handle_request, daemon=True).start()
    for url, token, kind, message in [
        (served.url, None, NotAllowed, "set TRTQ_TOKEN"),
        (served.url, "trtq_wrong", NotAllowed, "wrong, or has been removed"),
        (served.url, "“quoted”", BadInput, "characters that no token has"),
        (served.url.removeprefix("http://"), "x", BadInput, "not the address of a server"),
        (f"http://127.0.0.1:{free_port()}", "x", Unreachable, "check that trtq serve is running"),
        (f"http://127.0.0.1:{other.server_port}", "x", Unreachable, "does not serve trtq's API"),
    ]:
        with pytest.raises(kind, match=message), Client(server_url=url, token=token) as client:
            client.jobs()
    other.server_close()
    with pytest.raises(BadInput, match="--database-url was given, and so is a server"):
        Client(server_url=served.url, database_url="sqlite:///x.db")
    with Client(server_url=f"{served.url}/api/v1/", token=f"{served.tokens['read']}\n") as client:
        assert client.workers()
