"""Connections to PostgreSQL on which every exchange is one round trip, and has a deadline.

They keep nothing from one transaction to the next: no prepared statement, setting or lock. So a
pooler such as PgBouncer may give each transaction another server connection.
"""

import operator
import selectors
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

import psycopg
from psycopg import pq
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from guard.common.errors import StoreError
from guard.store import databases
from guard.store.databases import STAND_INS, Query, failed

SILENCE_SECONDS = 10
"""How long the server may take to connect, or stay silent over a query that should be quick."""
MOST_CONNECTIONS = 10

_BYTES_A_SECOND = 1_000_000
_UNDEFINED = "42P01", "42883"
_IDLE = pq.TransactionStatus.IDLE
_SELECTOR = getattr(selectors, "PollSelector", selectors.SelectSelector)
_DECODERS: dict[int, Callable[[bytes], object]] = {
    psycopg.postgres.types[name].oid: decode
    for names, decode in (
        (("int2", "int4", "int8"), int),
        (("float4", "float8"), float),
        (("numeric",), lambda text: Decimal(text.decode())),
        (("bool",), b"t".__eq__),
    )
    for name in names
}


class Broken(StoreError):
    """The connection has ended or gone silent, so what was last sent may have taken effect."""


class Rejected(StoreError):
    """The server has answered with an error, and the transaction will not commit."""

    def __init__(self, message: str, sqlstate: str) -> None:
        if sqlstate in _UNDEFINED:
            message += "; the database holds no Sealguard store"
        super().__init__(failed(message))
        self.detail, self.sqlstate = message, sqlstate


class Wire:
    """A connection, used through libpq: psycopg's cursors have no deadline."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._libpq, self._escaping = connection.pgconn, pq.Escaping(connection.pgconn)

    def text(self, query: Query, *, is_numbered: bool = False) -> bytes:
        """With the values quoted by libpq. If `is_numbered`, a stand-in counts from `$1`."""
        first, *parts = query[0].encode().split(b"?")
        pieces = [first]
        for value, part in zip(query[1], parts, strict=True):
            if isinstance(value, str):
                if "\0" in value:
                    raise StoreError(failed("PostgreSQL's text can't hold NUL"))
                quoted = self._escaping.escape_literal(value.encode())
            elif value is None:
                quoted = b"NULL"
            elif is_numbered and value in STAND_INS:
                quoted = b"($1 + %d)" % (value - STAND_INS.start)
            else:
                quoted = b"(%d)" % operator.index(value)
            pieces += quoted, part
        return b"".join(pieces)

    def send(self, queries: Sequence[Query], patience: float = 0) -> list[list[Any]]:
        """Gives each query's rows. The server may be silent for `patience` seconds extra."""
        libpq, text, results = self._libpq, b";".join(map(self.text, queries)), []
        seconds = SILENCE_SECONDS + patience + len(text) / _BYTES_A_SECOND
        try:
            libpq.send_query(text)
            while libpq.flush():
                self._wait(selectors.EVENT_READ | selectors.EVENT_WRITE, seconds)
            while True:
                while libpq.is_busy():
                    self._wait(selectors.EVENT_READ, seconds)
                if (result := libpq.get_result()) is None:
                    break
                results.append(result)
        except BaseException as error:
            libpq.finish()
            if isinstance(error, psycopg.Error | OSError):
                raise Broken(failed(error)) from error
            raise
        if results[-1].status == pq.ExecStatus.FATAL_ERROR:
            field = results[-1].error_field
            if field(pq.DiagnosticField.SEVERITY_NONLOCALIZED) != b"ERROR":
                libpq.finish()
                raise Broken(failed(results[-1].get_error_message()))
            said = field(pq.DiagnosticField.MESSAGE_PRIMARY), field(pq.DiagnosticField.SQLSTATE)
            raise Rejected(*((each or b"").decode(errors="replace") for each in said))
        return list(map(_rows, results))

    def has_ended(self) -> bool:
        """An idle connection has something to read only if the server has said goodbye."""
        return self._is_ready(selectors.EVENT_READ, 0)

    def _wait(self, events: int, seconds: float) -> None:
        if not self._is_ready(events, seconds):
            raise TimeoutError("the server has not answered in time")
        self._libpq.consume_input()

    def _is_ready(self, events: int, seconds: float) -> bool:
        with _SELECTOR() as selector:
            selector.register(self._libpq.socket, events)
            return bool(selector.select(seconds))


def _rows(result: pq.abc.PGresult) -> list[Any]:
    decoders = [(at, _DECODERS.get(result.ftype(at), bytes.decode)) for at in range(result.nfields)]
    get = result.get_value
    return [
        tuple(None if (text := get(row, at)) is None else decode(text) for at, decode in decoders)
        for row in range(result.ntuples)
    ]


class Pool:
    """One process's connections.

    When one breaks, the rest are suspect, and all are dropped. The next caller connects for
    itself, so that it fails at once and with the reason, or recovers as soon as the server has.
    """

    def __init__(self, url: str) -> None:
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            # libpq's message would quote the URL, password and all.
            raise StoreError("the PostgreSQL URL can't be read") from None
        own = {"client_encoding": "UTF8", "autocommit": True}
        self._settings: dict[str, Any] = {"connect_timeout": SILENCE_SECONDS, **given, **own}
        self._pool: ConnectionPool[Any] | None = None
        self._opening = threading.Lock()
        self._failure = 0.0, ""
        self._is_closed = False

    @contextmanager
    def wire(self) -> Iterator[Wire]:
        pool, connection = self._take()
        wire = Wire(connection)
        try:
            yield wire
        finally:
            if not connection.closed and connection.pgconn.transaction_status != _IDLE:
                with suppress(StoreError):  # The pool's own rollback would have no deadline.
                    wire.send([("ROLLBACK", ())])
            if connection.closed:
                self._drop(pool)
            pool.putconn(connection)

    def close(self) -> None:
        self._is_closed = True
        self.disconnect()

    def disconnect(self) -> None:
        if pool := self._pool:
            self._drop(pool)

    def _take(self) -> tuple[ConnectionPool[Any], psycopg.Connection[Any]]:
        for _ in range(3):
            pool = self._pool or self._open()
            try:
                connection = pool.getconn(databases.LOCK_TIMEOUT_SECONDS)
            except PoolClosed:
                continue
            except PoolTimeout:
                break
            if not Wire(connection).has_ended():
                return pool, connection
            self._drop(pool)
            pool.putconn(connection)
        raise StoreError(failed("no connection is free"))

    def _open(self) -> ConnectionPool[Any]:
        asked_at = time.monotonic()
        with self._opening:
            if self._is_closed:
                raise StoreError("the store is closed")
            if pool := self._pool:
                return pool
            if self._failure[0] > asked_at:  # Those who have waited for one attempt share its end.
                raise StoreError(self._failure[1])
            try:
                psycopg.connect(**self._settings).close()
            except psycopg.Error as error:
                self._failure = time.monotonic(), failed(error)
                raise StoreError(failed(error)) from error
            self._pool = pool = ConnectionPool(
                kwargs=self._settings,
                min_size=1,
                max_size=MOST_CONNECTIONS,
                num_workers=1,
                reconnect_timeout=0,
                reconnect_failed=self._drop_if_empty,
                open=True,
            )
            return pool

    def _drop_if_empty(self, pool: ConnectionPool[Any]) -> None:
        if not pool.get_stats()["pool_size"]:  # In a thread, since closing waits for this one.
            threading.Thread(target=self._drop, args=[pool], daemon=True).start()

    def _drop(self, pool: ConnectionPool[Any]) -> None:
        if self._pool is pool:
            self._pool = None
        pool.close(timeout=1)
