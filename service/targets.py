"""What an id means where a command needs one result: a name its engines, and a sweep its winner."""

from collections.abc import Sequence
from typing import NamedTuple

from trtq.shared.errors import BadInput, NotFound, WrongEngine
from trtq.shared.model.results import LIVE, Engine, Job, Run
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.text import quoted
from trtq.shared.values import Json
from trtq.storage.store import Store

_SOUGHT = {"repair": "engine that passes", "shrink": "model that fails"}
"""The searches whose decision names one cell."""


class Meant(NamedTuple):
    run: Run
    jobs: Sequence[Job]
    """Those of the run that are meant."""
    note: str | None = None
    """What to tell the user, where the id alone does not say which jobs these are."""


def meant_by(store: Store, id: str) -> Meant:
    """For a name or a sweep, whole rounds: each build with its benchmark."""
    if move := store.names.find(id):
        assert move.run_id
        run = store.records.run(move.run_id, snapshots=True)
        return Meant(run, [job for named in move.engines for job in round_of(run, named.job_id)])
    found = store.records.find(id)
    run = store.records.run(found.run_id, snapshots=True)
    if run.kind == "sweep" and not found.job_id:
        return _winner(run)
    if run.kind in _SOUGHT and not found.job_id:
        return _sought(run)
    return Meant(run, [job for job in run.jobs if found.job_id in (None, job.id)])


def round_of(run: Run, job_id: str) -> list[Job]:
    head = next(job.depends_on or job.id for job in run.jobs if job.id == job_id)
    return [job for job in run.jobs if head in (job.id, job.depends_on)]


def _decision(run: Run, sought: str) -> Json:
    short = run.id[:8]
    if run.status in LIVE:
        raise BadInput(f"the {run.kind} {short} has no {sought} yet.", f"trtq wait {short}")
    if not run.decision:
        raise NotFound(
            f"the {run.kind} {short} has no {sought}, since it ended before it could decide.",
            f"trtq retry {short}",
        )
    return run.decision


def _winner(run: Run) -> Meant:
    from trtq.shared.model.decisions import Sweep

    short = run.id[:8]
    sweep = Sweep.model_validate(_decision(run, "winner"))
    for trial in sweep.trials:
        if trial.name == sweep.winner and trial.confirmation:
            jobs = round_of(run, trial.confirmation.job_ids[-1])
            note = f"This is the winner of the sweep {short}: {trial.name}."
            return Meant(run, jobs, f"{note} {sweep.why_not_final or ''}".strip())
    raise NotFound(
        f"the sweep {short} has no winner.", f"name one of its jobs: trtq jobs --run {short}"
    )


def _sought(run: Run) -> Meant:
    short = run.id[:8]
    if not (cell := _decision(run, _SOUGHT[run.kind])["cell"]):
        raise NotFound(
            f"the {run.kind} {short} found no {_SOUGHT[run.kind]}.", f"trtq show {short}"
        )
    jobs = [job for job in run.jobs if job.cell == cell and job.kind != "cut"]
    return Meant(run, jobs, f"This is the {_SOUGHT[run.kind]}, from the {run.kind} {short}.")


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


def refuse_wrong(engine: Engine) -> None:
    """For whatever hands an engine on."""
    if job := engine.found_wrong_by:
        raise WrongEngine(
            f"the engine {engine.id[:8]} gave wrong outputs in job {job[:8]}.",
            f"trtq show {job[:8]}; for a bug report, trtq download {engine.id[:8]} --part "
            "wrong-engine -o FILE",
        )


def refuse_without_engines(run: Run, jobs: Sequence[Job]) -> None:
    runtimes = [RUNTIMES[job.runtime] for job in jobs]
    if runtimes and not any(runtime.builds_engines for runtime in runtimes):
        short = run.id[:8]
        config = f"trtq download {short} --part config -o repair.toml, and build with --config"
        raise NotFound(
            f"the run {short} has no engine, since {runtimes[0].title} makes none.",
            config if run.kind == "repair" else "build the model without --runtime",
        )


def only_one(store: Store, id: str, engines: Sequence[Engine]) -> Engine:
    if len(engines) == 1:
        return engines[0]
    named = store.names.find(id)
    choices = [f"{id}:{engine.gpu}" if named else engine.id for engine in engines]
    raise BadInput(
        f"'{id}' has {len(engines)} engines, one for each kind of GPU.", f"one of {quoted(choices)}"
    )
