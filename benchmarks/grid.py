"""What a grid of 16 points costs beside one submit, and how well it measures each."""

import json
import time
from collections import Counter
from collections.abc import Iterator

from harness import TRTQ, Bench, Row, at_most, run

MODEL = "bert-dynamic"
GRID = ("--at", "batch=1,4,16,64", "--at", "length=8,32,128,256")
SAME_RANGE = ("--dim", "batch=1:64:64", "--dim", "length=8:256:256")


def grid(bench: Bench) -> Iterator[Row]:
    """It runs once. Both submits start from nothing, and build the same engine."""
    model, home = bench.models / f"{MODEL}.onnx", bench.new_home()

    def trtq(*words: object, home: object) -> tuple[dict, float]:
        started = time.perf_counter()
        printed = run(*TRTQ, *words, *bench.flags, "--json", TRTQ_HOME=home)
        return json.loads(printed), time.perf_counter() - started

    single, single_seconds = trtq("submit", model, *SAME_RANGE, home=bench.new_home())
    whole, seconds = trtq("submit", model, *GRID, home=home)
    yield at_most("A grid of 16 points, BERT, against one submit", seconds, single_seconds, 3)
    job = whole["jobs"][-1]
    ours, theirs = _phases(job), _phases(single["jobs"][-1])
    for name, spent in ours.items():
        yield Row(f"Of that: {name}", f"{spent:.2f} s", f"{theirs[name]:.2f} s", "", "", None)
    firsts = sorted(filter(None, (point["first_request_ms"] for point in job["points"])))
    span = f"{firsts[0]:.3g} to {firsts[-1]:.3g} ms, {firsts[len(firsts) // 2]:.3g} in the middle"
    yield Row("The first request at a new shape", span, "", "", "", None)
    yield Row("A change of shape", f"{job['shape_change_ms']:.3g} ms", "", "", "", None)
    medians = {tuple(point["dims"].values()): point["median_ms"] for point in job["points"]}
    again = ("submit", model) if bench.rehearsal else ("bench", whole["id"])
    for batch, length in medians:
        sizes = "--dim", f"batch={batch},length={length}", "--no-verify-range", "--no-layer-times"
        alone = trtq(*again, *sizes, home=home)[0]["jobs"][-1]["benchmark"]["median_ms"]
        gap = medians[batch, length] / alone - 1
        figures = f"{medians[batch, length]:.4f} ms", f"{alone:.4f} ms", f"{gap:+.2%}"
        title = f"Median at {batch} × {length}, in the grid against alone"
        yield Row(title, *figures, "within 1%", abs(gap) <= 0.01)


def _phases(job: dict) -> Counter[str]:
    seconds = Counter[str]()
    for phase in job["phases"]:
        seconds[phase["name"]] += phase["end"] - phase["start"]
    return seconds
