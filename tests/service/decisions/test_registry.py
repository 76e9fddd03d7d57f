"""What the rest of trtq learns of a decision through the registry."""

import ast
import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import update

from support import seeding
from trtq.client import BadInput
from trtq.service.decisions.registry import ENTRIES, Unreadable, read_decision
from trtq.service.decisions.suite.cells import PlannedCell
from trtq.shared.model.routing import Route
from trtq.storage.tables import RunRow
from trtq.web.app import create_app

ROOT = Path(__file__).parents[3]


def test_no_code_branches_on_a_kind_of_decision():
    folders = ("cli", "client", "service", "shared", "web", "workers")
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*.py"))
    found = {
        (str(path.relative_to(ROOT)), constant.value)
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare)
        for constant in ast.walk(node)
        if isinstance(constant, ast.Constant) and constant.value in ENTRIES
    }
    assert found == set()


@pytest.mark.parametrize("kind", ["teleport", "sweep"])
def test_a_decision_of_a_newer_trtq_gives_a_message_and_no_success(client, trtq, kind):
    store = client.context.store
    with seeding.Seeder(store) as seed:
        run_id = seed.run(kind=kind)
    with store.database.write() as session:
        session.exec(update(RunRow).values(decision={"kind": kind, "id": run_id}))
    message = f"A newer trtq made this '{kind}' decision."
    assert message in trtq("wait", run_id, code=4).stdout
    with pytest.raises(BadInput, match=message):
        client.download(run_id, "model.plan")
    site = create_app(client.context, open=True).test_client()
    assert {site.get(path).status_code for path in ("/", "/runs", "/matrix")} == {200}
    for page in (site.get(f"/runs/{run_id}").text, client.report(run_id, "r.html").read_text()):
        assert message.replace("'", "&#39;") in page


def test_released_plans_and_decisions_read_and_are_written_as_they_were(tmp_path):
    packed = (ROOT / "tests/data/gpu-runs.db.xz").read_bytes()
    (database := tmp_path / "runs.db").write_bytes(lzma.decompress(packed))
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT kind, plan, decision FROM runs JOIN plans ON run_id = id"
        rows = connection.execute(query).fetchall()
    assert len(rows) == 3
    for kind, plan, decision in rows:
        stored = json.loads(plan)
        written = ENTRIES[kind].plan.model_validate(stored).to_json()
        assert written.keys() == stored.keys()
        assert not isinstance(read_decision(json.loads(decision)), Unreadable)
        if kind == "bisect":
            assert written["toolchains"][0]["known"] == stored["toolchains"][0]["known"]


def test_a_suites_cell_keeps_the_keys_that_were_released():
    source = {"kept": [{"id": "e", "worker": "w"}], "known": [], "route": Route().to_json()}
    stored = {"name": "c", "threshold": 0.02, "again": source, "baseline_known": [{}]}
    cell = PlannedCell.model_validate(stored)
    assert (cell.beside.engines[0].id, len(cell.baseline_spreads)) == ("e", 1)
    assert cell.to_json()["again"] == source | {"can_build": True}
