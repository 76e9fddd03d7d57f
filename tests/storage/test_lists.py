import os

import pytest

from support import seeding
from support.releases import load_release
from support.seeding import BERT_NEW, BERT_OLD, NEW, Seeder
from trtq.client import Client
from trtq.service.decisions.locate.result import Location
from trtq.shared.model.access import Caller
from trtq.shared.model.results import LIVE
from trtq.storage.lists import SEARCHED, Listings
from trtq.storage.matrix import Matrix
from trtq.storage.overview import PAGE, Overview
from trtq.storage.plans import Decided
from trtq.storage.queue import NewRun


def every_page(listing, asked):
    pages = [listing(asked)]
    while pages[-1].older:
        pages.append(listing(asked, pages[-1].older))
    return [row for page in pages for row in page.rows]


def test_paging_with_several_filters_finds_every_match_once(store):
    with Seeder(store) as seed:
        seed.run(BERT_OLD[:2], model="a", gpu="L4")
        seed.run(BERT_OLD[:1] * SEARCHED, model="a")
        seed.run(BERT_OLD[:1] * SEARCHED, model="b", gpu="L4")
        seed.run(BERT_OLD[:1] * PAGE, model="a", gpu="L4")
    lists, wanted = Listings(store.database), {"model": "a", "gpu": "L4"}
    pages = [lists.jobs(wanted)]
    while pages[-1].older:
        pages.append(lists.jobs(wanted, pages[-1].older))
    found = [row.seq for page in pages for row in page.rows]
    assert found == sorted(set(found), reverse=True)
    assert len(found) == 2 * (2 + PAGE)
    assert lists.choices("jobs", ["gpu"]) == {"gpu": ["L4", seeding.H200]}


def test_matrix_has_each_entrys_newest_run_and_pages_by_whole_models(store, monkeypatch):
    with Seeder(store) as seed:
        for model in ("a", "a b", "b"):
            seed.run(BERT_OLD[:3], model=model)
            seed.run(BERT_OLD[3:5], model=model)
            # More than PostgreSQL fits into an index entry.
            seed.run(BERT_NEW, model=model, toolchain=NEW, tensor=os.urandom(3000).hex())
    matrix = Matrix(store.database)
    medians = [[row.median_ms for row in cell] for cell in matrix.newest("a").entries]
    assert sorted(medians) == [BERT_NEW, BERT_OLD[3:5]]
    monkeypatch.setattr("trtq.storage.matrix.MOST_ENTRIES", 3)
    pages = [matrix.newest()]
    while pages[-1].next_model:
        pages.append(matrix.newest(start=pages[-1].next_model))
    models = [[cell[0].model for cell in page.entries] for page in pages]
    assert models == [["a", "a"], ["a b", "a b"], ["b", "b"]]


@pytest.mark.parametrize("window", [3, SEARCHED])
def test_words_results_commits_and_tags_find_the_same_by_index_and_by_scan(
    store, monkeypatch, window
):
    monkeypatch.setattr("trtq.storage.lists.SEARCHED", window)
    monkeypatch.setattr("trtq.storage.lists.SCANNED", window)
    with Seeder(store) as seed:
        odd = seed.run(BERT_OLD[:1], model="ResNet.onnx", label="50%_ off", commit="abc123")
        main = {"commit": "abd456", "tags": {"branch": "main"}}
        wrong = [seed.run([None], passed=False, tensor="größe\0", **main) for _ in range(5)]
        right = [seed.run(BERT_OLD[:1], **main) for _ in range(4)]
        decided = seed.run([None], passed=False, kind="locate", tags={"branch": "fix"})
    found = Location(id=decided, job_id="", model="", reason="")
    seeding.decide(store, decided, Decided(found))
    queued = store.records.find(seeding.enqueue(store)).run_id
    store.names.set("canary", right[0], [], Caller(name="ci", role="submit"), None)
    lists = Listings(store.database)
    for asked, expected in [
        ({"q": "resnet OFF"}, [odd]),
        ({"q": "Canary main"}, right[:1]),
        ({"q": "%_"}, [odd]),
        ({"q": f"{odd[:10]}"}, [odd]),
        ({"q": "branch=fix"}, [decided]),
        ({"q": "resnet main"}, []),
        ({"q": "resnet fp16 h200"}, [odd]),
        ({"q": "größe main"}, wrong),
        ({"q": "message"}, []),
        ({"result": "failed"}, wrong),
        ({"result": "passed"}, [decided]),
        ({"result": "queued"}, [queued]),
        ({"commit": "ABC"}, [odd]),
        ({"commit": "ab"}, [odd, *wrong, *right]),
        ({"tag": "branch=main", "result": "succeeded", "kind": "submit"}, right),
    ]:
        assert [run.id for run in every_page(lists.runs, asked)] == expected[::-1], asked
    for asked, expected in [
        ({"q": "resnet"}, [odd]),
        ({"q": "verification_failed", "tag": "branch=main"}, wrong),
        ({"q": "message"}, []),
        ({"commit": "abd", "status": "failed"}, wrong),
    ]:
        assert {job.run_id for job in every_page(lists.jobs, asked)} == set(expected), asked
    assert lists.choices("runs", ["name"], "%_") == {"name": ["50%_ off"]}
    assert (
        Listings(store.database).errors(wrong[:1] + right)[wrong[0]].kind == "verification_failed"
    )
    [waiting] = Overview(store.database).waiting()
    assert (waiting.run_id, waiting.jobs) == (queued, 1)


def test_searches_are_found_from_the_run_whose_job_they_examined(store):
    jobs = [store.records.find(seeding.enqueue(store)) for _ in range(2)]
    made = [NewRun("shrink", "m", "ci", {"job": job.id, "about": "\0"}) for job in jobs]
    for search in made:
        store.plans.add(search, {}, [])
    [found] = store.lists.started_from(jobs[0].run_id, ["shrink"])
    assert (found.id, found.job_id) == (made[0].id, jobs[0].id) and found.result in LIVE


def test_released_results_enter_the_matrix_and_its_suite_has_a_last_night(settings):
    load_release(settings)
    with Client(database_url=settings.database_url, artifacts_url=settings.artifacts_url) as client:
        client.upgrade_database()
        database = client.context.store.database
        measured = [j for j in client.jobs(limit=999) if j.benchmark and j.benchmark.iterations > 1]
        matrix = Matrix(database)
        entries = [matrix.history(rounds[0].entry, 999) for rounds in matrix.newest().entries]
        timed = {row.id for runs in entries for cell in runs for row in cell if row.median_ms}
        assert timed == {job.id for job in measured} != set()
        nights = {night.run.name: night for night in Listings(database).nights("suite")}
        assert [point.verdict for point in nights["nightly"].points] == ["new"]
