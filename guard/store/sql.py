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
from typing import Any
from weakref import WeakSet

from guard.common.errors import StoreError
from guard.common.forking import PerProcess, new_lock
from guard.common.lanes import Lane, attempt, needs
from guard.common.lazy import lazy
from guard.store import databases
from guard.store.audit_table import AuditTable
from guard.store.chain import Link
from guard.store.databases import MEMORY, Changes, Conflict, Database, Place, Query, Sql
from guard.store.groups import Member
from guard.store.keys import Keys
from guard.store.migration import keys_of, opened, refuse_a_backup
from guard.store.optimistic import SqlTransaction
from guard.store.protocol import ResultT, Transaction, Unprepared, run_steps
from guard.store.reads import Cache, Reads, Unfetched
from guard.store.sqlite import SQLite
from guard.store.traffic import Commit, Traffic, Turn

_SQLITE_URL = re.compile(r"sqlite:///(?P<path>[^?]+)(?:\?synchronous=(?P<sync>full|normal))?", re.I)
_STALE_SECONDS = 0.25
_LARGE_BYTES, _LARGE_KEYS = 256 * 1024, 200
_PLACE = "SELECT seq, hash FROM audit WHERE decision_id = ? AND strpos(body, ?) > 0"


class _Contention:
    """What a transaction's failed attempts have shown."""

    def __init__(self) -> None:
        self.last: SqlTransaction | None = None
        self.reads: Reads | None = None
        """Those of an attempt that has been interrupted, to go on with."""
        self.conflicts, self.moved = 0, set[str]()
        self.deadline = self.seconds = 0.0
        """How long the last attempt's own work took."""
        self.turn: Turn | None = None

    def note(self, conflict: Conflict) -> None:
        assert self.last is not None
        self.last.reads.forget(conflict.keys)
        self.reads, self.conflicts = None, self.conflicts + 1
        self.moved |= conflict.keys
        self.deadline = self.deadline or time.monotonic() + databases.LOCK_TIMEOUT_SECONDS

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
        self._traffic, self._cache = PerProcess(partial(Traffic, database)), Cache()
        self._unplaced, self._placing = WeakSet[Place](), new_lock()
        try:
            self._settings = opened(database, create=create)
        except BaseException:
            database.close()
            raise
        self._may_write, self._is_closed = create, False
        if create and database.is_remote:
            self._traffic().keep_up()  # A process may have died with entries unchained.

    @lazy
    def keys(self) -> Keys:
        """A reader of the log needs none."""
        if "store_id" not in self._settings:
            raise StoreError("the store is of an older release; start a gate on it to migrate it")
        return keys_of(self._settings, self._database)

    @property
    def log(self) -> AuditTable:
        return AuditTable(self._read_log)

    def transact(
        self, work: Callable[[Transaction], ResultT], *, retries: bool = True
    ) -> Generator[Any, Any, ResultT]:
        traffic, contention = self._traffic(), _Contention()
        try:
            while True:
                try:
                    if traffic.jobs:  # A call that never ran would be in the way of its retry.
                        yield Lane.THREAD
                        traffic.do_jobs()
                    result, commit = yield from attempt(lambda: self._attempt(work, contention))
                    if commit:
                        yield from self._see_through(commit)
                    assert contention.last is not None
                    self._committed(contention.last)
                    return result
                except Unfetched as paused:
                    assert contention.reads is not None
                    if found := (yield Member(traffic.fetches, paused.queries)):
                        contention.reads.take(paused.wanted, found)
                    else:
                        yield Lane.THREAD
                except Unprepared as unprepared:
                    contention.reads = None
                    self._cache.clear()
                    yield Lane.HEAVY
                    unprepared.job(self)
                except Conflict as conflict:
                    contention.note(conflict)
                    if retries and not contention.turn and (key := contention.hot_key()):
                        contention.turn = traffic.queue_for(key)
                        yield contention.turn
                    if not retries or time.monotonic() > contention.deadline:
                        raise
        finally:
            if contention.turn:
                traffic.leave(contention.turn)

    def run(self, work: Callable[[Transaction], ResultT]) -> ResultT:
        return run_steps(self.transact(work))

    @contextmanager
    def transaction(self) -> Iterator[SqlTransaction]:
        yield (transaction := self._begin(Reads(self._database.read)))
        if (changes := transaction.changes()).statements or changes.entries:
            Member(self._traffic().commits, changes).run()
        self._committed(transaction)

    @contextmanager
    def reading(self) -> Iterator[SqlTransaction]:
        yield self._begin(Reads(self._database.read))

    def defer(self, job: Callable[[], object]) -> None:
        (traffic := self._traffic()).jobs.append(job)
        traffic.keep_up()

    def read(self, sql: str, *values: object) -> list[Any]:
        return self._database.read([(sql, values)], databases.LOCK_TIMEOUT_SECONDS)[0]

    def locked(self) -> AbstractContextManager[Sql]:
        """Plain SQL under the log's lock, which on PostgreSQL stops no decision."""
        refuse_a_backup(self._settings)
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
        traffic = self._traffic()
        was_open, traffic.is_closed = not traffic.is_closed, True
        if was_open:
            traffic.commits.drain()
            with suppress(StoreError):
                traffic.do_jobs()
                with self._placing:
                    places = [place for place in self._unplaced if not place.link]
                if traffic.is_keeping_up or places:
                    self._find_places(places)
        self._is_closed = True
        self._database.close()

    def _begin(self, reads: Reads) -> SqlTransaction:
        if self._is_closed:
            raise StoreError("the store is closed")
        is_remote = self._database.is_remote
        return SqlTransaction(reads, lambda: self.keys, self._place, is_remote=is_remote)

    def _attempt(
        self, work: Callable[[Transaction], ResultT], contention: _Contention
    ) -> tuple[ResultT, Commit | None]:
        """Runs the work once, and commits it here unless that can be left to a group."""
        database, traffic = self._database, self._traffic()
        # SQLite's lock is everyone's, so there a turn alone is tried first.
        if contention.conflicts > (2 if not database.is_remote else 0 if contention.turn else 1):
            needs(Lane.THREAD)
            with database.holding(contention.keys_to_hold(), contention.seconds) as held:
                reads = Reads(held.read, self._cache)
                result, changes = self._worked(work, reads, contention)
                if reads.longest_wait > _STALE_SECONDS:  # The first read waited for the locks.
                    reads.restart()
                    result, changes = self._worked(work, reads, contention)
                verdict = traffic.commit(held, [changes])[0] if changes else None
        else:
            if contention.reads:
                contention.reads.restart()
            else:
                contention.reads = Reads(database.read, self._cache, may_pause=database.is_remote)
            result, changes = self._worked(work, contention.reads, contention)
            # Behind a queue, a commit could only fail, or jump it.
            if changes and traffic.turns and not contention.turn:
                queued = [key for key in changes.written if key in traffic.turns]
                if hot := changes.read.keys() & queued:
                    raise Conflict(hot)
            if not (changes and database.is_remote and _is_large(changes)):
                return result, Member(traffic.commits, changes) if changes else None
            [verdict] = traffic.commit(database, [changes])
        if verdict:
            raise verdict
        return result, None

    def _worked(
        self, work: Callable[[Transaction], ResultT], reads: Reads, contention: _Contention
    ) -> tuple[ResultT, Changes | None]:
        transaction, started = self._begin(reads), time.monotonic()
        try:
            result = work(transaction)
        except StoreError:
            raise
        except Exception as error:
            contention.last = transaction
            if moved := reads.moved():  # The store may never have been as the work saw it.
                raise Conflict(moved) from error
            raise
        contention.last = transaction
        contention.seconds = time.monotonic() - started - reads.longest_wait
        if (changes := transaction.changes()).statements or changes.entries:
            return result, changes
        if moved := reads.moved():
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
        transaction.note_commit()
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
        self._traffic().chain_now()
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
                    self._traffic().chain_now()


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
