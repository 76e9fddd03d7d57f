"""The stores that the releases wrote, as tests/data keeps them.

Each archive holds a dump of a SQLite and of a PostgreSQL store, and the artifacts of both. That of
9133d0c also has, in `sqlite.json` and `postgresql.json`, what that release's own `Client` then read
from them. It leaves out the files of the two engines, which hold NVIDIA's code.
"""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"
SCHEMAS = {"e833d1a": "0003", "9133d0c": "0012"}


def load_release(settings, release="e833d1a"):
    """Fills an empty store with a release's. Returns the folder with the archive's files."""
    folder = Path(settings.artifacts_url).parent
    with tarfile.open(DATA / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    url = settings.database_url
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            database.executescript(
                "PRAGMA synchronous = OFF;" + (folder / "sqlite.sql").read_text()
            )
    else:
        import psycopg

        with psycopg.connect(url) as database:
            database.execute((folder / "postgresql.sql").read_text())
    return folder


def lost(then, now, path=""):
    """The values of an earlier JSON document that a later one lacks. It may have more keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [each for key in then for each in lost(then[key], now.get(key), f"{path}.{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return lost(dict(enumerate(then)), dict(enumerate(now)), path)
    return [] if then == now else [(path, then, now)]
