"""The matrix: which entry a benchmark belongs to, and the entries' results, like beside like."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import select, text

from trtq.shared.formats.grammar import format_shape, format_shapes
from trtq.shared.model.decisions import BESIDE
from trtq.shared.model.measurements import Benchmark
from trtq.shared.model.results import Outcome
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import Spec
from trtq.shared.options import BUILD_GROUPS
from trtq.shared.options.spelling import flags_for
from trtq.shared.text import printable
from trtq.shared.values import Json, Value, fingerprint
from trtq.storage.database import AnyRow, Queries
from trtq.storage.overview import FOUND_WRONG_BY, JOBS, RUNS

AFTER_MODEL = "\x1f"
"""Ends the model's name in an entry's key. It never occurs in a stored name."""
_LONGEST = 300
_USUAL_STATE = "switched"
MOST_ENTRIES = 300
_FACTS = JOBS.c[
    "seq", "id", "run_id", "cell", "round", "model", "precision", "median_ms", "verified",
    "finished_at", "entry", "entry_facts",
]  # fmt: skip

Rounds = list[AnyRow]
"""Those of one entry in one cell of one run."""


class EntryFacts(Value):
    """What the matrix shows of a job, so that it need not read the spec and the outcome."""

    shapes: str
    setup: str
    """How it was built and measured, where that is not the default."""
    device: str
    version: str
    model_hash: str | None
    disturbed: str | None


def entry_columns(
    job: Any, outcome: Outcome, state: str = _USUAL_STATE, trial: bool = False
) -> Json:
    """A job's `entry` and `entry_facts`. `job` is its row, with its spec as JSON.

    A wrong result has an entry though it has no time, so that it displaces the last good figure.
    It is entered as if it had been measured as asked, in the GPU's `state`.
    A `trial` of a pull request has none, nor has an old baseline that a suite measured again:
    neither is how the model stands now.
    """
    benchmark, wrong = outcome.benchmark, outcome.accuracy and outcome.accuracy.passed is False
    counts = job.kind == "benchmark" and not (trial or job.cell.endswith(BESIDE))
    spec = Spec.model_validate(job.spec) if counts and (benchmark or wrong) else None
    # With one iteration it only verifies.
    if spec is None or spec.options.iterations == 1:
        return {"entry": None, "entry_facts": None}
    shapes = spec.plan.shapes if spec.plan else benchmark.shapes if benchmark else {}
    facts = EntryFacts(
        shapes=_bounded(format_shapes(shapes)),
        setup=_bounded(" ".join(_setup(spec, benchmark, state))),
        device=job.gpu if job.gpu and RUNTIMES[job.runtime].on_gpu else "CPU",
        version=outcome.toolchain.name if outcome.toolchain else job.runtime,
        model_hash=spec.model.digest[:8] if spec.model else None,
        disturbed=benchmark.disturbed if benchmark else None,
    )
    alike = fingerprint(job.precision, facts.shapes, facts.setup, facts.device, facts.version)
    return {"entry": job.model + AFTER_MODEL + alike[:16], "entry_facts": facts.to_json()}


def _setup(spec: Spec, benchmark: Benchmark | None, state: str) -> Iterator[str]:
    options = spec.options
    if RUNTIMES[options.runtime].on_gpu:
        mode = benchmark.mode if benchmark else options
        yield from [f"--streams {mode.streams}"] * (mode.streams > 1)
        yield from ["--no-cuda-graph"] * (not mode.cuda_graph)
        yield from ["--include-copies"] * mode.include_copies
        if (state := (benchmark and benchmark.mode.state) or state) != _USUAL_STATE:
            yield f"(GPU state: {state})"
    # An engine that was timed without a check may be wrong, and must not pass for a good result.
    yield from ["--no-verify"] * (not options.verify)
    built = options.given(*BUILD_GROUPS)
    # The row names the precision already, and the other says only that there was data.
    left_out = "precision", "calibration_data"
    yield from flags_for({name: value for name, value in built.items() if name not in left_out})
    for name, (low, best, high) in spec.profile.items():
        if low != high:
            yield f"range {name}:" + "…".join(map(format_shape, (low, best, high)))


def _bounded(text: str) -> str:
    """Texts that differ only beyond the limit still differ."""
    text = printable(text)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}… {fingerprint(text)[:8]}"


class MatrixPage(NamedTuple):
    entries: list[Rounds]
    """Of each entry's newest run."""
    next_model: str | None


class Matrix(Queries):
    def newest(self, model: str | None = None, start: str = "") -> MatrixPage:
        """One model's entries, or those of as many whole models from `start` on as fit a page."""
        low = printable(model or start) + AFTER_MODEL
        below = "AND entry < :high" if model else ""
        # Steps from one key of the index to the next, past all the jobs that share it.
        walk = f"""
            WITH RECURSIVE walk(place) AS (
                SELECT (SELECT min(entry) FROM jobs WHERE entry > :low {below}) UNION ALL
                SELECT (SELECT min(entry) FROM jobs WHERE entry > place {below})
                FROM walk WHERE place IS NOT NULL)
            SELECT (SELECT seq FROM jobs WHERE entry BETWEEN place AND place
                ORDER BY entry DESC, seq DESC LIMIT 1)
            FROM walk WHERE place IS NOT NULL LIMIT {MOST_ENTRIES + 1}"""
        seqs = [seq for (seq,) in self._rows(text(walk).params(low=low, high=low[:-1] + " "))]
        runs = select(JOBS.c.run_id).where(JOBS.c.seq.in_(seqs)).correlate(None)
        by_job = {row.seq: cell for cell in self._cells(runs) for row in cell}
        entries = [by_job[seq] for seq in seqs if seq in by_job]
        if len(entries) <= MOST_ENTRIES:
            return MatrixPage(entries, None)
        cut = entries[-1][0].model
        if whole := [entry for entry in entries if entry[0].model != cut]:
            return MatrixPage(whole, cut)
        # A model that fills a page alone is cut short, and the next page starts after it.
        return MatrixPage(entries, None if model else cut + " ")

    def entered(self, job_ids: Sequence[str]) -> AnyRow | None:
        """The first of these jobs that is in an entry, and so has a history."""
        rows = self._rows(select(*_FACTS).where(JOBS.c.id.in_(job_ids)))
        return min((row for row in rows if row.entry), key=lambda row: row.seq, default=None)

    def history(self, entry: str, jobs: int) -> list[Rounds]:
        """The runs of an entry's newest `jobs`, each with all its rounds, the oldest first."""
        # As a range, since for an equality PostgreSQL may walk back through all jobs instead.
        newest = select(JOBS.c.run_id).where(JOBS.c.entry >= entry, JOBS.c.entry <= entry)
        newest = newest.order_by(JOBS.c.entry.desc(), JOBS.c.seq.desc()).limit(jobs)
        cells = self._cells({job.run_id for job in self._rows(newest)})
        return [cell for cell in cells if cell[0].entry == entry]

    def _cells(self, runs: Any) -> list[Rounds]:
        columns = *_FACTS, RUNS.c.kind.label("run_kind"), RUNS.c.commit_sha, FOUND_WRONG_BY
        rows = self._rows(select(*columns).join(RUNS).where(JOBS.c.run_id.in_(runs)))
        cells = defaultdict(list)
        for row in sorted(rows, key=lambda row: row.seq):
            if row.entry:
                cells[row.entry, row.run_id, row.cell].append(row)
        return list(cells.values())
