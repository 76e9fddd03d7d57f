"""One side of a comparison: its rounds, what went wrong, and how it was set up."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from trtq.service.rounds.result import Side
from trtq.shared.formats.grammar import format_shapes
from trtq.shared.formats.trtexec_times import TrtexecRound
from trtq.shared.model.measurements import Accuracy, Benchmark
from trtq.shared.model.points import Point
from trtq.shared.model.requirements import BUILT_IN
from trtq.shared.model.results import NOT_NEEDED, EngineUse, Job
from trtq.shared.model.specs import Spec
from trtq.shared.options import BUILD_GROUPS, flag_of
from trtq.shared.stats.interval import estimate
from trtq.shared.stats.policy import DEFAULT_POLICY, Policy
from trtq.shared.values import fingerprint
from trtq.storage.store import Store

# These say something about the fleet, and nothing about the model or the toolchain.
_MISHAPS = (
    "worker_lost", "gpu_lock", "schema_mismatch", "disk_full", "corrupt_artifact", "unreachable",
)  # fmt: skip

Setup = dict[tuple[str, str], str]
"""Values by group and name, as in `Difference`."""
DATA_SET = ("option", "data set and labels")
GPU_STATE = ("measuring", "GPU state")
POINTS = ("measuring", "points")
_OR = " | "


@dataclass(frozen=True)
class Evidence:
    label: str
    run_id: str | None = None
    jobs: tuple[Job, ...] = ()
    spec: Spec | None = None
    """What its engine was built from."""
    imported: tuple[TrtexecRound, ...] = ()
    engine: EngineUse | None = None
    """One of its engines, to describe them by where none of `jobs` is a build."""
    own_checks_only: bool = False
    """It does not fail because another run found one of its engines wrong."""

    @cached_property
    def measured(self) -> list[tuple[Job, Benchmark]]:
        return [(j, j.benchmark) for j in self.jobs if j.benchmark and j.status == "succeeded"]

    @cached_property
    def counted(self) -> list[tuple[Job, Benchmark]]:
        return [(job, benchmark) for job, benchmark in self.measured if not benchmark.disturbed]

    def rounds(self, compute_only: bool = False) -> tuple[float, ...]:
        stored = (_like_trtexecs(b) if compute_only else b.median_ms for _, b in self.counted)
        return (*stored, *(each.median_ms for each in self.imported))

    @property
    def set_aside(self) -> dict[str, int]:
        return dict(Counter(b.disturbed for _, b in self.measured if b.disturbed))

    @property
    def failure(self) -> str | None:
        """How it failed through a fault of its own, in its own jobs or in another's check."""
        for job in self.jobs:
            if job.status == "failed" and job.error and job.error.kind not in _MISHAPS:
                short = job.id[:8]
                if job.error.kind != "verification_failed":
                    return f"its {job.kind} failed: {job.error.message} (trtq logs {short})"
                hint = job.error.hint or f"trtq show {short}"
                return f"{job.error.message} ({hint.replace(' ID ', f' {short} ')})"
        if checker := self._found_wrong_by:
            return f"job {checker[:8]} found an engine of it wrong (trtq show {checker[:8]})"
        return None

    @property
    def _found_wrong_by(self) -> str | None:
        checkers = (job.found_wrong_by for job in self.jobs if not self.own_checks_only)
        return next(filter(None, checkers), None)

    @property
    def gap(self) -> Job | None:
        """The first job that gave no result, for a reason other than `failure`."""
        for job in self.jobs:
            kind = job.error.kind if job.error else None
            excused = kind in _MISHAPS or job.status in ("cancelled", "skipped")
            if excused and kind not in (NOT_NEEDED.kind, "dependency_failed"):
                return job
        return None

    @property
    def why_empty(self) -> str:
        """For a side with no round that counts."""
        if self.set_aside:
            return f"every round was set aside ({tally(self.set_aside)})."
        if (job := self.gap) and job.error:
            return job.error.message
        return "it has no benchmark."

    @property
    def verified(self) -> bool | None:
        checks = {job.accuracy.passed for job in self.jobs if job.accuracy}
        if False in checks or self._found_wrong_by:
            return False
        return True if checks == {True} else None

    @property
    def unverified(self) -> Iterator[Accuracy]:
        """What the rounds that were measured and not verified say of that."""
        checks = (job.accuracy for job, _ in self.measured if job.accuracy)
        return (check for check in checks if check.passed is None)

    @cached_property
    def _accuracies(self) -> list[Accuracy]:
        """The first round that was wrong, or else all."""
        found = [job.accuracy for job in self.jobs if job.accuracy]
        return [accuracy for accuracy in found if accuracy.passed is False][:1] or found

    @cached_property
    def metrics(self) -> dict[str, float]:
        rounds = [accuracy.metrics for accuracy in self._accuracies]
        names = dict.fromkeys(name for figures in rounds for name in figures)
        return {name: median(each[name] for each in rounds if name in each) for name in names}

    @property
    def key_metrics(self) -> dict[str, float]:
        required = {c.metric for accuracy in self._accuracies for c in accuracy.requirements}
        asked = [n for n in self.metrics if n in required or n == "top1" or n not in BUILT_IN]
        if not asked and any(accuracy.data_digest for accuracy in self._accuracies):
            asked = ["cosine"]
        return {name: self.metrics[name] for name in asked if name in self.metrics}

    @property
    def required_outputs(self) -> set[str]:
        return {name for accuracy in self._accuracies for name in accuracy.required_outputs}

    @cached_property
    def facts(self) -> Setup:
        """A value that is not the same in all rounds lists all that occur."""
        each = [_facts_of(job, benchmark) for job, benchmark in self.measured]
        each += [_facts_of_file(imported) for imported in self.imported]
        each += [_facts_of_job(job) for job in self.jobs]
        keys = dict.fromkeys(key for facts in each for key in facts)
        found = {key: _OR.join(sorted({f[key] for f in each if key in f})) for key in keys}
        return (_facts_of_spec(self.spec) if self.spec else {}) | found

    @property
    def mixed(self) -> str | None:
        """What differs among its own rounds, and must not."""
        for (group, name), value in self.facts.items():
            if _OR in value and (group == "measuring" or name in ("GPU", "runtime")):
                return f"{name} ({value})"
        return None

    def summary(self, compute_only: bool = False, policy: Policy = DEFAULT_POLICY) -> Side:
        rounds = self.rounds(compute_only)
        level = estimate(rounds, policy) if rounds else None
        built = [job.engine for job in self.jobs if job.engine]
        engines = built or ([self.engine] if self.engine else [])
        return Side(
            label=self.label,
            run_id=self.run_id,
            job_ids=tuple(job.id for job, _ in self.counted),
            rounds=rounds,
            set_aside=self.set_aside,
            ms=level.centre if level else None,
            interval_ms=(level.low, level.high) if level else None,
            build_seconds=_middle(engine.build_seconds for engine in engines),
            engine_bytes=_whole(_middle(engine.bytes for engine in engines)),
            memory_bytes=_whole(_middle(b.memory.total for _, b in self.measured if b.memory)),
            verified=self.verified,
            failure=self.failure,
            metrics=self.metrics,
            key_metrics=self.key_metrics,
        )


def evidence_of(store: Store, label: str, jobs: Sequence[Job]) -> Evidence:
    if not jobs:
        return Evidence(label)
    spec, engine = store.records.spec(jobs[0].id), jobs[0].engine
    if spec.engine_id:
        engine = stored = store.records.engine(jobs[0].engine_id or spec.engine_id)
        spec = stored.spec
    return Evidence(label, jobs[0].run_id, tuple(jobs), spec, engine=engine)


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items())


def _like_trtexecs(benchmark: Benchmark) -> float:
    """Its compute time, in the GPU's state as loaded."""
    speeds = benchmark.two_speeds
    return benchmark.compute.median * (speeds.as_loaded_ms / speeds.switched_ms if speeds else 1)


def _middle(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return median(present) if present else None


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)


def _switch(on: object) -> str:
    return "on" if on else "off"


def _facts_of(job: Job, benchmark: Benchmark) -> Setup:
    mode, where = benchmark.mode, benchmark.environment
    runtime = f"{benchmark.runtime} {where.runtime_version}"
    facts = {
        ("measuring", "CUDA graph"): _switch(mode.cuda_graph),
        ("measuring", "timed copies"): _switch(mode.include_copies),
        ("measuring", "streams"): mode.streams,
        GPU_STATE: mode.state,
        ("measuring", "shapes"): format_shapes(dict(sorted(benchmark.shapes.items()))),
        POINTS: _grid(job.points),
        ("measuring", "inputs"): benchmark.inputs_digest[:12],
        ("environment", "runtime"): job.toolchain.name if job.toolchain else runtime,
        ("environment", "GPU"): where.gpu,
        ("environment", "GPU UUID"): where.gpu_uuid,
        ("environment", "driver"): where.driver,
        ("environment", "CUDA"): where.cuda,
        ("environment", "highest SM clock (MHz)"): where.max_sm_clock_mhz,
        ("environment", "power limit (W)"): where.power_limit_w,
        ("environment", "host"): where.host,
        ("environment", "CPU"): where.cpu,
    }
    return {key: str(value) for key, value in facts.items() if value is not None}


def _facts_of_job(job: Job) -> Setup:
    """What it records even if it measured nothing."""
    facts = {("environment", "runtime"): job.toolchain.name if job.toolchain else None}
    if accuracy := job.accuracy:
        facts[DATA_SET] = accuracy.data_digest
        facts["option", "--require"] = ", ".join(each.requirement for each in accuracy.requirements)
    return {key: value for key, value in facts.items() if value}


def _facts_of_file(imported: TrtexecRound) -> Setup:
    copies = imported.timed_copies
    timed_copies = {} if copies is None else {("measuring", "timed copies"): _switch(copies)}
    return {POINTS: _grid(())} | timed_copies


def _grid(points: Sequence[Point]) -> str:
    """Equal for grids with the same points, in whatever order."""
    if not points:
        return "none"
    sizes = {name: sorted({point.dims[name] for point in points}) for name in points[0].dims}
    axes = " ".join(f"{name}={','.join(map(str, sizes[name]))}" for name in sorted(sizes))
    digest = fingerprint(sorted(sorted(point.dims.items()) for point in points))
    return f"{len(points)} of {axes} [{digest[:6]}]"


def _facts_of_spec(spec: Spec) -> Setup:
    facts: Setup = {("option", "--precision"): spec.precision}
    if spec.model:
        facts["model", "model"] = f"{spec.model.name} ({spec.model.digest[:8]})"
    for name, value in spec.options.given(*BUILD_GROUPS).items():
        text = value if isinstance(value, str) else json.dumps(value)
        facts.setdefault(("option", flag_of(name)), text)
    ranged = [
        f"{name} " + ":".join("x".join(map(str, shape)) for shape in bounds)
        for profile in (spec.plan.profiles if spec.plan else ())
        for name, bounds in profile.items()
        if bounds[0] != bounds[2]
    ]
    if ranged:
        facts["option", "shape ranges"] = ", ".join(ranged)
    return facts
