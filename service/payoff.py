"""Says when quantizing did not pay. It only reads the store."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from trtq.shared.formats.grammar import format_shapes
from trtq.shared.model.conversion import QUANTIZED
from trtq.shared.model.results import LIVE, Job, Run
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import Spec
from trtq.shared.stats.headline import level_of
from trtq.shared.stats.policy import THRESHOLD
from trtq.storage.records import Records

_MOST_JOBS = 200


class _Result(NamedTuple):
    """The rounds of one cell."""

    job: Job
    ms: float
    conditions: tuple[object, ...]


def quantizing_notes(records: Records, run: Run) -> tuple[str, ...]:
    # A search that starts from a job does not ask whether its precision pays.
    wanted = "job" not in run.request and any(job.precision in QUANTIZED for job in run.jobs)
    return tuple(dict.fromkeys(_notes(records, run))) if wanted and run.status not in LIVE else ()


def _notes(records: Records, run: Run) -> Iterator[str]:
    spec_of = cache(records.spec)

    @cache
    def stored(**where: str) -> list[_Result]:
        return _results(records.jobs(_MOST_JOBS, status="succeeded", kind="benchmark", **where))

    def alike(one: _Result, other: _Result) -> bool:
        if (other.conditions, other.job.precision) != (one.conditions, _rival(one.job)):
            return False
        ours, theirs = spec_of(one.job.id).model, spec_of(other.job.id).model
        return bool(ours and theirs and ours.digest == theirs.digest)

    own = _results(run.jobs)
    for result in own:
        job = result.job
        if job.precision not in QUANTIZED or RUNTIMES[job.runtime].imitates(job.precision):
            continue
        if not spec_of(job.id).converts_to:
            continue  # A model that came quantized has no float form here.
        where = {"model": job.model, "precision": _rival(job)}
        beside = min((r for r in own if alike(result, r)), key=lambda r: r.ms, default=None)
        rival = beside or next((r for r in stored(**where) if alike(result, r)), None)
        if rival and result.ms > rival.ms * (1 - THRESHOLD):
            yield (
                f"Quantizing did not pay: {job.cell or job.model} takes {result.ms:.4g} ms in "
                f"{job.precision}, and {rival.ms:.4g} ms in {rival.job.precision} (job "
                f"{rival.job.id[:8]})."
            ) + " That is another run; trtq compare gives a verdict." * (rival is not beside)
        elif rival is None and run.kind in ("submit", "bench"):
            yield (
                f"No {_rival(job)} result is stored to show whether {job.precision} pays. This "
                f"finds out: {_comparing_command(job, spec_of(job.id))}"
            )


def _rival(job: Job) -> str:
    """A CPU has no FP16 kernels, so there FP32 is the time to beat."""
    return "fp16" if RUNTIMES[job.runtime].on_gpu else "fp32"


def _results(jobs: Iterable[Job]) -> list[_Result]:
    cells: dict[tuple[str, str, str, tuple[object, ...]], list[Job]] = defaultdict(list)
    for job in jobs:
        if (measured := job.benchmark) and not measured.disturbed:
            device = job.gpu if RUNTIMES[job.runtime].on_gpu else measured.environment.cpu
            version = job.toolchain or measured.environment.runtime_version
            conditions = job.model, format_shapes(measured.shapes), measured.mode, device, version
            cells[job.run_id, job.cell, job.precision, conditions].append(job)
    return [
        _Result(rounds[0], level_of(j.benchmark.median_ms for j in rounds if j.benchmark), key[-1])
        for key, rounds in cells.items()
    ]


def _comparing_command(job: Job, spec: Spec) -> str:
    words = ["trtq", "compare", "--model", job.model]
    words += ["--precision", _rival(job), "--precision", job.precision, "--calibration-data", "DIR"]
    if spec.plan and spec.plan.profiles:
        dynamic = {name: spec.plan.shapes[name] for name in spec.plan.profiles[0]}
        words += ["--shapes", format_shapes(dynamic)]
    if not RUNTIMES[job.runtime].on_gpu:
        words += ["--runtime", job.runtime]
    return shlex.join(words)
