"""Creates the schema, checks its version, and upgrades it."""

from pathlib import Path

from sqlalchemy import inspect, text
from sqlmodel import Session

from trtq.shared.errors import SchemaMismatch
from trtq.storage.database import Database

_MIGRATIONS = Path(__file__).parent / "migrations"
# Revisions are named after their files, so the check needs no import of Alembic, which is slow.
REVISIONS = sorted(path.name[:4] for path in (_MIGRATIONS / "versions").glob("[0-9]*.py"))
_UPGRADE_LOCK = 0x74727471


def _revision(session: Session) -> str | None:
    connection = session.connection()
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found


def ensure_current(database: Database) -> None:
    """Creates an empty database's tables. An older schema is upgraded only on request."""
    with database.read() as session:
        found = _revision(session)
    if found is None:
        upgrade(database)
    elif found != REVISIONS[-1]:
        _refuse_newer(found)
        raise SchemaMismatch(
            f"the database has schema {found}, and this trtq needs {REVISIONS[-1]}.",
            "trtq db upgrade, then restart the workers on this version",
        )


def _refuse_newer(found: str | None) -> None:
    if found is not None and found not in REVISIONS:
        raise SchemaMismatch(
            f"the database has schema {found}, from a newer trtq; this one knows {REVISIONS[-1]}.",
            "install the trtq version that ran trtq db upgrade (pip install --upgrade)",
        )


def upgrade(database: Database, to: str = "head") -> tuple[str | None, str | None]:
    """Migrates in one transaction. Returns the revisions before and after."""
    from alembic import command
    from alembic.config import Config

    with database.write() as session:
        connection = session.connection()
        if database.dialect == "postgresql":
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _UPGRADE_LOCK})
        _refuse_newer(before := _revision(session))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, to)
        return before, _revision(session)
