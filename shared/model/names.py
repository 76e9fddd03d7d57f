"""Names for engines: how they are written, and which engines may have one."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from trtq.shared.errors import BadInput
from trtq.shared.model.results import Job
from trtq.shared.model.routing import as_words
from trtq.shared.values import Value

_NAME = "[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


class NamedEngine(Value):
    id: str
    job_id: str
    """The job that gave it the name. For a reused engine, that is not the one that built it."""
    gpu: str | None
    toolchain: str
    verified: bool
    """It was at the move, and has not been found wrong since."""
    found_wrong_by: str | None = None


class NameMove(Value):
    """One entry in a name's history. The newest says what the name stands for."""

    name: str
    version: int | None
    """`NAME@VERSION` stands for these engines for good. None where the name was removed."""
    replaces: int | None
    """The version that a rollback from here goes to."""
    action: str
    """`build`, `submit`, `refit`, `set`, `rollback` or `remove`."""
    engines: tuple[NamedEngine, ...]
    """One for each kind of GPU."""
    run_id: str | None
    """The run that the engines come from."""
    user: str
    owner: str
    """Who may make the next move, besides an admin: `user`, unless they gave the name away."""
    at: datetime


class NameQuery(NamedTuple):
    """`NAME`, `NAME@VERSION`, and either with `:GPU`."""

    name: str
    version: int | None = None
    gpu: str | None = None

    @classmethod
    def parse(cls, text: str) -> "NameQuery | None":
        """None for an id, and for what cannot be a name."""
        parts = re.fullmatch(f"({_NAME})(?:@([0-9]{{1,9}}))?(?::(.+))?", text)
        if not parts or is_id(parts[1]):
            return None
        return cls(parts[1], int(parts[2]) if parts[2] else None, parts[3])


def is_id(text: str) -> bool:
    return bool(re.fullmatch("last|[0-9a-fA-F]+", text))


def check_name(name: str) -> str:
    if is_id(name) or not re.fullmatch(_NAME, name):
        raise BadInput(
            f"'{name:.80}' cannot name an engine{', since it reads as an id' * is_id(name)}.",
            "up to 64 letters, digits, '.', '-' and '_', such as prod or bert-v2",
        )
    return name


def on_gpu(engines: Sequence[NamedEngine], wanted: str) -> list[NamedEngine]:
    """Those whose GPU has this name, or else these whole words in it: `A10` is not an A100."""
    exact = [engine for engine in engines if as_words(engine.gpu or "") == as_words(wanted)]
    return exact or [e for e in engines if as_words(wanted) in as_words(e.gpu or "")]


def why_unfit(jobs: Sequence[Job], must_verify: bool) -> str | None:
    """Why the engines of these jobs may not have a name, if they may not."""
    for job in jobs:
        excused = job.status == "skipped" and job.kind == "benchmark" and not must_verify
        if job.status != "succeeded" and not excused:
            state = {"cancelled": "was cancelled", "skipped": "was skipped", "failed": "failed"}
            return f"{job.kind} {job.id[:8]} {state.get(job.status, 'has not ended')}."
        if must_verify and job.kind != "build" and not _verified(job):
            reason = job.accuracy and job.accuracy.reason
            why = f": {reason.rstrip('.')}" if reason else ""
            return f"{job.kind} {job.id[:8]} did not verify the engine{why}."
    wrong = next((job.found_wrong_by for job in jobs if job.found_wrong_by), None)
    return wrong and f"job {wrong[:8]} found the engine's outputs wrong."


def _verified(job: Job) -> bool:
    return bool(job.accuracy and job.accuracy.passed)


def engines_of(jobs: Sequence[Job]) -> tuple[NamedEngine, ...]:
    """The engine of each cell. Of several rounds, the first stands for all."""
    by_cell: dict[str, NamedEngine] = {}
    for job in jobs:
        if job.engine_id and job.toolchain and job.cell not in by_cell:
            by_cell[job.cell] = NamedEngine(
                id=job.engine_id,
                job_id=job.id,
                gpu=job.gpu,
                toolchain=job.toolchain.name,
                verified=any(_verified(each) for each in jobs if each.engine_id == job.engine_id),
            )
    return tuple(by_cell.values())
