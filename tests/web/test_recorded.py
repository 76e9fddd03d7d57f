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


def every_page(client, packed):
    """Follows the links from the list of runs. Returns each run's page by its kind."""
    client.settings.home.mkdir(exist_ok=True)
    (client.settings.home / "trtq.db").write_bytes(lzma.decompress(packed.read_bytes()))
    client.upgrade_database()
    site, pages, paths = (
        create_app(client.context, open=True).test_client(),
        {},
        ["/runs", "/matrix", "/"],
    )
    for path in paths:  # Grows as it is walked.
        response = site.get(path)
        assert response.status_code == 200, path
        pages[path] = response.text
        links = map(unescape, re.findall(r'href="(/(?:runs|cells)/[^"#]+)', response.text))
        paths += [link for link in dict.fromkeys(links) if link not in paths]
    runs = {job.run_id for job in client.jobs(limit=1000)}
    by_kind = {client.run(run).kind: pages[f"/runs/{run}"] for run in runs}
    assert {"sweep", "bisect", "repair"} <= by_kind.keys()
    assert [kind for kind, html in by_kind.items() if f">trtq {kind} " not in html] == []
    return by_kind


def test_runs_from_a_real_gpu_render_with_their_engines_and_samples(client):
    pages = every_page(client, ON_A_GPU)
    assert "trtq download " in pages["sweep"] and "NVIDIA" in pages["sweep"]
    assert "The latency distribution" in pages["sweep"]
    assert re.search(r"the baseline</td>(\s*<td[^>]*>(</td>)?)+0\.3779<", pages["bisect"])


@pytest.mark.slow
def test_the_recording_can_be_rehearsed_without_a_gpu(client, tmp_path):
    script, packed = ROOT / "benchmarks/record_runs.py", tmp_path / "runs.db.xz"
    subprocess.run([sys.executable, script, packed, "--rehearse"], check=True)
    pages = every_page(client, packed)
    assert "The latency distribution" in pages["sweep"] and "Kept in FP32" in pages["repair"]
