"""Measures stored engines again. An engine is one build's worth of evidence, however often it runs."""

from dataclasses import replace
from itertools import dropwhile

from trtq.service.planning.requests import Request
from trtq.service.rounds.evidence import Evidence
from trtq.shared.model.conversion import REVISION
from trtq.shared.model.results import Job
from trtq.shared.model.routing import Route
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.model.specs import ENGINE_FILE, Spec
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import UNKNOWN, pool, spread_of
from trtq.shared.values import Json, Value
from trtq.storage.leases import parse_route
from trtq.storage.store import Store

# Builds that spread by more than this part of the threshold would keep a cell from showing `same`.
_CALM = 0.5


class StoredEngine(Value):
    id: str
    worker: str | None = None
    """The one that measured it."""


def engines_in_store(store: Store, side: Evidence) -> tuple[StoredEngine, ...]:
    """The engines of a side's rounds that count, from the first one that is still in the store.

    Asking after every file would be slow on S3. A later one that is gone shows when it is wanted.
    """

    def is_gone(engine_id: str) -> bool:
        return store.artifacts.blobs.size(store.records.engine(engine_id).sha256) is None

    workers = {job.engine_id: job.worker for job, _ in side.counted if job.engine_id}
    return tuple(StoredEngine(id=id, worker=workers[id]) for id in dropwhile(is_gone, workers))


def can_rebuild(store: Store, engine_id: str) -> bool:
    """Not so for a Python network, which may read anything, or a graph that now converts otherwise."""
    engine = store.records.engine(engine_id)
    model, conversion = engine.spec.model, engine.snapshots.get("conversion")
    as_now = not conversion or conversion["revision"] == REVISION
    return bool(model and not model.function and not engine.parent_id and as_now)


def route_to_measure(store: Store, job: Job) -> Route:
    """Where a stored round can be run again: on any worker with its toolchain and kind of GPU."""
    options = store.records.spec(job.id).options
    code = bool(options.metric or options.plugin_files)
    if not job.toolchain:
        return Route(tensorrt=False, code=code)
    route = Route(on={"toolchain": job.toolchain.name}, gpu=True, gpu_name=job.gpu, code=code)
    loads = parse_route(store.records.engine(job.engine_id).route) if job.engine_id else Route()
    return loads.narrowed(route)


def request_to_remeasure(store: Store, job: Job, route: Route, **options: object) -> Request:
    """The request behind a stored job, with other `options` about queueing."""
    spec = store.records.spec(job.id)
    requested: Json = {k: v for k, v in (spec.requested | options).items() if v is not None}
    plain = Spec.model_validate(dict(spec) | {"requested": requested, "engine_id": None})
    builds = RUNTIMES[plain.options.runtime].builds_engines and ENGINE_FILE not in plain.files
    return Request(job.model, plain, ("build", "benchmark") if builds else ("benchmark",), route)


def is_remeasurement(job: Job) -> bool:
    """Whether it measures an engine that another run built."""
    return job.kind == "benchmark" and bool(job.engine_id) and not job.depends_on


def is_lost(job: Job) -> bool:
    """Whether the stored engine that it was to measure is no longer in the store."""
    return is_remeasurement(job) and job.error is not None and job.error.kind == "corrupt_artifact"


def _by_engine(side: Evidence) -> dict[str, list[tuple[float, Job]]]:
    engines: dict[str, list[tuple[float, Job]]] = {}
    for job, benchmark in side.counted:
        if is_remeasurement(job):
            engines.setdefault(str(job.engine_id), []).append((benchmark.median_ms, job))
    return engines


def one_round_an_engine(side: Evidence) -> Evidence:
    """Of an engine's rounds, the middle one stands for it. Lost engines are left out."""
    spare = set()
    for rounds in _by_engine(side).values():
        ordered = [job for _, job in sorted(rounds, key=lambda each: each[0])]
        # Of two in the middle, always taking the faster would flatter the side.
        middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
        spare |= {job.id for job in ordered} - {min(middle, key=lambda job: job.round).id}
    jobs = tuple(job for job in side.jobs if job.id not in spare and not is_lost(job))
    return side if len(jobs) == len(side.jobs) else replace(side, jobs=jobs)


def same_engines(stored: Evidence, tonight: Evidence) -> Evidence | None:
    """The stored rounds of tonight's engines, in tonight's order. None unless each has one."""
    earlier = {job.engine_id: job for job, _ in stored.counted}
    engines = [job.engine_id for job, _ in tonight.counted]
    if not engines or not all(engine and engine in earlier for engine in engines):
        return None
    return replace(stored, jobs=tuple(earlier[engine] for engine in engines))


def for_same_engines(policy: Policy, tonight: Evidence | None = None) -> Policy:
    """The policy for engines against their own stored rounds.

    Only the noise of measuring is left. The spread between builds holds that noise, so it serves
    where it is small. So do the rounds of any engine that was measured twice `tonight`.
    Where it is large, it may all be noise of measuring, and calmer models say nothing of this one.
    """
    builds = policy.spread or UNKNOWN
    is_calm = builds.deviation <= _CALM * policy.threshold
    engines = _by_engine(tonight).values() if tonight else ()
    repeats = spread_of([[ms for ms, _ in rounds] for rounds in engines if len(rounds) > 1])
    spread = pool(builds if is_calm else UNKNOWN, repeats or UNKNOWN)
    misleads = not is_calm and policy.learned and policy.learned.deviation < builds.deviation
    return replace(
        policy,
        matched=True,
        spread=spread if spread.freedom else None,
        learned=None if misleads else policy.learned,
    )
