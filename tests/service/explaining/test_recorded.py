"""explain on recordings of real engines."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.recorded_engines import load
from support.releases import load_release
from trtq.client import BadInput
from trtq.service.figures import Cell
from trtq.shared.formats.layer_information import all_layers, count_precisions
from trtq.web import diagrams
from trtq.web.app import create_app


def kinds(found):
    return [finding.kind for finding in found.findings]


def job_of(client, cell):
    return next(job.id for job in client.jobs(limit=99, kind="benchmark") if job.cell == cell)


def test_resnets_first_convolution_is_first_and_is_gone_after_optimize(client):
    plain = load(client, "resnet50").explain(job_of(client, "plain"))
    first = plain.findings[0]
    assert (first.kind, first.nodes[0]) == ("misaligned_convolution", "node_Conv_754")
    assert first.ms == pytest.approx(0.46, abs=0.01) and "--rewrite space_to_depth" in first.advice
    assert plain.flops == pytest.approx(32 * 8.18e9, rel=0.005)
    assert sum(layer.flops for layer in plain.layers) == pytest.approx(plain.flops, rel=1e-3)
    for by in ("work", "block"):
        assert sum(group.share for group in plain.grouped(by)) == pytest.approx(1)
    assert "misaligned_convolution" not in kinds(client.explain("last"))
    both = client.explain_both(plain.job_id, "last")
    block, largest = both.blocks[0], both.layers[0]
    assert (block.name, block.candidate_ms) == ("conv1", pytest.approx(0.11, abs=0.01))
    assert "node_Conv_754" in largest.sources and largest.share == pytest.approx(1, abs=0.03)


def test_two_engines_list_every_block_on_request(client, trtq):
    plain = job_of(load(client, "resnet50"), "plain")
    brief, whole = (trtq("explain", plain, "last", *flag).stdout for flag in ([], ["--layers"]))
    assert set(brief.split()) < set(whole.split())


def test_vits_attention_is_first_and_its_blocks_are_folded(client):
    found = load(client, "vit").explain("last")
    assert kinds(found) == [
        "slow_attention",
        "slow_gelu",
        "misaligned_convolution",
        "attention_copies",
    ]
    assert "--rewrite attention" in found.findings[0].advice
    block = found.grouped("block")[0]
    assert (block.name, block.repeats) == ("layers.*.attention", 12)
    fused = next(layer for layer in found.layers if layer.work == "attention")
    assert (fused.kernel, fused.precision, fused.shapes) == (
        "_gemm_mha_v1",
        "fp16",
        ((384, 197, 64),),
    )
    assert (found.floor_ms, found.missing_peaks) == (None, ("fp16", "launch", "copy", "cache"))


def test_the_rewritten_vit_has_only_copies_left(client):
    assert set(kinds(load(client, "vit-rewritten").explain("last"))) == {
        "attention_copies",
        "moving_data",
    }


def test_an_int8_engine_has_int8_products_and_lone_quantization(client):
    found = load(client, "bert-int8").explain("last")
    assert {layer.precision for layer in found.layers if layer.work == "products"} == {"int8"}
    assert "unfused_quantization" in kinds(found)


@pytest.mark.slow
def test_without_that_gpu_the_command_says_why_it_has_no_limits(client, trtq):
    load(client, "vit")
    printed = trtq("explain", "last").stdout
    assert "1. Up to 1.99" in printed and "peaks could not be measured" in printed
    assert len(client.jobs()) == 2
    document = json.loads(trtq("explain", "last", "--json", "--no-peaks").stdout)
    assert {"flops", "layers", "groups", "findings"} <= document.keys()
    assert {"kind", "nodes", "ms", "advice"} <= document["findings"][0].keys()


def test_the_page_and_the_report_draw_it(client):
    site = create_app(load(client, "vit").context, open=True).test_client()
    job = client.jobs(kind="benchmark")[0]
    assert f"/jobs/{job.id}/explanation" in site.get(f"/jobs/{job.id}").text
    page, report = site.get(f"/jobs/{job.id}/explanation").text, client.report("last", "r.html")
    for html in (page, Path(report).read_text()):
        assert 'href="#block-4"' in html and "The roofline" in html and "fused attention" in html


def test_a_job_without_layer_times_is_refused(client):
    with pytest.raises(BadInput, match="no times of layers"):
        load(client, "resnet50").explain(job_of(client, "fp16 + fold + space_to_depth"))


def edit(client, column, path, value, where):
    with closing(sqlite3.connect(client.settings.home / "trtq.db")) as database, database:
        change = f"UPDATE jobs SET {column} = json_set({column}, ?, json(?)) WHERE {where}"
        assert database.execute(change, (path, json.dumps(value))).rowcount


@pytest.mark.parametrize(
    "difference",
    [
        ("spec", "$.requested.keep_fp32", ["op:Conv"]),
        ("outcome", "$.benchmark.environment.gpu", "NVIDIA L4"),
    ],
)
def test_a_rewrite_that_lost_is_not_advised_unless_that_job_differs_otherwise(client, difference):
    plain = job_of(load(client, "resnet50"), "plain")
    rewritten = "kind = 'benchmark' AND spec LIKE '%space_to_depth%'"
    edit(client, "outcome", "$.benchmark.median_ms", 1.6, rewritten)
    advice = client.explain(plain).findings[0].advice
    assert "trtq optimize" not in advice and "space_to_depth gained nothing in job" in advice
    assert (
        "space_to_depth" in client.context.store.records.spec(client.show(advice[-8:]).id).rewrites
    )
    edit(client, *difference, rewritten)
    assert "trtq optimize" in client.explain(plain).findings[0].advice


def test_the_link_leads_to_a_round_that_timed_its_layers(client):
    load(client, "resnet50")
    untimed, timed = (client.show(job_of(client, c)) for c in ("fp16", "plain"))
    assert not untimed.benchmark.layers
    assert Cell("", [untimed, timed, untimed]).profiled_job == timed


def test_a_report_is_written_although_its_explanation_fails(client, monkeypatch, caplog):
    monkeypatch.setattr(diagrams, "of_blocks", lambda found: 1 / 0)
    html = Path(load(client, "vit").report("last", "r.html")).read_text()
    assert "<h2>Layers" in html and "Why it takes" not in html
    assert "ZeroDivisionError" in caplog.text


def test_a_job_that_has_not_ended_is_to_be_waited_for(client):
    load_release(client.settings)
    client.upgrade_database()
    [queued] = client.jobs(kind="benchmark", status="queued")
    with pytest.raises(BadInput, match=f"trtq wait {queued.id}"):
        client.explain(queued.id)


@pytest.mark.parametrize("name", ["resnet50", "vit", "bert-int8"])
def test_precisions_are_counted_as_they_were_on_the_gpu(client, name):
    stored = load(client, name).engine("last").snapshots["engine"]
    counted = count_precisions(all_layers(stored["layer_information"]))
    assert list(counted.items()) == list(stored["precisions"].items())
