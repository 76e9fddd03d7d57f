"""What a page offers after a failure or an answer, and what its buttons then do."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import seeding
from trtq.web.app import create_app

QUICK = {"runtime": "onnxruntime", "iterations": 1, "warmup_ms": 0, "layer_times": False}


def offers(site, id):
    actions = site.get(f"/runs/{id}").text.partition('id="actions"')[2].partition("</section>")[0]
    return re.findall(r">trtq (\w+) (\w{8})<", actions)


@pytest.fixture
def collect(client, monkeypatch):
    monkeypatch.setattr("trtq.storage.gc.GRACE_SECONDS", -1)
    return lambda: client.gc(max_size=0)


def test_a_wrong_run_and_its_search_lead_to_each_other_and_on_until_gc(
    site, client, cases, collect
):
    run = client.submit(cases / "half_overflow.onnx", precision="fp16", **QUICK)
    job = run.jobs[0].id[:8]
    assert offers(site, run.id) == [("locate", job), ("repair", job), ("shrink", job)]
    located = client.locate(run.id)
    assert offers(site, located.id) == [("repair", job), ("shrink", job)]
    for path in (f"/runs/{run.id}", f"/jobs/{job}"):
        assert f'href="/runs/{located.id}">locate ' in site.get(path).text
    assert f"/runs/{run.id}" in site.get("/runs?q=half+fp16").text
    collect()
    for id in (run.id, located.id):
        text = site.get(f"/runs/{id}").text
        assert offers(site, id) == [] and "trtq locate" not in text
        assert text.count("Submit the model again, to search") == 1
    for text in (site.get(f"/runs/{run.id}").text, site.get(f"/jobs/{job}").text):
        assert "trtq repair" not in text and "submit the model again" in text
    assert (
        "submit the model again" in (found := client.show(job)).error.hint and found.files_deleted
    )


@pytest.mark.slow
def test_a_failed_build_offers_shrink_whose_files_are_offered_until_gc(
    site, client, cases, collect
):
    run = client.build(cases / "unsupported_op.onnx")
    assert offers(site, run.id) == [("retry", run.id[:8]), ("shrink", run.jobs[0].id[:8])]
    path = f"/runs/{client.shrink(run.id).id}"
    assert "trtq download" in site.get(path).text
    collect()
    assert "trtq download" not in (page := site.get(path).text) and "deleted its files" in page


def test_wrong_fp32_outputs_offer_searches_that_two_clicks_start_once(
    site, client, cases, monkeypatch
):
    run = client.submit(cases / "convnet.onnx", dim="batch=1", rtol=0, atol=0, **QUICK)
    assert [verb for verb, _ in offers(site, run.id)] == ["locate", "shrink"]
    monkeypatch.setattr("trtq.service.dispatch.detach", lambda *_: None)  # Nothing runs them.
    app, token = create_app(client.context), client.add_token("ci", role="submit").token

    def click_twice(path):
        def click(_):
            return app.test_client().post(path, headers={"Authorization": f"Bearer {token}"})

        with ThreadPoolExecutor() as pool:
            [(status, page)] = {(r.status_code, r.location) for r in pool.map(click, range(2))}
        assert status == 303
        return page.removeprefix("/runs/")

    search = click_twice(f"/actions/locate/{run.jobs[0].id}")
    client.cancel(search)
    assert click_twice(f"/actions/retry/{search}") == search
    assert client.run(search).status == "queued"
    client.cancel(search)
    assert click_twice(f"/actions/locate/{run.jobs[0].id}") != search


def test_a_bisection_names_the_version_to_stay_on_and_the_job_to_report(site, client):
    run = client.run(seeding.decisions(client)["bisect"])
    page = site.get(f"/runs/{run.id}").text
    assert "Stay on <b>bert.onnx 1.5</b>" in page
    assert client.show(re.search(r"trtq repro (\w+)", page)[1]).cell == run.decision["first_bad"]


def test_names_are_listed_with_their_history_and_the_engines_that_are_left(
    site, client, cases, collect
):
    engines = [client.build(cases / "linear.onnx", optimization_level=n).engine.id for n in (0, 1)]
    for engine in engines:
        client.set_name("prod", engine)
    client.rollback_name("prod")

    def shown(path):
        page = site.get(path).text
        return re.findall(r"<td>(\d)</td>", page), re.findall(r"/engines/(\w+)", page)

    assert 'href="/names/prod"' in site.get("/names").text
    assert shown("/names") == (["1"], engines[:1])
    assert shown("/names/prod") == (["1", "2", "1"], [*engines, engines[0]])
    client.remove_name("prod")
    collect()
    assert shown("/names") == ([], []) and shown("/names/prod") == (["1", "2", "1"], [])
