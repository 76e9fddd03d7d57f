"""Frees space in the store, and upgrades its schema."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from trtq.service.context import Context
from trtq.shared.errors import BadInput, StoreFull
from trtq.shared.files import is_full
from trtq.shared.units import format_size
from trtq.storage import schema
from trtq.storage.blobs import Folder, open_blobs
from trtq.storage.database import Database
from trtq.storage.gc import Collected, collect


def gc(
    context: Context, older_than: float | None, max_size: int | None, dry_run: bool
) -> Collected:
    if older_than is None and max_size is None:
        raise BadInput("gc needs an age, a size or both.", "trtq gc --older-than 30d --dry-run")
    blobs = open_blobs(context.settings.artifacts_url)
    with _database_even_if_full(context) as database:
        folders = [Path(database.name).parent] * (database.dialect == "sqlite")
        folders += [blobs.root] if isinstance(blobs, Folder) and blobs.root.is_dir() else []
        if full := next(filter(is_full, folders), None):
            context.observer.message(f"The disk of '{full}' is full.")
        done = collect(database, blobs, older_than, max_size, dry_run)
    if full and not (dry_run or done.files) and is_full(full):
        raise StoreFull(
            f"the disk of '{full}' is full, and gc found nothing to delete among the store's "
            f"{format_size(done.kept_bytes)}.",
            "a shorter --older-than or a smaller --max-size, or delete other files on that disk",
        )
    return done


@contextmanager
def _database_even_if_full(context: Context) -> Iterator[Database]:
    with ExitStack() as stack:
        try:
            database = context.store.database
        except StoreFull:
            database = Database(context.settings.database_url, alone=True)
            schema.ensure_current(stack.enter_context(closing(database)))
        yield database


def upgrade_database(context: Context) -> tuple[str | None, str | None]:
    from trtq.service.decisions.driver import advance_due

    with closing(Database(context.settings.database_url)) as database:
        before, after = schema.upgrade(database)
    if before != after:
        advance_due(context)  # A suite that ended with nobody waiting has not been judged yet.
    return before, after
