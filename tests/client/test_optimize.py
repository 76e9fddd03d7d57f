"""optimize on real engines of ONNX Runtime. How it chooses is tested on recorded rounds."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from support.models import T
from support.processes import wait_until
from support.rewriting import outputs, stem, vision_transformer
from support.serving import shared_server
from support.verification_cases import Graph
from trtq.client import BadInput, Client, Optimization

BRIEF = {"runtime": "onnxruntime", "iterations": 5, "warmup_ms": 0}
FLAGS = ["--runtime=onnxruntime", "--iterations=5", "--warmup-ms=0"]


@pytest.fixture
def wasteful():
    """It computes 2,000 tokens and keeps one, so the gain is beyond any machine's noise."""
    g = Graph(0, x=["batch", 2000, 64])
    hidden = g.MatMul(g.Relu(g.MatMul("x", g.weight(64, 512))), g.weight(512, 64))
    g.Gather(hidden, g.constant(0, "q"), axis=1, out="y")
    onnx.save(g.model(y=(T.FLOAT, ["batch", 64])), "model.onnx")
    return "model.onnx"


def assert_faster(result):
    assert (result.outcome, result.exit_code) == ("faster", 0), result.reason
    assert result.speedup > 3 and "select_early" in result.options["rewrite"]


@pytest.mark.slow
def test_the_command_hands_over_a_faster_model_and_a_config_that_repeats_it(trtq, wasteful):
    printed = trtq("optimize", wasteful, *FLAGS, "-o", "faster.onnx").stdout
    assert "as fast as the plain one" in printed and "select_early" in printed
    feed = {"x": np.random.default_rng(0).normal(size=(1, 2000, 64)).astype("f")}
    np.testing.assert_allclose(outputs("faster.onnx", feed), outputs(wasteful, feed), atol=1e-4)
    trtq("download", "last", "--part", "config", "-o", "best.toml")
    trtq("report", "last", "-o", "report.html")
    assert "select_early" in Path("report.html").read_text()
    again = json.loads(trtq("submit", wasteful, "--config", "best.toml", *FLAGS, "--json").stdout)
    assert "select_early" in again["jobs"][0]["snapshots"]["conversion"]["passes"]


@pytest.mark.slow
def test_through_a_queue_it_survives_its_callers_death(queued, trtq, wasteful):
    caller = trtq.start("optimize", wasteful, *FLAGS)
    wait_until(queued.jobs, "the first job")
    caller.kill()
    assert_faster(Optimization.model_validate(queued.wait("last").decision))


@pytest.mark.slow
def test_through_a_server_the_winners_model_comes_back(pytestconfig, monkeypatch, wasteful):
    for name, value in shared_server(pytestconfig).env().items():
        monkeypatch.setenv(name, value)
    with Client() as remote:
        assert_faster(result := remote.optimize(wasteful, **BRIEF))
        remote.download(result.id, "faster.onnx", part="onnx")
    assert "Squeeze" in {node.op_type for node in onnx.load("faster.onnx").graph.node}


def test_a_submit_measures_its_own_graph_and_says_which_rewrite_matches(client):
    onnx.save(stem(), "model.onnx")
    run = client.submit("model.onnx", **BRIEF)
    [hint] = [note for note in run.notes if "optimize" in note]
    assert "space_to_depth" in hint and "conversion" not in (run.jobs[0].snapshots or {})
    rewritten = client.submit("model.onnx", rewrite="space_to_depth", **BRIEF)
    assert rewritten.jobs[0].accuracy.passed and "optimize" not in "".join(rewritten.notes)
    assert "Rewritten by space_to_depth (1 node)." in rewritten.jobs[0].notes


@pytest.mark.slow
def test_a_rewrite_that_tensorrt_cannot_build_is_named_as_the_cause(client):
    """It has no kernel for an Attention this narrow."""
    onnx.save(vision_transformer(width=8), "model.onnx")
    [job] = client.build("model.onnx", rewrite="attention_operator", precision="fp16").jobs
    assert "without --rewrite" in job.error.hint
    assert any("to 23 for the rewrite" in note for note in job.notes)


def test_the_model_itself_is_never_the_output(trtq, wasteful):
    refused = trtq("optimize", wasteful, "-o", wasteful, *FLAGS, code=2)
    assert wasteful in refused.stderr and not Client().jobs()


def test_a_misspelled_rewrite_is_refused_with_the_right_name(client, wasteful):
    with pytest.raises(BadInput, match="attention"):
        client.submit(wasteful, rewrite="atention", **BRIEF)
