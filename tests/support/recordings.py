"""Stores of real runs on a GPU, as benchmarks/record_runs.py writes them."""

import lzma
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"


def restore(client, packed):
    """Makes a recording the client's store. Returns the newest run of each kind."""
    client.settings.home.mkdir(exist_ok=True)
    (client.settings.home / "trtq.db").write_bytes(lzma.decompress(packed.read_bytes()))
    client.upgrade_database()
    oldest_first = dict.fromkeys(job.run_id for job in reversed(client.jobs(limit=1000)))
    return {run.kind: run for run in map(client.run, oldest_first)}
