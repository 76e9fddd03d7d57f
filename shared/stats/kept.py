"""Evidence from engines that are measured more than once. Each engine is one build's worth."""

from dataclasses import replace

from trtq.shared.model.results import Job
from trtq.shared.stats.evidence import Evidence
from trtq.shared.stats.policy import Policy
from trtq.shared.stats.spread import UNKNOWN, pool, spread_of

# Builds that spread by more than this part of the threshold would keep a cell from showing `same`.
_CALM = 0.5


def is_kept(job: Job) -> bool:
    """It measures an engine that another run built."""
    return job.kind == "benchmark" and bool(job.engine_id) and not job.depends_on


def is_lost(job: Job) -> bool:
    """The kept engine that it was to measure is no longer in the store."""
    return is_kept(job) and job.error is not None and job.error.kind == "corrupt_artifact"


def _by_engine(side: Evidence) -> dict[str, list[tuple[float, Job]]]:
    engines: dict[str, list[tuple[float, Job]]] = {}
    for job, benchmark in side.counted:
        if is_kept(job):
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
