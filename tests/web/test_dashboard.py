"""The dashboard in a browser, on one store. Its broker is real, and has no worker to take a job."""

import hashlib
import re
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import sample_store, seeding
from support.dashboard import serving
from support.sample_store import BERT_LAYERS, TURNED
from support.servers import Redis
from trtq.client import Client
from trtq.service.tokens import cookie_for

PHONE = {"width": 360, "height": 700}
TOO_WIDE = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)"
PIXELS_HIGH = """all => all.map(e => {
  const {a, b} = e.getScreenCTM();
  return parseFloat(getComputedStyle(e).fontSize) * Math.hypot(a, b);
})"""
BROKEN_WORDS = """all => all.flatMap(e => [...e.childNodes]).filter(n => n.data).flatMap(n =>
  [...n.data.matchAll(/[a-z]+/gi)].filter(word => {
    const range = new Range();
    range.setStart(n, word.index);
    range.setEnd(n, word.index + word[0].length);
    return range.getClientRects().length > 1;
  }).map(word => word[0]))"""
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def world(tmp_path_factory, cases):
    home = tmp_path_factory.mktemp("dashboard")
    with pytest.MonkeyPatch.context() as patch, closing(Redis(home)) as redis:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setenv("TRTQ_LOCK_DIR", str(home))
        with Client(home=home) as client:
            real = sample_store.run_for_real(client, cases)
        patch.setenv("TRTQ_LEASE", "1h")
        with Client(home=home, broker_url=redis.url) as client, serving(client) as url:
            world = sample_store.fill(client, **real)
            world.tokens = {
                r: client.add_token(r, role=r).token for r in ("read", "submit", "admin")
            }
            world.client, world.url, world.redis = client, url, redis
            yield world


@pytest.fixture
def visit(page, world):
    def visit(path, role="read"):
        name = f"trtq_127_0_0_1_{world.url.rpartition(':')[2]}"
        cookie = {"name": name, "value": cookie_for(world.tokens[role]), "url": world.url}
        page.context.add_cookies([cookie])
        page.goto(world.url + path)

    return visit


def link(within, name):
    return within.get_by_role("link", name=name, exact=True).first


def figure(page, name):
    return page.locator(f".figures div:has(dt:text-is('{name}')) dd").inner_text()


def test_home_opens_with_what_needs_attention(page, visit, world):
    visit("/")
    assert page.locator("h1").all_inner_texts() == ["Needs attention", "Queue"]
    expect(page.locator("#stuck")).to_contain_text(re.compile("orphan.onnx.*picky.onnx", re.S))
    expect(page.locator("#unwell")).to_contain_text("Its disk is full")
    expect(page.locator("#regressions")).to_contain_text(f"{world.slower[:8]}slower +12.5%")
    expect(page.locator("#failures")).to_contain_text(
        re.compile("decays.onnx\\s*'input_ids' is wrong")
    )
    expect(page.locator("#suites tbody tr")).to_have_text(
        re.compile(r"nightly\s*regressed.*1 broken", re.S)
    )
    link(page.locator("#suites"), "fp16 / H200").click()
    expect(page.locator(".word").first).to_have_text("broken")


def test_sweep_winner_and_build_each_give_the_engine_its_download_and_a_command(page, visit, world):
    visit(f"/runs/{world.sweep}")
    latency = figure(page, "Latency")
    expect(page.locator(".verdict")).to_contain_text("the least energy, within 0.5 ms at p99")
    expect(page.get_by_role("row", name="batch 4")).to_contain_text("Over the limit: p99")
    for step in (link(page, "batch 1 / fp16"), page.locator("#engine dd a"), None):
        expect(page.locator("#engine")).to_contain_text(f"trtq download {world.engine[:8]} -o")
        expect(link(page, "Download")).to_be_visible()
        expect(page.locator(".repeat code").first).to_contain_text(
            re.compile("^trtq .* linear.onnx")
        )
        if "cell=" in page.url:
            assert figure(page, "Median latency") == latency
        if step:
            step.click()
    expect(page.locator(".repeat code")).to_contain_text("--optimization-level 1 --on toolchain=")
    with page.expect_download() as download:
        link(page, "Download").click()
    assert download.value.suggested_filename == f"linear-{world.engine[:8]}.plan"
    saved = hashlib.sha256(Path(download.value.path()).read_bytes()).hexdigest()
    assert saved == world.client.engine(world.engine).sha256


def test_stalls_leave_a_regression_visible_and_one_p99(page, visit, world):
    visit("/compare?baseline={}&candidate={}".format(*world.stalling))
    chart = page.get_by_role("img", name="The latency distribution")
    medians = [line.bounding_box()["x"] for line in chart.locator("path.stroke-ink").all()]
    assert max(medians) - min(medians) > chart.bounding_box()["width"] / 3
    visit(f"/runs/{world.stalling[0]}")
    p99 = figure(page, "p99").removesuffix(" ms")
    assert float(p99) == pytest.approx(6, rel=0.02)
    assert set(chart.get_by_text("p99").all_text_contents()) == {f"p99 {p99} →"}
    expect(page.get_by_role("row", name="total")).to_contain_text(p99)


def test_long_layer_names_get_labels_that_differ_and_show_in_full_on_hover(page, visit, world):
    visit(f"/runs/{world.bert}")
    rows = page.get_by_role("img", name="The slowest layers").locator("g:has(> title)")
    assert len(set(rows.locator("text").all_text_contents())) == rows.count() == 10
    assert len(set(rows.locator("title").all_text_contents()) & set(BERT_LAYERS)) == 8


@pytest.mark.parametrize(("cell", "ms"), [("baseline", "1.000"), ("candidate", "2.000")])
def test_history_never_averages_two_models_of_one_name(page, visit, world, cell, ms):
    visit(f"/runs/{world.old_and_new}?cell={cell}")
    link(page, "History").click()
    assert figure(page, "Latest") == f"{ms} ms"
    expect(page.locator(".notes")).to_contain_text("another variant of the same run: 1 result")


def test_matrix_keeps_four_streams_apart_and_marks_the_fastest(page, visit):
    visit("/matrix?model=resnet50-v1.5-imagenet.onnx")
    plain, streams = page.locator("tbody tr").all()
    expect(plain.locator("td:has(.badge)")).to_contain_text("fastest 0.4000")
    expect(plain).to_contain_text("0.9000")
    expect(streams).to_contain_text(re.compile("--streams 4.*1.300", re.S))
    expect(streams.locator(".badge")).to_have_count(0)


def test_history_heads_with_the_broken_run_and_its_points_lead_to_their_runs(page, visit, world):
    visit("/history?suite=nightly&cell=fp16+/+H200")
    expect(page.locator(".word")).to_have_text(["broken"])
    page.locator("#alarm a").first.click()
    expect(page).to_have_url(re.compile(f"/runs/{world.nights[-1]}"))
    visit("/matrix?model=decays.onnx")
    link(page, "wrong").click()
    expect(page.locator(".word")).to_have_text(["broken"])
    expect(page.locator("#alarm")).to_contain_text(world.decayed[:8])
    expect(page.locator("svg a")).to_have_count(13)
    page.locator("svg a use").nth(11).click()
    expect(page).to_have_url(f"{world.url}/runs/{world.last_good}")


def test_a_held_up_job_and_its_run_say_what_the_queue_says(page, visit, world):
    for job, word, reason in (
        (world.silent, "silent", "Its worker no longer reports."),
        (world.stranded, "stranded", "No live worker fits."),
    ):
        visit("/")
        expect(page.locator(f":is(#running, #queued) [data-key='{job}']")).to_contain_text(reason)
        for path in (f"/jobs/{job}", f"/runs/{job}"):
            visit(path)
            expect(page.locator(".word")).to_have_text(word)
            expect(page.locator(".verdict")).to_contain_text(reason)
        for id in (job, world.client.run(job).id):
            assert world.client.show(id).notes[-1].startswith(reason)


def test_an_outage_of_redis_is_named_while_it_lasts(page, visit, world):
    visit("/fleet")
    expect(page.locator("#outage")).to_have_count(0)
    with world.redis.stopped():
        expect(page.get_by_role("alert")).to_contain_text(f"127.0.0.1:{world.redis.port}")
        expect(page.get_by_role("row", name="rack1-gpu0")).to_contain_text("gets no jobs")
        visit("/")
        expect(page.get_by_role("alert")).to_contain_text("Redis does not answer")
    expect(page.locator("#outage")).to_have_count(0)


def test_comparing_asks_which_variant_and_takes_a_baselines_name(page, visit, world):
    visit("/runs?q=minilm&kind=submit")
    page.get_by_label(f"{world.release[:8]} as the baseline").check()
    page.get_by_label(f"{world.variants[:8]} as the candidate").check()
    page.get_by_role("button", name="Compare the ticked runs").click()
    page.get_by_label("Candidate: which variant?").select_option(label="rtx 1.4")
    page.get_by_label("Baseline").fill("release")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".word")).to_have_text("slower +12.5%")
    expect(page.locator(".sides")).to_contain_text(f"release ({world.release[:8]})")


def test_a_skipped_cell_and_a_dropped_trial_say_why(page, visit, world):
    for run, cell, said in (
        (world.nights[-1], "fp16 / L4", "skippedNot run: no live worker has an L4."),
        (world.sweep, "batch 1 / int8", "droppedIt cannot win: its build failed."),
    ):
        visit(f"/runs/{run}")
        link(page, cell).click()
        expect(page.locator(".verdict")).to_have_text([said])


def test_a_run_its_history_and_the_matrix_give_one_figure(page, visit, world):
    visit(f"/runs/{world.uneven}")
    assert figure(page, "Median latency") == "0.0870 ms"
    expect(page.get_by_role("row", name="total").locator("td").nth(2)).to_have_text("0.0870")
    link(page, "History").click()
    assert figure(page, "Latest") == "0.0870 ms"
    visit("/matrix?model=uneven.onnx")
    expect(page.locator("tbody a")).to_have_text("0.0870")


def test_filters_find_runs_and_after_back_agree_with_the_list(page, visit, world):
    visit("/runs?result=failed")
    page.get_by_label("Result").select_option("succeeded")
    for name, text in (("Search", "BERT"), ("Commit", "3f9a"), ("Tag", "branch=main")):
        page.get_by_label(name).fill(text)
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody a")).to_have_text([world.bert[:8]])
    page.go_back()
    expect(page.locator("tbody .badge").first).to_have_text("failed")
    expect(page.get_by_label("Result")).to_have_value("failed")
    expect(page.get_by_label("Search")).to_have_value("")


def test_a_live_update_keeps_a_half_made_choice_and_the_focus(page, visit, world):
    store = world.client.context.store
    visit("/fleet?state=idle")
    page.get_by_label("State").select_option("busy")
    link(page, "rack1-gpu0").focus()
    store.fleet.register(early := seeding.offer("aaa"), 1)
    expect(link(page, "aaa")).to_be_visible()
    expect(page.locator(":focus")).to_have_text("rack1-gpu0")
    expect(page.get_by_label("State")).to_have_value("busy")
    store.fleet.heartbeat(early, 1, "offline")
    expect(link(page, "aaa")).to_have_count(0)
    expect(page.locator(":focus")).to_have_text("rack1-gpu0")


def test_the_fleet_has_pages_and_any_of_over_200_names_can_be_chosen(page, visit):
    visit("/fleet")
    expect(page.locator("#workers tbody tr")).to_have_count(50)
    expect(page.locator("#workers tbody tr").first).to_contain_text("unhealthy")
    link(page, "Next →").click()
    expect(page.locator("#workers tbody tr").last).to_contain_text("slurm-54")
    visit("/runs")
    page.get_by_label("Name").fill("test 209")
    page.get_by_role("button", name="Filter").click()
    link(page, "load test 209").click()
    expect(page.locator("tbody td.name")).to_have_text(["load test 209"])


def test_on_a_phone_every_table_fits(page, visit, world):
    page.set_viewport_size(PHONE)
    runs = [f"/runs/{run}" for run in (world.variants, world.nights[-1], world.sweep, world.slower)]
    history = "/history?suite=nightly&cell=fp16+/+H200"
    for path in (
        "/",
        "/runs",
        "/jobs",
        "/matrix",
        "/fleet",
        "/names",
        "/names/prod",
        history,
        *runs,
    ):
        visit(path)
        assert page.locator("html, .scroll").evaluate_all(TOO_WIDE) == [], path
    page.locator(".visitor span").evaluate("name => name.textContent = 'long name '.repeat(9)")
    assert len({each.bounding_box()["y"] for each in page.locator("nav a:not(.brand)").all()}) == 1
    assert page.locator("html, nav").evaluate_all(TOO_WIDE) == []
    visit("/jobs?model=uneven.onnx")
    for text in ("uneven.onnx", "0.0902"):
        expect(page.get_by_role("cell", name=text).first).to_be_visible()


def test_on_a_phone_runs_are_ticked_and_words_charts_and_progress_can_be_read(page, visit, world):
    page.set_viewport_size(PHONE)
    visit(f"/runs/{world.client.run(world.building).id}")
    expect(page.locator("#jobs progress")).to_be_visible()
    visit("/runs?q=stalls")
    for run, side in zip(world.stalling, ("baseline", "candidate"), strict=True):
        page.get_by_label(f"{run[:8]} as the {side}").check()
    page.get_by_role("button", name="Compare the ticked runs").click()
    expect(page.locator(".word")).to_contain_text("slower")
    visit(f"/runs/{world.slower}")
    assert page.locator("td, th, dt").evaluate_all(BROKEN_WORDS) == []
    assert min(page.locator(".chart text").evaluate_all(PIXELS_HIGH)) > 10


def test_in_a_small_window_tables_that_stand_side_by_side_fit(page, visit, world):
    visit(f"/runs/{world.slower}")
    for width in (900, 1070):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator(".scroll").evaluate_all(TOO_WIDE) == []


def test_a_name_cannot_turn_the_text_around_it_and_can_still_be_chosen(page, visit, world):
    visit("/jobs")
    page.get_by_label("Model").select_option(label=ascii(TURNED)[1:-1])
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody tr")).to_have_count(6)
    for path in ("/runs", "/jobs", "/matrix", f"/runs/{world.turned}"):
        visit(path)
        text = page.locator("html").text_content()
        assert "\u202e" not in text and "gpj\\u202e.onnx" in text, path


def test_without_the_role_a_page_gives_the_commands(page, visit, world):
    [job] = world.client.run(world.wrong).jobs
    night = world.nights[-1][:8]
    on_job = [f"trtq {verb} {job.id[:8]}" for verb in ("locate", "repair", "shrink")]
    for path, role, commands, buttons in (
        (f"/jobs/{world.stranded}", "submit", [f"trtq cancel {world.stranded[:8]}"], []),
        (f"/jobs/{job.id}", "read", on_job, []),
        (f"/runs/{night}", "submit", [f"trtq baseline promote {night}"], ["Locate"]),
    ):  # fmt: skip
        visit(path, role)
        assert page.locator("#actions code").all_inner_texts() == commands
        assert page.locator("#actions button").all_inner_texts()[:1] == buttons


def test_signed_in_an_admin_cancels_retries_and_promotes(page, world):
    job = seeding.enqueue(world.client.context.store, "doomed.onnx")
    page.goto(f"{world.url}/sign-in?next=/jobs/{job}")
    page.get_by_label("Token").fill(world.tokens["admin"])
    page.get_by_role("button", name="Sign in").click()
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Cancel").click()
    assert world.client.show(job).status == "queued"
    page.on("dialog", lambda dialog: dialog.accept())
    for button, status in (("Cancel", "cancelled"), ("Retry", "queued")):
        page.get_by_role("button", name=button).click(click_count=1 + (button == "Retry"))
        expect(page.locator(".word")).to_have_text(status)
    page.goto(f"{world.url}/runs/{world.nights[-1]}")
    page.get_by_role("button", name="Promote").click()
    expect(page.locator(".verdict")).to_contain_text("This run is the baseline of 1 cell.")
    expect(page.get_by_role("button", name="Promote")).to_have_count(0)
    assert {b.cell: (b.run_id, b.user) for b in world.client.baselines("nightly")} == {
        "fp16 / H200": (world.nights[0], "ci"),
        "fp32 / H200": (world.nights[-1], "admin"),
    }


@pytest.mark.parametrize("verb", ["locate", "repair", "shrink"])
def test_a_button_starts_a_search_in_the_callers_name_who_may_cancel_it(page, visit, world, verb):
    visit(f"/runs/{world.wrong}", "submit")
    page.get_by_role("button", name=verb.capitalize()).dblclick()
    expect(page.locator(".about")).to_contain_text(re.compile(f"{verb} run .* submit"))
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    started = world.client.run(page.url.rpartition("/")[2])
    assert (started.kind, started.user, started.status) == (verb, "submit", "cancelled")
    visit(f"/runs/{world.wrong}")
    expect(page.locator("#actions").get_by_role("link", name=verb)).to_have_text(
        [f"{verb} {started.id[:8]}"]
    )
