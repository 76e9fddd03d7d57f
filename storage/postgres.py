"""A PostgreSQL connection that notices a frozen server.

A frozen server's kernel goes on acknowledging packets, so no TCP time-out fires. A plain deadline
would end slow, honest queries. So a long silence is checked by knocking with a second connection.
"""

import time
from collections.abc import Generator
from typing import Any

import psycopg

_SILENCE_SECONDS = 1.5


class WatchedConnection(psycopg.Connection[Any]):
    parameters: dict[str, Any]

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes this several times a second, whether or not the socket is ready."""
        heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > _SILENCE_SECONDS:
                    self._knock()
                    heard = time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as done:
            return done.value

    def _knock(self) -> None:
        try:
            psycopg.connect(**self.parameters).close()
        except psycopg.errors.ConnectionTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError("the server has stopped answering") from None
        except psycopg.OperationalError:
            pass  # A refusal, such as "too many clients", is an answer.


def connect(_dialect: object, _record: object, _: object, parameters: Any) -> WatchedConnection:
    # Behind a pooler such as pgbouncer, each transaction may run in another server session. So
    # nothing is left in one: no prepared statement, and no SET but a local one.
    connection = WatchedConnection.connect(**parameters, prepare_threshold=None)
    connection.parameters = dict(parameters)
    return connection
