"""The store: one set of tables on SQLite or PostgreSQL, changed by one transaction at a time.

Every write holds the same lock. The audit chain needs that anyway, and it is what makes a
decision's reads and its reservation atomic.
"""

import hashlib
import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from guard._errors import StoreError
from guard.store.databases import LOCK_TIMEOUT_SECONDS, database_at
from guard.store.schema import MIGRATIONS
from worldstate_providers.exact import dumps

__all__ = ["Store", "Transaction", "microseconds"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta.resolution


class Transaction:
    def __init__(self, connection: Any, placeholder: str, salt: bytes) -> None:
        self._connection, self._placeholder, self._salt = connection, placeholder, salt

    def run(self, sql: str, *values: Any) -> Any:
        return self._connection.execute(sql.replace("?", self._placeholder), values)

    def run_for_each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            self._connection.cursor().executemany(sql.replace("?", self._placeholder), rows)

    def all(self, sql: str, *values: Any) -> list[Any]:
        return list(self.run(sql, *values).fetchall())

    def first(self, sql: str, *values: Any) -> Any:
        """The first row, or None."""
        return next(iter(self.all(sql, *values)), None)

    def digest(self, *parts: Any) -> str:
        """A key for JSON data, which doesn't show the data and means nothing outside this store."""
        text = dumps(parts, sort_keys=True, normalised=True)
        return hashlib.blake2b(text.encode(), digest_size=20, key=self._salt).hexdigest()


class Store:
    """Thread-safe. With no URL it lives in memory, and is made when it is first needed."""

    def __init__(self, url: str | None, *, create: bool = True) -> None:
        self._database, self._create = database_at(url, create=create), create
        self.is_durable = self._database.is_durable
        self._lock = threading.Lock()
        self._connection: Any = None
        self._inherited: list[Any] = []
        self._process = os.getpid()
        self._salt = b""
        self._is_closed = False
        if url is not None:
            with self._connected():
                pass

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commits if the block ends normally. A failure of the database is a `StoreError`."""
        with self._connected():
            try:
                self._connection.execute(self._database.begin)
            except self._database.errors:
                # The server may have restarted since the last use. Nothing is lost by trying again.
                if not getattr(self._connection, "closed", False):
                    raise
                self._connect()
                self._connection.execute(self._database.begin)
            with self._committing() as transaction:
                yield transaction

    def read(self, sql: str, *values: Any) -> list[Any]:
        """One query, without the write lock."""
        with self._connected():
            return Transaction(self._connection, self._database.placeholder, b"").all(sql, *values)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

    @contextmanager
    def _committing(self) -> Iterator[Transaction]:
        try:
            yield Transaction(self._connection, self._database.placeholder, self._salt)
            self._connection.execute("COMMIT")
        except BaseException:
            with suppress(*self._database.errors):
                self._connection.execute("ROLLBACK")
            raise

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if self._process != os.getpid():
            self._after_fork()
        if not self._lock.acquire(timeout=2 * LOCK_TIMEOUT_SECONDS):
            raise StoreError("the store is busy")
        try:
            if self._is_closed:
                raise StoreError("the store is closed")
            if self._connection is None:
                self._connect()
            yield
        except self._database.errors as error:
            if self._database.can_reconnect:
                self._disconnect()
            raise StoreError(f"the store failed: {str(error).partition(chr(10))[0]}") from error
        finally:
            self._lock.release()

    def _after_fork(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        if self._database.can_reconnect:
            # Closing the parent's connection, even by dropping it, would disturb the parent.
            self._inherited.append(self._connection)
            self._connection = None

    def _connect(self) -> None:
        self._connection = self._database.connect()
        try:
            if not (settings := self._current_settings()):
                self._connection.execute(self._database.begin)
                with self._committing() as transaction:
                    settings = self._migrate(transaction)
            self._salt = bytes.fromhex(settings["salt"])
        except BaseException:
            self._disconnect()
            raise

    def _current_settings(self) -> dict[str, str] | None:
        """Opening an up-to-date store takes no lock, and no right but to read."""
        with suppress(*self._database.errors):
            settings = dict(
                self._connection.execute("SELECT name, value FROM sealguard").fetchall()
            )
            if settings.get("schema_version") == str(len(MIGRATIONS)):
                return settings
        return None

    def _migrate(self, transaction: Transaction) -> dict[str, str]:
        transaction.run("CREATE TABLE IF NOT EXISTS sealguard (name TEXT PRIMARY KEY, value TEXT)")
        settings = dict(transaction.all("SELECT name, value FROM sealguard"))
        version = int(settings.get("schema_version", 0))
        if version > len(MIGRATIONS):
            raise StoreError(
                f"the store has schema version {version}; upgrade Sealguard to open it"
            )
        if not version and not self._create:
            raise StoreError("the database holds no Sealguard store")
        if version < len(MIGRATIONS):
            for migration in MIGRATIONS[version:]:
                for statement in migration:
                    transaction.run(statement)
            settings = {"salt": secrets.token_hex(32), **settings}
            settings["schema_version"] = str(len(MIGRATIONS))
            transaction.run("DELETE FROM sealguard")
            transaction.run_for_each("INSERT INTO sealguard VALUES (?, ?)", settings.items())
        return settings

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None and self._process == os.getpid():
            with suppress(*self._database.errors):
                connection.close()
