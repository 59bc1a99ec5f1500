"""The store in memory, which ends with its process and keeps no audit log."""

import os
import threading
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import count, islice
from typing import Any, NoReturn

from msgspec import Struct
from msgspec.structs import replace

from guard.common.errors import StoreError
from guard.common.forking import new_lock
from guard.common.lanes import Lane, attempt, here, needs
from guard.store import rows
from guard.store.chain import Entry
from guard.store.databases import LOCK_TIMEOUT_SECONDS
from guard.store.keys import Keys
from guard.store.protocol import ResultT, Transaction, Unprepared, run_steps
from guard.store.table import GroupT, Index, KeyT, RowT, Table

_Indexes = Iterable[Index[Any, Any]]

_ADOPTING = new_lock()
_FEW_ROWS = 200
_NO_RANK = 2**63
_NO_LOG = "a store in memory keeps no audit log"


class _Passed(Struct):
    """What a call handed to its tool, which is made searchable when it is first searched."""

    seq: int
    text: Callable[[], str] | str


class _Unread(Struct):
    """A result whose trusted values nobody has asked about yet."""

    seq: int
    session: str
    values: Callable[[], Iterable[rows.Returned]]


_PASSED = Table[int, _Passed]("passed", _Passed, "seq")
_UNREAD = Table[int, _Unread]("unread", _Unread, "seq")
_UNREAD_BY_SESSION = Index[str, _Unread](_UNREAD, "session", "seq")


class MemoryStore:
    """A `Store` in dicts, behind one lock. Changes are made at once, and noted for undoing."""

    is_durable = False

    def __init__(self) -> None:
        self.rows = defaultdict[Table[Any, Any], dict[Any, Any]](dict)
        self.groups = defaultdict[Index[Any, Any], dict[Any, list[tuple[int, Any]]]](dict)
        """Each group of an index is a sorted list of ranks, each with its row's key."""
        self.keys, self.serials = Keys.random(), count(1)
        self._journal: list[tuple[Table[Any, Any], Any, Any]] = []
        self._lock = threading.Lock()
        self._process = self._first_process = os.getpid()
        self._last_written, self._is_closed = 0, False

    @property
    def is_copy(self) -> bool:
        return self._process != self._first_process

    @property
    def log(self) -> NoReturn:
        raise StoreError(_NO_LOG)

    def transaction(self) -> "MemoryTransaction":
        return MemoryTransaction(self, True)

    def reading(self) -> "MemoryTransaction":
        return MemoryTransaction(self, False)

    def transact(
        self, work: Callable[[Transaction], ResultT], *, retries: bool = True
    ) -> Generator[Any, Any, ResultT]:
        while True:
            try:
                if here.lane is Lane.HEAVY:
                    return self._attempt(work)
                return (yield from attempt(lambda: self._attempt(work)))
            except Unprepared as unprepared:
                yield Lane.HEAVY
                unprepared.job(self)

    def run(self, work: Callable[[Transaction], ResultT]) -> ResultT:
        try:
            return self._attempt(work)
        except Unprepared:
            return run_steps(self.transact(work))

    def _attempt(self, work: Callable[[Transaction], ResultT]) -> ResultT:
        if self._process != os.getpid():
            self._adopt()
        # The lock is taken and released in this one frame, so that Ctrl-C can't leave it held.
        lock, is_held = self._lock, False
        try:
            if not (is_held := lock.acquire(False)):
                needs(Lane.THREAD)
                is_held = lock.acquire(True, 2 * LOCK_TIMEOUT_SECONDS)
            transaction = MemoryTransaction(self, True)
            transaction.mark = mark = self._start(is_held)
            result = work(transaction)
            if self._journal:
                self._last_written = mark
                self._journal.clear()
            return result
        finally:
            if is_held:
                try:
                    if self._journal:
                        self._undo()
                finally:
                    lock.release()

    def _start(self, is_held: bool) -> int:
        if self._is_closed or not is_held:
            raise StoreError(f"the store is {'closed' if self._is_closed else 'busy'}")
        if self._journal:  # An undoing was interrupted.
            self._undo()
        return next(self.serials)

    def defer(self, job: Callable[[], object]) -> None:
        """Only a store that is closed or stuck fails."""

    def time(self) -> None:
        return None

    def sequencer(self) -> NoReturn:
        raise StoreError(_NO_LOG)

    def is_unchanged_since(self, mark: int) -> bool:
        return self._last_written <= mark and not self._is_closed and self._process == os.getpid()

    def close(self) -> None:
        self._is_closed = True

    def begin(self) -> int:
        """Takes the lock, and gives the transaction its mark."""
        if self._process != os.getpid():
            self._adopt()
        if not (is_held := self._lock.acquire(False)):
            needs(Lane.THREAD)
            is_held = self._lock.acquire(True, 2 * LOCK_TIMEOUT_SECONDS)
        try:
            return self._start(is_held)
        except BaseException:
            if is_held:
                self._lock.release()
            raise

    def _adopt(self) -> None:
        """In a forked child. Sessions and approvals stay the parent's: both could use them up."""
        with _ADOPTING:
            if self._process != os.getpid():
                self._undo()  # A thread of the parent may have been halfway through a transaction.
                for table in (rows.SESSIONS, rows.APPROVALS, rows.NOTIFICATIONS):
                    self.rows[table].clear()
                    for index in table.indexes:
                        self.groups[index].clear()
                self._lock, self._last_written = threading.Lock(), next(self.serials)
                self._process = os.getpid()

    def end(self, mark: int, *, commit: bool) -> None:
        try:
            if not commit:
                self._undo()
            elif self._journal:
                self._last_written = mark
                self._journal.clear()
        finally:
            self._lock.release()

    def write(
        self,
        table: Table[KeyT, RowT],
        key: KeyT,
        row: RowT | None,
        moves: _Indexes,
    ) -> None:
        """None removes the row. `moves` are the indexes in which its place may change.

        The steps are so ordered that, wherever this is interrupted, undoing it repairs the indexes.
        """
        held = self.rows[table]
        self._journal.append((table, key, was := held.get(key)))
        if was is not None:
            for index in moves:
                if not index.is_sparse or getattr(was, index.rank) is not None:
                    self._unfile(index, key, was)
        if row is None:
            held.pop(key, None)
            return
        held[key] = row
        for index in moves:
            if index.is_sparse and getattr(row, index.rank) is None:
                continue
            group, member = _place(index, key, row)
            if (members := self.groups[index].get(group)) is None:
                self.groups[index][group] = [member]
            elif members and members[-1] < member:
                members.append(member)
            else:
                insort(members, member)

    def _unfile(self, index: Index[Any, RowT], key: object, row: RowT) -> None:
        (group, member), groups = _place(index, key, row), self.groups[index]
        members = groups.get(group, [])
        if (at := bisect_left(members, member)) < len(members) and members[at] == member:
            del members[at]
        if not members:
            groups.pop(group, None)

    def _undo(self) -> None:
        for table, key, row in self._journal[::-1]:
            self.write(table, key, row, table.indexes)
        self._journal.clear()


def _place(index: Index[Any, RowT], key: object, row: RowT) -> tuple[Any, tuple[int, Any]]:
    rank = getattr(row, index.rank) if index.rank else None
    return index.group_of and index.group_of(row), (_NO_RANK if rank is None else rank, key)


class MemoryTransaction(Transaction):
    """A `Transaction` that holds a store's lock for the length of its block."""

    is_durable = False

    def __init__(self, store: MemoryStore, commits: bool) -> None:
        self._store, self._rows, self._commits = store, store.rows, commits

    def __enter__(self) -> "MemoryTransaction":
        self.mark = self._store.begin()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._store.end(self.mark, commit=self._commits and error is None)

    @property
    def keys(self) -> Keys:
        return self._store.keys

    def digest(self, *parts: object) -> str:
        return self._store.keys.digest(parts)

    def get(self, table: Table[KeyT, RowT], key: KeyT, *, whole: bool = False) -> RowT | None:
        return self._rows[table].get(key)

    def scan(self, table: Table[Any, RowT]) -> list[RowT]:
        return list(self._rows[table].values())

    def last_seq(self, table: Table[int, Any]) -> int:
        return len(self._rows[table])

    def next_seq(self) -> int:
        return next(self._store.serials)

    def append(self, *entries: Entry) -> None:
        raise StoreError(_NO_LOG)

    def link(self) -> NoReturn:
        raise StoreError(_NO_LOG)

    def ledger(self) -> dict[str, Any]:
        return {}

    def add(self, table: Table[Any, RowT], *rows: RowT) -> None:
        for row in rows:
            if (key := table.key_of(row)) in self._rows[table]:
                raise StoreError(f"the store failed: a key of {table.name} is taken")
            self._store.write(table, key, row, table.indexes)

    def put(self, table: Table[Any, RowT], row: RowT) -> None:
        self._store.write(table, table.key_of(row), row, table.indexes)

    def update(self, table: Table[KeyT, Any], key: KeyT, **columns: object) -> None:
        if (row := self._rows[table].get(key)) is not None:
            moves: set[Index[Any, Any]] = set()
            for name in columns:
                moves.update(table.indexes_on.get(name, ()))
            self._store.write(table, key, replace(row, **columns), moves)

    def remove(self, table: Table[KeyT, Any], *keys: KeyT) -> None:
        for key in keys:
            self._store.write(table, key, None, table.indexes)

    def _span(
        self, index: Index[Any, Any], group: object, after: int | None, upto: int | None
    ) -> tuple[Sequence[tuple[int, Any]], range]:
        """A group's members, and the places of those within the bounds."""
        members = self._store.groups[index].get(group, ())
        if not members or (after is None and upto is None):
            return members, range(len(members))
        start = 0 if after is None else bisect_left(members, (after + 1,))
        end = bisect_left(members, (_NO_RANK if upto is None else upto + 1,))
        return members, range(start, end)

    def find(
        self,
        index: Index[GroupT, RowT],
        group: GroupT,
        *,
        after: int | None = None,
        upto: int | None = None,
        most: int | None = None,
        reverse: bool = False,
    ) -> list[RowT]:
        if group not in self._store.groups[index]:
            return []
        (members, span), held = self._span(index, group, after, upto), self._rows[index.table]
        return [held[members[at][1]] for at in (span[::-1] if reverse else span)[:most]]

    def count(self, index: Index[GroupT, Any], group: GroupT, after: int | None = None) -> int:
        return len(self._span(index, group, after, None)[1])

    def clear(self, index: Index[GroupT, Any], group: GroupT, upto: int | None = None) -> None:
        members, span = self._span(index, group, None, upto)
        if len(span) > _FEW_ROWS:
            needs(Lane.THREAD)
        for at in reversed(span):
            self.remove(index.table, members[at][1])

    def history(
        self, digest: str, statuses: Sequence[str], less_call: int, most: int, *, results: bool
    ) -> list[rows.StoredCall]:
        entries, _ = self._span(rows.HISTORY_BY_DIGEST, digest, None, None)
        calls = (self._rows[rows.CALLS][seq] for seq, _ in entries if seq != less_call)
        return list(islice((call for call in calls if call.status in statuses), most))

    def add_call(self, call: rows.StoredCall, passed: Callable[[], str] | None) -> None:
        self.add(rows.CALLS, call)
        if passed:
            self._store.write(_PASSED, call.seq, _Passed(call.seq, passed), ())

    def passed(self, uid: str) -> list[tuple[int, str]]:
        found = []
        for call in self.find(rows.CALLS_BY_SESSION, uid):
            if passed := self.get(_PASSED, call.seq):
                if not isinstance(passed.text, str):
                    needs(Lane.THREAD)
                    passed.text = passed.text()
                found.append((call.seq, passed.text))
        return found

    def add_returned(self, uid: str, values: Callable[[], Iterable[rows.Returned]]) -> None:
        self.put(_UNREAD, _Unread(next(self._store.serials), uid, values))

    def returned(self, uid: str, digest: str) -> rows.Returned | None:
        for unread in self.find(_UNREAD_BY_SESSION, uid):
            for row in unread.values():
                if (uid, row.digest) not in self._rows[rows.RETURNED]:
                    self.put(rows.RETURNED, row)
        self.clear(_UNREAD_BY_SESSION, uid)
        return self.get(rows.RETURNED, (uid, digest))

    def forget_values(self, uid: str) -> None:
        self.clear(rows.RETURNED_BY_SESSION, uid)
        self.clear(_UNREAD_BY_SESSION, uid)
        self.remove(_PASSED, *(call.seq for call in self.find(rows.CALLS_BY_SESSION, uid)))
