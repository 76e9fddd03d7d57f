"""Connections and transactions, on SQLite or PostgreSQL."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    URL,
    ColumnElement,
    Double,
    Select,
    create_engine,
    dialects,
    event,
    literal_column,
    make_url,
)
from sqlalchemy.engine import Connection, Row
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlmodel import Session, SQLModel, func, insert, select

from trtq.shared.errors import BadInput, StoreFull, TrtqError, Unreachable
from trtq.shared.files import is_full, private_folder, trying_to
from trtq.shared.text import redact
from trtq.shared.values import Json, strict_json

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]

_BUSY_SECONDS = 30
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_DEFAULTS = {
    "connect_timeout": "3",
    "application_name": "trtq",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}
_CLOCKS = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400.0)",
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) AS double precision)",
}


class CommitInDoubt(Unreachable):
    """The connection broke while a change was being committed, so it may have been saved."""


class Database:
    def __init__(self, url: str, alone: bool = False, pool_size: int = 5) -> None:
        """SQLite opens on a full disk only `alone`: that needs no file to share with other processes.

        `pool_size` is how many connections outlast their transactions.
        """
        parsed = _parse(url)
        self.dialect = parsed.get_backend_name()
        self.name = str(parsed.database) if self.dialect == "sqlite" else redact(url)
        # One clock for every host, whatever their own clocks say.
        self.now: ColumnElement[float] = literal_column(_CLOCKS[self.dialect], Double)
        try:
            self.engine = create_engine(
                parsed,
                pool_size=pool_size,
                pool_pre_ping=self.dialect != "sqlite",
                json_serializer=strict_json,
                hide_parameters=True,
            )
        except ImportError:
            raise BadInput(
                "PostgreSQL needs the psycopg package.", "install trtq with its postgres extra"
            ) from None
        if self.dialect == "sqlite":
            _create_private(Path(self.name))
            event.listen(self.engine, "connect", lambda opened, _: _prepare_sqlite(opened, alone))
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            from trtq.storage import postgres

            event.listen(self.engine, "do_connect", postgres.connect)
            event.listen(self.engine, "begin", _begin_postgres)
        self.insert: Callable[[type[SQLModel]], Any] = getattr(dialects, self.dialect).insert
        """Makes an INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
        self._writer = self.engine.execution_options(writing=True)

    def read(self) -> AbstractContextManager[Session]:
        return self._transaction(writing=False)

    def write(self) -> AbstractContextManager[Session]:
        return self._transaction(writing=True)

    @contextmanager
    def _transaction(self, writing: bool) -> Iterator[Session]:
        committing = False
        try:
            bind = self._writer if writing else self.engine
            with Session(bind, expire_on_commit=False) as session, session.begin():
                yield session
                committing = writing
        except (DBAPIError, sqlite3.Error) as error:
            explained = self._explain(getattr(error, "orig", error))
            if committing and getattr(error, "connection_invalidated", False):
                raise CommitInDoubt(explained.message, explained.hint) from error
            raise explained from error

    def time(self) -> float:
        with self.read() as session:
            return clock(session)

    def _for_lack_of_room(self, error: BaseException) -> bool:
        if self.dialect != "sqlite":
            return getattr(error, "sqlstate", None) == _POSTGRES_DISK_FULL
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        # With no room for the files that it keeps beside the database, SQLite says only these.
        vague = code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
        return code == sqlite3.SQLITE_FULL or (vague and is_full(Path(self.name).parent))

    def _explain(self, error: BaseException) -> TrtqError:
        if self._for_lack_of_room(error):
            with_gc = ", for example with trtq gc --older-than 30d" * (self.dialect == "sqlite")
            return StoreFull(
                f"the disk of the database {self.name} is full.", f"free some space{with_gc}"
            )
        reason = redact(" ".join(str(error).split()))[:300]
        return Unreachable(
            f"cannot use the database {self.name}: {reason}",
            "check that it is running and that TRTQ_DATABASE_URL is right",
        )

    def close(self) -> None:
        self.engine.dispose()


class Queries:
    """The base of each group of queries. Its helpers run one statement, in a transaction of its own."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def _all(self, query: Select[T]) -> Sequence[T]:
        """For a query of one column, or of one row class."""
        with self._database.read() as session:
            return session.scalars(query).all()

    def _first(self, query: Select[T]) -> T | None:
        return next(iter(self._all(query.limit(1))), None)

    def _rows(self, query: Any) -> Sequence[AnyRow]:
        with self._database.read() as session:
            rows: Sequence[AnyRow] = session.exec(query).all()
        return rows

    def _change(self, statement: Any) -> int:
        """Returns how many rows it changed."""
        with self._database.write() as session:
            counted = statement.execution_options(preserve_rowcount=True)  # An INSERT's too.
            return session.connection().execute(counted).rowcount

    def _put(self, table: type[SQLModel], key: Json, values: Json) -> None:
        """Inserts the row with this primary key, or updates it."""
        statement = self._database.insert(table).values(key | values)
        self._change(statement.on_conflict_do_update(index_elements=list(key), set_=values))


def insert_rows(session: Session, table: type[SQLModel], rows: Sequence[Json]) -> None:
    """Inserts in one statement, which is far quicker than making a row object of each."""
    if rows:
        session.connection().execute(insert(table), rows)


def lock(session: Session, name: str) -> None:
    """Locks a name until the transaction ends. On SQLite, writers take turns anyway."""
    if session.connection().dialect.name == "postgresql":
        session.exec(select(func.pg_advisory_xact_lock(func.hashtext(name))))


def clock(session: Session) -> float:
    """The database's time, which is read once in a transaction."""
    if "now" not in session.info:
        connection = session.connection()
        now = connection.exec_driver_sql(f"SELECT {_CLOCKS[connection.dialect.name]}")
        session.info["now"] = now.scalar_one()
    return float(session.info["now"])


def _parse(url: str) -> URL:
    hint = (
        "set TRTQ_DATABASE_URL to sqlite:///PATH or postgresql://HOST/NAME, "
        "with USER:PASSWORD@ before HOST"
    )
    if url.startswith("sqlite:///") and url[10:] not in ("", ":memory:"):
        # Taken as a plain path, so that a folder's name may hold ? or %.
        return URL.create("sqlite", database=str(Path(url[10:]).absolute()))
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise BadInput("the database URL is malformed.", hint) from None
    if parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise BadInput(f"trtq cannot use the database {redact(url)}.", hint)
    if "@" in (parsed.host or ""):
        raise BadInput("the database URL is malformed.", "write an @ in the password as %40")
    query = {**_POSTGRES_DEFAULTS, **parsed.query}
    return parsed.set(drivername="postgresql+psycopg", query=query)


def _create_private(path: Path) -> None:
    # Closing any descriptor of a file drops the process's locks on it, SQLite's included.
    private_folder(path.parent)
    with trying_to(f"create the database '{path}'"), suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


def _prepare_sqlite(connection: sqlite3.Connection, alone: bool) -> None:
    if alone:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    connection.isolation_level = None
    connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        # Two processes that switch a new file to WAL at once get an error instead of a wait.
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous = NORMAL")


def _begin_sqlite(connection: Connection) -> None:
    # A deferred transaction that later writes fails at once when another has written meanwhile.
    writing = connection.get_execution_options().get("writing")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")


def _begin_postgres(connection: Connection) -> None:
    # A worker that freezes inside a transaction must not hold its job's row for ever.
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10s'")
