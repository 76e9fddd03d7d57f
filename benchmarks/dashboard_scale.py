"""Times every dashboard page with 1,000 and with 100,000 jobs stored.

    python benchmarks/dashboard_scale.py [--postgres]

The two stores are asked in turn, so that a noisy machine slows both alike. It exits with 1 if a
page takes more than twice as long on the larger one.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle, product
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from sqlalchemy import text

from support import seeding
from support.servers import Postgres
from trtq.client import Client
from trtq.web.app import create_app

LIMIT = 2
CELLS = list(
    product(
        ("bert.onnx", "resnet50.onnx", "mlp.onnx"),
        (seeding.H200, "NVIDIA H100"),
        (seeding.OLD, seeding.NEW),
    )
)


def fill(client: Client, jobs: int) -> dict[str, str]:
    """Stores about that many jobs, and returns the path of each page."""
    store, runs = client.context.store, jobs // 6 - 17
    with seeding.Seeder(store) as seed:
        # The oldest run is the only one of its kind: the worst case for any search.
        first = {"commit": "0ddba11", "tags": {"branch": "gone"}, "passed": False}
        rare = seed.run(model="rare.onnx", gpu="NVIDIA L4", worker="retired", **first)
        lone = [seed.run(model="lone.onnx") for _ in range(2)]
        for number, (model, gpu, toolchain) in zip(range(runs), cycle(CELLS)):
            at = time.time() - 3600 - 60 * (runs - number)
            about = {"commit": f"{0xA000000 + number:x}", "tags": {"branch": "main"}}
            # One run in 20 fails, so that the home page has many failures to choose from.
            about["passed"] = (runs - number) % 20 != 0
            last = seed.run(model=model, gpu=gpu, toolchain=toolchain, at=at, **about)
            if number % 1000 == 0:
                seed.save()
    decided = seeding.decisions(client)
    store.fleet.register(seeding.offer(), 1)
    running = seeding.start(store)
    for _ in range(10):
        seeding.enqueue(store)
    if store.database.dialect == "postgresql":
        with store.database.write() as session:
            session.connection().execute(text("ANALYZE"))  # As autovacuum would within a minute.
    measured = store.records.run(last).jobs[1].id
    return {
        "home": "/",
        "fleet": "/fleet",
        "runs": "/runs",
        "runs, a rare name": "/runs?name=rare.onnx",
        "runs, a common word": "/runs?q=bert",
        "runs, a word found nowhere": "/runs?q=nowhere",
        "runs, a common result": "/runs?result=succeeded",
        "runs, a rare result": "/runs?result=slower",
        "runs, a rare commit": "/runs?commit=0ddba",
        "runs, a common tag": "/runs?tag=branch%3Dmain",
        "runs, a rare tag": "/runs?tag=branch%3Dgone",
        "jobs": "/jobs",
        "jobs, a late page": "/jobs?before=200",
        "jobs, a rare GPU": "/jobs?gpu=NVIDIA+L4",
        "jobs, two common filters": "/jobs?model=bert.onnx&kind=build",
        "jobs, filters that never meet": "/jobs?status=succeeded&kind=build&precision=int8",
        "jobs, a word found nowhere": "/jobs?q=nowhere",
        "jobs, a common tag": "/jobs?tag=branch%3Dmain",
        "matrix": "/matrix",
        "a matrix entry's history": f"/cells/{measured}",
        "a suite cell's history": "/history?suite=bert.onnx&cell=bert.onnx+1.4",
        "a run": f"/runs/{rare}",
        "a job": f"/jobs/{measured}",
        "a running job": f"/jobs/{running.job_id}",
        "a log": f"/jobs/{measured}/log",
        **{f"a {kind} run": f"/runs/{run_id}" for kind, run_id in decided.items()},
        "two runs side by side": f"/compare?baseline={lone[0]}&candidate={lone[1]}",
        "metrics": "/metrics",
        "health": "/healthz",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, nargs=2, default=(1000, 100_000), metavar="N")
    parser.add_argument("--repeats", type=int, default=7, help="the least for each page")
    parser.add_argument("--postgres", action="store_true", help="start a private PostgreSQL")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if postgres := arguments.postgres and Postgres():
            stack.callback(postgres.close)
        sites = []
        for index, jobs in enumerate(arguments.jobs):
            home = folder / str(index)
            url = postgres.new_database() if postgres else f"sqlite:///{home}/trtq.db"
            client = stack.enter_context(Client(home=home, database_url=url))
            paths = fill(client, jobs)
            sites.append((create_app(client.context, open=True).test_client(), paths))

        def ask(page: str) -> list[float]:
            times = []
            for browser, paths in sites:
                started = time.perf_counter()
                assert browser.get(paths[page]).status_code == 200, page
                times.append((time.perf_counter() - started) * 1000)
            return times

        print("| Page | {:,} jobs, ms | {:,} jobs, ms | Ratio |".format(*arguments.jobs))
        print("|---|--:|--:|--:|")
        worst = 0.0
        for page in sites[0][1]:
            ask(page)
            pairs, until = [], time.monotonic() + 1
            while len(pairs) < arguments.repeats or time.monotonic() < until:
                pairs.append(ask(page))
            small, large = map(median, zip(*pairs, strict=True))
            worst = max(worst, large / small)
            print(f"| {page} | {small:.1f} | {large:.1f} | {large / small:.2f} |", flush=True)
        print(f"\nThe worst ratio is {worst:.2f}.")
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
