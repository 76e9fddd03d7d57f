"""Conversions in whole jobs. Their rules are tested in tests/graph."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import conversion_cases as cases
from support.conversion_cases import calibration_for, save
from support.models import const, light, node
from trtq.client import BadInput, Client, Exit
from trtq.shared.model.routing import Toolchain
from trtq.shared.model.specs import Model, Spec
from trtq.shared.values import fingerprint

ORT = {"runtime": "onnxruntime", "warmup_ms": 1, "iterations": 10}


def conversion_of(job):
    assert job.status == "succeeded", job.error
    return job.snapshots["conversion"]


def test_a_norm_stays_in_fp32_and_the_snapshot_says_so(trtq):
    run = trtq.json("build", save(cases.rms_norm()), "--fp16", "--keep-fp32", "down")
    [job] = run["jobs"]
    kept = job["snapshots"]["conversion"]["kept_fp32"]
    assert kept == {"norm": list(cases.RMS_NORM), "requested": ["down"]}
    assert "Kept in fp32: 6 nodes (1 named by --keep-fp32, 5 in norms)." in job["notes"]
    assert [phase["name"] for phase in job["phases"]][:2] == ["Converting to fp16", "Parsing"]
    assert "norm: 'square', 'mean'" in trtq("show", run["id"]).stdout


def test_int8_raises_an_old_opset_and_says_which_command_shows_whether_it_pays(client):
    data = calibration_for(proto := cases.opset_11(), Path("data"))
    options = {"calibration_data": data, "calibration_method": "entropy", **ORT}
    run = client.submit(save(proto, "my model.onnx"), precision="int8", **options)
    conversion = conversion_of(job := run.jobs[0])
    assert job.accuracy.passed is True
    assert (conversion["opset"], conversion["method"]) == ({"from": 11, "to": 13}, "entropy")
    assert "opset was raised from 11 to 13" in " ".join(job.notes)
    command = shlex.split(run.notes[-1].partition("This finds out: ")[2])
    assert command[:4] == ["trtq", "compare", "--model", "my model.onnx"]


@pytest.mark.slow
def test_overflow_shows_on_onnx_runtime_and_keeping_the_nodes_mends_it(client):
    proto = cases.mlp(size=100)
    options = {"precision": "fp16", **ORT}
    [job] = client.submit(save(proto), **options).jobs
    assert job.error.kind == "verification_failed" and "rounded to fp16" in job.notes[0]
    assert client.submit(save(proto), keep_fp32="op:Gemm", **options).jobs[0].accuracy.passed


@pytest.mark.slow
def test_rounds_share_one_conversion_and_a_freed_one_is_made_anew(client, home):
    run = client.build(save(cases.mlp()), precision="bf16", rounds=2)
    assert [conversion_of(job).get("reused", False) for job in run.jobs] == [False, True]
    first, second = (client.engine(job.engine.id) for job in run.jobs)
    digest = first.files["converted/model.onnx"]
    assert first.id != second.id and second.files["converted/model.onnx"] == digest
    next(home.rglob(f"*{digest[2:]}")).unlink()
    [job] = client.build("model.onnx", precision="bf16").jobs
    assert "reused" not in conversion_of(job) and "made anew" in job.notes[0]


@pytest.mark.slow
def test_jobs_that_start_together_convert_once(client):
    save(cases.mlp())

    def check(_):
        with Client() as own:
            return conversion_of(own.check("model.onnx", precision="fp16").jobs[0])

    with ThreadPoolExecutor(2) as threads:
        conversions = list(threads.map(check, range(2)))
    assert sorted(each.get("reused", False) for each in conversions) == [False, True]
    logs = [line.text for job in client.jobs() for line in client.logs(job.id)]
    assert logs.count("Converting to fp16") == 1


def test_an_engine_of_the_first_conversion_is_not_reused_and_an_fp32_one_is():
    model = Model(name="m", files={"model/model.onnx": "0"}, entry="model/model.onnx")
    toolchain = Toolchain(flavour="tensorrt_rtx", version="1.4.0.76")

    def matches_released_key(precision):
        spec = Spec(kind="build", model=model, requested={"precision": precision})
        released = fingerprint(
            model.digest, {"precision": precision}, None, {}, toolchain.name, None
        )
        return spec.engine_key(toolchain, None) == released

    assert matches_released_key(None) and not matches_released_key("fp16")


@pytest.mark.slow
def test_a_models_own_fault_is_not_blamed_on_the_conversion(client):
    proto = cases.mlp()
    proto.graph.node[2].CopyFrom(node("Mystery", ["biased"], ["active"], "odd"))
    error = client.build(save(proto), precision="fp16").jobs[0].error
    assert error.kind == "unsupported_model" and "node 'odd' (Mystery)" in error.message


def test_the_conversions_fault_is_not_blamed_on_the_model(client):
    """ONNX's version converter refuses to raise this valid BatchNormalization from opset 7."""
    norm = node("BatchNormalization", ["x", "s", "s", "s", "s"], ["y"], spatial=0)
    proto = cases.doubling(opset=7)
    proto.graph.node[0].CopyFrom(norm)
    proto.graph.initializer.append(const("s", np.ones(4)))
    run = client.build(save(proto), precision="bf16")
    assert (run.exit_code, run.jobs[0].error.kind) == (Exit.FAILED, "conversion_failed")
    assert "conversion to bf16 is at fault, not the model" in run.jobs[0].error.message


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (
            {"precision": "fp16", "keep_fp32": "frist"},
            "'frist' matches no node. Did you mean 'first'",
        ),
        ({"precision": "bf16", "keep_fp32": ["first", "op:Conv"]}, "'op:Conv' matches no node"),
        ({"keep_fp32": "first"}, "this fp32 model is not converted"),
        ({"precision": "fp8"}, "fp8 needs sample inputs"),
        ({"precision": "fp16", "calibration_method": "entropy"}, "is for --precision int8 or fp8"),
        (
            {"precision": "int8", "calibration_percentile": 99},
            "is for --calibration-method percentile",
        ),
    ],
)
def test_options_that_would_do_nothing_are_refused(client, options, problem):
    with pytest.raises(BadInput, match=problem):
        client.build(save(cases.mlp()), **options)
    assert not client.jobs()


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("name", ["resnet50", "inception_v1", "shufflenet", "densenet121"])
def test_real_architectures_build_in_16_bits(client, name, precision):
    assert (
        conversion_of(client.build(light(name), precision=precision).jobs[0])["converted_nodes"]
        > 50
    )


@pytest.mark.slow
def test_a_model_over_2_gib_is_converted(client):
    proto, size = cases.doubling(), 24_000
    del proto.graph.node[:]
    proto.graph.node.extend(
        [node("MatMul", ["x", "up"], ["h"]), node("MatMul", ["h", "square"], ["y"], "large")]
    )
    proto.graph.initializer.append(cases.normal("up", 4, size))
    proto.graph.output[0].CopyFrom(cases.floats("y", 2, size))
    square = proto.graph.initializer.add(name="square", dims=[size, size], data_type=1)
    square.data_location = onnx.TensorProto.EXTERNAL
    square.external_data.add(key="location", value="square.bin")
    with Path("square.bin").open("wb") as file:
        file.write(np.ones(size, "f").tobytes())
        file.truncate(4 * size * size)
    Path("model.onnx").write_bytes(proto.SerializeToString())
    job = client.build("model.onnx", precision="fp16").jobs[0]
    assert conversion_of(job)["converted_nodes"] == 2
    assert "converted/weights.bin" in client.engine(job.engine.id).files


def test_the_graph_that_onnx_runtime_was_given_can_be_downloaded(client):
    run = client.submit(save(cases.mlp()), precision="bf16", mark_outputs="h", **ORT)
    assert conversion_of(run.jobs[0])["passes"] == {"narrow": ["first", "bias", "relu", "second"]}
    client.download(run.id, "given.onnx", part="onnx")
    assert "h_unrounded" in {node.output[0] for node in onnx.load("given.onnx").graph.node}
