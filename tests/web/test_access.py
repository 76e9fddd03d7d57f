import socket

import pytest

from trtq.client import BadInput
from trtq.web import server
from trtq.web.app import create_app


@pytest.fixture
def guarded(store):
    return create_app(store, "sesame").test_client()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "dashboard.example"])
def test_any_address_but_loopback_needs_a_token(client, monkeypatch, host):
    monkeypatch.setattr(server, "_listen", lambda *_: pytest.fail("it began to listen"))
    with pytest.raises(BadInput, match="needs a token"):
        client.serve(host=host, port=0)


def test_port_in_use_is_explained(client):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="in use"):
        client.serve(port=taken.getsockname()[1])


def test_without_a_token_only_loopback_names_are_answered(site):
    def code(host):
        return site.get("/", headers={"Host": host}).status_code

    assert {code(host) for host in ("localhost:8000", "127.0.0.1", "[::1]:9")} == {200}
    assert {code(host) for host in ("other.example", "localhost.other.example")} == {403}


def test_token_guards_all_but_health_and_static_files(guarded):
    rules = guarded.application.url_map.iter_rules()
    paths = {rule.rule.replace("<id>", "last") for rule in rules if rule.endpoint != "static"}
    assert [path for path in paths if guarded.get(path).status_code != 401] == ["/healthz"]
    for wrong in ("Bearer sesam", "Bearer ", "Bearer é", "Basic !"):
        assert guarded.get("/", headers={"Authorization": wrong}).status_code == 401
    assert guarded.get("/?token=wrong").status_code == 401
    assert guarded.get("/", headers={"Authorization": "Bearer sesame"}).status_code == 200
    assert guarded.get("/", auth=("anyone", "sesame")).status_code == 200


def test_token_in_the_url_moves_into_a_cookie(guarded):
    moved = guarded.get("/jobs?kind=build&token=sesame")
    assert moved.location == "/jobs?kind=build"
    assert "HttpOnly" in moved.headers["Set-Cookie"]
    assert "sesame" not in moved.headers["Set-Cookie"]
    assert guarded.get("/fleet").status_code == 200


def test_pages_and_errors_carry_a_strict_policy(site):
    for path in ("/", "/nowhere"):
        policy = site.get(path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
