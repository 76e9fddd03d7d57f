"""Records real runs in one small store, to render pages from.

    python benchmarks/record_runs.py tests/data/gpu-runs.db.xz sweep bisect repair \\
        [--toolchain-path FOLDER]...
    python benchmarks/record_runs.py tests/data/gpu-debugging.db.xz locate shrink
    python benchmarks/record_runs.py tests/data/gpu-optimize.db.xz optimize    # or capacity, or suite
    python benchmarks/record_runs.py rehearsal.db.xz sweep bisect --rehearse

It exports its models as `models.py` does. The bisection goes through the toolchains of the folders
in the order given, and then the installed one. With no folder it bisects that one against itself.
`--rehearse` needs no GPU: it runs tiny models on ONNX Runtime, and its bisection only builds.
"""

import argparse
import lzma
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import onnx
import tomli_w

from support import faulty_models
from support.models import convnet, linear
from trtq.client import Client, TrtqError

# No page shows the layers' descriptions, nor needs more of TensorRT's log than its end.
SHRINKING = """
    UPDATE engines SET engine = json_remove(engine, '$.snapshots.engine.layer_information');
    DELETE FROM events WHERE kind = 'log' AND seq NOT IN (
        SELECT seq FROM events AS own WHERE own.job_id = events.job_id ORDER BY seq DESC LIMIT 5);
    DELETE FROM samples WHERE series = 'enqueue';
    DELETE FROM caches;
"""


def write_models(folder: Path, rehearse: bool) -> tuple[Path, Path, Path]:
    """One with a dynamic batch, one to bisect, and one that overflows in FP16."""
    names = ("convnet", "linear") if rehearse else ("resnet50-batched", "bert")
    batched, bisected, overflowing = (folder / f"{name}.onnx" for name in (*names, "t5"))
    if rehearse:
        onnx.save(convnet(0), batched)
        onnx.save(linear(), bisected)
    else:
        from models import export

        export(folder, names)
    onnx.save(faulty_models.t5_encoder(blocks=2, scaled={1: 1e5}), overflowing)
    return batched, bisected, overflowing


def parts(
    client: Client, folder: Path, toolchain_paths: list[Path], rehearse: bool
) -> dict[str, Callable[[], Any]]:
    """Each makes one decision, and returns its result."""
    batched, bisected, overflowing = write_models(folder, rehearse)
    on = {"runtime": "onnxruntime", "iterations": 50, "warmup_ms": 0} if rehearse else {}
    own = client.toolchains()[0].toolchain
    added = [client.add_toolchain(path=path).name for path in toolchain_paths]
    toolchains = [*(added or [own.version]), own.name]
    batches, rounds, most_rounds = ([1, 4], 1, 2) if rehearse else ([1, 4, 16], 3, None)
    if not rehearse:
        on["on"] = {"toolchain": own.name}
    served = {"precision": "fp16", "dim": "batch=1:32:32", **on}

    @cache
    def overflowed() -> str:
        return client.submit(overflowing, precision="fp16", **on).id

    def second_night() -> Any:
        suite = {"models": [batched.name], "options": served}
        (file := folder / "nightly.toml").write_text(tomli_w.dumps(suite))
        client.run_suite(file)
        return client.run_suite(file, rebuild=True)

    load = {"max_latency_ms": {"p95": 200}, "price": 3.5}
    if rehearse:
        load["trial_seconds"] = 0.5
    return {
        "sweep": lambda: client.sweep(batched, batches=batches, rounds=rounds, **on),
        "bisect": lambda: client.bisect(bisected, toolchains, max_rounds=most_rounds),
        "repair": lambda: client.repair(overflowed()),
        "locate": lambda: client.locate(overflowed()),
        "shrink": lambda: client.shrink(overflowed(), max_builds=24),
        "optimize": lambda: client.optimize(batched, rounds=3, **served),
        "capacity": lambda: client.capacity(model=batched, **load, **served),
        "suite": second_night,
    }


def pack(database: Path, output: Path) -> None:
    copy = database.with_name("packed.db")
    copy.unlink(missing_ok=True)
    with closing(sqlite3.connect(database)) as live:
        live.execute("VACUUM INTO ?", [str(copy)])
    with closing(sqlite3.connect(copy)) as packed:
        packed.executescript(f"{SHRINKING} VACUUM;")
    output.write_bytes(lzma.compress(copy.read_bytes()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("parts", nargs="+", metavar="DECISION")
    parser.add_argument("--toolchain-path", type=Path, action="append", default=[])
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        database = (folder := Path(temporary)) / "trtq.db"
        with Client(home=folder, database_url=f"sqlite:///{database}") as client:
            whole = True
            every = parts(client, folder, arguments.toolchain_path, arguments.rehearse)
            for name in arguments.parts:
                started = time.monotonic()
                try:
                    result = every[name]().headline
                except TrtqError as error:
                    result, whole = f"not recorded: {error}", False
                # After each part, so that a run that is cut off still leaves something.
                pack(database, arguments.output)
                print(f"{name}: {result}, in {time.monotonic() - started:.0f} s", flush=True)
    print(f"Wrote {arguments.output}, {arguments.output.stat().st_size / 1024:.0f} KiB.")
    return int(not whole)


if __name__ == "__main__":
    sys.exit(main())
