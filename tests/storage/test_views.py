import math
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import text, update

from support import seeding
from support.fleet_stores import new_job
from support.seeding import BERT_OLD, Seeder
from trtq.client import BadInput, Client
from trtq.shared.model.measurements import Accuracy, OutputCheck, RequirementCheck
from trtq.shared.model.results import Outcome
from trtq.storage.filters import job_conditions
from trtq.storage.queue import NewRun
from trtq.storage.tables import JobRow
from trtq.storage.views import VIEWS, Sqlite, read_view, view_queries

DOCS = (Path(__file__).parents[2] / "docs/sql.md").read_text()


def query(store, sql):
    with store.database.read() as session:
        result = session.connection().execute(text(sql))
        return SimpleNamespace(columns=tuple(result.keys()), rows=result.all())


def test_views_have_the_documented_columns_and_the_documented_queries_find_rows(store):
    with Seeder(store) as seed:
        seed.run()
        seed.run(passed=False)
    for name in view_queries(Sqlite()):
        columns = query(store, f"SELECT * FROM {name}").columns
        assert columns == VIEWS.get(name, columns)
        assert [word for word in (name, *columns) if f"`{word}`" not in DOCS] == []
    examples = re.findall(r"```sql\n(SELECT.*?)```", DOCS, re.DOTALL)
    assert examples
    assert all(query(store, example).rows for example in examples)


def test_a_job_reads_the_same_from_either_database(store):
    with Seeder(store) as seed:
        seed.run(BERT_OLD[:1], label="nightly", at=1_800_000_000)
    build, benchmark = read_view(
        store.database, "trtq_jobs", [*job_conditions({"label": "nightly"})]
    )
    assert (build["engine_bytes"], build["build_seconds"]) == (45_000_000, 2.1)
    assert (build["wait_seconds"], benchmark["wait_seconds"]) == (2, 0.25)
    assert build["engine_reused"] is False
    assert benchmark["verified"] is benchmark["cuda_graph"] is True
    assert benchmark["median_ms"] == BERT_OLD[0]
    assert benchmark["finished_at"] == "2027-01-15T08:00:07.000Z"
    layers = read_view(store.database, "trtq_layers", {})
    assert sum(layer["median_ms"] for layer in layers) == pytest.approx(BERT_OLD[0])


def test_energy_is_in_the_view_of_the_jobs_that_measured_it(store):
    with Seeder(store) as seed:
        seed.run(BERT_OLD[:1])
    outcome = {"benchmark": {"energy": {"joules_per_sample": 2.5e-06, "watts": 310.5}}}
    with store.database.write() as session:
        session.exec(update(JobRow).where(JobRow.kind == "benchmark").values(outcome=outcome))
    rows = query(store, "SELECT joules_per_sample, watts FROM trtq_jobs ORDER BY seq").rows
    assert rows == [(None, None), (2.5e-06, 310.5)]


def test_odd_names_and_infinite_errors_do_not_break_the_views(store):
    with Seeder(store) as seed:
        seed.run(BERT_OLD[:1])
    check = OutputCheck(name="", passed=False).to_json()
    check |= {"name": "a\0b\udc80😀", "relative_error": math.inf}
    outcome = Outcome(accuracy=Accuracy(passed=False)).to_json()
    outcome["accuracy"]["outputs"] = [check]
    with store.database.write() as session:
        session.exec(update(JobRow).where(JobRow.kind == "benchmark").values(outcome=outcome))
    [row] = read_view(store.database, "trtq_outputs", {})
    assert row["output"].startswith("a")
    assert row["relative_error"] == math.inf
    assert len(list(read_view(store.database, "trtq_jobs", {}))) == 2


def test_metrics_read_the_same_from_either_database_and_older_jobs_have_none(store):
    with Seeder(store) as seed:
        seed.run(BERT_OLD[:1])
        run_id = seed.run(BERT_OLD[:1])
    odd = "snr[a.\"b']"
    checks = [
        RequirementCheck(requirement=f"{odd}>{bound}", metric=odd, passed=bound < 30, value=30)
        for bound in (20, 40)
    ]
    accuracy = Accuracy(
        passed=False,
        metrics={"cosine": 0.9871234567890123, odd: 30},
        metric_outputs={"cosine": ("a", "b"), odd: ("a",)},
        requirements=checks,
        samples=43,
    )
    with store.database.write() as session:
        session.exec(update(JobRow).values(outcome={"accuracy": {"passed": True}}))
        newer = update(JobRow).where(JobRow.kind == "benchmark", JobRow.run_id == run_id)
        session.exec(newer.values(outcome=Outcome(accuracy=accuracy).to_json()))
    columns = ("value", "outputs", "requirement", "passed", "samples")
    rows = read_view(store.database, "trtq_metrics", {})
    assert {row["metric"]: [row[name] for name in columns] for row in rows} == {
        "cosine": [0.9871234567890123, "a, b", None, None, 43],
        odd: [30, "a", f"{odd}>20, {odd}>40", False, 43],
    }


def test_runs_view_agrees_with_the_api_on_status_and_verdict(store, settings):
    with Client(database_url=settings.database_url) as client:
        decided = seeding.decisions(client)
        with Seeder(store) as seed:
            runs = seed.run(), seed.run(passed=False)
        saved = client.compare(runs[0], runs[0])
    seeding.start(store)
    seeding.enqueue(store)
    rows = query(store, "SELECT run_id, status, verdict FROM trtq_runs").rows
    assert {row.status for row in rows} == {"succeeded", "failed", "running", "queued"}
    assert [row.status for row in rows] == [store.records.run(row.run_id).status for row in rows]
    verdicts = {row.run_id: row.verdict for row in rows}
    assert (verdicts[saved.id], verdicts[runs[0]]) == (saved.verdict, None)
    assert {kind: verdicts[run_id] for kind, run_id in decided.items()} == {
        "compare": "slower",
        "suite": "regressed",
        "sweep": "passed",
        "bisect": "regressed",
        "locate": "located",
    }


def test_workers_view_tells_busy_from_idle(store):
    for name in ("a", "b"):
        store.fleet.register(seeding.offer(name), 1)
    seeding.start(store, worker="b")
    rows = query(store, "SELECT worker, state, gpu FROM trtq_workers ORDER BY worker").rows
    assert rows == [("a", "idle", seeding.H200), ("b", "busy", seeding.H200)]


def test_commits_and_tags_are_in_the_views_and_choose_jobs(settings, store):
    odd = "50%_'; --"
    runs = [
        NewRun("build", "m", "me", {}, commit="abc123", tags={"pr": "7", "note": odd}),
        NewRun("build", "m", "me", {}, commit="abd456", tags={"pr": "8"}),
    ]
    for run in runs:
        store.queue.add(run, [new_job()])
    with Client(database_url=settings.database_url) as client:
        [row] = client.rows(commit="ABC")
        assert (row["commit_sha"], row["trial"]) == ("abc123", False)
        assert sorted(row["tags"].split(",")) == [f"note={odd}", "pr=7"]
        assert [job.run_id for job in client.jobs(tag="pr=8")] == [runs[1].id]
        assert len(client.jobs(commit="ab")) == 2
        assert client.jobs(commit="%") == client.jobs(tag="pr=8,note=x") == []
        with pytest.raises(BadInput, match="not NAME=VALUE"):
            client.rows(tag="pr")
