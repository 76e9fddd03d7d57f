"""Renders every page of the stores that benchmarks/record_runs.py writes."""

import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest

from support.recordings import DATA, restore
from trtq.web.app import create_app

ROOT = Path(__file__).parents[2]
ON_A_GPU = DATA / "gpu-runs.db.xz"


def site_of(client):
    return create_app(client.context, open=True).test_client()


def every_page(client, packed):
    """Follows the links from the list of runs. Returns the newest run's page of each kind."""
    runs = restore(client, packed)
    site, pages, paths = site_of(client), {}, ["/runs", "/matrix", "/"]
    for path in paths:  # Grows as it is walked.
        response = site.get(path)
        assert response.status_code == 200, path
        pages[path] = response.text
        links = map(unescape, re.findall(r'href="(/(?:runs|cells)/[^"#]+)', response.text))
        paths += [link for link in dict.fromkeys(links) if link not in paths]
    by_kind = {kind: pages[f"/runs/{run.id}"] for kind, run in runs.items()}
    assert [kind for kind, html in by_kind.items() if f">trtq {kind} " not in html] == []
    return by_kind


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())


def test_runs_from_a_real_gpu_render_with_their_engines_and_samples(client):
    pages = every_page(client, ON_A_GPU)
    assert "trtq download " in pages["sweep"] and "NVIDIA" in pages["sweep"]
    assert "The latency distribution" in pages["sweep"]
    assert re.search(r"the baseline</td>(\s*<td[^>]*>(</td>)?)+0\.3779<", pages["bisect"])


def test_an_engine_that_gave_nan_is_wrong_in_the_run_that_did_not_check_it(client, trtq):
    restore(client, ON_A_GPU)
    site = site_of(client)
    jobs = client.jobs(model="t5.onnx")
    [failed] = [job for job in jobs if job.status == "failed"]
    [timed] = [job for job in jobs if job.cell == "fp16, unchecked" and job.benchmark]
    assert {job.id for job in jobs if job.found_wrong_by == failed.id} == {
        id for job in (failed, timed) for id in (job.id, job.depends_on)
    }
    cell = f"/runs/{timed.run_id}?cell={timed.cell}"
    for path in (f"/jobs/{timed.id}", f"/jobs/{timed.depends_on}", cell):
        page = site.get(path).text
        assert '"word">wrong engine' in page and f"/jobs/{failed.id}" in page
        assert "/engines/" not in page and "trtq download" not in page
    assert "gave wrong outputs" in site.get(f"/engines/{timed.engine_id}").text
    assert site.get("/jobs?model=t5.onnx").text.count(">wrong engine<") == 3
    matrix = site.get("/matrix?model=t5.onnx").text
    assert "0.0351" not in matrix and "0.0364" in matrix and matrix.count(">wrong<") == 2
    assert [row["found_wrong_by"] for row in client.rows(timed.id)] == [failed.id]
    assert f"benchmark {timed.id[:8]} wrong engine" in trtq("show", timed.id).stdout


def test_a_real_locate_and_shrink_show_the_fault_first_and_lead_to_each_other(client):
    pages = every_page(client, DATA / "gpu-debugging.db.xz")
    in_view = text_of(pages["locate"].partition("<details")[0])
    assert "first wrong matmul69" in in_view and "relu68" in in_view
    assert "gather0" not in in_view and "gather0" in pages["locate"]
    assert "trtq repair b1bf3020" in in_view and "shrink ff613921 shrunk" in in_view
    shrink = text_of(pages["shrink"])
    assert "shrunk to 1 node" in shrink and "/block.1.layer.1/Add Add" in shrink
    assert "locate 52a2ad7e located" in shrink
    assert all(f'href="/runs/{id}' in pages["submit"] for id in ("ff613921", "52a2ad7e"))


def test_a_real_optimize_has_one_figure_on_its_page_and_in_the_terminal(client, trtq):
    page = text_of(every_page(client, DATA / "gpu-optimize.db.xz")["optimize"])
    printed = " ".join(trtq("show", "last").stdout.split())
    for words in ("1.18× as fast", "1.674 ms against 1.968 ms", "-14.6%", "+1.1%"):
        assert words in page and words in printed
    assert "Latency 1.674 ms Plain 1.968 ms" in page
    assert "--rewrite fold --rewrite space_to_depth --dim batch=1:32:32" in page


def test_a_real_capacity_has_one_rate_on_its_page_and_in_the_terminal(client, trtq):
    page = text_of(every_page(client, DATA / "gpu-capacity.db.xz")["capacity"])
    printed = " ".join(trtq("show", "last").stdout.split())
    for words in ("H200 answers 5,143 requests a second", "0.189", "at most 5,270", "8.514"):
        assert words in page and words in printed
    assert "Latency against load" in page and "5,143 passed 5.323 8.514" in page


def test_a_real_interleaved_night_has_one_figure_on_its_page_and_its_cells(client):
    page = text_of(every_page(client, DATA / "gpu-suite.db.xz")["suite"])
    night = client.show("d8775fe8")
    assert [cell["basis"] for cell in night.decision["cells"]] == ["interleaved"]
    assert "same +0.1% -1.7% to +2.0% 1.972 1.973" in page
    cell = text_of(site_of(client).get(f"/runs/{night.id}?cell=resnet50-batched").text)
    assert all(words in cell for words in ("4 + 4 interleaved", "1.972", "1.973", "+0.1%"))


@pytest.mark.slow
def test_the_recording_can_be_rehearsed_without_a_gpu(client, tmp_path):
    script, packed = ROOT / "benchmarks/record_runs.py", tmp_path / "runs.db.xz"
    kinds = ["sweep", "bisect", "repair", "locate", "shrink", "optimize", "capacity", "suite"]
    subprocess.run([sys.executable, script, packed, *kinds, "--rehearse"], check=True)
    pages = every_page(client, packed)
    assert pages.keys() >= set(kinds)
    assert "The latency distribution" in pages["sweep"] and "Kept in FP32" in pages["repair"]
