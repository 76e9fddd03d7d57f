import socket

import pytest

from support.processes import wait_until
from trtq.client import BadInput
from trtq.service import tokens
from trtq.shared.model.access import Role
from trtq.web import access, server
from trtq.web.access import acting, needs
from trtq.web.app import create_app

OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.fixture
def buttons(client):
    """A site with one action that declares its role, and one that forgets to."""
    app = create_app(client.context)
    app.add_url_rule(
        "/act", "act", needs(Role.SUBMIT)(lambda: acting().caller.name), methods=["POST"]
    )
    app.add_url_rule("/forgot", "forgot", lambda: "done", methods=["POST"])
    return app.test_client()


@pytest.fixture
def guarded(client):
    return create_app(client.context, "sesame").test_client()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "dashboard.example"])
def test_any_address_but_loopback_needs_a_token(client, monkeypatch, host):
    monkeypatch.setattr(server, "Server", lambda *_, **__: pytest.fail("it began to listen"))
    with pytest.raises(BadInput, match="needs a token"):
        client.serve(host=host, port=0)


def test_port_in_use_is_explained(client):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="in use"):
        client.serve(port=taken.getsockname()[1])


def test_on_an_open_dashboard_only_loopback_names_are_answered(site):
    def code(host):
        return site.get("/", headers={"Host": host}).status_code

    assert {code(host) for host in ("localhost:8000", "127.0.0.1", "[::1]:9")} == {200}
    assert {code(host) for host in ("other.example", "localhost.other.example")} == {403}


def test_token_guards_all_but_health_and_static_files(guarded):
    rules = guarded.application.url_map.iter_rules()
    paths = {rule.rule.replace("<id>", "last") for rule in rules if rule.endpoint != "static"}
    open_to_all = {path for path in paths if guarded.get(path).status_code != 401}
    assert open_to_all == {"/healthz", "/sign-in"}
    for wrong in ("Bearer sesam", "Bearer ", "Bearer é", "Basic !"):
        assert guarded.get("/", headers={"Authorization": wrong}).status_code == 401
    assert guarded.get("/?token=wrong").status_code == 401
    assert guarded.get("/", headers={"Authorization": "Bearer sesame"}).status_code == 200
    assert guarded.get("/", auth=("anyone", "sesame")).status_code == 401
    assert guarded.get("/").headers["WWW-Authenticate"].startswith("Bearer")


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


@pytest.mark.parametrize("secret", ["c2VzYW1l==", "a=b", 'a="b",c=d'])
def test_token_may_hold_an_equals_sign(client, secret):
    site = create_app(client.context, secret).test_client()
    assert site.get("/", headers=bearer(secret)).status_code == 200
    assert site.get("/", headers=bearer(secret[:-1])).status_code == 401


def test_action_needs_its_role_and_one_that_declares_none_needs_admin(client, buttons):
    def codes(**request):
        return [buttons.post(path, **request).status_code for path in ("/act", "/forgot")]

    assert codes() == [401, 401]
    made = {role: client.add_token(f"a-{role}", role=role).token for role in Role}
    assert {role: codes(headers=bearer(secret)) for role, secret in made.items()} == {
        "read": [403, 403],
        "submit": [200, 403],
        "admin": [200, 200],
    }
    assert buttons.post("/act", headers=bearer(made["submit"])).text == "a-submit"


def test_a_server_wants_a_token_whether_or_not_there_is_one(client, buttons):
    def codes():
        paths = "/", "/metrics", "/engines/last", "/api/v1/files/" + "0" * 64
        return {buttons.get(path).status_code for path in paths}

    assert codes() == {401} and 'name="token"' in buttons.get("/").text
    client.add_token("ci", role="read")
    client.remove_token("ci")
    assert codes() == {401}


def test_an_open_server_stays_open_and_answers_to_any_name_off_loopback(client):
    public = create_app(client.context, open=True, loopback=False).test_client()
    client.add_token("ci", role="read")
    assert public.get("/", headers={"Host": "trtq.example"}).status_code == 200


def test_a_link_signs_in_once_and_only_for_reading(client, buttons, monkeypatch):
    link, other = client.sign_in_url("/"), buttons.application.test_client()
    assert buttons.get(link).location == "/"
    assert buttons.get("/runs").status_code == buttons.get(link).status_code == 200
    assert buttons.post("/act", headers=OWN_PAGE).status_code == 403
    assert other.get(link).status_code == 401
    assert other.get(f"/?token={client.add_token('ci', role='admin').token}").status_code == 401
    monkeypatch.setattr(tokens, "LINK_SECONDS", -1)
    assert other.get(client.sign_in_url("/")).status_code == 401


def test_two_dashboards_of_one_host_keep_their_own_cookies(client):
    app = create_app(client.context, "sesame")
    browser, first, second = app.test_client(), "http://localhost:8000", "http://localhost:8001"
    browser.post(f"{first}/sign-in", data={"token": "sesame"})
    assert browser.get(f"{second}/").status_code == 401
    browser.post(f"{second}/sign-out", headers=OWN_PAGE)
    assert browser.get(f"{first}/").status_code == 200


def test_browser_is_signed_in_until_it_signs_out_or_the_token_is_removed(client, buttons):
    client.add_token("other", role="read")
    secret = client.add_token("ci", role="submit").token

    def sign_in():
        form = {"token": f" {secret}\n", "next": "/jobs?kind=build"}
        return buttons.post("/sign-in", data=form, headers=OWN_PAGE)

    assert sign_in().location == "/jobs?kind=build"
    assert secret not in buttons.get_cookie("trtq_localhost").value
    assert buttons.post("/act", headers=OWN_PAGE).text == "ci"
    buttons.post("/sign-out", headers=OWN_PAGE)
    assert buttons.get("/").status_code == 401
    sign_in()
    client.remove_token("ci")
    assert buttons.get("/").status_code == sign_in().status_code == 401
    from_a_run = OWN_PAGE | {"Referer": "http://localhost/runs/3f9a?cell=a"}
    assert 'value="/runs/3f9a?cell=a"' in buttons.post("/act", headers=from_a_run).text


@pytest.mark.parametrize("target", ["//other.example", "/\\other.example", "https://other.example"])
def test_signing_in_never_leads_to_another_site(guarded, target):
    assert guarded.post("/sign-in", data={"token": "sesame", "next": target}).location == "/"


def test_other_sites_cannot_act_with_a_browsers_cookie(client, buttons):
    secret = client.add_token("ci", role="admin").token
    foreign = [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:9"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
    ]
    for headers in foreign:
        assert buttons.post("/sign-in", data={"token": secret}, headers=headers).status_code == 403
    buttons.post("/sign-in", data={"token": secret})
    for headers in [*foreign, {}]:
        assert buttons.post("/act", headers=headers).status_code == 403
    assert buttons.post("/act", headers={"Origin": "http://localhost"}).status_code == 200


def test_guessing_is_stopped_for_a_while_and_named_tokens_still_work(client, guarded, monkeypatch):
    def code(secret, address="127.0.0.1"):
        origin = {"REMOTE_ADDR": address}
        return guarded.get("/fleet", headers=bearer(secret), environ_base=origin).status_code

    named = client.add_token("ci", role="read").token
    assert {code("stale") for _ in range(access.MOST_FAILURES + 1)} == {401}
    assert {code(f"guess {n}") for n in range(access.MOST_FAILURES - 1)} == {401}
    assert [code("another"), code("sesame"), code(named)] == [429, 429, 200]
    assert code("sesame", address="127.0.0.2") == 200
    monkeypatch.setattr(access, "WINDOW_SECONDS", 0)
    assert code("sesame") == 200


def test_expired_token_says_so(client, site):
    secret = client.add_token("ci", role="read", expires_in=0.001).token
    wait_until(lambda: client.tokens()[0].expired)
    refused = site.get("/", headers=bearer(secret))
    assert refused.status_code == 401 and "expired on" in refused.text
