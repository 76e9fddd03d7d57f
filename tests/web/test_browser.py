import threading

import pytest
from playwright.sync_api import expect

from support import seeding
from support.dashboard import serving
from support.recordings import DATA, restore
from support.seeding import BERT_NEW, BERT_OLD, HOSTILE, NEW, Seeder

expect.set_options(timeout=90_000)


def test_page_follows_a_real_job_from_queued_to_done_without_reloading(
    url, page, client, cases, monkeypatch
):
    # Nobody takes it until `wait`.
    monkeypatch.setattr(client.context.local, "detach", lambda run_id: None)
    job = client.build(cases / "linear.onnx", detach=True).jobs[0]
    page.goto(url)
    page.locator("#queued").get_by_role("link", name=job.id[:8]).click()
    expect(page.locator(".word")).to_have_text("queued")
    page.evaluate("window.sameDocument = true")

    seen, leases = threading.Event(), client.context.store.leases
    finish = leases.finish

    def finish_once_seen(*arguments):
        seen.wait(90)
        return finish(*arguments)

    monkeypatch.setattr(leases, "finish", finish_once_seen)
    (worker := threading.Thread(target=client.wait, args=(job.id,))).start()
    try:
        expect(page.locator(".word")).to_have_text("running")
        expect(page.locator(".log")).to_contain_text("Started on")
    finally:
        seen.set()
        worker.join()
    expect(page.locator(".word")).to_have_text("succeeded")
    expect(page.get_by_role("img", name="The phases on a timeline")).to_contain_text("Building")
    expect(page.locator("main[data-live]")).to_have_count(0)
    assert page.evaluate("window.sameDocument")


def test_live_page_asks_to_sign_in_once_its_token_is_removed(browser, client):
    with serving(client, open=False) as url, browser.new_page() as page:
        page.goto(url)
        page.get_by_label("Token").fill(client.add_token("ci", role="read").token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("The queue is empty")).to_be_visible()
        client.remove_token("ci")
        expect(page.get_by_role("alert")).to_contain_text("has been removed")
        expect(page.get_by_label("Token")).to_be_visible()


@pytest.mark.slow
def test_two_dashboards_keep_their_sign_ins_and_sign_out_outlives_the_token(browser, client):
    with serving(client, open=False) as one, serving(client, open=False) as two:
        page = browser.new_page()
        for url, name in ((one, "first"), (two, "second")):
            page.goto(f"{url}/runs")
            page.get_by_label("Token").fill(client.add_token(name, role="read").token)
            page.get_by_role("button", name="Sign in").click()
            expect(page.locator(".visitor")).to_contain_text(name)
        client.remove_token("second")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("alert")).to_have_text("This needs a token.")
        page.goto(f"{one}/runs")
        expect(page.locator(".visitor")).to_contain_text("first")
        page.close()


def test_the_centre_of_a_historys_point_opens_its_run_under_the_level_line(url, page, store):
    with Seeder(store) as seed:
        runs = seed.nights(8, BERT_NEW[:3]) + seed.nights(6, BERT_OLD[:3], start=8)
    page.goto(f"{url}/cells/{store.records.run(runs[0]).jobs[-1].id}")
    expect(page.get_by_text("the level went from")).to_be_visible()
    box = page.locator("svg a use").nth(3).bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page).to_have_url(f"{url}/runs/{runs[3]}", timeout=20_000)


def test_queue_shows_build_progress_as_it_moves(url, page, store):
    page.goto(url)
    expect(page.get_by_text("The queue is empty")).to_be_visible()
    claim = seeding.start(store)
    expect(page.locator("#running progress")).to_have_attribute("value", "21")
    store.leases.renew(claim, [{"name": "Timing tactics", "done": 40, "total": 54}], [])
    expect(page.locator("#running")).to_contain_text("40/54")


def test_two_ticked_runs_open_as_a_comparison(url, page, store):
    with Seeder(store) as seed:
        baseline, candidate = seed.run(BERT_NEW, toolchain=NEW), seed.run(BERT_OLD[:5])
    page.goto(f"{url}/runs")
    page.get_by_label(f"{baseline[:8]} as the baseline").check()
    page.get_by_label(f"{candidate[:8]} as the candidate").check()
    page.get_by_role("button", name="Compare the ticked runs").click()
    expect(page.locator(".word")).to_have_text("slower +12.5%")
    expect(page.get_by_role("img", name="The layers that changed")).to_contain_text("attention")
    label, colours = page.locator("svg text").first, set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(label.evaluate("text => getComputedStyle(text).fill"))
    assert len(colours) == 2
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_labels_and_errors_from_a_real_gpu_fit_a_phone(page, client):
    runs = restore(client, DATA / "gpu-runs.db.xz")
    page.set_viewport_size({"width": 375, "height": 700})
    with serving(client) as url:
        page.goto(f"{url}/runs/{runs['bisect'].id}")
        texts = page.locator("svg text")
        boxes = texts.evaluate_all("all => all.map(text => text.getBoundingClientRect().toJSON())")
        assert boxes and all(box["left"] >= 0 and box["right"] <= 375 for box in boxes)
        page.goto(f"{url}/runs/{runs['sweep'].id}")
        rows = page.locator("section", has_text="Frontier").locator("tr")
        assert max(rows.evaluate_all("all => all.map(row => row.offsetHeight)")) < 150


@pytest.mark.parametrize("name", ["debugging", "optimize", "capacity", "suite"])
def test_decisions_from_a_real_gpu_fit_a_phone(page, client, name):
    runs = restore(client, DATA / f"gpu-{name}.db.xz")
    page.set_viewport_size({"width": 375, "height": 700})
    with serving(client) as url:
        for run in runs.values():
            page.goto(f"{url}/runs/{run.id}")
            expect(page.locator(".word").first).to_be_in_viewport()
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_phone_shows_what_its_narrow_tables_leave_out(page, client, cases):
    located = restore(client, DATA / "gpu-debugging.db.xz")["locate"]
    client.set_name("prod", client.build(cases / "linear.onnx").engine.id)
    first, [move] = client.show(located.id).decision["first"], client.name_history("prod")
    page.set_viewport_size({"width": 375, "height": 700})
    with serving(client) as url:
        page.goto(f"{url}/runs/{located.id}")
        assert f"{first['op']} {first['node']}" in page.locator("table").first.inner_text()
        page.goto(f"{url}/names/prod")
        assert f"{move.user}\n{move.at:%Y-%m-%d %H:%M}" in page.locator("table").inner_text()


def test_report_opens_offline_styled_and_runs_nothing(page, client, store, tmp_path):
    name = HOSTILE[0]
    with Seeder(store) as seed:
        run = seed.run(model=name, layer=name, tensor=name)
    page.context.set_offline(True)
    page.goto(client.report(run, tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator(".word")).to_have_css("font-weight", "700")
    assert page.evaluate("[document.scripts.length, window.hacked]") == [0, None]
