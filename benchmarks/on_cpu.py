"""The rows that need no GPU."""

import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import psutil
from harness import TRTQ, Bench, Row, at_most, run, timed

from support.models import T, const, linear, model, node, value
from support.processes import Cli, descendants, peak_mib, wait_until
from support.seeding import Seeder
from support.servers import Redis
from trtq.client import Client

HERE = Path(__file__).parent


@contextmanager
def broker(bench: Bench) -> Iterator[dict[str, object]]:
    """The environment of a store that exists, and a Redis with no worker."""
    with closing(Redis(bench.new_folder())) as redis:
        env = {"TRTQ_HOME": bench.new_folder(), "TRTQ_BROKER_URL": redis.url}
        run(*TRTQ, "jobs", **env)
        yield env


def small_model(bench: Bench) -> Path:
    onnx.save(linear(), path := bench.new_folder() / "small.onnx")
    return path


def start_up(bench: Bench) -> Iterator[Row]:
    ours, click = (
        partial(timed, *TRTQ, "--help"),
        partial(timed, sys.executable, "-c", "import click"),
    )
    yield at_most("`trtq --help`", *bench.alternate(ours, click, times=10), 2)


def enqueue(bench: Bench) -> Iterator[Row]:
    small, folder = small_model(bench), bench.new_folder()
    tensors = [value("x", T.FLOAT, ["batch", 8])], [value("y", T.FLOAT, ["batch", 8])]
    shapes = [f"batch={size}" for size in range(1, 51)]
    suite = 'name = "large"\nprecisions = ["fp32", "fp16"]\n'
    for index in range(10):
        onnx.save(
            model([node("Relu", ["x"], ["y"], f"n{index}")], *tensors), folder / f"{index}.onnx"
        )
        suite += f'[[models]]\npath = "{index}.onnx"\nshapes = {shapes}\n'
    (folder / "suite.toml").write_text(suite)
    with broker(bench) as env:
        one = partial(timed, *TRTQ, "submit", small, "--detach", **env)
        bare = partial(
            timed, sys.executable, HERE / "bare_submit.py", folder / "db", env["TRTQ_BROKER_URL"]
        )
        yield at_most("`trtq submit --detach`", *bench.alternate(one, bare, times=5), 1.3)
        many = partial(
            timed, *TRTQ, "suite", "run", folder / "suite.toml", "--detach", "--fresh", **env
        )
        yield at_most("Enqueueing 1,000 cells of 10 rounds", *bench.alternate(many, one), 4)


def _store_of(bench: Bench, jobs: int) -> tuple[Path, str]:
    """Copies one seeded run of two jobs. Returns the home, and the id of its oldest copy."""
    with Client(home=(home := bench.new_folder())) as client, Seeder(client.context.store) as seed:
        seed.run([0.424])
    with closing(sqlite3.connect(home / "trtq.db")) as database, database:
        database.execute("PRAGMA cache_size = -2000000")
        # Multiplying by an odd number scatters the ids over the index, as random ones are.
        scattered = "printf('%08x%08x', (n * 2654435761 + {0}) % 4294967296, {0})"
        changed = {"runs": {"id": scattered.format(0)}}
        changed["jobs"] = {"id": scattered.format("seq"), "run_id": scattered.format(0)}
        for table, changes in changed.items():
            columns = [
                row[1] for row in database.execute(f"PRAGMA table_info({table})") if row[1] != "seq"
            ]
            values = ", ".join(changes.get(column, f'"{column}"') for column in columns)
            database.execute(
                f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies "
                f"LIMIT {jobs // 2 - 1}) "
                f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} "
                f"FROM copies CROSS JOIN (SELECT * FROM {table} LIMIT 2)"
            )
        return home, database.execute("SELECT id FROM runs WHERE seq = 1").fetchone()[0]


def large_store(bench: Bench) -> Iterator[Row]:
    stores = [_store_of(bench, jobs) for jobs in (1_000_000, 1000)]
    for name in ("jobs", "show"):
        measures = [
            partial(timed, *TRTQ, name, *[oldest[:12]] * (name == "show"), TRTQ_HOME=home)
            for home, oldest in stores
        ]
        yield at_most(
            f"`trtq {name}`, 1,000,000 jobs against 1,000",
            *bench.alternate(*measures, times=3),
            1.5,
        )
    shutil.rmtree(stores[0][0])


def large_model(bench: Bench) -> Iterator[Row]:
    """The weights are inside the ONNX file, and new to the store each time."""
    paths = [bench.new_folder() / "model.onnx" for _ in range(2)]
    for path, columns in zip(paths, (250_000, 25_000), strict=True):
        tensors = [value("x", T.FLOAT, [1, 1000])], [value("y", T.FLOAT, [1, columns])]
        weight = const("w", np.ones((1000, columns), "f"))
        onnx.save(model([node("MatMul", ["x", "w"], ["y"])], *tensors, [weight]), path)
    with broker(bench) as env:

        def seconds(path: Path) -> float:
            shutil.rmtree(Path(str(env["TRTQ_HOME"]), "artifacts"), ignore_errors=True)
            return timed(*TRTQ, "submit", path, "--detach", **env)

        def memory(path: Path) -> float:
            environment = os.environ | {name: str(value) for name, value in env.items()}
            return peak_mib([*TRTQ, "submit", path, "--detach"], environment)

        times = bench.alternate(*(partial(seconds, path) for path in paths))
        yield at_most("Submitting 1 GB against 100 MB: time", *times, 10)
        yield at_most("Submitting 1 GB against 100 MB: memory", *map(memory, paths), 1.1, "MiB")


def _resident_mib(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 2**20


def worker_memory(bench: Bench) -> Iterator[Row]:
    """Real builds, each of them anew. Counts the worker's two processes, not its runners."""
    small = small_model(bench)
    with broker(bench) as env, closing(Cli(bench.folder, **env)) as trtq:
        client = Client(home=str(env["TRTQ_HOME"]), broker_url=str(env["TRTQ_BROKER_URL"]))
        worker: subprocess.Popen = trtq.start("worker", "--gpu", "none")
        wait_until(client.workers, "the worker")

        def after(jobs: int) -> float:
            assert client.build(small, rounds=jobs).status == "succeeded"
            return _resident_mib(worker.pid) + _resident_mib(descendants(worker.pid)[0])

        early = after(10)
        yield at_most(
            "A worker's memory after 1,000 jobs against 10", after(990), early, 1.1, "MiB"
        )


ROWS = (start_up, enqueue, large_store, large_model, worker_memory)
