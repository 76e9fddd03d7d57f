from collections import Counter
from contextlib import closing

import pytest
from sqlalchemy import inspect, text
from sqlmodel import SQLModel

from support.fleet_stores import database_url, in_processes, open_elsewhere
from support.releases import SCHEMAS, load_release
from trtq.shared.errors import SchemaMismatch
from trtq.shared.values import fingerprint
from trtq.storage import migrations, schema
from trtq.storage.database import Database
from trtq.storage.views import Postgres, Sqlite, view_queries


@pytest.fixture
def database(settings):
    with closing(Database(settings.database_url)) as database:
        yield database


def execute(database, statement):
    with database.write() as session:
        result = session.connection().execute(text(statement))
        return result.all() if result.returns_rows else None


def described(database):
    """All that the database tells of its tables and views, but the order of a table's columns."""
    found = inspect(database.engine)
    kinds = "columns", "pk_constraint", "foreign_keys", "unique_constraints", "indexes"
    facts = {view: found.get_view_definition(view) for view in found.get_view_names()}
    for kind in kinds:
        for (_, table), parts in getattr(found, f"get_multi_{kind}")().items():
            parts = [parts["constrained_columns"]] if kind == "pk_constraint" else parts
            facts[table, kind] = sorted(map(repr, parts))
    return facts


@pytest.mark.parametrize("release", SCHEMAS)
def test_an_upgraded_database_has_the_schema_of_a_new_one(
    request, tmp_path, settings, database, release
):
    load_release(settings, release)
    with pytest.raises(SchemaMismatch, match="Try: trtq db upgrade"):
        schema.ensure_current(database)
    assert schema.upgrade(database) == (SCHEMAS[release], schema.REVISION)
    with closing(Database(database_url(request, database.dialect, tmp_path / "new"))) as new:
        assert schema.upgrade(new) == (None, schema.REVISION)
        assert described(database) == described(new)
    for view in view_queries(Sqlite()):
        execute(database, f"SELECT * FROM {view}")


def test_views_keep_the_rows_that_the_last_release_gave(settings, database):
    load_release(settings, "9133d0c")
    before = {view: execute(database, f"SELECT * FROM {view}") for view in view_queries(Sqlite())}
    schema.upgrade(database)
    [located] = (row for row in before["trtq_runs"] if row[2] == "locate")
    before["trtq_runs"].remove(located)
    before["trtq_runs"].append(["located" if each == "regressed" else each for each in located])
    for view, rows in before.items():
        after = execute(database, f"SELECT * FROM {view}")
        # A view may gain columns at its end.
        assert Counter(row[: len(rows[0])] for row in after) == Counter(map(tuple, rows)), view


def test_the_revision_rises_with_every_change_to_the_schema():
    tables = {
        table.name: [
            sorted([column.name, repr(column.type), column.nullable] for column in table.columns),
            sorted([index.name, *index.columns.keys()] for index in table.indexes),
        ]
        for table in SQLModel.metadata.sorted_tables
    }
    declared = fingerprint(tables, view_queries(Sqlite()), view_queries(Postgres()))[:8]
    assert (schema.REVISION, declared) == ("0016", "1ce22485"), "raise REVISION, then both here"


def test_upgrade_that_fails_changes_nothing(settings, database, monkeypatch):
    load_release(settings)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(migrations, "_STEPS", [*migrations._STEPS, ("9999", lambda _: 1 / 0)])  # noqa: SLF001
        schema.upgrade(database)
    assert schema.upgrade(database) == ("0003", schema.REVISION)


@pytest.mark.parametrize("release", SCHEMAS)
def test_upgrade_keeps_what_a_user_has_added(settings, database, release):
    load_release(settings, release)
    execute(database, "CREATE VIEW mine AS SELECT run_id, status FROM trtq_runs")
    execute(database, "CREATE INDEX my_index ON jobs (cell)")
    if database.dialect == "postgresql":
        execute(database, "GRANT SELECT ON trtq_jobs TO PUBLIC")
    schema.upgrade(database)
    assert execute(database, "SELECT * FROM mine")
    execute(database, "DROP INDEX my_index")
    if database.dialect == "postgresql":
        granted = "SELECT has_table_privilege('public', 'trtq_jobs', 'SELECT')"
        assert execute(database, granted) == [(True,)]


def test_many_processes_can_open_a_new_database_at_once(settings):
    assert sorted(in_processes(8, open_elsewhere, settings)) == list(range(8))
    with closing(Database(settings.database_url)) as database:
        assert schema.upgrade(database) == (schema.REVISION,) * 2


@pytest.mark.parametrize("action", [schema.ensure_current, schema.upgrade])
def test_newer_schema_is_left_alone_and_asks_for_a_newer_trtq(store, action):
    with store.database.write() as session:
        session.connection().execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SchemaMismatch, match=r"(?s)schema 9999.*pip install --upgrade"):
        action(store.database)
