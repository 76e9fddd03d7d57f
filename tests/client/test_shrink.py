"""Shrinking for real: builds with TensorRT-RTX, and runs with ONNX Runtime."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from sqlalchemy import update

from support import faulty_models
from support.models import T
from support.serving import shared_server
from support.verification_cases import Graph
from trtq.cli.flags import read_config
from trtq.client import BadInput, NotFound
from trtq.storage.tables import JobRow

QUICK = {"runtime": "onnxruntime", "iterations": 1, "warmup_ms": 0, "layer_times": False}


def saved(model):
    onnx.save(model, "model.onnx")
    return "model.onnx"


def names(found):
    return [node.name for node in found.nodes]


def error_of(trtq, command, stem):
    done = trtq(command, f"{stem}.onnx", "--config", f"{stem}.toml", "--json", code=1)
    return json.loads(done.stdout)["jobs"][-1]["error"]


@pytest.mark.slow
def test_of_two_build_failures_with_one_error_code_the_one_asked_about_is_kept(client, trtq):
    faults = {2: faulty_models.dilated_deconvolution, 4: faulty_models.int8_convolution}
    job = client.build(saved(faulty_models.branching(10, faults))).jobs[0]
    assert job.error.kind == "build_failed"
    assert f"trtq shrink {job.id[:8]}" in trtq("show", job.id, code=None).stdout
    found = json.loads(trtq("shrink", job.id[:8], "-o", "small.onnx", "--json").stdout)
    ops = {node.op_type for node in onnx.load("small.onnx").graph.node}
    assert ops - {"QuantizeLinear", "DequantizeLinear"} in ({"Conv"}, {"ConvTranspose"})
    assert found["minimal"]
    assert error_of(trtq, "build", "small")["complaints"] == job.error.to_json()["complaints"]


def test_a_job_that_no_part_of_a_model_failed_is_refused_with_the_next_step(client, cases):
    passed = client.submit(cases / "linear.onnx", **QUICK, verify=False)
    with pytest.raises(BadInput, match="nothing to shrink"):
        client.shrink(passed.id)
    with pytest.raises(BadInput, match="--max-builds cannot be 4"):
        client.shrink(passed.id, anonymize=True, max_builds=4)


@pytest.mark.slow
@pytest.mark.parametrize("slots", [1, 4])
def test_500_nodes_with_one_that_cannot_be_built_shrink_to_it(client, record_property, slots):
    client.settings = client.settings.with_slots(slots)
    run = client.build(
        saved(faulty_models.branching(500, {311: faulty_models.dilated_deconvolution}))
    )
    found = client.shrink(run.id)
    record_property("builds", found.builds)
    assert (found.exit_code, found.original_nodes) == (0, 500) and found.builds <= 25
    cuts = [job for job in client.run(found.id).jobs if job.kind == "cut"]
    assert (len({job.created_at for job in cuts}) < len(cuts)) == (slots > 1)
    client.download(found.id, "small.onnx")
    assert [node.name for node in onnx.load("small.onnx").graph.node] == ["deconvolution"]
    assert "in the same way" in client.report(found.id, "page.html").read_text()


@pytest.mark.slow
def test_of_two_different_failures_the_one_asked_about_is_kept_and_no_file_is_lost(client):
    run = client.submit(saved(faulty_models.two_faults(layers=0)), precision="fp16", **QUICK)
    found = client.shrink(run.id, about="right")
    assert names(found) == ["lower"] and "also failed at 'left'" in found.notes[0]
    Path("mine.toml").write_text("mine")
    with pytest.raises(BadInput, match=r"'mine\.toml' is in the way"):
        client.download(found.id, "mine.onnx")
    Path("mine.toml").rename("mine.onnx")
    with pytest.raises(BadInput, match=r"'mine\.onnx' is in the way"):
        client.download(found.id, "mine.onnx")
    assert [path.read_text() for path in Path().glob("mine*")] == ["mine"]
    client.download(found.id, "small.onnx")
    earlier = Path("small.files/raw/0.bin").rename("small.files/raw/9.bin")
    client.download(found.id, "small.onnx")
    assert not earlier.exists() and Path("small.files/raw/0.bin").exists()
    script = Path("small.sh").read_text()
    Path("small.sh").write_text(script.replace("trtexec", "trtexec --verbose"))
    with pytest.raises(BadInput, match=r"'small\.sh' is in the way"):
        client.download(found.id, "small.onnx")
    Path("small.sh").write_text(script)
    for name in ("small.onnx", "small.toml", "small.inputs.npz", "small.files/raw/0.bin"):
        Path(name).write_text("mine now")
        with pytest.raises(BadInput, match=f"'{name}' is in the way"):
            client.download(found.id, "small.onnx")
        Path(name).unlink()
    client.download(found.id, "model")
    with pytest.raises(BadInput, match=r"'model\.onnx' is in the way"):
        client.download(found.id, "model.onnx")


@pytest.mark.slow
def test_where_a_requirement_fails_on_a_later_nan_that_is_followed_and_not_the_rounding(client):
    g = Graph(0, x=[8, 16])
    rounded = g.Sub(g.Add("x", g.constant(256)), g.constant(256), out="noisy")
    g.Sqrt(g.Mul(rounded, rounded, name="square"), out="y")
    Path("data").mkdir()
    for index, size in enumerate([1, 1, 900, 1]):
        np.savez(f"data/{index}.npz", x=np.random.default_rng(index).uniform(-size, size, (8, 16)))
    model = saved(g.model(noisy=(T.FLOAT, [8, 16]), y=(T.FLOAT, [8, 16])))
    run = client.submit(model, precision="fp16", inputs="data", require="cosine>=0.99", **QUICK)
    assert run.jobs[-1].accuracy.wrong_batch == 2
    found = client.shrink(run.id)
    assert (names(found), found.symptom.wrongness) == (["square"], "not_finite")


def test_an_operator_of_the_users_own_fails_alike_without_its_names_and_tables(client):
    g = Graph(0, x=[1, 2])
    g.Secret("x", out="y", domain="org.secret", source="/secret/v7.pt", table=[31415, 27182])
    model = g.model(y=(T.FLOAT, [1, 1]))
    model.opset_import.add(domain="org.secret", version=1)
    onnx.save(model, "secret.onnx")
    found = client.shrink(client.check("secret.onnx").id, anonymize=True)
    assert (found.exit_code, found.anonymized) == (0, ("names", "weights", "inputs"))
    client.download(found.id, "small.onnx")
    client.repro(found.id, output="small.zip")
    files = [path for path in Path().glob("small*") if path.is_file()]
    assert not any(b"secret" in path.read_bytes().lower() for path in files)
    assert "31415" not in str(onnx.load("small.onnx"))


@pytest.mark.slow
def test_a_model_is_repaired_and_shrunk_through_a_server(pytestconfig, trtq, home, capfdbinary):
    served = shared_server(pytestconfig)
    remote = partial(trtq, **served.env("submit"))
    with served.client("submit") as client:
        model = saved(faulty_models.two_overflows(layers=0))
        id = client.submit(model, precision="fp16", **QUICK).id
        shown = remote("repair", id, "-o", "repair.toml").stdout
        assert "4 of its 5 narrow nodes" in shown and "Write it with" not in shown
        assert "Write it with" in remote("show", "last").stdout
        assert client.submit(model, **read_config("repair.toml"), **QUICK).status == "succeeded"
        Path("small.sh").write_text("mine")
        assert "is in the way" in remote("shrink", id, "-o", "small.onnx", code=2).stderr
        Path("small.sh").unlink()
        done = remote("shrink", id, "-o", "small.onnx", "--anonymize", "--json")
        found = json.loads(done.stdout)
        assert len(found["nodes"]) == 1 and "small.inputs.npz" in done.stderr
        earlier = Path("small.files/raw/0.bin").rename("small.files/raw/9.bin")
        client.download(found["id"], "small.onnx")
        assert not earlier.exists() and "trtexec" in Path("small.sh").read_text()
        client.download(found["id"], "-")
        assert capfdbinary.readouterr().out == Path("small.onnx").read_bytes()
        assert "--anonymize" in client.report(found["id"], "page.html").read_text()
    assert error_of(remote, "submit", "small")["kind"] == "verification_failed"
    assert not home.exists()


@pytest.mark.slow
def test_500_nodes_with_one_that_overflows_shrink_to_it(client, record_property):
    def overflowing(g, x):
        large = g.Mul(g.Add(x, g.constant(9)), g.constant(9000), name="large")
        return g.Div(large, g.constant(9000))

    run = client.submit(
        saved(faulty_models.branching(500, {170: overflowing})), precision="fp16", **QUICK
    )
    found = client.shrink(run.id)
    record_property("builds", found.builds)
    assert names(found) == ["large"] and found.builds <= 25


@pytest.mark.slow
def test_either_of_two_refused_nodes_is_followed_and_leaves_no_name_behind(client, trtq):
    faults = {
        5: lambda g, x: g.SecretOne(x, name="secret/first"),
        20: lambda g, x: g.Add(x, g.ReduceMax(g.Det(x, name="secret/second"))),
    }
    run = client.check(saved(faulty_models.branching(30, faults, shape=("batch", 4, 8, 8))))
    with pytest.raises(BadInput, match=r"not about 'second'\. Did you mean 'secret/second'"):
        client.shrink(run.id, about="second")
    assert names(client.shrink(run.id)) == ["secret/first"]
    found = client.shrink(run.id, about="secret/second", anonymize=True)
    assert (names(found), found.anonymized) == (["secret/second"], ("names", "weights", "inputs"))
    assert "--onnx=model/model.onnx" in client.repro(found.id).command
    assert not any("Calibrating" in line.text for line in client.logs(found.id))
    Path("out").mkdir()
    client.download(found.id, "out/it's.onnx")
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    assert not any(b"secret" in path.read_bytes().lower() for path in files)
    assert error_of(trtq, "check", "out/it's")["complaints"][0]["op"] == "Det"


@pytest.mark.slow
def test_int8_shrinks_with_its_calibration_and_gives_no_anonymous_files_if_it_needs_the_inputs(
    client, trtq
):
    Path("data").mkdir()
    np.savez("data/0.npz", x=np.random.default_rng(0).uniform(-1, 1, (32, 32)))
    int8 = {"precision": "int8", "calibration_data": "data"}
    run = client.submit(saved(faulty_models.with_an_outlier(layers=3, bad=1)), **int8, **QUICK)
    refused = client.shrink(run.id, anonymize=True)
    assert (refused.exit_code, refused.files) == (4, {})
    assert "your inputs" in refused.reason and "your names" not in refused.reason
    found = client.shrink(run.id)
    assert "dense1" in names(found) and len(found.nodes) <= 2
    client.download(found.id, "small.onnx")
    assert error_of(trtq, "submit", "small")["kind"] == "verification_failed"
    # A stand-in for trtexec, which pip does not offer, shows that the script's files are there.
    Path("trtexec").write_text(
        '#!/bin/sh\nfor a; do case $a in --onnx*|--load*) ls "${a##*[=:]}";; esac; done'
    )
    Path("trtexec").chmod(0o755)
    path = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    listed = subprocess.check_output(["sh", "small.sh"], env=path, text=True)
    assert listed.split() == ["converted/model.onnx", "raw/0.bin"]


@pytest.mark.slow
def test_a_run_that_fails_on_its_values_keeps_them_and_a_budget_stops_the_search(client):
    g = Graph(0, x=["batch", 4])
    index = g.Cast(g.Mul(g.Abs(g.Neg("x")), g.constant(50)), to=T.INT64)
    g.Relu(g.Gather(g.weight(5), index, name="lookup"), out="y")
    run = client.submit(saved(g.model(y=(T.FLOAT, ["batch", 4]))), dim="batch=1:3:8", **QUICK)
    found = client.shrink(run.id)
    client.download(found.id, "small.onnx")
    (values,) = np.load("small.inputs.npz").values()
    assert names(found) == ["lookup"] and values.shape == (3, 4) and values.max() > 5
    stopped = client.shrink(run.id, max_builds=1)
    assert (stopped.exit_code, len(stopped.nodes), stopped.minimal) == (0, 6, False)


@pytest.mark.slow
def test_a_failure_that_does_not_happen_again_gives_no_model(client, cases):
    run = client.submit(cases / "linear.onnx", **QUICK)
    # As if its runner had crashed.
    crashed = {"status": "failed", "error": {"kind": "crashed", "message": "it crashed."}}
    with client.context.store.database.write() as session:
        session.exec(update(JobRow).values(**crashed))
    found = client.shrink(run.id)
    assert (found.exit_code, found.nodes, found.builds) == (4, (), 1)
    assert "a name of its own" in found.notes[0]
    with pytest.raises(NotFound, match="no model that fails"):
        client.download(found.id, "small.onnx")


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", [faulty_models.ON_SOME_LAUNCHES, "os.abort()"], ids=["intermittent", "crash"]
)
def test_a_fault_of_two_fused_nodes_is_followed(client, monkeypatch, fault):
    faulty_models.plant(monkeypatch, "Softsign", "Elu", fault)
    fused = {3: lambda g, x: g.Elu(g.Softsign(x, name="first"), name="second")}
    found = client.shrink(client.submit(saved(faulty_models.branching(8, fused)), **QUICK).id)
    assert names(found) == ["first", "second"] and found.minimal
    assert found.symptom.intermittent is (fault == faulty_models.ON_SOME_LAUNCHES)
