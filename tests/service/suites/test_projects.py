"""A suite's name belongs to one project, and its first baselines to whoever started it."""

import os
import subprocess
from pathlib import Path

import pytest
from sqlalchemy import update

from support.serving import shared_server
from trtq.client import BadInput
from trtq.shared.files import project_of
from trtq.shared.model.access import Caller, Role
from trtq.storage.tables import RunRow


@pytest.fixture
def nightly(model):
    def write(folder, top="", origin=None, shapes=("batch=1",)):
        Path(folder).mkdir(parents=True, exist_ok=True)
        if origin:
            root = Path(folder).parts[0]
            subprocess.run(["git", "init", "-q", root], check=True)
            subprocess.run(["git", "-C", root, "config", "remote.origin.url", origin], check=True)
        file = Path(folder, "nightly.toml")
        file.write_text(f"{top}\nrounds = 1\nshapes = {list(shapes)}\nmodels = ['{model}']")
        return file

    return write


@pytest.mark.parametrize("top", ["", "name = 'nightly'"])
def test_another_projects_suite_of_the_same_name_is_refused(replay, nightly, top):
    client = replay.client
    first = client.run_suite(nightly("vision", top))
    theirs = nightly("speech", top)
    for start in (
        lambda: client.run_suite(theirs),
        lambda: client.run_suite(theirs, trial=True),
        lambda: client.add_schedule(theirs, "@daily"),
    ):
        with pytest.raises(BadInput, match=r"(?s)'nightly' belongs to .*vision.*name = "):
            start()
    assert client.run("last").id == first.id
    assert client.run_suite(nightly("speech", "name = 'speech'")).counts == {"new": 1}


def test_suite_that_has_moved_keeps_its_history_by_naming_its_project(replay, nightly):
    first = replay.client.run_suite(nightly("old"))
    moved = nightly("new", f"project = '{Path('old').resolve()}'")
    assert replay.client.run_suite(moved).cells[0].comparison.baseline.run_id == first.id


@pytest.mark.parametrize(
    "origin",
    [
        "git@example.com:acme/vision.git",
        "https://ci:s3cret@example.com/Acme/vision/",
        "ssh://git@example.com:22/acme/vision.git",
    ],
)
def test_every_clone_of_a_repository_is_one_project(nightly, origin):
    assert project_of(nightly("clone/ci", origin=origin)) == "acme/vision/ci"


def test_password_of_an_origin_is_no_part_of_the_project(nightly):
    origin = "https://ci:s3cret@example.com/vision.git"
    assert project_of(nightly("clone", origin=origin)) == "vision"


def test_suite_from_before_projects_keeps_its_history_and_then_has_one(replay, nightly):
    client = replay.client
    first = client.run_suite(nightly("before"))
    request = {k: v for k, v in client.run(first.id).request.items() if k != "project"}
    with client.context.store.database.write() as session:
        session.exec(update(RunRow).values(request=request))
    with pytest.raises(BadInput, match="has none of the cells"):
        client.run_suite(nightly("speech", shapes=["batch=2"]))
    second = client.run_suite(nightly("vision"))
    assert [point.run_id for point in client.history("convnet").points] == [first.id, second.id]
    with pytest.raises(BadInput, match="belongs to"):
        client.run_suite(nightly("speech"))


def test_schedule_of_another_project_is_not_replaced(replay, nightly):
    ours = replay.client.add_schedule(nightly("vision"), "@daily")
    with pytest.raises(BadInput, match=r"schedule 'nightly' belongs to .*vision"):
        replay.client.add_schedule(nightly("speech"), "@hourly")
    assert replay.client.schedules() == [ours]


def test_submit_token_sets_first_baselines_only_in_a_suite_that_it_started(replay, nightly):
    def run_as(name, role, *shapes):
        replay.client.context.caller = Caller(name=name, role=role)
        result = replay.client.run_suite(nightly("vision", shapes=shapes))
        return result.cells[-1].reason, [each.user for each in replay.client.baselines()]

    assert run_as("ci", Role.SUBMIT, "batch=1")[1] == ["ci"]
    reason, users = run_as("stranger", Role.SUBMIT, "batch=1", "batch=2")
    assert users == ["ci"] and "trtq baseline promote" in reason
    assert run_as("ci", Role.SUBMIT, "batch=1", "batch=2")[1] == ["ci", "ci"]
    assert run_as("boss", Role.ADMIN, "batch=1", "batch=2", "batch=3")[1] == ["ci", "ci", "boss"]


def test_promotion_does_not_guess_among_suites(replay, nightly):
    for name in ("vision", "speech"):
        replay.client.run_suite(nightly(name, f"name = '{name}'"))
    with pytest.raises(BadInput, match="several suites: 'speech', 'vision'"):
        replay.client.promote()


@pytest.fixture(scope="module")
def served(pytestconfig):
    return shared_server(pytestconfig)


def test_server_learns_the_project_from_its_client(served, nightly):
    name = f"name = 'n{os.urandom(4).hex()}'"
    how = {"runtime": "onnxruntime", "iterations": 1, "warmup_ms": 0}
    with served.client("submit") as client:
        run = client.cancel(client.start_suite(nightly("vision", name), **how))
        assert run.request["project"] == str(Path("vision").resolve())
        with pytest.raises(BadInput, match=r"belongs to .*vision"):
            client.start_suite(nightly("speech", name), **how)
