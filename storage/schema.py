"""Creates the schema, checks its revision, and upgrades it.

After a change to `tables.py` or `views.py`, raise `REVISION`: an upgrade then adds
whatever the database lacks. For stored rows that must change too, add a step to `migrations.py`.
"""

from sqlalchemy import Connection, inspect, text
from sqlalchemy.schema import CreateColumn, CreateIndex
from sqlmodel import Session, SQLModel, delete, select

from trtq.shared.errors import SchemaMismatch
from trtq.storage.database import Database, lock
from trtq.storage.tables import RevisionRow
from trtq.storage.views import Postgres, Sqlite, view_queries

REVISION = "0016"


def _revision(session: Session) -> str | None:
    """The schema's revision, or None for an empty database. One from a newer trtq is refused."""
    if not inspect(session.connection()).has_table(str(RevisionRow.__tablename__)):
        return None
    found = session.exec(select(RevisionRow.version_num)).first()
    if found and found > REVISION:
        raise SchemaMismatch(
            f"the database has schema {found}, from a newer trtq; this one knows {REVISION}.",
            "install the trtq version that ran trtq db upgrade (pip install --upgrade)",
        )
    return found


def ensure_current(database: Database) -> None:
    """Creates an empty database's tables. An older schema is upgraded only on request."""
    with database.read() as session:
        found = _revision(session)
    if found is None:
        upgrade(database)
    elif found != REVISION:
        raise SchemaMismatch(
            f"the database has schema {found}, and this trtq needs {REVISION}.",
            "trtq db upgrade, then restart the workers on this version",
        )


def upgrade(database: Database) -> tuple[str | None, str]:
    """Migrates in one transaction. Returns the revisions before and after."""
    with database.write() as session:
        lock(session, "trtq db upgrade")
        if (before := _revision(session)) != REVISION:
            _add_what_is_missing(session.connection())
            if before:
                from trtq.storage.migrations import migrate_rows

                migrate_rows(session, before)
            _replace_views(session.connection())
            session.exec(delete(RevisionRow))
            session.add(RevisionRow(version_num=REVISION))
    return before, REVISION


def _add_what_is_missing(connection: Connection) -> None:
    """Adds tables, columns and indexes. Nothing is dropped or altered, so a user's own stay."""
    found = inspect(connection).get_multi_columns()
    for table in SQLModel.metadata.sorted_tables:
        if (None, table.name) not in found:
            table.create(connection)
            continue
        present = {column["name"] for column in found[None, table.name]}
        for column in (column for column in table.columns if column.name not in present):
            definition = CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
        for index in table.indexes:
            connection.execute(CreateIndex(index, if_not_exists=True))


def _replace_views(connection: Connection) -> None:
    """On PostgreSQL a view keeps its grants, so its query may gain columns only at the end."""
    on_sqlite = connection.dialect.name == "sqlite"
    for name, query in view_queries(Sqlite() if on_sqlite else Postgres()).items():
        if on_sqlite:
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        create = "CREATE VIEW" if on_sqlite else "CREATE OR REPLACE VIEW"
        connection.execute(text(f"{create} {name} AS {query}".replace(":", r"\:")))
