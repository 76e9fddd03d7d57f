import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import conversion_cases as cases
from support.conversion_cases import calibration_for, save
from support.rewriting import vision_transformer
from trtq.client import Exit

pytestmark = pytest.mark.gpu
QUICK = {"warmup_ms": 10, "iterations": 20}
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def converting(precision, proto):
    if precision not in ("int8", "fp8"):
        return {"precision": precision}
    return {"precision": precision, "calibration_data": calibration_for(proto, Path("data"), 32)}


def verified(run):
    job = run.jobs[-1]
    assert job.status == "succeeded", [each.error for each in run.jobs]
    assert job.accuracy.passed is True
    return job


@pytest.mark.parametrize(
    ("case", "precision"),
    [
        ("rms_norm", "fp16"),
        ("rms_norm_in_a_function", "fp16"),
        ("branch_reads_outside", "fp16"),
        ("resize_by_a_constant", "fp16"),
        ("masked_attention", "fp16"),
        ("masked_attention", "bf16"),
        ("far_positions", "bf16"),
        ("opset_11", "int8"),
    ],
)
def test_a_converted_engine_computes_what_its_model_does(client, case, precision):
    proto = getattr(cases, case)()
    given = {"input_values": {"flag": 1}} if case == "branch_reads_outside" else {}
    verified(client.submit(save(proto), **converting(precision, proto), **given, **QUICK))


@pytest.mark.parametrize("size", [3e-3, 1e-5, 100])
def test_int8_holds_weights_whose_scales_or_products_are_beyond_fp16(client, size):
    proto = cases.mlp(size=size)
    job = verified(client.submit(save(proto), **converting("int8", proto), **QUICK))
    assert job.accuracy.outputs[0].relative_error < 0.1


@pytest.mark.parametrize("precision", ["bf16", "int8", "fp8"])
def test_bert_verifies_and_its_engine_computes_in_the_precision(client, precision):
    pytest.importorskip("transformers")
    subprocess.run([sys.executable, BENCHMARKS / "models.py", ".", "bert"], check=True)
    data = {} if precision == "bf16" else {"calibration_data": "bert-calibration"}
    run = client.submit("bert.onnx", precision=precision, **data, **QUICK)
    verified(run)
    assert client.show(run.id).jobs[0].snapshots["engine"]["precisions"][precision]


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8", "fp8"])
def test_a_converted_engine_takes_new_weights(client, precision):
    old, new = cases.rms_norm(), cases.rms_norm(seed=1)
    options = converting(precision, old) | {"keep_fp32": "down"} | {"refittable": True}
    built = client.build(save(old), **options)
    assert built.engine, built.jobs[0].error
    refitted = verified(client.refit(built.engine.id, save(new, "new.onnx"))).engine
    np.savez("up.npz", up=np.random.default_rng(2).normal(0, 50, (64, 64)))
    verified(client.refit(refitted.id, "up.npz"))


def test_a_refit_with_a_weight_beyond_the_engines_type_is_refused(client):
    built = client.build(save(cases.mlp()), precision="fp16", refittable=True).engine
    np.savez("huge.npz", b2=np.full(32, 1e6))
    run = client.refit(built.id, "huge.npz")
    assert run.exit_code == Exit.BAD_INPUT and "'b2' now reaches 1e+06" in run.jobs[0].error.message


def test_a_cache_may_be_empty(client):
    run = client.submit(save(cases.growing_cache()), dim="past_length=0:8:32", **QUICK)
    verified(run)
    empty = verified(client.bench(run.id, dim="past_length=0", **QUICK))
    assert empty.benchmark.shapes["keep"] == (1, 1, 1)


def test_a_slice_takes_its_axes_from_the_shapes(client):
    verified(client.submit(save(cases.slice_with_axes_given()), shapes="axes:1", **QUICK))


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_a_transformer_with_a_convolution_builds_in_8_bits(client, precision):
    proto = vision_transformer(width=32)
    run = client.build(save(proto), **converting(precision, proto))
    assert run.engine, run.jobs[0].error
