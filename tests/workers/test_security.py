"""Passwords, TLS, and the privacy of local state."""

import base64
import json
import os
import stat
import subprocess
from contextlib import closing

import pytest
import redis

from support.fleet import Gate
from support.processes import wait_until
from support.servers import SECRET, write_certificates
from trtq.client import Unreachable
from trtq.shared.settings import Settings
from trtq.storage.broker import Broker, queue_of
from trtq.storage.queue import ReadyJob


def tls_settings(fleet):
    database = fleet.environment["TRTQ_DATABASE_URL"]
    return {
        "TRTQ_BROKER_URL": fleet.redis.tls_url,
        "TRTQ_DATABASE_URL": f"{database}?sslmode=verify-full&sslrootcert={fleet.postgres.ca}",
        "AWS_ENDPOINT_URL": fleet.s3.tls_endpoint,
        "SSL_CERT_FILE": fleet.s3.ca,
    }


def open_to_others(folder):
    paths = [folder, *folder.rglob("*")]
    return [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_job_runs_over_tls_and_no_password_gets_out(empty_fleet):
    fleet, tls = empty_fleet, tls_settings(empty_fleet)
    worker = fleet.start("secure", **tls, ANOTHER_APPS_URL=fleet.redis.url)
    gate = Gate(fleet.folder, "(folder / 'env').write_text(repr(os.environ))", is_open=True)
    done = fleet.cli("build", gate.model, "--json", **tls)
    assert json.loads(done.stdout)["jobs"][0]["worker"] == "secure"

    with fleet.redis.stopped():
        wait_until(lambda: "onnection" in worker.log.read_text(), "the worker to complain")
    dump = subprocess.run(
        [fleet.postgres.programs / "pg_dump", fleet.environment["TRTQ_DATABASE_URL"]],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    environment = (gate.folder / "env").read_text()
    assert "snapshots" in dump and "PATH" in environment
    doctor = fleet.cli("doctor", **tls).stdout
    for said in (done.stdout, done.stderr, doctor, worker.log.read_text(), dump, environment):
        assert SECRET not in said
    assert open_to_others(fleet.home("secure")) == []


@pytest.mark.parametrize(
    ("variable", "service"),
    [
        ("TRTQ_BROKER_URL", "broker"),
        ("TRTQ_DATABASE_URL", "database"),
        ("SSL_CERT_FILE", "artifact"),
    ],
)
def test_server_with_an_unknown_certificate_is_refused(empty_fleet, cases, variable, service):
    fleet, tls = empty_fleet, tls_settings(empty_fleet)
    stranger, setting = str(write_certificates(fleet.folder)), str(tls[variable])
    for server in (fleet.redis, fleet.postgres, fleet.s3):
        setting = setting.replace(str(server.ca), stranger)
    with (
        pytest.raises(Unreachable, match=f"cannot use the {service}.*certificate") as caught,
        fleet.new_client(**tls | {variable: setting}) as client,
    ):
        client.check(cases / "linear.onnx", detach=True)
    assert SECRET not in str(caught.value)


def test_redis_certificate_must_name_the_host(empty_fleet, home):
    url = empty_fleet.redis.tls_url.replace("@127.0.0.1", "@localhost")
    with pytest.raises(Unreachable, match="not valid for 'localhost'"):
        Broker(Settings(home, url)).publish({})


@pytest.mark.parametrize(
    "variable", ["TRTQ_BROKER_URL", "TRTQ_DATABASE_URL", "AWS_SECRET_ACCESS_KEY"]
)
def test_wrong_password_is_refused_and_not_repeated(empty_fleet, cases, variable):
    wrong = empty_fleet.environment[variable].replace(SECRET, f"not-{SECRET}")
    with (
        pytest.raises(Unreachable) as caught,
        empty_fleet.new_client(**{variable: wrong}) as client,
    ):
        client.check(cases / "linear.onnx", detach=True)
    assert SECRET not in str(caught.value)
    assert ("s3:ListBucket" in caught.value.hint) == variable.startswith("AWS_")


def test_message_is_json_and_holds_only_a_job_id(empty_fleet, home):
    broker, queue = Broker(Settings(home, empty_fleet.redis.url)), queue_of(os.urandom(4).hex())
    broker.publish({queue: ReadyJob("0123456789abcdef", "{}", "build")})
    with closing(redis.Redis.from_url(empty_fleet.redis.url)) as connection:
        message = json.loads(connection.rpop(queue))
    assert message["content-type"] == "application/json"
    assert json.loads(base64.b64decode(message["body"]))[:2] == [["0123456789abcdef"], {}]
    assert broker.consumer().conf.accept_content == ["json"]


def test_local_state_is_private_whatever_the_umask(client, cases, home):
    before = os.umask(0)
    try:
        assert client.check(cases / "linear.onnx").status == "succeeded"
    finally:
        os.umask(before)
    assert (home / "trtq.db").exists()
    assert open_to_others(home) == []
