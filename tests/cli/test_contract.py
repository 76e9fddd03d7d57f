"""What scripts depend on: JSON on standard output, and exit codes."""

import signal
from pathlib import Path

import pytest

from support.models import slow_model
from support.processes import is_alive, runners_of, wait_until


def test_with_no_gpu_submit_builds_and_skips_the_benchmark(trtq, cases):
    run = trtq.json("submit", f"--onnx={cases / 'convnet.onnx'}", "--saveEngine=out.plan", code=4)
    build, benchmark = run["jobs"]
    assert run["status"] == "succeeded" and "batch 1" in run["notes"][0]
    assert (build["kind"], build["status"], build["attempts"], build["error"]) == (
        "build",
        "succeeded",
        1,
        None,
    )
    assert build["toolchain"]["version"] and build["engine"]["reused"] is False
    assert build["engine"]["bytes"] == Path("out.plan").stat().st_size
    assert (benchmark["status"], benchmark["error"]["kind"], benchmark["benchmark"]) == (
        "skipped",
        "no_gpu",
        None,
    )
    assert trtq.json("show", "last") == run
    assert [job["id"] for job in trtq.json("jobs")] == [benchmark["id"], build["id"]]
    shown = trtq("show", build["engine"]["id"][:7]).stdout
    assert "image: float32 [batch, 3, 32, 32]" in shown and "flags=TF32" in shown


def test_check_blames_only_the_faulty_node(trtq, cases):
    report = trtq.json("check", cases / "unsupported_op.onnx", code=1)
    assert report["supported"] is False
    assert report["subgraphs"] == [
        {"supported": True, "nodes": ["before"]},
        {"supported": False, "nodes": ["the_odd_one"]},
        {"supported": True, "nodes": ["after"]},
    ]
    assert [(error["node"], error["op"]) for error in report["errors"]] == [
        ("the_odd_one", "Mystery")
    ]
    assert "1 supported and 0 unsupported" in trtq("check", cases / "convnet.onnx").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["submit", "shape_input.onnx"], "--shapes target:"),
        (["submit", "linear.onnx", "--saveEngine=absent/e.plan"], "cannot write"),
        (["submit", "linear.onnx", "--frobnicate"], "--frobnicate"),
        (["show", "%"], "no run, job or engine"),
        (["sumbit"], "Did you mean 'submit'"),
    ],
)
def test_bad_input_exits_2_with_a_cause_and_a_next_step(trtq, cases, arguments, words):
    arguments = [cases / word if word.endswith(".onnx") else word for word in arguments]
    error = trtq.json(*arguments, code=2)["error"]
    assert error["hint"] and words in error["message"] + error["hint"]


def test_ctrl_c_stops_a_build_and_cancels_its_run(trtq, client):
    client.jobs()
    command = trtq.start("submit", slow_model())
    wait_until(lambda: "Cloning network graph" in command.log.read_text(), "plain progress lines")
    runners = runners_of(command.pid)
    command.send_signal(signal.SIGINT)
    assert command.wait() == 130
    assert client.show("last").status == "cancelled"
    assert runners and not any(map(is_alive, runners))
    assert "\x1b" not in command.log.read_text() and "Traceback" not in command.log.read_text()


def test_a_detached_run_needs_no_server(trtq, client, cases):
    run = trtq.json("build", cases / "linear.onnx", "--detach")
    assert client.wait(run["id"], timeout=90).status == "succeeded"
    assert "Saving the engine" in trtq("logs", run["id"], "--follow").stdout
