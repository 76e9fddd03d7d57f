"""Today's exports, as a user builds and checks them."""

import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import export_cases as cases
from support import fused_models
from support.models import T
from support.rewriting import outputs
from support.verification_cases import Graph
from trtq.client import BadInput
from trtq.shared.formats.arrays import read_arrays

ON_CPU = {"runtime": "onnxruntime", "iterations": 2, "warmup_ms": 0, "layer_times": False}
IN_CI = cases.attention_fp32, cases.attention_to_itself, cases.squeeze_if_one, cases.int32_bias
"""One for each way of refusing: in the build, by a crash, for a range, and in the parser."""


def conversion_of(client, job):
    return client.show(job.id).snapshots["conversion"]


@pytest.mark.parametrize(
    "make", [pytest.param(m, marks=[pytest.mark.slow] * (m not in IN_CI)) for m in cases.LOWERED]
)
def test_a_refused_graph_is_lowered_and_the_pass_is_named(client, make):
    name, options = cases.LOWERED[make]
    # With no GPU, TensorRT-RTX builds no Q/DQ model.
    has_pairs = name in ("int32_biases", "uint8_pairs") or "precision" in options
    action = client.check if has_pairs else client.build
    [job] = action(make(), **options).jobs
    assert job.status == "succeeded", job.error
    assert list(conversion_of(client, job)["passes"])[:1] == [name]
    assert [note for note in job.notes if note.startswith(f"Lowered by {name}")]
    client.download(job.id, "lowered.onnx", part="onnx")
    assert onnx.load("lowered.onnx").producer_name == "trtq"


def test_a_norm_that_tensorrt_parses_as_another_is_lowered_too(client):
    [job] = client.build(cases.simplified_norm()).jobs
    assert list(conversion_of(client, job)["passes"]) == ["contrib_operators"]


def test_a_graph_that_builds_is_not_lowered(client):
    g = Graph(0, x=[2, 1, 4])
    g.Squeeze("x", out="y")
    [job] = client.build(g.model(y=(T.FLOAT, [2, 4]))).jobs
    assert job.status == "succeeded" and "conversion" not in client.show(job.id).snapshots


def test_as_is_shows_the_refusal_in_plain_words_and_shrink_finds_it(client):
    [job] = client.build(cases.norm_of_mixed_types(), as_is=True).jobs
    message = job.error.message
    assert "node 'norm' (LayerNormalization)" in message and "identical types" in message
    assert not [noise for noise in ("\n", "/_src", "Cuda", "Error Code") if noise in message]
    assert "/_src" in "".join(line.text for line in client.logs(job.id))
    assert client.shrink(job.id).exit_code == 0


@pytest.mark.parametrize("others_are_lowered", [False, True])
def test_a_node_that_cannot_be_written_out_is_named_with_its_feature(client, others_are_lowered):
    g, how = Graph(0, x=[1, 2, 8]), {"domain": "com.microsoft"}
    x = g.QuickGelu("x", **how) if others_are_lowered else "x"
    g.Attention(x, g.weight(8, 24), out="y", name="odd", num_heads=2, do_rotary=1, **how)
    model = g.model(y=(T.FLOAT, [1, 2, 8]))
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    [job] = client.check(model).jobs
    note = "Not lowered, since trtq cannot write out Attention with the attribute do_rotary: 'odd'."
    assert job.status == "failed" and job.notes.count(note) == 1


def test_check_lists_every_node_that_is_lowered_or_cannot_be_built(client):
    model = fused_models.decoder()
    model.graph.node.append(onnx.helper.make_node("NonZero", ["logits"], ["found"], "search"))
    model.graph.output.append(onnx.helper.make_tensor_value_info("found", T.INT64, [3, "n"]))
    [job] = client.check(model).jobs
    fused = [n.name for n in model.graph.node if n.domain or n.op_type.endswith("Normalization")]
    assert job.support.lowered == {"contrib_operators": tuple(fused)}
    assert [(error.node, error.op) for error in job.support.errors] == [("search", "NonZero")]
    assert job.status == "failed" and "TensorRT 10" in job.error.hint


def test_check_does_not_vouch_for_nodes_after_the_one_that_stopped_the_parser(client):
    [job] = client.check(cases.int32_bias(), as_is=True).jobs
    assert job.support.not_reached == ("classify",)


def test_a_range_that_cannot_run_fails_its_build_unless_its_ends_are_waived(client):
    [job] = client.build(cases.batch_of_one(), dim="batch=1:1:4", verify_range=False).jobs
    assert job.status == "succeeded" and "flatten" in job.notes[0]
    [job] = client.build(cases.batch_of_one(), dim="batch=1:1:4").jobs
    assert "largest shapes" in job.error.message and "flatten" in job.error.message


def test_a_fixed_input_is_a_constant_for_the_engine_and_for_its_reference(client):
    g = Graph(0, x=[2, 3], scales=[3])
    g.Mul("x", "scales", out="y")
    model, x = g.model(y=(T.FLOAT, [2, 3])), np.ones((2, 3), "f")
    run = client.submit(
        model, fix="scales=0.5,1,2", inputs={"x": x}, save_outputs="y.safetensors", **ON_CPU
    )
    assert (
        run.exit_code == 0 and read_arrays(Path("y.safetensors"))["y"].tolist() == [[0.5, 1, 2]] * 2
    )
    [job] = client.build(model, fix={"scales": 2}).jobs
    assert [each["name"] for each in client.show(job.id).snapshots["network"]["inputs"]] == ["x"]
    for wrong, words in (("scale=1", "Did you mean 'scales'"), ("scales=1,2", "cannot fill")):
        with pytest.raises(BadInput, match=words):
            client.build(model, fix=wrong)


def test_a_decoders_cache_takes_the_converted_type(client):
    sizes = ["sequence_length=1", "past_sequence_length=4", fused_models.TOTAL]
    [job] = client.build(fused_models.decoder(1), dim=sizes, **fused_models.CACHE).jobs
    network = client.show(job.id).snapshots["network"]
    types = [each["dtype"] for each in (*network["inputs"], *network["outputs"])]
    assert types == ["int64"] * 2 + ["float16"] * 2 + ["float32"] + ["float16"] * 2
    run = client.submit(fused_models.decoder(1), dim=sizes, **fused_models.CACHE, **ON_CPU)
    assert run.exit_code == 0
    with pytest.raises(BadInput, match="fits no input or output"):
        client.build(fused_models.decoder(1), dim=sizes, precision="fp16", convert_io="input_ids")


@pytest.mark.slow
@pytest.mark.network
def test_minilm_builds_after_onnx_runtimes_optimizer_and_keeps_its_results(client):
    from onnxruntime.transformers.optimizer import optimize_model

    runpy.run_path(Path(__file__).parents[2] / "examples/minilm.py")["main"](Path.cwd())
    optimize_model("model.onnx", "bert", 12, 384, opt_level=0).save_model_to_file("fused.onnx")
    run = client.build("fused.onnx", dim="batch_size=1:8:32,sequence_length=8:128:256")
    assert run.exit_code == 0
    client.download(run.id, "lowered.onnx", part="onnx")
    feed = dict(np.load("data/batch0.npz"))
    np.testing.assert_allclose(
        outputs("lowered.onnx", feed), outputs("fused.onnx", feed), atol=1e-4
    )
