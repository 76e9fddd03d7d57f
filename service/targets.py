"""What an id means where a command needs one result: a name its engines, a decision its choice."""

from collections.abc import Sequence
from typing import NamedTuple

from trtq.service.cells import round_of
from trtq.shared.errors import BadInput, NotFound, WrongEngine
from trtq.shared.model.decisions import PLAIN_KINDS
from trtq.shared.model.results import LIVE, Engine, Job, Run
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.text import quoted
from trtq.storage.store import Store


class Meant(NamedTuple):
    run: Run
    jobs: Sequence[Job]
    """Those of the run that are meant."""
    note: str | None = None
    """What to tell the user, where the id alone does not say which jobs these are."""


def meant_by(store: Store, id: str) -> Meant:
    """The jobs that an id or a name means. Of a name or a decision, each build has its benchmark."""
    if move := store.names.find(id):
        assert move.run_id
        run = store.records.run(move.run_id, snapshots=True)
        return Meant(run, [job for named in move.engines for job in round_of(run, named.job_id)])
    found = store.records.find(id)
    run = store.records.run(found.run_id, snapshots=True)
    if run.kind in PLAIN_KINDS or found.job_id:
        return Meant(run, [job for job in run.jobs if found.job_id in (None, job.id)])
    return _choice_of(run)


def _choice_of(run: Run) -> Meant:
    from trtq.service.decisions.registry import Unreadable, entry_of, read_decision

    entry, short = entry_of(run.kind), run.id[:8]
    decision = read_decision(run.decision) if run.decision else None
    name_a_job = f"name one of its jobs: trtq jobs --run {short}"
    if isinstance(decision, Unreadable):
        raise BadInput(decision.reason, name_a_job)
    if not entry.stands_for:
        return Meant(run, run.jobs)
    lacking = f"the {run.kind} {short} has no {entry.stands_for}"
    if run.status in LIVE:
        raise BadInput(f"{lacking} yet.", f"trtq wait {short}")
    if decision is None:
        raise NotFound(f"{lacking}, since it ended before it could decide.", f"trtq retry {short}")
    if not (jobs := entry.jobs_of(run, decision)):
        raise NotFound(f"{lacking}.", f"trtq show {short}, or {name_a_job}")
    return Meant(run, jobs, entry.describe(decision))


def stored_engines(store: Store, id: str) -> list[Engine]:
    """One engine, or one for each kind of GPU, as --each gpu leaves them."""
    if not store.names.find(id) and (found := store.records.find(id)).kind == "engine":
        return [store.records.engine(found.id)]
    run, jobs, _ = meant_by(store, id)
    made = [job.engine.id for job in jobs if job.engine]
    ids = made or [job.engine_id for job in jobs if job.engine_id and job.kind == "benchmark"]
    if not ids:
        refuse_without_engines(run, jobs)
        found = store.records.find(id)
        raise NotFound(f"the {found.kind} {found.id} has no engine.", f"trtq show {found.id[:8]}")
    engines = [store.records.engine(each) for each in dict.fromkeys(ids)]
    if len({engine.gpu for engine in engines}) < len(engines):
        raise BadInput(
            f"the run {run.id} has {len(engines)} engines.",
            f"one of {quoted(sorted(engine.id for engine in engines))}",
        )
    return engines


def refuse_without_engines(run: Run, jobs: Sequence[Job]) -> None:
    from trtq.service.decisions.registry import entry_of

    runtimes = [RUNTIMES[job.runtime] for job in jobs]
    if runtimes and not any(runtime.builds_engines for runtime in runtimes):
        short = run.id[:8]
        hint = "build the model without --runtime"
        # A part that the decision holds itself is a file for the flag of the same name.
        for part in filter((run.decision or {}).get, entry_of(run.kind).parts):
            hint = f"trtq download {short} --part {part} -o FILE, and build with --{part} FILE"
        raise NotFound(
            f"the run {short} has no engine, since {runtimes[0].title} makes none.", hint
        )


def stored_engine(store: Store, id: str) -> Engine:
    """Takes the id or name of an engine, or the id of a job or run that has just one."""
    if len(engines := stored_engines(store, id)) == 1:
        return engines[0]
    named = store.names.find(id)
    choices = [f"{id}:{engine.gpu}" if named else engine.id for engine in engines]
    raise BadInput(
        f"'{id}' has {len(engines)} engines, one for each kind of GPU.", f"one of {quoted(choices)}"
    )


def refuse_wrong(engine: Engine) -> None:
    if job := engine.found_wrong_by:
        raise WrongEngine(
            f"the engine {engine.id[:8]} gave wrong outputs in job {job[:8]}.",
            f"trtq show {job[:8]}; for a bug report, trtq download {engine.id[:8]} --part "
            "wrong-engine -o FILE",
        )
