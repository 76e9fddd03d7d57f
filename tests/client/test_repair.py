"""Repairs on ONNX Runtime, where each narrow node's result is rounded as a GPU would round it."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import faulty_models
from support.models import T
from support.verification_cases import Graph
from trtq.client import BadInput, Client, NotFound
from trtq.service.decisions.locate import plan as locate
from trtq.service.decisions.repair import plan as repair
from trtq.service.decisions.shrink import plan as shrink

QUICK = {"runtime": "onnxruntime", "iterations": 1, "warmup_ms": 0, "verify_launches": 1}


def failed(client, model, **options):
    onnx.save(model, "model.onnx")
    run = client.submit("model.onnx", **QUICK, layer_times=False, **options)
    assert run.jobs[-1].error.kind == "verification_failed"
    hint = run.jobs[-1].error.hint
    assert "trtq repair" in hint and ("--inputs" in hint) is ("inputs" not in options)
    return run.id


def batches(folder, *sizes, shape=(32, 32)):
    Path(folder).mkdir()
    for index, size in enumerate(sizes):
        values = np.random.default_rng(index).uniform(-size, size, shape)
        np.savez(f"{folder}/{index}.npz", x=values)
    return folder


def test_int8_is_repaired_by_its_one_bad_product_and_the_config_repeats_that(client, trtq):
    data = {"calibration_data": batches("calibration", 1)}
    id = failed(client, faulty_models.with_an_outlier(), precision="int8", **data)
    assert "(trtq repair " in client.comparison(id, id).reason
    assert "is in the way" in trtq("repair", id, "-o", "model.onnx", code=2).stderr
    Path("repair.toml").write_text("# Repairs another model.\n")
    done = trtq("repair", id[:8], "-o", "repair.toml", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["keep_fp32"], found["minimal"]) == (0, ["dense2"], True)
    said = [line.partition("] ")[2] or line for line in done.stderr.splitlines()]
    assert len(said) == len(set(said)) and "what is not quantized stays in fp32" in done.stderr
    assert found["builds"] == 3 and all(found[f"{e}_ms"] for e in ("narrow", "repaired", "fp32"))
    flags = ["--runtime", "onnxruntime", "--iterations", "1", "--calibration-data", "calibration"]
    again = trtq("submit", "model.onnx", "--config", "repair.toml", *flags, "--json")
    job = json.loads(again.stdout)["jobs"][0]
    assert job["accuracy"]["passed"] and len(job["snapshots"]["conversion"]["quantized"]) == 3
    client.download(found["id"], "later.toml", part="config")
    Path("mine.toml").write_text("seed = 1")
    with pytest.raises(BadInput, match="no repair wrote it"):
        client.download(found["id"], "mine.toml", part="config")
    assert Path("later.toml").read_text() == Path("repair.toml").read_text()
    assert "an engine without it failed" in client.report(found["id"], "page.html").read_text()
    for use in (partial(client.download, output="model.plan"), client.triton_model):
        with pytest.raises(NotFound, match=r"ONNX Runtime makes none.\n.* --part config "):
            use(found["id"])
    context, search = client.context, found["id"]
    for following in (
        repair.propose(context, search, 9, {}, False),
        shrink.propose(context, search, None, False, 9, {}, False),
        locate.propose(context, search, {}, False),
    ):
        assert following.run.request["job"] == found["job_id"]


def test_a_run_that_has_nothing_to_repair_is_refused_with_the_next_step(client, cases):
    right = client.submit(cases / "linear.onnx", **QUICK, layer_times=False)
    with pytest.raises(BadInput, match="nothing to repair"):
        client.repair(right.id)
    with pytest.raises(BadInput, match="--max-builds cannot be 2"):
        client.repair(right.id, max_builds=2)
    with pytest.raises(NotFound, match="has no config"):
        client.download(right.id, "repair.toml", part="config")
    with pytest.raises(BadInput, match=r"Did you mean 'config'\?\nTry: one of engine, .*, config"):
        client.download(right.id, "repair.toml", part="confg")


@pytest.mark.slow
def test_two_separate_faults_are_both_repaired_through_the_queue(queued):
    run = queued.repair(failed(queued, faulty_models.two_faults(), precision="fp16"), detach=True)
    found = queued.wait(run.id)
    assert found.decision["keep_fp32"] == ["large", "back", "raise", "lower"]
    assert found.exit_code == 0 and found.decision["builds"] <= 12


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bf16", "fp8"])
def test_the_other_precisions_are_repaired_and_earlier_patterns_are_kept(client, precision):
    if precision == "bf16":
        model, wanted, more = faulty_models.two_faults(), ["back", "raise", "lower"], {}
    else:
        model, wanted = faulty_models.with_an_outlier(spike=1e8), ["dense3", "dense2"]
        more = {"calibration_data": batches("calibration", 1)}
    id = failed(client, model, precision=precision, keep_fp32=[f"{wanted[0]}*"], **more)
    found = client.repair(id)
    assert found.exit_code == 0 and set(found.keep_fp32) >= set(wanted)
    assert found.nodes[0].need == "requested" and found.minimal


@pytest.mark.slow
def test_an_overflow_in_a_later_batch_of_the_data_set_is_repaired(client):
    g = Graph(0, x=[32, 32])
    large = g.MatMul("x", g.weight(32, 32, size=4), name="large")
    g.Tanh(g.Mul(large, g.constant(2**-14), name="back"))
    g.Add(g.nodes[-1].output[0], g.nodes[-2].output[0], out="y")
    inputs = batches("data", 1000, 9000)
    id = failed(client, g.model(y=(T.FLOAT, [32, 32])), precision="fp16", inputs=inputs)
    found = client.repair(id)
    assert (found.keep_fp32, found.builds) == (("large", "back"), 3)


@pytest.mark.slow
def test_a_requirement_is_met_with_few_products_or_said_to_need_fp32(client):
    int8 = {"precision": "int8", "calibration_data": batches("calibration", 1, 1, 1)}
    model = faulty_models.with_an_outlier(bad=None)
    found = client.repair(failed(client, model, require="snr>=42", **int8))
    assert found.exit_code == 0 and 0 < len(found.keep_fp32) < 4
    id = failed(client, model, require="snr>=90", **int8)
    found = client.repair(id)
    assert (found.outcome, found.exit_code, found.keep_fp32) == ("only_fp32", 3, ())
    with pytest.raises(NotFound, match="no engine that passes"):
        client.download(found.id, "model.plan")
    assert client.repair(id, max_builds=3).exit_code == 4


@pytest.mark.slow
def test_a_requirement_that_fp32_fails_too_ends_the_repair_at_once(client, trtq):
    Path("labels.txt").write_text("0\n" * 32)
    options = {"inputs": batches("data", 1), "labels": "labels.txt", "require": "top1>=0.9"}
    found = client.repair(
        failed(client, faulty_models.with_an_outlier(), precision="fp16", **options)
    )
    assert (found.outcome, found.exit_code, found.builds) == ("fp32_fails", 3, 2)
    assert "Try: a --require" in trtq("show", found.id, code=None).stdout


def test_shrink_is_suggested_only_for_a_failure_that_it_takes(client, cases, monkeypatch):
    monkeypatch.setenv("TRTQ_LOCK_DIR", "absent")
    with Client() as lockless:
        job = lockless.submit(cases / "linear.onnx", **QUICK).jobs[0]
    with pytest.raises(BadInput, match="not by a wrong output") as refused:
        client.repair(job.id)
    assert refused.value.hint == f"trtq show {job.id[:8]}"
