"""The time to a verdict. Each row runs once, since its rounds repeat."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from harness import TRTQ, Bench, Row, finished
from on_gpu import floor_of

from trtq.client import Client

_VERDICT_CODES = (0, 3, 4)
_NIGHTS = (["--rebuild"], [], ["--rebuild"], [], [])
_MEASUREMENTS = 6


@dataclass(frozen=True)
class Timed:
    seconds: float
    code: int
    result: dict


@dataclass(frozen=True)
class Install:
    """A trtq with a store of its own, which starts empty."""

    home: Path

    def __call__(self, *arguments: object) -> Timed:
        started = time.perf_counter()
        command = *TRTQ, *arguments, "--json"
        done = finished(*command, codes=_VERDICT_CODES, TRTQ_HOME=self.home)
        return Timed(time.perf_counter() - started, done.returncode, json.loads(done.stdout))


def _timed_row(what: str, ran: Timed, right: bool) -> Row:
    """No peer reaches a verdict, so the time stands alone, and the target is the right answer."""
    return Row(what, f"{ran.seconds:.3g} s", "", f"exit {ran.code}", "the right answer", right)


def _compare(bench: Bench, what: str, sides: list[object], verdict: str) -> Row:
    budget = ["--max-rounds=2"] * bench.rehearsal
    ran = Install(bench.new_home())("compare", *sides, *bench.flags, *budget)
    found = ran.result["verdict"]
    return _timed_row(f"{what} ({found})", ran, right=found == verdict)


def same(bench: Bench) -> Iterator[Row]:
    sides = ["--model", bench.models / "bert.onnx"] * 2
    yield _compare(bench, "BERT against itself", sides, "same")


def slower(bench: Bench) -> Iterator[Row]:
    """Needs two toolchains in the current TRTQ_HOME, of which the older is the slower."""
    sides: list[object] = ["--model", bench.models / "bert.onnx"]
    if bench.rehearsal:
        sides += ["--precision", "fp32", "--precision", "fp16"]
    else:
        found = [each.toolchain for each in Client().toolchains()]
        if len(both := sorted(found, key=lambda each: each.order, reverse=True)[:2]) < 2:
            raise SystemExit("This row needs a second version: trtq toolchain add REQUIREMENT")
        sides += [f"--toolchain={each.name}" for each in both]
    yield _compare(bench, "BERT, the newer version against the older", sides, "slower")


def sweep(bench: Bench) -> Iterator[Row]:
    model = bench.models / "resnet50-batched.onnx"
    grid = ["--batch=1", "--rounds=1"] if bench.rehearsal else ["--batch=1,8,32"]
    ran = Install(bench.new_home())("sweep", model, *grid, "--precision=fp32,fp16", *bench.flags)
    what = "A sweep of ResNet-50: 3 batch sizes, 2 precisions"
    yield _timed_row(what, ran, right=ran.code == 0)


@cache
def _suite(bench: Bench) -> Path:
    lines = [
        'name = "nightly"',
        'precisions = ["fp16"]',
        f"rounds = {2 if bench.rehearsal else 10}",
    ]
    lines += [
        "[options]",
        *(f"{key} = {json.dumps(value)}" for key, value in bench.options.items()),
    ]
    for name in ("resnet50", "bert"):
        lines += ["[[models]]", f"path = {json.dumps(str(bench.models / f'{name}.onnx'))}"]
    (path := bench.new_folder() / "nightly.toml").write_text("\n".join(lines))
    return path


@cache
def _with_baselines(bench: Bench) -> Install:
    (trtq := Install(bench.new_home()))("suite", "run", _suite(bench))
    return trtq


@cache
def _night(bench: Bench, number: int) -> Timed:
    """The rows share their nights, to save GPU time."""
    return _with_baselines(bench)("suite", "run", _suite(bench), *_NIGHTS[number])


def night_rebuilt(bench: Bench) -> Iterator[Row]:
    ran = _night(bench, 0)
    what = "BERT and ResNet-50 in FP16: an unchanged night, with rebuilding forced"
    yield _timed_row(what, ran, right=ran.code == 0)


def night_kept(bench: Bench) -> Iterator[Row]:
    ran = _night(bench, 1)
    what = "BERT and ResNet-50 in FP16: an unchanged night, with nothing to rebuild"
    yield _timed_row(what, ran, right=ran.code == 0)


def five_nights(bench: Bench) -> Iterator[Row]:
    codes = [_night(bench, number).code for number in range(len(_NIGHTS))]
    said, passed = "exit " + ", ".join(map(str, codes)), f"{codes.count(0)} of {len(codes)}"
    yield Row("Unchanged nights", said, "", passed, "all exit 0", not any(codes))


def _medians(bench: Bench, client: Client, again, model: Path, slots: int | None) -> list[float]:
    """With several slots, cold rounds are built and compiled around the measurements."""
    client.up(dashboard=False, slots=slots)
    try:
        count = 2 if bench.rehearsal else _MEASUREMENTS
        noise = (
            [] if slots == 1 else [client.submit(model, rounds=count, detach=True, **bench.options)]
        )
        runs = [again() for _ in range(count)]
        jobs = [client.wait(run.id).jobs[-1] for run in (*runs, *noise)][:count]
    finally:
        client.down()
    for job in jobs:
        assert job.benchmark and not job.benchmark.disturbed, job.error or job.benchmark.disturbed
        assert (job.slots == 1) == (slots == 1), "this host has room for one slot only"
    return [job.benchmark.median_ms for job in jobs]


def slots(bench: Bench) -> Iterator[Row]:
    """One engine with the same kernels, by a worker with one slot and by one with its default."""
    measured = {"BERT": ("bert", {}), "ResNet-50 FP16": ("resnet50", {"precision": "fp16"})}
    for title, (name, options) in list(measured.items())[: 1 if bench.rehearsal else None]:
        with Client(home=bench.new_home()) as client:
            model = bench.models / f"{name}.onnx"
            built = client.submit(model, **options, **bench.options)

            def again(client=client, built=built, model=model):
                if bench.rehearsal:
                    return client.submit(model, detach=True, **bench.options)
                return client.bench(built.id, detach=True)

            one, many = (median(_medians(bench, client, again, model, n)) for n in (1, None))
            floor = None if bench.rehearsal else float(floor_of(bench, client, built)())
        figures = f"{many:.4f} ms", f"{one:.4f} ms", f"{many / one - 1:+.2%}"
        what = f"Median with many slots against one, {title}"
        yield Row(what, *figures, "within 0.5%", abs(many / one - 1) <= 0.005)
        for count, ms in (("one slot", one), ("many slots", many)) if floor else ():
            gap = ms - floor
            figures = f"{ms:.4f} ms", f"{floor:.4f} ms", f"{gap / floor:+.2%}, {gap * 1000:+.1f} µs"
            what = f"Median with {count} against the floor, {title}"
            yield Row(what, *figures, "0.5% or 2 µs", abs(gap) <= max(0.005 * floor, 0.002))


ROWS = (same, night_rebuilt, night_kept, slower, sweep, slots, five_nights)
