"""Gives names to engines, and moves them back."""

from collections.abc import Sequence

from trtq.service.cells import round_of
from trtq.service.context import Context
from trtq.service.targets import meant_by, refuse_wrong, stored_engines
from trtq.shared.errors import BadInput, NotFound
from trtq.shared.model.access import Role
from trtq.shared.model.names import NamedEngine, NameMove, check_name, engines_of, why_unfit
from trtq.shared.model.runtimes import RUNTIMES
from trtq.shared.options import Options
from trtq.storage.names import PROTECTED_VERSIONS
from trtq.storage.queue import NewJob
from trtq.storage.store import Store


def check_options(context: Context, name: str, options: Options) -> None:
    """Refuses a --name that could never move, before any work is done for it."""
    context.store.names.require_own(check_name(name), context.caller)
    if not (runtime := RUNTIMES[options.runtime]).builds_engines:
        raise BadInput(f"{runtime.title} makes no engine to name.", "leave out --name")
    if others := [each for each in options.each if each != "gpu"]:
        raise BadInput(
            f"a name stands for one engine for each kind of GPU, not for each {others[0]}.",
            f"choose one with --on {others[0]}=…, or leave out --name",
        )


def check_jobs(jobs: Sequence[NewJob]) -> None:
    """As `check_options`, once it is known where the jobs go."""
    for job in jobs:
        if job.spec.kind == "benchmark" and (job.skipped or not job.spec.options.verify):
            why = job.skipped.message if job.skipped else "--no-verify was given."
            hint = "trtq build --name NAME names an engine that has not been verified"
            raise BadInput(f"submit moves a name only to a verified engine: {why}", hint)


def set_name(context: Context, name: str, id: str, give_to: str | None) -> NameMove:
    store = context.store
    check_name(name)
    if give_to is not None:
        context.caller.require(Role.ADMIN, "giving a name away")
        if give_to not in [token.name for token in store.tokens.listed()]:
            raise NotFound(f"there is no token '{give_to}'.", "trtq token list")
    stored_engines(store, id)  # Refuses an id that has none, or several for one kind of GPU.
    run, meant, note = meant_by(store, id)
    jobs = list({job.id: job for each in meant for job in round_of(run, each.id)}.values())
    if reason := why_unfit(jobs, must_verify=False):
        raise BadInput(f"'{id}' cannot have a name: {reason}", f"trtq show {run.id[:8]}")
    engines = engines_of(jobs)
    _hold_files(store, engines, "build it again")
    if note:
        context.observer.message(note)
    return store.names.set(name, run.id, engines, context.caller, give_to)


def roll_back(context: Context, name: str, to: int | None) -> NameMove:
    store = context.store
    version = store.names.history(name)[0].replaces if to is None else to
    if version is None or (old := store.names.find(f"{name}@{version}")) is None:
        wanted = "earlier version to go back to" if version is None else f"version {version}"
        raise BadInput(f"'{name}' has no {wanted}.", f"trtq name history {name}")
    hint = f"a later version: gc keeps the engines of a name's last {PROTECTED_VERSIONS} versions"
    _hold_files(store, old.engines, hint)
    return store.names.roll_back(name, version, context.caller)


def _hold_files(store: Store, engines: Sequence[NamedEngine], hint: str) -> None:
    """Marks them as used first, so that a gc that is under way cannot take them after the check."""
    for named in engines:
        refuse_wrong(engine := store.records.engine(named.id))
        model = engine.spec.model.files if engine.spec.model else {}
        files = engine.files | engine.spec.files | model
        store.artifacts.touch([engine.sha256, *files.values()])
        if store.artifacts.blobs.size(engine.sha256) is None:
            raise NotFound(f"the engine {engine.id[:8]} is no longer in the artifact store.", hint)
