"""What the gate asks of a store. A back end only holds data; `guard.session` has the logic."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager
from hashlib import blake2b
from typing import Any, Protocol, TypeVar

from guard.store.audit_table import AuditTable
from guard.store.chain import Entry
from guard.store.rows import Returned, StoredCall
from guard.store.table import GroupT, Index, KeyT, RowT, Table
from worldstate_providers.exact import encode_normalised

ResultT = TypeVar("ResultT")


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
    salt: bytes
    """The store's own secret."""

    @property
    def log(self) -> AuditTable:
        """Only a durable store has one."""

    def digest(self, *parts: object) -> str:
        """A key for JSON data, which doesn't show the data and means nothing outside this store."""
        return blake2b(encode_normalised(parts), digest_size=20, key=self.salt).hexdigest()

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

    def ledger(self) -> dict[str, Any]:
        """The keys that have been read and written so far, for a record's ledger."""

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

    def history(
        self, digest: str, statuses: Sequence[str], less_call: int, most: int, *, results: bool
    ) -> list[StoredCall]:
        """The calls that have a `HistoryEntry` with the digest, oldest first."""

    def add_call(self, call: StoredCall, passed: Callable[[], str] | None) -> None:
        """In a session, `passed` gives the text by which the call's arguments are searched."""

    def passed(
        self, uid: str, upto: int, parts: Sequence[str], most: int, *, needs_all: bool
    ) -> list[tuple[str, StoredCall]]:
        """A session's texts that hold a part, or all. No part has a capital or an SQL wildcard."""

    def passed_size(self, uid: str, upto: int) -> int: ...

    def add_returned(self, uid: str, values: Callable[[], Iterable[Returned]]) -> None:
        """A value that the session has already keeps its first row."""

    def returned(self, uid: str, digest: str) -> Returned | None: ...

    def forget_values(self, uid: str) -> None:
        """Removes what a session has passed, and what was returned to it."""


class Store(Protocol):
    """Holds a gate's state, which one transaction at a time changes. Thread-safe."""

    is_durable: bool
    """Whether it keeps an audit log."""

    @property
    def log(self) -> AuditTable:
        """For reading, without the write lock. Only a durable store has one."""

    def transact(self, work: Callable[[Transaction], ResultT]) -> Generator[Any, Any, ResultT]:
        """Steps that run `work` and commit it. It is run again whenever what it read has changed."""

    def run(self, work: Callable[[Transaction], ResultT]) -> ResultT:
        """`transact`, for plain code."""

    def transaction(self) -> AbstractContextManager[Transaction]:
        """A block that ends normally is left only once committed, or with a `StoreError`.

        One that raises leaves nothing behind.
        """

    def reading(self) -> AbstractContextManager[Transaction]:
        """For a block that only reads. It waits for no other process, and is no snapshot."""

    def sequencer(self) -> AbstractContextManager[AuditTable]:
        """The log, for adding to: all that is committed is in it, and nobody else can add."""

    def is_unchanged_since(self, mark: int) -> bool:
        """Whether it is certain that no process has written since the transaction with `mark`."""

    def close(self) -> None: ...
