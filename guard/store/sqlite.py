"""SQLite: readers take no lock, and the one writer checks versions and chains as it commits."""

import os
import sqlite3
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakSet

from guard.common.errors import StoreError
from guard.common.forking import before_fork, new_lock
from guard.common.lanes import Lane, here, lane_for, needs
from guard.store import chain, databases
from guard.store.databases import (
    OTHER_STORE,
    STAMP,
    STAND_INS,
    Changes,
    Channel,
    Conflict,
    Query,
    Read,
    Sql,
    Statement,
    Verdicts,
    failed,
)
from guard.store.statements import versions_of

_FEW_ROWS = 200
_NUMBER = "number"
"""The row of `versions` that counts for `next_seq`."""
_SET_NUMBER = (
    f"INSERT INTO versions VALUES ('{_NUMBER}', ?)"
    " ON CONFLICT DO UPDATE SET version = max(version, excluded.version)"
)
_IS_LOGGED = "SELECT 1 FROM artifacts WHERE digest = ?"
_HEAD = (
    f"SELECT ({STAMP}), (SELECT version FROM versions WHERE key = '{_NUMBER}'), seq, hash"
    " FROM (SELECT 1) LEFT JOIN audit ON seq = (SELECT max(seq) FROM audit)"
)


class _Handle:
    """A connection that is opened when needed, so that it can be closed for a fork.

    SQLite notes in memory which file locks the process holds. A child would inherit the notes but
    not the locks, and the parent would then delete the write-ahead log from under it.
    """

    every: ClassVar["WeakSet[_Handle]"] = WeakSet()
    listing, process = new_lock(), os.getpid()

    def __init__(self) -> None:
        self.lock = new_lock()
        self.connection: sqlite3.Connection | None = None

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            with suppress(sqlite3.Error):
                connection.close()

    @classmethod
    def close_all(cls) -> None:
        with cls.listing:
            for handle in cls.every:
                handle.close()
            cls.process = os.getpid()


before_fork.append(_Handle.close_all)


class _Held:
    def __init__(self, read: Read, write: Callable[[Sequence[Changes]], Verdicts]) -> None:
        self._read, self._write = read, write

    def read(self, queries: Sequence[Query], patience: float = 0) -> list[list[Any]]:
        return self._read(queries)

    def commit(self, group: Sequence[Changes]) -> Verdicts:
        return self._write(group)


class SQLite:
    """A `Database` in a file, or in memory if there is no `path`."""

    dialect, is_remote = "sqlite", False

    def __init__(self, path: Path | None, synchronous: str, *, create: bool) -> None:
        if path and not create and not path.exists():
            raise StoreError(f"there is no store at {path}")
        self._path, self._synchronous, self._create = path, synchronous, create
        self.key_file = path and Path(f"{path.resolve()}.key")
        self.stamp: str | None = None
        self._writer, self._idle_readers = _Handle(), list[_Handle]()
        self._process, self._is_closed = os.getpid(), False

    def read(self, queries: Sequence[Query], patience: float = 0) -> list[list[Any]]:
        with self._transaction("BEGIN" if len(queries) > 1 else "") as connection:
            return _read(connection, queries)

    def commit(self, group: Sequence[Changes]) -> Verdicts:
        try:
            with self._transaction("BEGIN IMMEDIATE") as connection:
                return self._write(connection, group)
        except (StoreError, ValueError, OverflowError) as error:
            is_own = isinstance(error, StoreError)
            usual = sqlite3.SQLITE_BUSY if is_own else None
            if (
                len(group) == 1
                or getattr(error.__cause__, "sqlite_errorcode", usual) == sqlite3.SQLITE_BUSY
            ):
                return [StoreError(str(error) if is_own else failed(error)) for _ in group]
        needs(Lane.THREAD)  # Before any member is committed, so that none is twice.
        # The fault may be one member's.
        return [self.commit([changes])[0] for changes in group]

    @contextmanager
    def holding(self, keys: dict[str, bool], seconds: float) -> Iterator[Channel]:
        """There is only the one lock. The block's commit is made as it ends."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield _Held(self.read, partial(self._write, connection))

    @contextmanager
    def locked(self, *, is_migration: bool = False) -> Iterator[Sql]:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield Sql(partial(_read, connection), _SET_NUMBER)
        if is_migration:  # So that no copy of what it removed stays behind.
            with self._connected(self._writer) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def snapshot(self) -> Iterator[Sql]:
        with self._transaction("BEGIN") as connection:
            yield Sql(partial(_read, connection), _SET_NUMBER)

    def chain(self, *, wait: bool) -> bool:
        return True

    def has_committed(self, token: str) -> bool:
        raise AssertionError("no answer is lost within a process")

    def time(self) -> None:
        return None

    def close(self) -> None:
        self._is_closed = True
        for handle in (*self._idle_readers, self._writer):
            with handle.lock:
                handle.close()

    def _write(self, connection: sqlite3.Connection, group: Sequence[Changes]) -> Verdicts:
        """In few statements, because each has to win the GIL back."""
        [(stamp, number, *last)] = connection.execute(_HEAD)
        if stamp != self.stamp:
            raise StoreError(OTHER_STORE)
        wanted = versions_of({key for each in group for key in (*each.read, *each.written)})
        versions = {key: version for rows in _read(connection, wanted) for key, version in rows}
        changed, statements = dict[str, int](), list[Statement]()
        head = chain.Link(*last) if last[0] else chain.Link(0, chain.BEFORE_THE_FIRST)
        records, artifacts = list[Sequence[Any]](), dict[str, int]()
        verdicts: Verdicts = []
        for changes in group:
            moved = [key for key, seen in changes.read.items() if versions.get(key, 0) != seen]
            verdicts.append(Conflict(moved) if moved or changes.is_stale() else None)
            if verdicts[-1]:
                continue
            for key in changes.written:
                versions[key] = changed[key] = versions.get(key, 0) + 1
            if changes.is_numbered:
                number = changed[_NUMBER] = number + len(STAND_INS)
            for sql, rows in changes.statements:
                if not statements or statements[-1].sql != sql:
                    statements.append(Statement(sql, []))
                statements[-1].rows.extend(_numbered(row, number) for row in rows)
            for entry in changes.entries:
                if name := entry.once:
                    if name in artifacts or connection.execute(_IS_LOGGED, [name]).fetchall():
                        continue
                    artifacts[name] = head.seq + 1
                records.append((*(record := chain.place(entry, head)), 2))
                head = chain.Link(record.seq, record.hash)
            if changes.place:
                changes.place.link = head
        statements.append(Statement("INSERT INTO audit VALUES {}", records))
        statements.append(Statement("INSERT INTO artifacts VALUES {}", list(artifacts.items())))
        statements.append(Statement("REPLACE INTO versions VALUES {}", list(changed.items())))
        _read(connection, [query for each in statements if each.rows for query in each.queries()])
        return verdicts

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        handle = self._writer
        if is_reader := self._path and begin != "BEGIN IMMEDIATE":
            try:
                handle = self._idle_readers.pop()
            except IndexError:
                needs(Lane.THREAD)
                handle = _Handle()
        try:
            with self._connected(handle) as connection:
                if not begin or (connection.in_transaction and begin == "BEGIN"):
                    yield connection
                    return
                if connection.in_transaction:  # This thread's own, which may never be committed.
                    raise StoreError("the store is busy")
                with connection:
                    _begin(connection, begin)
                    yield connection
        finally:
            if is_reader:
                self._idle_readers.append(handle)

    @contextmanager
    def _connected(self, handle: _Handle) -> Iterator[sqlite3.Connection]:
        if not handle.lock.acquire(blocking=False):
            needs(Lane.THREAD)
            if not handle.lock.acquire(timeout=databases.LOCK_TIMEOUT_SECONDS):
                raise StoreError("the store is busy")
        try:
            if self._is_closed:
                raise StoreError("the store is closed")
            if (process := os.getpid()) != _Handle.process:
                _Handle.close_all()  # A fork made in C gives no warning.
            if not self._path and process != self._process:
                raise StoreError("a forked process can't share a database in memory")
            handle.connection = handle.connection or self._connect(handle)
            yield handle.connection
        except (sqlite3.Error, OSError) as error:
            if self._path:
                handle.close()
            raise StoreError(failed(error)) from error
        finally:
            if self._is_closed:
                handle.close()
            handle.lock.release()

    def _connect(self, handle: _Handle) -> sqlite3.Connection:
        needs(Lane.THREAD)
        if not self._path:
            return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        if self.stamp and not self._path.exists():
            raise StoreError(f"there is no store at {self._path}")
        with _Handle.listing:
            _Handle.every.add(handle)
        return connect(self._path, self._synchronous, self._create and not self.stamp)


def _begin(connection: sqlite3.Connection, begin: str) -> None:
    """An event loop doesn't wait for another process's write."""
    if begin == "BEGIN IMMEDIATE" and here.is_attempt and here.lane is Lane.LOOP:
        connection.execute("PRAGMA busy_timeout = 0")
        try:
            connection.execute(begin)
        except sqlite3.OperationalError:
            needs(Lane.THREAD)
        finally:
            connection.execute(f"PRAGMA busy_timeout = {databases.LOCK_TIMEOUT_SECONDS * 1000:.0f}")
    else:
        connection.execute(begin)


def _read(connection: sqlite3.Connection, queries: Sequence[Query]) -> list[list[Any]]:
    answers = []
    for query in queries:
        rows = (cursor := connection.execute(*query)).fetchmany(_FEW_ROWS)
        if len(rows) == _FEW_ROWS:
            with closing(cursor):
                needs(Lane.THREAD)
                rows += cursor.fetchall()
        if here.is_attempt:
            needs(lane_for(sum(len(it) for row in rows for it in row if type(it) is str) // 8))
        answers.append(rows)
    return answers


def _numbered(row: Sequence[Any], first: int) -> list[Any]:
    shift = first - STAND_INS.start
    return [each + shift if type(each) is int and each in STAND_INS else each for each in row]


def connect(path: Path, synchronous: str, create: bool) -> sqlite3.Connection:
    # Closing any descriptor of a file drops the process's locks on it, so only a new one is opened.
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    if create:
        _make_private(path.resolve())
    connection = sqlite3.connect(
        path, databases.LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    # SQLite doesn't wait for the lock that turns WAL on, and a new file's users race for it.
    # A reader leaves the mode alone: the file it was pointed at may be somebody else's database.
    for attempts_left in reversed(range(100 if create else 0)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            time.sleep(0.05)
    # On macOS, a plain fsync leaves the data in the drive's cache.
    for setting in (f"synchronous = {synchronous}", "fullfsync = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {setting}")
    return connection


def _make_private(path: Path) -> None:
    """SQLite gives the files that it makes later the mode of the database."""
    for file in (Path(f"{path}{ending}") for ending in ("", "-wal", "-shm", "-journal", ".key")):
        with suppress(FileNotFoundError):
            if _is_open_to_others(file):
                with suppress(OSError):
                    file.chmod(file.stat().st_mode & stat.S_IRWXU)
                # Some file systems take the change and ignore it.
                if _is_open_to_others(file):
                    raise StoreError(
                        f"others can read or write {file}, and its mode can't be changed; "
                        "have its owner run chmod 600 on it, or move the store"
                    )


def _is_open_to_others(file: Path) -> bool:
    mode = file.stat().st_mode
    return os.name == "posix" and stat.S_ISREG(mode) and bool(mode & (stat.S_IRWXG | stat.S_IRWXO))
