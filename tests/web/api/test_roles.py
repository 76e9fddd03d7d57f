"""Holds every route, of the API and of the dashboard, to its role."""

import hashlib
import re

import pytest

from trtq.shared.model.access import Role
from trtq.web.access import role_of
from trtq.web.app import create_app

# Written out, so that no route's role can change or be forgotten without a change here.
OPEN = {"GET /healthz", "GET /sign-in", "POST /sign-in", "POST /sign-out"}
NOT_FOR_READERS = {
    "submit": """
        POST /api/v1/runs/submit, POST /api/v1/runs/build, POST /api/v1/runs/check,
        POST /api/v1/runs/bench, POST /api/v1/runs/refit, POST /api/v1/runs/compare,
        POST /api/v1/runs/compare-paired, POST /api/v1/runs/bisect, POST /api/v1/runs/locate,
        POST /api/v1/runs/sweep, POST /api/v1/runs/repair, POST /api/v1/runs/shrink,
        POST /api/v1/explanations, POST /api/v1/runs/capacity,
        POST /api/v1/runs/optimize, POST /api/v1/runs/remeasure, POST /api/v1/suites/estimate,
        POST /api/v1/names/<name>, POST /api/v1/names/<name>/rollback, DELETE /api/v1/names/<name>,
        POST /api/v1/runs/<id>/cancel, POST /api/v1/runs/<id>/retry,
        POST /api/v1/suites/run, POST /api/v1/suites/start, POST /api/v1/suites/<id>/resume,
        POST /api/v1/suites/<id>/cut-short, POST /api/v1/files/missing, PUT /api/v1/files/<sha256>,
        POST /actions/cancel/<id>, POST /actions/retry/<id>, POST /actions/<kind>/<id>
    """,
    "admin": """
        POST /api/v1/baselines, DELETE /api/v1/baselines, POST /api/v1/suites/<id>/promote,
        POST /api/v1/schedules, DELETE /api/v1/schedules, POST /actions/promote/<id>,
        GET /api/v1/tokens, POST /api/v1/tokens, DELETE /api/v1/tokens/<name>,
        POST /api/v1/caches, DELETE /api/v1/caches, POST /api/v1/gc
    """,
}
ONLY_READS = {"POST /api/v1/comparison"}


def routes(app):
    return {
        f"{method} {rule.rule}": role_of(app.view_functions[rule.endpoint], method)
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.endpoint != "static"
    }


def status(site, route, secret):
    method, rule = route.split()
    headers = {"Authorization": f"Bearer {secret}"} if secret else {}
    return site.open(re.sub("<.*?>", "ffff", rule), method=method, headers=headers).status_code


@pytest.fixture
def app(client):
    return create_app(client.context, "sesame", client=client)


def test_routes_declare_these_roles(app):
    expected = {route: Role.READ for route in routes(app) if route.startswith("GET ")}
    expected |= dict.fromkeys(ONLY_READS, Role.READ) | dict.fromkeys(OPEN)
    for role, listed in NOT_FOR_READERS.items():
        expected |= {route.strip(): role for route in listed.split(",")}
    assert routes(app) == expected


def test_each_route_admits_its_role_and_no_lower_one(app, client):
    site, ranks = app.test_client(), list(Role)
    holders = [(role, client.add_token(f"a-{role}", role=role).token) for role in Role]
    for route, needed in routes(app).items():
        if needed is None:
            continue
        assert status(site, route, None) == status(site, route, "wrong") == 401, route
        for role, secret in [*holders, (Role.READ, "sesame")]:
            code = status(site, route, secret)
            allowed = ranks.index(role) >= ranks.index(needed)
            assert code in ((200, 303, 400, 404) if allowed else (403,)), (route, role)


def test_on_an_open_server_all_can_be_read_and_nothing_changed(client):
    app = create_app(client.context, open=True, client=client)
    for route, needed in routes(app).items():
        if needed is not None:
            refused = status(app.test_client(), route, None) == 401
            assert refused == (needed is not Role.READ), route


def test_a_server_with_no_fleet_does_not_call_its_machine_the_callers(app, client, cases):
    site, model = app.test_client(), (cases / "linear.onnx").read_bytes()
    headers = {"Authorization": f"Bearer {client.add_token('ci', role='submit').token}"}
    digest = hashlib.sha256(model).hexdigest()
    site.put(f"/api/v1/files/{digest}", data=model, headers=headers)
    asked = {
        "model": "m.onnx",
        "files": {"m.onnx": digest},
        "options": {"on": {"gpu": "none-such"}},
    }
    error = site.post("/api/v1/runs/build", json=asked, headers=headers).json["error"]
    assert error["message"].startswith("the server cannot take") and "admin" in error["hint"]
