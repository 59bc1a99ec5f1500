"""The store in a database: one set of tables on SQLite or PostgreSQL.

Every write holds the same lock. The audit chain needs that anyway, and it is what makes a
decision's reads and its reservation atomic. Threads that queue for it share one commit.
"""

import os
import secrets
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from guard.common.errors import StoreError
from guard.store.audit_table import AuditTable
from guard.store.databases import LOCK_TIMEOUT_SECONDS, database_at
from guard.store.protocol import ResultT, Transaction
from guard.store.schema import MIGRATIONS
from guard.store.statements import SqlTransaction

_MOST_IN_A_GROUP = 32
_HAND_OVER_SECONDS = 0.1


class _Group:
    """Transactions that have run, each under a savepoint, and wait for the same commit."""

    def __init__(self) -> None:
        self.size, self.ended = 0, threading.Event()
        self.failure: str | None = "the store failed before the commit"


class SqlStore:
    """A `Store` on one connection. Unless it may `create` one, the store must be there already."""

    is_durable = True

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._database, self._create = database_at(url, create=create), create
        self._oldest_usable = len(MIGRATIONS) if create else 1
        """A reader migrates nothing: it may have a copy, or no right to write."""
        self._lock = threading.Lock()
        self._queued: list[None] = []
        self._group: _Group | None = None
        self._connection: Any = None
        self._inherited: list[Any] = []
        self._process = os.getpid()
        self._salt = b""
        self._is_closed = False
        with self._connected():
            pass

    @property
    def log(self) -> AuditTable:
        return AuditTable(self.read)

    @contextmanager
    def transaction(self) -> Iterator[SqlTransaction]:
        with self._connected():
            if self._group is None:
                self._begin()
                if not self._queued:
                    with self._committing() as transaction:
                        yield transaction
                    return
                self._group = _Group()
            group = self._group
            group.size += 1
            with self._under_savepoint() as transaction:
                yield transaction
        # The last in the queue commits, but it may have given up its place.
        while not group.ended.wait(_HAND_OVER_SECONDS):
            if self._lock.acquire(blocking=False):
                try:
                    self._end_group(commit=True)
                finally:
                    self._lock.release()
        if group.failure:
            raise StoreError(group.failure)

    def transact(self, work: Callable[[Transaction], ResultT]) -> Generator[Any, Any, ResultT]:
        yield from ()
        return self.run(work)

    def run(self, work: Callable[[Transaction], ResultT]) -> ResultT:
        with self.transaction() as transaction:
            return work(transaction)

    locked = transaction

    @contextmanager
    def sequencer(self) -> Iterator[AuditTable]:
        with self.locked() as transaction:
            yield transaction.log

    @contextmanager
    def reading(self) -> Iterator[SqlTransaction]:
        with self._connected():
            self._end_group(commit=True)
            yield self._statements()

    def read(self, sql: str, *values: object) -> list[Any]:
        """One query, without the write lock."""
        with self.reading() as reader:
            return reader.all(sql, *values)

    def is_unchanged_since(self, mark: int) -> bool:
        """Another process may have written, and the tables keep no count that would tell."""
        return False

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._process == os.getpid():
                self._end_group(commit=True)
            self._disconnect()

    def _statements(self) -> SqlTransaction:
        return SqlTransaction(self._connection, self._database.placeholder, self._salt)

    def _begin(self) -> None:
        try:
            self._connection.execute(self._database.begin)
        except self._database.errors:
            # The server may have restarted since the last use. Nothing is lost by trying again.
            if not getattr(self._connection, "closed", False):
                raise
            self._connect()
            self._connection.execute(self._database.begin)

    @contextmanager
    def _under_savepoint(self) -> Iterator[SqlTransaction]:
        self._connection.execute("SAVEPOINT member")
        try:
            yield self._statements()
        except BaseException:
            self._connection.execute("ROLLBACK TO member")
            raise
        finally:
            # This fails if the database has rolled the whole group back, as on a full disk.
            self._connection.execute("RELEASE member")

    def _end_group(self, *, commit: bool) -> None:
        group, self._group = self._group, None
        if group is None:
            return
        try:
            if commit:
                self._connection.execute("COMMIT")
                group.failure = None
        except self._database.errors as error:
            group.failure = _failed(error)
        finally:
            group.ended.set()
            if group.failure:
                with suppress(*self._database.errors):
                    self._connection.execute("ROLLBACK")

    @contextmanager
    def _committing(self) -> Iterator[SqlTransaction]:
        try:
            yield self._statements()
            self._connection.execute("COMMIT")
        except BaseException:
            with suppress(*self._database.errors):
                self._connection.execute("ROLLBACK")
            raise

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if self._process != os.getpid():
            self._after_fork()
        self._queued.append(None)
        try:
            if not self._lock.acquire(timeout=2 * LOCK_TIMEOUT_SECONDS):
                raise StoreError("the store is busy")
        finally:
            self._queued.pop()
        try:
            if self._is_closed:
                raise StoreError("the store is closed")
            if self._connection is None:
                self._connect()
            yield
        except self._database.errors as error:
            self._end_group(commit=False)
            if self._database.can_reconnect:
                self._disconnect()
            raise StoreError(_failed(error)) from error
        finally:
            try:
                if self._group and (not self._queued or self._group.size >= _MOST_IN_A_GROUP):
                    self._end_group(commit=True)
            finally:
                self._lock.release()

    def _after_fork(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        self._queued, self._group = [], None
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
            # An empty database in the place of this one would have every budget unspent.
            if self._salt not in (b"", salt := bytes.fromhex(settings["salt"])):
                raise StoreError("the database now holds another store; restart to use it")
            self._salt, self._create = salt, False
        except BaseException:
            self._disconnect()
            raise

    def _current_settings(self) -> dict[str, str] | None:
        """Opening an up-to-date store takes no lock, and no right but to read."""
        with suppress(*self._database.errors):
            settings = dict(
                self._connection.execute("SELECT name, value FROM sealguard").fetchall()
            )
            if self._oldest_usable <= int(settings.get("schema_version", 0)) <= len(MIGRATIONS):
                return settings
        return None

    def _migrate(self, transaction: SqlTransaction) -> dict[str, str]:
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


def _failed(error: Exception) -> str:
    return f"the store failed: {str(error).partition(chr(10))[0]}"
