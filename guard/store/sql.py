"""The store in a database: one set of tables on SQLite or PostgreSQL.

A transaction reads with no lock, and commits only if no key that it read has changed. If one has,
it is run again: in its turn among this process's, and with its keys locked if need be.
"""

import re
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from weakref import WeakSet

from guard.common.errors import StoreError
from guard.common.forking import PerProcess, new_lock
from guard.common.lanes import Lane, attempt, needs
from guard.common.lazy import lazy
from guard.store import databases
from guard.store.audit_table import AuditTable
from guard.store.chain import Link
from guard.store.commits import Commit, Commits, Turn
from guard.store.databases import MEMORY, Changes, Channel, Conflict, Database, Place, Query, Sql
from guard.store.keys import Keys, unlock
from guard.store.migration import opened
from guard.store.optimistic import SqlTransaction
from guard.store.protocol import ResultT, Transaction, Unprepared, run_steps
from guard.store.reads import Cache, Reads
from guard.store.sqlite import SQLite

_SQLITE_URL = re.compile(r"sqlite:///(?P<path>[^?]+)(?:\?synchronous=(?P<sync>full|normal))?", re.I)
_LARGE_BYTES, _LARGE_KEYS = 256 * 1024, 200
_PLACE = "SELECT seq, hash FROM audit WHERE decision_id = ? AND strpos(body, ?) > 0"


class _Contention:
    """What a transaction's failed attempts have shown."""

    def __init__(self) -> None:
        self.last: SqlTransaction | None = None
        self.conflicts, self.moved = 0, set[str]()
        self.seconds = 0.0
        """How long the last attempt's own work took."""
        self.turn: Turn | None = None

    def hot_key(self) -> str | None:
        """The key to queue for. One that was merely out of date needs none."""
        assert self.last is not None
        changed = self.last.written & self.last.reads.versions.keys()
        suspects = self.moved & changed if self.moved else changed
        return min(suspects or (self.moved if self.conflicts > 1 else ()), default=None)

    def keys_to_hold(self) -> dict[str, bool]:
        """A key that is written unread may be everyone's, and is locked only to commit."""
        assert self.last is not None
        read, written = self.last.reads.versions, self.last.written
        keys = {*read, *(written if self.conflicts > 2 else ())}
        return {key: key in written or key in self.moved for key in keys}


class SqlStore:
    """A `Store` in a database. Unless it may `create` one, the store must be there already."""

    is_durable, is_copy = True, False

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._database = database = database_at(url, create=create)
        self._commits, self._cache = PerProcess(partial(Commits, database)), Cache()
        self._unplaced, self._placing = WeakSet[Place](), new_lock()
        try:
            self._settings, keys = opened(database, create=create)
            if create:
                self.keys = keys or self.keys
        except BaseException:
            database.close()
            raise
        self._may_write, self._is_closed = create, False
        if create and database.is_remote:
            self._commits().keep_up()  # A process may have died with entries unchained.

    @lazy
    def keys(self) -> Keys:
        """A reader of the log needs none."""
        if "store_id" not in self._settings:
            raise StoreError("the store is of an older release; start a gate on it to migrate it")
        return unlock(self._settings, self._database.key_file)

    @property
    def log(self) -> AuditTable:
        return AuditTable(self._read_log)

    def transact(
        self, work: Callable[[Transaction], ResultT], *, retries: bool = True
    ) -> Generator[Any, Any, ResultT]:
        commits, contention = self._commits(), _Contention()
        deadline = time.monotonic() + databases.LOCK_TIMEOUT_SECONDS
        try:
            while True:
                try:
                    if (
                        commits.jobs
                    ):  # A call that never ran would stand in the way of its own retry.
                        yield Lane.THREAD
                        commits.do_jobs()
                    result, commit = yield from attempt(lambda: self._attempt(work, contention))
                    if commit:
                        yield from self._see_through(commit)
                    assert contention.last is not None
                    self._committed(contention.last)
                    return result
                except Unprepared as unprepared:
                    self._cache.clear()
                    yield Lane.HEAVY
                    unprepared.job(self)
                except Conflict as conflict:
                    assert contention.last is not None
                    contention.last.reads.forget(conflict.keys)
                    if not retries:
                        raise
                    contention.conflicts += 1
                    contention.moved |= conflict.keys
                    if not contention.turn and (key := contention.hot_key()):
                        contention.turn = commits.queue_for(key)
                        yield contention.turn
                    if contention.conflicts > 3 and time.monotonic() > deadline:
                        raise
        finally:
            if contention.turn:
                commits.leave(contention.turn)

    def run(self, work: Callable[[Transaction], ResultT]) -> ResultT:
        return run_steps(self.transact(work))

    @contextmanager
    def transaction(self) -> Iterator[SqlTransaction]:
        yield (transaction := self._begin(self._database, None))
        if (changes := transaction.changes()).statements or changes.entries:
            Commit(self._commits(), changes, transaction.undo).run()
        self._committed(transaction)

    @contextmanager
    def reading(self) -> Iterator[SqlTransaction]:
        yield self._begin(self._database, None)

    def defer(self, job: Callable[[], object]) -> None:
        (commits := self._commits()).jobs.append(job)
        commits.keep_up()

    def read(self, sql: str, *values: object) -> list[Any]:
        return self._database.read([(sql, values)], databases.LOCK_TIMEOUT_SECONDS)[0]

    def locked(self) -> AbstractContextManager[Sql]:
        """Plain SQL under the log's lock, which on PostgreSQL stops no decision."""
        return self._database.locked()

    def snapshot(self) -> AbstractContextManager[Sql]:
        """Plain SQL that reads one consistent state, with no lock."""
        self._catch_up()
        return self._database.snapshot()

    @contextmanager
    def sequencer(self) -> Iterator[AuditTable]:
        with self.locked() as sql:
            yield sql.log

    def is_unchanged_since(self, mark: int) -> bool:
        """Another process may have written, and the tables keep no count that would tell."""
        return False

    def time(self) -> float | None:
        return self._database.time()

    def close(self) -> None:
        commits = self._commits()
        was_open, commits.is_closed = not commits.is_closed, True
        if was_open:
            commits.drain()
            with suppress(StoreError):
                commits.do_jobs()
                with self._placing:
                    places = [place for place in self._unplaced if not place.link]
                if commits.has_keeper or places:
                    self._find_places(places)
        self._is_closed = True
        self._database.close()

    def _begin(self, channel: Channel, cache: Cache | None) -> SqlTransaction:
        if self._is_closed:
            raise StoreError("the store is closed")
        reads, is_remote = Reads(channel.read, cache), self._database.is_remote
        return SqlTransaction(reads, lambda: self.keys, self._place, is_remote=is_remote)

    def _attempt(
        self, work: Callable[[Transaction], ResultT], contention: _Contention
    ) -> tuple[ResultT, Commit | None]:
        """Runs the work once, and commits it here unless that can be left to a group."""
        database, commits = self._database, self._commits()
        # SQLite's lock is everyone's, so there a turn alone is tried first.
        is_contended = contention.conflicts > (0 if contention.turn else 1)
        if is_contended if database.is_remote else contention.conflicts > 2:
            needs(Lane.THREAD)
            with database.holding(contention.keys_to_hold(), contention.seconds) as held:
                result, changes = self._worked(work, held, contention)
                verdict = held.commit([changes])[0] if changes else None
        else:
            result, changes = self._worked(work, database, contention)
            if not changes:
                return result, None
            # Behind a queue, an attempt could only fail, or jump it.
            if commits.turns and not contention.turn:
                queued = [key for key in changes.written if key in commits.turns]
                if hot := changes.read.keys() & queued:
                    raise Conflict(hot)
            if not (database.is_remote and _is_large(changes)):
                assert contention.last is not None
                return result, Commit(commits, changes, contention.last.undo)
            [verdict] = database.commit([changes])
        assert contention.last is not None
        if error := commits.resolved(verdict, contention.last.undo):
            raise error
        return result, None

    def _worked(
        self, work: Callable[[Transaction], ResultT], channel: Channel, contention: _Contention
    ) -> tuple[ResultT, Changes | None]:
        transaction, last = self._begin(channel, self._cache), contention.last
        if last and contention.conflicts and self._database.is_remote:
            transaction.reads.fetch({query: it.key for query, it in last.reads.answers.items()})
        started = time.monotonic()
        try:
            result = work(transaction)
        except Exception as error:
            if isinstance(error, StoreError):
                contention.last = last or transaction
                raise
            contention.last = transaction
            _require_unmoved(transaction.reads, error)
        contention.last, contention.seconds = transaction, time.monotonic() - started
        changes = transaction.changes()
        if changes.statements or changes.entries:
            return result, changes
        if moved := transaction.reads.moved():
            raise Conflict(moved)
        return result, None

    def _see_through(self, commit: Commit) -> Generator[Commit, Any, None]:
        try:
            yield commit
        except GeneratorExit:  # Whatever is to undo it must come after it.
            if commit.tries:
                wait([commit.future], 2 * databases.LOCK_TIMEOUT_SECONDS)
            raise

    def _committed(self, transaction: SqlTransaction) -> None:
        transaction.reads.forget(transaction.written)
        for entry in transaction.entries:
            if entry.on_commit:
                entry.on_commit()

    def _place(self, place: Place) -> Callable[[], Link | None]:
        if self._database.is_remote:
            with self._placing:
                self._unplaced.add(place)
        return partial(self._link_of, place)

    def _link_of(self, place: Place) -> Link | None:
        if not place.link and self._database.is_remote:
            with suppress(StoreError):
                self._find_places([place])
        return place.link

    def _find_places(self, places: Sequence[Place]) -> None:
        self._commits().chain_now()
        queries: list[Query] = [(_PLACE, (each.decision_id, each.ledger)) for each in places]
        for place, found in zip(places, queries and self._database.read(queries), strict=True):
            place.link = Link(*found[0]) if found else None

    def _read_log(self, sql: str, *values: object) -> list[Any]:
        self._catch_up()
        return self.read(sql, *values)

    def _catch_up(self) -> None:
        """An auditor, or a standby, may only read, and sees the log as far as it is chained."""
        if self._database.is_remote and "store_id" in self._settings:
            with suppress(*(() if self._may_write else [StoreError])):
                if self.read("SELECT 1 FROM pending LIMIT 1"):
                    self._commits().chain_now()


def database_at(url: str, *, create: bool) -> Database:
    if url == MEMORY:
        raise StoreError("a store in memory can't be read from another process")
    if url.lower().startswith(("postgresql://", "postgres://")):
        try:
            from guard.store.postgres import PostgreSQL
        except ImportError:
            message = "PostgreSQL needs the extra: pip install 'sealguard[postgres]'"
            raise StoreError(message) from None
        return PostgreSQL(url)
    if not (parts := _SQLITE_URL.fullmatch(url)):
        raise StoreError(
            "a store is sqlite:///FILE, with ?synchronous=normal if you like, postgresql://... "
            "or memory"
        )
    path = None if parts["path"] == ":memory:" else Path(parts["path"]).expanduser().absolute()
    return SQLite(path, parts["sync"] or "full", create=create)


def _is_large(changes: Changes) -> bool:
    """Whether it would hold a group up."""
    rows = [row for statement in changes.statements for row in statement.rows]
    if len(rows) + len(changes.read) > _LARGE_KEYS:
        return True
    texts = (*(each.body for each in changes.entries), *(value for row in rows for value in row))
    return sum(len(each) for each in texts if type(each) is str) > _LARGE_BYTES


def _require_unmoved(reads: Reads, error: Exception) -> NoReturn:
    """An error counts only if it came of a state that the store really had."""
    if moved := reads.moved():
        raise Conflict(moved) from error
    raise error
