"""A small real decision of each kind, and what it must come to."""

from collections.abc import Callable
from typing import NamedTuple

import onnx

from support.models import T, linear
from support.verification_cases import Graph

KINDS = [
    "compare",
    "bisect",
    "sweep",
    "locate",
    "suite",
    "repair",
    "shrink",
    "optimize",
    "capacity",
]
ON_CPU = ["--runtime", "onnxruntime", "--iterations", "3", "--warmup-ms", "0"]
# Counts the decisions that are committed, and holds each one up while a test has the lock.
WATCH = """
CREATE TABLE decisions_stored (run_id text);
CREATE FUNCTION note_decision() RETURNS trigger AS $$
BEGIN
    INSERT INTO decisions_stored VALUES (NEW.id);
    PERFORM pg_advisory_xact_lock_shared(1);
    RETURN NEW;
END $$ LANGUAGE plpgsql;
CREATE TRIGGER note_decision BEFORE UPDATE OF decision ON runs
    FOR EACH ROW WHEN (NEW.decision IS NOT NULL) EXECUTE FUNCTION note_decision();
"""


class Case(NamedTuple):
    arguments: list
    exit_code: int
    is_right: Callable[[dict], bool]


def case(kind, client, folder, number=0):
    """`number` makes its models and its suite's name its own."""
    first, second = (folder / f"{name}-{number}.onnx" for name in ("first", "second"))
    onnx.save(linear(seed=2 * number), first)
    onnx.save(linear(seed=2 * number + 1), second)
    if kind == "compare":
        arguments = ["compare", "--model", first, "--model", second, *ON_CPU]
        return Case(arguments, 3, lambda found: found["verdict"] == "broken")
    if kind == "bisect":
        # Two names of the one TensorRT, which builds here and cannot measure.
        arguments = ["bisect", first, "--toolchain", "rtx,tensorrt-rtx"]
        return Case(arguments, 4, lambda found: found["suspects"] == ["tensorrt-rtx"])
    if kind == "sweep":
        arguments = ["sweep", first, "--rounds", "1", *ON_CPU]
        return Case(arguments, 0, lambda found: bool(found["trials"][0]["confirmation"]))
    if kind == "optimize":
        return Case(["optimize", first, *ON_CPU], 0, lambda found: found["outcome"] == "plain")
    if kind == "capacity":
        # No rate meets this limit, however busy the host is.
        arguments = [
            "capacity",
            first,
            "--max-latency=p50=0.0001ms",
            "--trial-seconds=0.1",
            *ON_CPU,
        ]
        return Case(arguments, 4, lambda found: bool(found["curve"]))
    if kind == "locate":
        unverified = {"runtime": "onnxruntime", "iterations": 1, "warmup_ms": 0, "verify": False}
        run = client.submit(first, priority=9, **unverified)
        return Case(["locate", run.id], 0, lambda found: bool(found["tensors"]))
    if kind == "repair":
        g = Graph(number, x=[8, 8])
        large = g.Mul(g.MatMul("x", g.weight(8, 8, size=9)), g.constant(9000), name="large")
        g.Div(large, g.constant(9000), out="y", name="back")
        onnx.save(g.model(y=(T.FLOAT, [8, 8])), first)
        quick = {"runtime": "onnxruntime", "iterations": 1, "warmup_ms": 0, "layer_times": False}
        run = client.submit(first, precision="fp16", priority=9, **quick)
        return Case(["repair", run.id], 0, lambda found: found["keep_fp32"] == ["large", "back"])
    if kind == "shrink":
        g = Graph(number, x=[8, 8])
        g.Det(g.MatMul("x", g.weight(8, 8)), out="y", name="refused")
        onnx.save(g.model(y=(T.FLOAT, [])), first)
        run = client.check(first, priority=9)
        left = [{"name": "refused", "op": "Det"}]
        return Case(["shrink", run.id], 0, lambda found: found["nodes"] == left)
    (suite := folder / f"suite-{number}.toml").write_text(f"models = ['{first}']\nrounds = 1")
    arguments = ["suite", "run", suite, *ON_CPU]
    return Case(arguments, 4, lambda found: found["cells"][0]["verdict"] == "new")
