"""explain on models, and on real runs of ONNX Runtime."""

import onnx
import pytest
from click.testing import CliRunner

from support.models import T
from support.rewriting import vision_transformer
from support.verification_cases import Graph
from trtq.cli.main import trtq
from trtq.client import BadInput
from trtq.shared.model.measurements import Environment

BRIEF = {"runtime": "onnxruntime", "iterations": 3, "warmup_ms": 0}


def test_a_model_is_explained_with_no_gpu_and_no_run(client):
    found = client.explain_model(vision_transformer(), dim="batch=4")
    assert found.ms is None and not client.jobs()
    assert found.flops == 4 * client.explain_model(vision_transformer()).flops
    assert [each.kind for each in found.findings] == [
        "misaligned_convolution",
        "slow_attention",
        "slow_gelu",
    ]


def test_an_operator_with_no_count_is_named(trtq):
    g = Graph(0, x=[8, 8])
    g.Det(g.MatMul("x", "x"), out="y")
    onnx.save(g.model(y=(T.FLOAT, [])), "model.onnx")
    printed = trtq("explain", "model.onnx").stdout
    assert "1.024 kFLOP" in printed and "no count at these shapes: Det." in printed


def test_a_build_that_never_ran_is_refused_with_the_way_on(client, cases):
    with pytest.raises(BadInput, match=r"no times of layers(.|\n)*explain MODEL"):
        client.explain(client.build(cases / "linear.onnx").id)


@pytest.mark.slow
def test_peaks_are_measured_once_and_last_still_means_the_users_run(client, cases):
    run = client.submit(cases / "linear.onnx", **BRIEF)
    before = client.explain("last")
    assert before.missing_peaks == ("fp32", "launch", "copy", "cache")
    assert [each.exit_code for each in client.measure_peaks(before)] == [0] * 4
    after = client.explain("last")
    assert after.job_id == run.jobs[0].id and not after.missing_peaks
    assert 1e9 < after.peaks.flops_per_second["fp32"] < 1e13 and after.floor_ms > 0
    assert client.measure_peaks(after) == []


@pytest.mark.slow
def test_peaks_from_a_shared_gpu_give_no_limits_and_the_command_says_why(
    client, cases, monkeypatch
):
    client.submit(cases / "linear.onnx", **BRIEF)
    monkeypatch.setattr(Environment, "disturbance", "shared the GPU")
    printed = CliRunner().invoke(trtq, ["explain", "last"], catch_exceptions=False).stdout
    assert printed.count("set aside (shared the GPU)") == 1
    assert client.explain("last").floor_ms is None


def test_nodes_of_one_name_are_all_counted_and_unused_ones_are_not(client):
    g = Graph(0, x=[8, 8])
    g.MatMul(g.MatMul("x", "x", name="same"), "x", name="same", out="y")
    g.MatMul("y", "x", name="unused")
    onnx.save(g.model(y=(T.FLOAT, [8, 8])), "model.onnx")
    assert client.explain_model("model.onnx").flops == 2 * 1024


@pytest.mark.parametrize("stated", [1, -1])
def test_the_size_that_an_output_states_does_not_change_the_count(client, stated):
    g = Graph(0, x=["batch", 8])
    g.MatMul("x", g.weight(8, 8), out="y")
    onnx.save(g.model(y=(T.FLOAT, [stated, 8])), "model.onnx")
    assert client.explain_model("model.onnx", dim="batch=4").flops == 4 * 128


def test_the_values_of_a_shape_input_give_the_sizes_after_it(client, cases):
    found = client.explain_model(cases / "shape_input.onnx", shapes="target:4x6")
    assert (found.flops, found.uncounted) == (24, ())


@pytest.mark.parametrize("op", ["Conv", "MyPlugin"])
def test_a_malformed_node_or_a_plugin_is_named_as_the_model_names_it(client, op):
    g = Graph(0, x=[8, 8])
    getattr(g, op)("x", out="y")
    onnx.save(g.model(y=(T.FLOAT, [8, 8])), "model.onnx")
    assert client.explain_model("model.onnx").uncounted == (op,)
