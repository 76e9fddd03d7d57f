"""The stores that e833d1a wrote open whole, and nothing in them is left in an old form."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import onnx
import pytest
from sqlalchemy import JSON, MetaData, bindparam, insert, select, text

from support.fleet_stores import gpu, offer
from support.releases import DATA, load_release, lost
from trtq.client import BadInput, Client
from trtq.shared.errors import SchemaMismatch
from trtq.shared.model.routing import Route
from trtq.shared.stats.latency import summarize
from trtq.storage.database import Database
from trtq.storage.leases import parse_route
from trtq.storage.tables import EngineRow, JobRow, WorkerRow


def test_a_store_of_schema_0003_opens_whole(client, home):
    home.mkdir()
    with closing(sqlite3.connect(home / "trtq.db")) as database:
        database.executescript((DATA / "store-0003.sql").read_text())
        ids = dict(database.execute("SELECT kind || ' ' || name, id FROM runs"))
    client.upgrade_database()
    runs = {
        name.split()[0] if "compare" in name else name: client.show(id) for name, id in ids.items()
    }
    built, measured = runs["submit built"], runs["submit measured"]
    assert client.engine(built.id).spec.model.inputs[0].shape == (4, 64)
    assert built.jobs[0].snapshots["builder"]["read_back"]["flags"] == ["TF32"]
    assert parse_route(client.engine(built.id).route).least_capability == "8.0"
    assert built.jobs[1].error.kind == "no_gpu" and client.logs(built.id)
    assert runs["check checked"].jobs[0].support.errors[0].op == "Mystery"
    assert summarize(client.samples(measured.id)["compute"]) == measured.benchmark.latency
    assert (runs["compare"].exit_code, runs["suite nightly"].exit_code) == (4, 4)
    assert {baseline.name for baseline in client.baselines()} == {"release", "nightly"}
    assert len(client.cells("nightly")) == 1
    for run in runs.values():
        assert client.report(run.id, "report.html").stat().st_size


@pytest.fixture
def released(settings):
    """A client of a store that e833d1a wrote, on each kind of database, before its upgrade."""
    load_release(settings)
    with Client(database_url=settings.database_url) as client:
        yield client


def query(client, statement):
    with closing(Database(client.settings.database_url)) as database, database.read() as session:
        return session.connection().execute(statement).all()


def runs_by_name(client):
    rows = query(client, text("SELECT label, kind, run_id FROM trtq_runs"))
    return {kind if kind == "locate" else label: client.run(id) for label, kind, id in rows}


@pytest.mark.filterwarnings("ignore:Skipped unsupported reflection")
def test_upgrade_keeps_every_row_and_every_verdict(released):
    with pytest.raises(SchemaMismatch, match="trtq db upgrade"):
        released.jobs()
    with closing(Database(released.settings.database_url)) as database:
        (old := MetaData()).reflect(database.engine)
    runs = old.tables["runs"]
    statements = [
        select(old.tables[name]) for name in old.tables.keys() - {"alembic_version", "runs"}
    ]
    statements += [
        select(*(column for column in runs.c if column.name != "decision")),
        text("SELECT * FROM trtq_runs WHERE verdict IS NOT NULL"),
        text("SELECT * FROM trtq_jobs"),
    ]
    decisions = select(runs.c.id, runs.c.decision).where(runs.c.decision.is_not(None))
    decided = dict(query(released, decisions))
    before = [query(released, statement) for statement in statements]
    assert released.upgrade_database()[0] == "0003"
    for statement, rows in zip(statements, before, strict=True):
        after = query(released, statement)
        kept = [row[: len(rows[0])] for row in after] if rows else []  # A view may gain columns.
        assert [row for row in rows if tuple(row) not in kept] == []
    for path, then, now in lost(decided, dict(query(released, decisions))):
        assert path.endswith(".notes") and now[:-1] == then and "separate pass" in now[-1]


def test_released_baselines_and_schedules_still_serve(released):
    released.upgrade_database()
    runs = runs_by_name(released)
    assert {(b.name, b.run_id) for b in released.baselines()} >= {
        ("release", runs["measured"].id),
        ("nightly", runs["nightly"].id),
    }
    [schedule] = released.schedules()
    assert (schedule.cron, schedule.timezone) == ("0 2 1 1 *", "Europe/Paris")
    assert schedule.next_at == datetime(2027, 1, 1, 1, tzinfo=UTC)
    assert released.comparison("release", "nightly").candidate.verified
    assert [point.run_id for point in released.cells("nightly")] == [runs["nightly"].id]
    for run in runs.values():
        assert released.report(run.id, "report.html").stat().st_size


def test_released_run_that_never_decided_is_not_a_success(released):
    released.upgrade_database()
    runs = runs_by_name(released)
    assert {job.status for job in runs["abandoned"].jobs} == {"succeeded"}
    ended = {name: (run.status, run.exit_code, bool(run.decision)) for name, run in runs.items()}
    assert ended["abandoned"] == ("failed", 1, False)
    assert ended["cancelled"] == ("cancelled", 1, False)
    assert ended["decided"] == ("succeeded", 3, True)
    assert ended["unattended"] == ("succeeded", 4, True)
    assert released.wait(runs["abandoned"].id).exit_code == 1
    with pytest.raises(BadInput, match="run trtq compare again"):
        released.retry(runs["abandoned"].id)


def test_released_suite_that_was_still_queued_runs_to_its_decision(released):
    released.upgrade_database()
    queued = runs_by_name(released)["interrupted"]
    assert (queued.status, queued.decision) == ("queued", None)
    assert [cell.verdict for cell in released.resume_suite(queued.id).cells] == ["new"]


@pytest.mark.slow
def test_released_baseline_is_run_again_beside_a_changed_model(released, tmp_path):
    released.upgrade_database()
    [baseline] = released.baselines("nightly")
    job = released.run(baseline.run_id).jobs[0]
    [digest] = released.context.store.records.spec(job.id).model.files.values()
    model = onnx.load_from_string(
        next(Path(released.settings.artifacts_url).rglob(digest)).read_bytes()
    )
    model.doc_string = "Another file, with the same outputs."
    onnx.save(model, tmp_path / "a.onnx")
    options = "runtime = 'onnxruntime'\niterations = 3\nwarmup_ms = 0"
    (file := tmp_path / "nightly.toml").write_text(f"models = ['a.onnx']\n[options]\n{options}")
    [cell] = released.run_suite(file, rounds=2).cells
    assert (cell.basis, len(cell.comparison.baseline.rounds)) == ("interleaved", 2)
    assert cell.comparison.unchecked_outputs is None
    # This reads the spread of those rounds, with each database's own JSON operators.
    assert released.estimate_suite(file, rounds=2).measurements == 4


def edit(client, table, column, where, change):
    """Makes a stored document what e833d1a would have written on a GPU, or for other options."""
    with closing(Database(client.settings.database_url)) as database, database.write() as session:
        connection = session.connection()
        query = f"SELECT seq, CAST({column} AS text) FROM {table} WHERE {where} ORDER BY seq"
        for number, (seq, stored) in enumerate(connection.execute(text(query)).all()):
            change(document := json.loads(stored), number)
            saving = text(f"UPDATE {table} SET {column} = :document WHERE seq = {seq}")
            connection.execute(saving.bindparams(bindparam("document", document, JSON)))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("trtq.storage.migrations._BATCH", 2)


def test_a_reason_in_prose_becomes_a_cause(released):
    causes = {
        "--no-verify was given": "not_asked",
        "there is no ONNX model to compare with": "no_model",
        "ONNX Runtime cannot run the model": "reference_cannot_run",
        "the output 'y' is a sequence": "reference_cannot_run",
        "the reference was killed": "reference_died",
    }

    def unverified(outcome, number):
        outcome["accuracy"] |= {"passed": None, "reason": list(causes)[number % len(causes)]}

    edit(released, "jobs", "outcome", "median_ms > 0", unverified)
    released.upgrade_database()
    stored = query(released, select(JobRow.outcome).where(JobRow.median_ms > 0))
    assert {o["accuracy"]["reason"]: o["accuracy"]["cause"] for (o,) in stored} == causes


def test_only_results_from_a_gpu_get_the_state_not_controlled(released):
    [(run_id,)] = query(released, text("SELECT id FROM runs WHERE name = 'nightly'"))

    def on_a_gpu(outcome, _):
        outcome["benchmark"]["environment"]["gpu"] = "NVIDIA L4"

    edit(released, "jobs", "outcome", f"run_id = '{run_id}'", on_a_gpu)
    edit(released, "points", "point", "true", lambda point, _: point.update(gpu="NVIDIA L4"))
    released.upgrade_database()
    measured = [job for job in released.jobs(limit=99) if job.benchmark]
    states = {(job.run_id == run_id, job.benchmark.mode.state) for job in measured}
    assert states == {(True, "not controlled"), (False, None)}
    assert [point.state for point in released.cells("nightly")] == ["not controlled"]


@pytest.mark.parametrize(("limit", "over"), [(None, ()), (9, ()), (0.001, ("median",))])
def test_a_sweeps_limit_becomes_its_goal_and_a_suites_plan_gets_its_name(released, limit, over):
    edit(
        released, "runs", "decision", "name = 'swept'", lambda d, _: d.update(max_latency_ms=limit)
    )
    released.upgrade_database()
    runs = runs_by_name(released)
    sweep = runs["swept"].decision
    assert sweep["goal"]["max_latency_ms"] == ({"median": limit} if limit else {})
    assert tuple(sweep["trials"][0]["over"]) == over
    for name in ("nightly", "unattended", "interrupted"):
        assert released.context.store.plans.get(runs[name].id).plan["suite"] == name


def test_shares_of_layers_say_what_they_were_shares_of(released):
    released.upgrade_database()
    compared = [run.decision for run in runs_by_name(released).values() if run.kind == "compare"]
    notes = [each["notes"][-1] for each in compared if each and each["layers"]]
    assert notes and all("in the separate pass" in note for note in notes)


@pytest.mark.parametrize("lean", [True, False])
def test_an_engine_gets_its_revision_capability_and_whole_route(released, lean):
    with closing(sqlite3.connect(":memory:")) as other:
        other.executescript((DATA / "store-0003.sql").read_text())
        [engine] = (json.loads(each) for (each,) in other.execute("SELECT engine FROM engines"))
    engine["spec"]["requested"] = {"version_compatible": True, "exclude_lean_runtime": not lean}
    engine["snapshots"]["conversion"] = {"to": "fp16"}
    engine |= {"gpu": "NVIDIA L4", "route": '{"on":{"toolchain":"tensorrt_rtx"},"gpu":true}'}
    worker = {"name": "w", "pid": 1, "state": "up", "heartbeat_expires": 1, "heartbeat_at": 1}
    with closing(Database(released.settings.database_url)) as database, database.write() as session:
        row = {"id": engine["id"], "sha256": "", "created_at": 1, "engine": engine}
        session.exec(insert(EngineRow).values(row))
        worker["offer"] = offer(gpu=gpu("L4", "8.9")).to_json()
        session.exec(insert(WorkerRow).values(worker))
    released.upgrade_database()
    found = released.context.store.records.engine(engine["id"])
    assert (found.compute_capability, found.snapshots["conversion"]["revision"]) == ("8.9", 1)
    assert parse_route(found.route) == Route(
        on={"toolchain": "tensorrt_rtx" if lean else "tensorrt-rtx-1.4.0.76"},
        gpu=True,
        code=lean,
        least_capability="8.0",
        oldest_toolchain=found.toolchain if lean else None,
    )
