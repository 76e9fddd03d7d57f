"""The views of docs/sql.md: their queries on either database, and the reading of them for exports."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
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
"""The columns of the views that can be exported."""
_FLAGS = {"verified", "stable", "cuda_graph", "include_copies", "engine_reused", "passed", "trial"}
_BATCH = 200


class Sqlite:
    """The SQL in which the two databases differ."""

    outcome, with_outcome = "j.outcome", ""
    joined, all_of = "group_concat", "min"
    now = "((julianday('now') - 2440587.5) * 86400.0)"
    each_metric = "CROSS JOIN json_each(j.outcome, '$.accuracy.metrics') AS figure"
    metric_outputs = """json_each(j.outcome, '$.accuracy.metric_outputs') AS covers,
        json_each(covers.value) AS covered WHERE covers.key = figure.key"""

    def time(self, seconds: str) -> str:
        return f"strftime('%Y-%m-%dT%H:%M:%fZ', {seconds}, 'unixepoch')"

    def value(self, document: str, path: str, kind: str = "text") -> str:
        return f"json_extract({document}, '$.{path}')"

    def each(self, path: str) -> str:
        """Joins each `item` of a list in the job's outcome."""
        return f"CROSS JOIN json_each(j.outcome, '$.{path}') AS item"

    def readable(self, document: str) -> str:
        return document


class Postgres(Sqlite):
    outcome = "parsed.outcome"
    joined, all_of = "string_agg", "bool_and"
    now = "extract(epoch FROM now())"
    each_metric = "CROSS JOIN LATERAL jsonb_each(parsed.outcome #> '{accuracy,metrics}') AS figure"
    metric_outputs = """jsonb_array_elements_text(
        parsed.outcome #> ARRAY['accuracy', 'metric_outputs', figure.key]) AS covered(value)"""

    def __init__(self) -> None:
        # OFFSET 0 has the document parsed once a row, not once a column.
        outcome = self.readable("j.outcome")
        self.with_outcome = f"CROSS JOIN LATERAL (SELECT {outcome} AS outcome OFFSET 0) parsed"

    def time(self, seconds: str) -> str:
        return f"to_timestamp({seconds})"

    def value(self, document: str, path: str, kind: str = "text") -> str:
        found = f"{document} #>> '{{{path.replace('.', ',')}}}'"
        if kind == "float8":
            # Infinity is stored as 1e999, which a double refuses.
            found = f"CASE WHEN CAST({found} AS numeric) > 1e308 THEN 'Infinity' ELSE {found} END"
        return f"CAST({found} AS {kind})"

    def each(self, path: str) -> str:
        items = f"parsed.outcome #> '{{{path.replace('.', ',')}}}'"
        return f"CROSS JOIN LATERAL jsonb_array_elements({items}) AS item(value)"

    def readable(self, document: str) -> str:
        # One NUL or lone surrogate in one name would otherwise fail every query of the view.
        odd = r"\\u0000|(?<!\\ud[89ab]..)\\ud[c-f]..|\\ud[89ab]..(?!\\ud[c-f])"
        return rf"CAST(regexp_replace(CAST({document} AS text), '{odd}', '\\ufffd', 'g') AS jsonb)"


def view_queries(sql: Sqlite) -> dict[str, str]:
    outcome, item = partial(sql.value, sql.outcome), partial(sql.value, "item.value")
    error, offer = (partial(sql.value, sql.readable(each)) for each in ("j.error", "w.offer"))

    def energy(name: str) -> str:
        """As a subquery it costs nothing where it is not asked for, and LIKE saves parsing the rest."""
        value = sql.value(sql.readable("e.outcome"), f"benchmark.energy.{name}", "float8")
        return f"""(SELECT {value} FROM jobs e WHERE e.seq = j.seq
            AND CAST(e.outcome AS text) LIKE '%joules_per_sample%') AS {name}"""

    def count(*statuses: str) -> str:
        return f"count(CASE WHEN j.status IN ({', '.join(map(repr, statuses))}) THEN 1 END)"

    identity = """j.seq, j.id AS job_id, j.run_id, r.name AS label, j.model, j.cell, j.round,
        j.runtime, j.toolchain, j."precision", j.shapes, j.gpu, j.worker"""
    jobs = f"jobs j JOIN runs r ON r.id = j.run_id {sql.with_outcome}"
    finished = f"{sql.time('j.finished_at')} AS finished_at"
    about_run = f"""r.commit_sha, (SELECT {sql.joined}(t.name || '=' || t.value, ',')
        FROM tags t WHERE t.run_id = r.id) AS tags, r.trial"""
    requirements = f"""FROM (SELECT 1) one {sql.each("accuracy.requirements")}
        WHERE {item("metric")} = figure.key"""
    return {
        "trtq_jobs": f"""
            SELECT {identity}, j.kind, j.status, j.attempts, r.submitter,
                {sql.time("j.created_at")} AS created_at, {sql.time("j.started_at")} AS started_at,
                {finished},
                j.started_at - coalesce(parent.finished_at, j.created_at) AS wait_seconds,
                j.finished_at - j.started_at AS run_seconds,
                j.verified, j.median_ms, j.p99_ms, j.throughput_qps, j.engine_id,
                {outcome("benchmark.iterations", "bigint")} AS iterations,
                {outcome("benchmark.stable", "boolean")} AS stable,
                {outcome("benchmark.mode.cuda_graph", "boolean")} AS cuda_graph,
                {outcome("benchmark.mode.include_copies", "boolean")} AS include_copies,
                {outcome("benchmark.mode.streams", "integer")} AS streams,
                {outcome("benchmark.environment.driver")} AS driver,
                {outcome("benchmark.memory.total", "bigint")} AS memory_bytes,
                {outcome("engine.bytes", "bigint")} AS engine_bytes,
                {outcome("engine.reused", "boolean")} AS engine_reused,
                {outcome("engine.build_seconds", "float8")} AS build_seconds,
                {error("kind")} AS error_kind, {error("message")} AS error_message,
                {about_run}, {energy("joules_per_sample")}, {energy("watts")},
                (SELECT job_id FROM wrong_engines WHERE engine_id = j.engine_id) AS found_wrong_by
            FROM {jobs} LEFT JOIN jobs parent ON parent.id = j.depends_on""",
        "trtq_layers": f"""
            SELECT {identity}, {finished}, {item("name")} AS layer,
                {item("ms", "float8")} AS median_ms, {item("mean_ms", "float8")} AS mean_ms
            FROM {jobs} {sql.each("benchmark.layers")}
            WHERE j.median_ms IS NOT NULL""",
        "trtq_outputs": f"""
            SELECT {identity}, {finished},
                {item("name")} AS output, {item("passed", "boolean")} AS passed,
                {item("max_abs_error", "float8")} AS max_abs_error,
                {item("relative_error", "float8")} AS relative_error,
                {item("mismatched", "bigint")} AS mismatched,
                {item("elements", "bigint")} AS elements, {item("problem")} AS problem
            FROM {jobs} {sql.each("accuracy.outputs")}
            WHERE j.verified IS NOT NULL""",
        "trtq_metrics": f"""
            SELECT {identity}, {finished},
                figure.key AS metric, CAST(figure.value AS double precision) AS value,
                (SELECT {sql.joined}(covered.value, ', ') FROM {sql.metric_outputs}) AS outputs,
                (SELECT {sql.joined}({item("requirement")}, ', ') {requirements}) AS requirement,
                (SELECT {sql.all_of}({item("passed", "boolean")}) {requirements}) AS passed,
                {outcome("accuracy.samples", "bigint")} AS samples,
                {outcome("accuracy.data_digest")} AS data_digest
            FROM {jobs} {sql.each_metric}
            WHERE j.kind IN ('benchmark', 'refit')""",
        "trtq_runs": f"""
            SELECT r.seq, r.id AS run_id, r.kind, r.name AS label, r.submitter,
                {sql.time("r.created_at")} AS created_at,
                (SELECT CASE
                    WHEN {count("queued", "running")} > 0 OR p.state = 'open' THEN
                        CASE WHEN {count("queued", "skipped")} = count(*)
                        THEN 'queued' ELSE 'running' END
                    WHEN p.state = 'cancelled' THEN 'cancelled'
                    WHEN p.state = 'failed' OR {count("failed")} > 0 THEN 'failed'
                    WHEN {count("cancelled")} > 0 THEN 'cancelled'
                    WHEN {count("succeeded")} > 0 THEN 'succeeded'
                    WHEN count(*) = 0 AND p.state = 'decided' THEN 'succeeded'
                    ELSE 'skipped' END
                FROM jobs j WHERE j.run_id = r.id) AS status,
                (SELECT count(*) FROM jobs j WHERE j.run_id = r.id) AS jobs,
                CAST(p.verdict AS text) AS verdict,
                {sql.value(sql.readable("r.decision"), "change", "float8")} AS change, {about_run}
            FROM runs r LEFT JOIN plans p ON p.run_id = r.id""",
        "trtq_tags": "SELECT run_id, name AS tag, value FROM tags",
        "trtq_workers": f"""
            SELECT w.name AS worker,
                CASE WHEN w.heartbeat_expires < {sql.now} THEN 'offline'
                    WHEN w.state <> 'up' THEN w.state
                    WHEN EXISTS (SELECT 1 FROM jobs j WHERE j.status = 'running'
                        AND j.worker || '' = w.name) THEN 'busy'
                    ELSE 'idle' END AS state,
                {offer("host")} AS host, {offer("gpu.name")} AS gpu, {offer("gpu.driver")} AS driver,
                {sql.time("w.heartbeat_at")} AS heartbeat_at, w.problem
            FROM workers w""",
    }


def read_view(database: Database, name: str, conditions: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """The rows of the jobs that meet the conditions, the oldest first.

    Each batch has a transaction of its own, so a slow reader holds nothing open.
    """
    view = table(name, *map(column, VIEWS[name]))
    jobs = select(col(JobRow.seq)).where(*conditions).order_by(col(JobRow.seq)).limit(_BATCH)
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
