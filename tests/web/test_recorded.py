"""Renders every page of the store that benchmarks/record_runs.py writes."""

import lzma
import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest

from trtq.web.app import create_app

ROOT = Path(__file__).parents[2]
ON_A_GPU = ROOT / "tests/data/gpu-runs.db.xz"


def site_of(client, packed):
    client.settings.home.mkdir(exist_ok=True)
    (client.settings.home / "trtq.db").write_bytes(lzma.decompress(packed.read_bytes()))
    client.upgrade_database()
    return create_app(client.context, open=True).test_client()


def every_page(client, packed):
    """Follows the links from the list of runs. Returns each run's page by its kind."""
    site, pages, paths = site_of(client, packed), {}, ["/runs", "/matrix", "/"]
    for path in paths:  # Grows as it is walked.
        response = site.get(path)
        assert response.status_code == 200, path
        pages[path] = response.text
        links = map(unescape, re.findall(r'href="(/(?:runs|cells)/[^"#]+)', response.text))
        paths += [link for link in dict.fromkeys(links) if link not in paths]
    runs = {job.run_id for job in client.jobs(limit=1000)}
    by_kind = {client.run(run).kind: pages[f"/runs/{run}"] for run in runs}
    assert [kind for kind, html in by_kind.items() if f">trtq {kind} " not in html] == []
    return by_kind


def test_runs_from_a_real_gpu_render_with_their_engines_and_samples(client):
    pages = every_page(client, ON_A_GPU)
    assert "trtq download " in pages["sweep"] and "NVIDIA" in pages["sweep"]
    assert "The latency distribution" in pages["sweep"]
    assert re.search(r"the baseline</td>(\s*<td[^>]*>(</td>)?)+0\.3779<", pages["bisect"])


def test_an_engine_that_gave_nan_is_wrong_in_the_run_that_did_not_check_it(client, trtq):
    site = site_of(client, ON_A_GPU)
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


@pytest.mark.slow
def test_the_recording_can_be_rehearsed_without_a_gpu(client, tmp_path):
    script, packed = ROOT / "benchmarks/record_runs.py", tmp_path / "runs.db.xz"
    kinds = ["sweep", "bisect", "repair", "locate", "shrink", "optimize", "capacity", "suite"]
    subprocess.run([sys.executable, script, packed, *kinds, "--rehearse"], check=True)
    pages = every_page(client, packed)
    assert pages.keys() >= set(kinds)
    assert "The latency distribution" in pages["sweep"] and "Kept in FP32" in pages["repair"]
