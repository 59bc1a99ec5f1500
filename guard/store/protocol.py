"""What the gate asks of a store. A back end only holds data; `guard.session` has the logic."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from typing import Any, Protocol, TypeVar

from guard.common.errors import StoreError
from guard.common.lanes import Lane
from guard.store.audit_table import AuditTable
from guard.store.chain import Entry, Link
from guard.store.keys import Keys
from guard.store.rows import POTS, SPENDS_BY_POT, Pot, Returned, Spend, StoredCall
from guard.store.table import GroupT, Index, KeyT, RowT, Table

ResultT = TypeVar("ResultT")

SWEPT_AT_ONCE = 20


class Unprepared(BaseException):
    """Ends an attempt at a transaction, which can succeed only after `job` has been run."""

    def __init__(self, job: Callable[["Store"], None]) -> None:
        self.job = job


class Transaction(Protocol):
    """Reads and changes the tables of `guard.store.rows`.

    `after` and `upto` bound an index's rank, and leave out the rows that have none. A value given
    as a function is costly and seldom read, so a back end may put off calling it. Such a function
    must hold no redacted value.
    """

    is_durable: bool = True
    mark: int
    """For `Store.is_unchanged_since`, once this transaction has been committed."""
    is_remote: bool = False
    """Whether reads are round trips, and so worth a `prefetch`."""
    is_binding: bool = True
    """Set it to False if nothing rests on the reads, so that they may be old by the commit."""
    rests_on_time: bool = False
    """Set it if the work must be run again, should its commit be kept waiting."""
    undo: Callable[[], object] | None = None
    """Called later if the commit has happened, although it was reported to have failed."""
    pots: dict[str, list[Any]] | None = None
    """For the `ledger`, if there is one: each pot's window, the total read and the amount added."""

    @property
    def keys(self) -> Keys: ...

    @property
    def salt(self) -> bytes:
        """The store's own secret."""
        return self.keys.salt

    def digest(self, *parts: object) -> str:
        """A key for JSON data, which doesn't show the data and means nothing outside this store."""
        return self.keys.digest(parts)

    def prefetch(self, work: Callable[[], object]) -> None:
        """Fetch together what `work` is going to read.

        To find that out it may be rehearsed on empty answers. What it writes or raises is dropped.
        """
        return

    def get(self, table: Table[KeyT, RowT], key: KeyT, *, whole: bool = False) -> RowT | None: ...

    def scan(self, table: Table[Any, RowT]) -> list[RowT]: ...

    def last_seq(self, table: Table[int, Any]) -> int:
        """Of a table whose rows are numbered from 1 and never removed. 0 if it is empty."""

    def next_seq(self) -> int:
        """A number above any that was committed before this, for a `seq` column or the like.

        A database gives a stand-in, which sorts last, and puts the real one in its place as it
        commits. So it may be put only in an integer column, and never inside JSON.
        """

    def append(self, *entries: Entry) -> None:
        """Adds records to the audit log, in this order."""

    def link(self) -> Callable[[], Link | None]:
        """After the commit, this gives the place of the last record, or None if the store fails."""

    def ledger(self) -> dict[str, Any]:
        """The keys that have been read and written so far, for a record's ledger."""

    def logged_among(self, names: Sequence[str]) -> list[str]:
        """Those of these few names under which something has been logged once."""
        return []

    def add(self, table: Table[Any, RowT], *rows: RowT) -> None:
        """A key that is taken is a `StoreError`."""

    def put(self, table: Table[Any, RowT], row: RowT) -> None:
        """Adds the row, or replaces the one with its key."""

    def update(self, table: Table[KeyT, Any], key: KeyT, **columns: object) -> None: ...

    def remove(self, table: Table[KeyT, Any], *keys: KeyT) -> None: ...

    def find(
        self,
        index: Index[GroupT, RowT],
        group: GroupT,
        *,
        after: int | None = None,
        upto: int | None = None,
        most: int | None = None,
        reverse: bool = False,
    ) -> list[RowT]: ...

    def count(self, index: Index[GroupT, Any], group: GroupT, after: int | None = None) -> int: ...

    def clear(self, index: Index[GroupT, Any], group: GroupT, upto: int | None = None) -> None: ...

    def sweep(self, index: Index[None, Any], upto: int) -> None:
        """Removes a few expired rows, perhaps only at the commit. It conflicts with nobody."""
        old = self.find(index, None, upto=upto, most=SWEPT_AT_ONCE)
        self.remove(index.table, *map(index.table.key_of, old))

    def pot(self, key: str, start: int) -> tuple[Pot | None, list[Spend]]:
        """A pot, with its spends between `start` and the moment that it is counted from."""
        if not (pot := self.get(POTS, key)) or start == pot.counted_from:
            return pot, []
        first, end = sorted((start, pot.counted_from))
        return pot, self.find(SPENDS_BY_POT, key, after=first - 1, upto=end - 1)

    def history(
        self, digest: str, statuses: Sequence[str], less_call: int, most: int, *, results: bool
    ) -> list[StoredCall]:
        """The calls that have a `HistoryEntry` with the digest, oldest first."""

    def add_call(self, call: StoredCall, passed: Callable[[], str] | None) -> None:
        """In a session, `passed` gives the text by which the call's arguments are searched."""

    def passed(self, uid: str) -> list[tuple[int, str]]:
        """The seq and text of each of a session's calls."""

    def add_returned(self, uid: str, values: Callable[[], Iterable[Returned]]) -> None:
        """A value that the session has already keeps its first row."""

    def returned(self, uid: str, digest: str) -> Returned | None: ...

    def forget_values(self, uid: str) -> None:
        """Removes what a session has passed, and what was returned to it."""


class Store(Protocol):
    """Holds a gate's state. Its transactions are as good as one at a time. Thread-safe."""

    is_durable: bool
    """Whether it keeps an audit log."""

    @property
    def is_copy(self) -> bool:
        """Whether a fork has made it, so that the parent has the same limits to use up."""

    @property
    def log(self) -> AuditTable:
        """For reading, with no lock. Only a durable store has one."""

    def transact(
        self, work: Callable[[Transaction], ResultT], *, retries: bool = True
    ) -> Generator[Any, Any, ResultT]:
        """Steps that run `work` and commit it. If what it read has changed, it is run again."""

    def run(self, work: Callable[[Transaction], ResultT]) -> ResultT:
        """`transact`, for plain code."""

    def transaction(self) -> AbstractContextManager[Transaction]:
        """One attempt, which ends in a commit or a `StoreError`, as on a conflict.

        A block that raises leaves nothing behind.
        """

    def reading(self) -> AbstractContextManager[Transaction]:
        """For a block whose writes are dropped. It waits for no process, and is no snapshot."""

    def defer(self, job: Callable[[], object]) -> None:
        """Try a job that has met a `StoreError` again, before this process's next transaction."""

    def time(self) -> float | None:
        """The server's clock, if there is a server."""

    def sequencer(self) -> AbstractContextManager[AuditTable]:
        """The log, for adding to: all that is committed is in it, and nobody else can add."""

    def is_unchanged_since(self, mark: int) -> bool:
        """Whether it is certain that no process has written since the transaction with `mark`."""

    def close(self) -> None: ...


def run_steps(steps: Generator[Any, Any, ResultT]) -> ResultT:
    """Takes the steps of `Store.transact` in this thread."""
    with closing(steps):
        try:
            step = next(steps)
            while True:
                try:
                    reply = None if isinstance(step, Lane) else step.run()
                except StoreError as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(reply)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
