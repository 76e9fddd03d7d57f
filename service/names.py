"""Gives names to engines, and moves them back."""

from collections.abc import Sequence

from trtq.service.cells import round_of
from trtq.service.context import Context
from trtq.service.targets import meant_by, refuse_wrong, stored_engines
from trtq.shared.errors import BadInput, NotFound
from trtq.shared.model.access import Role
from trtq.shared.model.names import NamedEngine, NameMove, check_name, engines_of, why_unfit
from trtq.storage.names import PROTECTED_VERSIONS
from trtq.storage.store import Store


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
