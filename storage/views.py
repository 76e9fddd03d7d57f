"""Reads the SQL views that can be exported, in batches. `VIEWS` has the columns of each."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import column, select, table
from sqlmodel import col

from trtq.storage.database import Database
from trtq.storage.tables import JobRow

_IDENTITY = "seq job_id run_id label model cell round runtime toolchain precision shapes gpu worker"
VIEWS = {
    name: tuple(columns.split())
    for name, columns in {
        "trtq_jobs": f"""{_IDENTITY} kind status attempts submitter created_at started_at
            finished_at wait_seconds run_seconds verified median_ms p99_ms throughput_qps engine_id
            iterations stable cuda_graph include_copies streams driver memory_bytes engine_bytes
            engine_reused build_seconds error_kind error_message commit_sha tags trial
            joules_per_sample watts found_wrong_by""",
        "trtq_layers": f"{_IDENTITY} finished_at layer median_ms mean_ms",
        "trtq_outputs": f"""{_IDENTITY} finished_at output passed max_abs_error relative_error
            mismatched elements problem""",
        "trtq_metrics": f"""{_IDENTITY} finished_at metric value outputs requirement passed samples
            data_digest""",
    }.items()
}

_FLAGS = {"verified", "stable", "cuda_graph", "include_copies", "engine_reused", "passed", "trial"}
_BATCH = 200


def read_view(
    database: Database,
    name: str,
    conditions: Sequence[Any],
    since: float | None = None,
    until: float | None = None,
) -> Iterator[dict[str, Any]]:
    """The rows of the jobs that meet the conditions, the oldest first.

    Each batch has a transaction of its own, so a slow reader holds nothing open.
    """
    view = table(name, *map(column, VIEWS[name]))
    jobs = select(col(JobRow.seq)).where(*conditions).order_by(col(JobRow.seq)).limit(_BATCH)
    if since is not None:
        jobs = jobs.where(col(JobRow.created_at) >= since)
    if until is not None:
        jobs = jobs.where(col(JobRow.created_at) < until)
    last = -1
    while True:
        with database.read() as session:
            connection = session.connection()
            if not (batch := connection.scalars(jobs.where(col(JobRow.seq) > last)).all()):
                return
            query = select(view).where(view.c.seq.in_(batch)).order_by(view.c.seq)
            rows = connection.execute(query).mappings().all()
        for row in rows:
            yield {key: _plain(key, value) for key, value in row.items() if key != "seq"}
        last = batch[-1]


def _plain(key: str, value: object) -> object:
    """The same value from either database."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return bool(value) if key in _FLAGS and value is not None else value
