"""Prints the table of `trtq optimize` in docs/performance.md. It needs a GPU and a C++ compiler.

python benchmarks/optimizing.py                 # every architecture, at batch 32
python benchmarks/optimizing.py vit vit@1         # at batches 32 and 1
python benchmarks/optimizing.py mobilenet_v2 --searches 10    # how often a gain is claimed
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from architectures import TUNED, UNSEEN
from harness import TRTQ, Bench, finished, run

from trtq.client import Client

HERE = Path(__file__).parent
COLUMNS = (
    *("Model", "Batch", "`submit`", "`optimize`", "Speed-up", "By C++ replay"),
    *("onnxslim", "`torch.compile`", "Search", "Kept"),
)


class Ran(NamedTuple):
    """A command that started with an empty store."""

    home: Path
    seconds: float
    code: int
    result: dict

    @property
    def job_id(self) -> str:
        """The benchmark that it stands for."""
        return self.result.get("job_id") or self.result["jobs"][-1]["id"]

    @property
    def ms(self) -> float:
        return self.result.get("median_ms") or self.result["jobs"][-1]["benchmark"]["median_ms"]


class Case(NamedTuple):
    name: str
    batch: str = "32"


def case(text: str) -> Case:
    return Case(*text.split("@"))


def trtq(bench: Bench, command: list[str], case: Case) -> Ran:
    home, started = bench.new_home(), time.perf_counter()
    model = bench.models / f"{case.name}.onnx"
    words = *TRTQ, *command, model, f"--dim=batch={case.batch}", "--json"
    done = finished(*words, codes=(0, 1, 4), TRTQ_HOME=home)
    ran = Ran(home, time.perf_counter() - started, done.returncode, json.loads(done.stdout))
    print(
        f"{command[0]} {'@'.join(case)}: exit {ran.code} in {ran.seconds:.0f} s, {home}",
        file=sys.stderr,
    )
    return ran


def export(models: Path, name: str) -> None:
    if not (model := models / f"{name}.onnx").exists():
        run(sys.executable, HERE / "architectures.py", models, name)
    if not (slimmed := models / f"{name}-slim.onnx").exists():
        run(sys.executable, "-m", "onnxslim", model, slimmed)


def in_turn(commands: dict) -> dict:
    """Programs prepare side by side and print a line. Then each measures, when it gets one."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        started = {
            key: stack.enter_context(subprocess.Popen([sys.executable, *command], **pipes))
            for key, command in commands.items()
        }
        ready = {key: process for key, process in started.items() if process.stdout.readline()}
        return {key: float(process.communicate("\n")[0]) for key, process in ready.items()}


def replay_command(bench: Bench, ran: Ran) -> list:
    """The second method: the engine, run by code that shares nothing with trtq."""
    folder, rng = bench.new_folder(), np.random.default_rng(0)
    with Client(home=ran.home) as client:
        job = client.show(ran.job_id)
        client.download(job.engine_id, folder / "plan")
    for number, (name, shape) in enumerate(job.benchmark.shapes.items()):
        ids = np.ones(shape, int) if "mask" in name else rng.integers(30_000, size=shape)
        values = rng.uniform(-1, 1, shape).astype("f") if name == "image" else ids
        values.tofile(folder / f"{number}.bin")
    files = folder / "plan", bench.folder / "loop.so", json.dumps(job.benchmark.shapes), folder
    return [HERE / "floor.py", job.toolchain.flavour, *files]


def cells(plain: Ran, slim: Ran, search: Ran, replayed: dict, compiled: float | None) -> list[str]:
    if plain.code or search.code:
        return [f"submit exited with {plain.code}, and optimize with {search.code}"]
    before, after = replayed.get(plain.home), replayed.get(search.home)
    kept = [each["name"] for each in search.result["rewrites"] if each["kept"]]
    return [
        *(f"{plain.ms:.3f} ms", f"{search.ms:.3f} ms", f"{plain.ms / search.ms:.2f}×"),
        f"{before / after:.2f}×" if before and after else "",
        *(f"{ms:.3f} ms" if ms else "" for ms in (not slim.code and slim.ms, compiled)),
        f"{search.seconds:.0f} s, {search.seconds / plain.seconds:.1f} submits",
        ", ".join([search.result["precision"], *kept]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    every = [Case(name) for name in (*TUNED, *UNSEEN)]
    parser.add_argument("cases", nargs="*", type=case, default=every, metavar="NAME[@BATCH]")
    parser.add_argument("--flags", default="", help="more flags for optimize")
    parser.add_argument("--compile", nargs="*", type=case, default=[], help="by torch.compile too")
    parser.add_argument("--jobs", type=int, default=1, help="commands that share the GPU")
    parser.add_argument("--searches", type=int, help="print the outcomes of so many, and no table")
    parser.add_argument("--folder", type=Path, help="where to keep the models and the stores")
    arguments = parser.parse_args()
    cases = arguments.cases
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(arguments.jobs) as threads:
        folder = (arguments.folder or Path(temporary)).absolute()
        bench = Bench(folder, folder / "models", repeats=1)
        bench.models.mkdir(parents=True, exist_ok=True)
        run("c++", "-O2", "-shared", "-fPIC", HERE / "floor.cpp", "-o", folder / "loop.so")
        exports = threads.map(partial(export, bench.models), {each.name for each in cases})
        compiled = in_turn({each: [HERE / "compiled.py", *each] for each in arguments.compile})
        list(exports)
        optimize = partial(trtq, bench, ["optimize", *arguments.flags.split()])
        if arguments.searches:
            for ran in threads.map(optimize, cases * arguments.searches):
                print(ran.result["reason"], [each["change"] for each in ran.result["rewrites"]])
            return
        submit = partial(trtq, bench, ["submit", "--precision=fp16"])
        slimmed = [Case(f"{name}-slim", batch) for name, batch in cases]
        submitted = list(threads.map(submit, cases + slimmed))
        plain, slim = submitted[: len(cases)], submitted[len(cases) :]
        searches = list(threads.map(optimize, cases))
        verified = [ran for ran in (*plain, *searches) if not ran.code]
        replayed = in_turn({ran.home: replay_command(bench, ran) for ran in verified})
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for (name, batch), *commands in zip(cases, plain, slim, searches, strict=True):
        peer = compiled.get(Case(name.removesuffix("-torchscript"), batch))
        print(f"| {name} | {batch} | {' | '.join(cells(*commands, replayed, peer))} |")


if __name__ == "__main__":
    main()
