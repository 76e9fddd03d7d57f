"""The API as a program without trtq meets it, on a real server."""

import hashlib
import os
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.models import linear, save_external
from support.processes import missing
from support.serving import shared_server
from trtq.shared.api.messages import MOST_BODY_BYTES, MOST_NESTING

NOWHERE = {"options": {"on": {"worker": "away"}}, "detach": True}


@pytest.fixture(scope="module")
def served(pytestconfig):
    return shared_server(pytestconfig)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def upload(served, data):
    assert served.request("PUT", f"/files/{sha256(data)}", content=data).status_code == 204
    return sha256(data)


def refusal(response):
    return response.status_code, response.json()["error"]["message"]


def start_upload(served, digest, size, role):
    connection = socket.create_connection(("127.0.0.1", served.port), timeout=60)
    token = served.tokens.get(role, role)
    head = f"PUT /api/v1/files/{digest} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
    connection.sendall(f"{head}Content-Length: {size}\r\n\r\n".encode())
    return connection


def test_the_documented_job_is_done_with_curl_alone(served, cases):
    for program in ("curl", "jq"):
        shutil.which(program) or missing(program, f"apt-get install {program}")
    page = (Path(__file__).parents[3] / "docs/http-api.md").read_text()
    [script] = [
        block for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) if "curl" in block
    ]
    shutil.copy(cases / "convnet.onnx", "model.onnx")
    env = os.environ | served.env("submit") | {"no_proxy": "127.0.0.1"}
    subprocess.run(["bash", "-euo", "pipefail", "-c", script], env=env, check=True, timeout=200)
    assert sha256(Path("model.plan").read_bytes()) == served.local.engine("last").sha256


def test_repeated_request_starts_one_run(served):
    files = {"m.onnx": upload(served, linear().SerializeToString())}

    def start(key, role="admin", **changes):
        body = {"model": "m.onnx", "files": files} | NOWHERE | changes
        reply = served.request("POST", "/runs/check", body, role, headers={"Idempotency-Key": key})
        return reply.json()["result"]["id"]

    key = os.urandom(8).hex()
    with ThreadPoolExecutor(6) as pool:
        [run_id] = set(pool.map(start, [key] * 6))
    assert len(served.local.run(run_id).jobs) == 1
    others = {start(key + "2"), start(key, "submit"), start(key, defaults={"label": "other"})}
    assert len(others - {run_id}) == 3
    for each in (run_id, *others):
        served.local.cancel(each)


def test_no_request_reads_or_writes_a_path_of_the_server(served, tmp_path):
    """Every file here is good, and the server could open it. It must not look."""
    save_external(tmp_path / "there", 0)
    model, weights = (str(tmp_path / "there" / name) for name in ("model.onnx", "weights.bin"))
    (times := tmp_path / "times.json").write_text('[{"computeMs": 1}]')
    (suite := tmp_path / "there.toml").write_text(f'models = ["{model}"]')
    shutil.copy(times, served.cli.folder / "nearby")
    save_external(tmp_path / "absolute", 0, weights)
    save_external(tmp_path / "climbing", 0, "../" * 30 + weights[1:])
    files = {
        "m.onnx": linear().SerializeToString(),
        "absolute.onnx": (tmp_path / "absolute/model.onnx").read_bytes(),
        "climbing.onnx": (tmp_path / "climbing/model.onnx").read_bytes(),
        model + "2": Path(model).read_bytes(),
        "model.toml": suite.read_bytes(),
        "option.toml": f'models = ["m.onnx"]\noptions.raw-inputs = "x:{weights}"'.encode(),
        "url.toml": b'models = ["m.onnx"]\noptions.remote_auto_tuning = "ssh://127.0.0.1"',
    }
    files = {name: upload(served, data) for name, data in files.items()}
    absent, unlisted = "No such file", "not among the request's files"
    ours = {"model": "m.onnx"}
    for path, body, message in [
        ("/runs/check", {"model": model}, unlisted),
        ("/runs/check", {"model": "../" * 30 + model[1:]}, unlisted),
        ("/runs/check", {"model": "absolute.onnx"}, "outside its folder"),
        ("/runs/check", {"model": "climbing.onnx"}, "outside its folder"),
        ("/runs/check", {"model": model + "2"}, "weights.bin' does not exist"),
        ("/runs/submit", ours | {"options": {"inputs": str(times)}}, absent),
        ("/runs/submit", ours | {"options": {"raw-inputs": f"x:{weights}"}}, absent),
        ("/runs/submit", ours | {"defaults": {"plugins": weights}}, absent),
        ("/runs/submit", ours | {"options": {"remote_auto_tuning": "ssh://127.0.0.1"}}, "connect"),
        ("/runs/sweep", ours | {"vary": {"plugins": [weights]}}, absent),
        (
            "/runs/compare-paired",
            {"models": "m.onnx", "configs": [{"plugins": weights}] * 2},
            absent,
        ),
        ("/runs/bench", {"engine": weights}, absent),
        ("/runs/bench", {"engine": "nearby"}, "'nearby'"),
        ("/runs/compare", {"baseline": str(times), "candidate": str(times)}, "is not a run"),
        ("/runs/compare", {"baseline": "nearby", "candidate": "nearby"}, "is not a run"),
        ("/suites/start", {"file": str(suite)}, unlisted),
        ("/suites/start", {"file": "model.toml"}, unlisted),
        ("/suites/start", {"file": "option.toml"}, absent),
        ("/suites/start", {"file": "url.toml"}, "connect"),
        ("/suites/run", {"file": "model.toml", "webhook": served.url}, "no argument 'webhook'"),
        ("/suites/run", {"file": "model.toml", "junit": str(times)}, "no argument 'junit'"),
        ("/caches", {"file": weights}, absent),
    ]:
        status, said = refusal(served.request("POST", path, body | {"files": files}))
        assert status in (400, 404) and message in said and str(served.home) not in said, body
    run = served.local.check(model, on={"worker": "away"}, detach=True)
    served.local.cancel(run.id)
    reply = served.request("GET", f"/runs/{run.id}/report", params={"output": str(times)}).json()
    assert list(reply["files"]) == ["times.json"] and times.read_text().startswith("[")


def test_two_files_of_one_name_leave_the_stored_one_alone(served):
    first, second = upload(served, b"first"), upload(served, b"second")
    body = {"model": "a", "files": {"a": first, "./a": second}}
    assert refusal(served.request("POST", "/runs/check", body))[0] == 400
    assert served.request("GET", f"/files/{first}").content == b"first"


def test_transfer_that_is_cut_off_or_garbled_leaves_nothing(served):
    data, before = os.urandom(4 << 20), served.stored()
    with start_upload(served, sha256(data), len(data), "submit") as connection:
        connection.sendall(data[: len(data) // 2])
    status, said = refusal(served.request("PUT", f"/files/{sha256(data)}", content=data[::-1]))
    assert status == 400 and "has the hash" in said
    assert served.stored() == before
    asked = {"sizes": {sha256(data): len(data)}}
    assert served.request("POST", "/files/missing", asked).json()["result"] == [sha256(data)]
    rest = served.request("GET", f"/files/{upload(served, data)}", headers={"Range": "bytes=9-"})
    assert (rest.status_code, rest.content) == (206, data[9:])


@pytest.mark.parametrize(
    ("role", "size", "status"),
    [("wrong", 1 << 30, 401), ("read", 1 << 30, 403), ("admin", 1 << 40, 413)],
)
def test_upload_that_will_be_refused_is_refused_before_its_body(served, role, size, status):
    with start_upload(served, "0" * 64, size, role) as connection:
        answer = connection.makefile("rb").read()
    assert answer.startswith(f"HTTP/1.1 {status}".encode()) and b'{"error":' in answer


def test_requests_past_a_limit_or_out_of_shape_are_refused_in_words(served):
    deep = b'{"options":' + b"[" * MOST_NESTING * 2 + b"]" * MOST_NESTING * 2 + b"}"
    for content, message in [
        (deep, "nested more than"),
        (b"[" * 100_000, "recursion"),
        (b"{", "not JSON"),
        (b"\xff", "not JSON"),
        (b"[]", "not a JSON object"),
        (b"{}", "'model': field required"),
        (b'{"model": "m", "detatch": true}', "Did you mean 'detach'"),
        (b'{"model": "a\\u0000"}', "NUL"),
        (b'{"model": "%s"}' % (b"a/" * 200), "too long"),
        (b'{"model": "m", "files": {"m": "%s"}}' % (b"0" * 64), "does not have the file 'm'"),
    ]:
        status, said = refusal(served.request("POST", "/runs/submit", content=content))
        assert status in (400, 404) and message in said
    with socket.create_connection(("127.0.0.1", served.port), timeout=60) as connection:
        head = f"POST /api/v1/gc HTTP/1.1\r\nAuthorization: Bearer {served.tokens['admin']}\r\n"
        connection.sendall(f"{head}Content-Length: {MOST_BODY_BYTES + 1}\r\n\r\n".encode())
        assert b"It may hold 32.0 MiB" in connection.makefile("rb").read()
    assert refusal(served.request("GET", "/nowhere")) == (
        404,
        "there is no route GET /api/v1/nowhere.",
    )


def test_follower_is_answered_when_something_changes(served, cases):
    run = served.local.check(cases / "linear.onnx", on={"worker": "away"}, detach=True)

    def progress(**query):
        return served.request("GET", f"/runs/{run.id}/progress", params=query).json()["result"]

    first = progress()
    assert not first["ended"] and "no live worker can" in first["warnings"][0]
    assert progress(seen=first["state"], wait=0.2) == first
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(progress, seen=first["state"], wait=20)
        served.local.cancel(run.id)
        assert waiting.result()["ended"] and waiting.result()["lines"][-1]["text"] == "Cancelled."


def test_an_option_among_the_arguments_is_told_its_place(served):
    answer = served.request("POST", "/runs/build", {"model": "m.onnx", "keep-fp32": "op:Relu"})
    assert answer.status_code == 400
    assert '"options": {"keep_fp32"' in answer.json()["error"]["hint"]
