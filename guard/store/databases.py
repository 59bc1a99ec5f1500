"""What the store asks of a database. `sqlite.py` and `postgres.py` each answer in their own way."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple, Protocol, TypeAlias

from msgspec import Struct, field

from guard.common.errors import StoreError
from guard.store.audit_table import AuditTable
from guard.store.chain import Entry, Link

LOCK_TIMEOUT_SECONDS = 30
MEMORY = "memory"
"""The store that ends with its process, and keeps no audit log."""
STAND_INS = range(2**62, 2**62 + 16)
"""What `next_seq` gives, until the commit draws as many real numbers."""
STAMP = "SELECT " + " || ' ' || ".join(
    f"coalesce((SELECT value FROM sealguard WHERE name = '{name}'), '')"
    for name in ("store_id", "schema_version", "restored")
)
"""Each commit checks that the database still holds the store that the process has opened."""
OTHER_STORE = (
    "the database now holds another store, or a migrated or restored one; restart to use it"
)

_BATCH = 500
_FRESH_SECONDS = 1

Query: TypeAlias = tuple[str, Sequence[Any]]
"""SQL with `?` for each value."""
Read: TypeAlias = Callable[[Sequence[Query]], list[list[Any]]]
"""Sends queries together, and gives the rows of each."""
Verdicts: TypeAlias = list[StoreError | None]
"""For each of a group, what stopped its commit."""


class Statement(NamedTuple):
    """One change to some rows. SQL with `{}` takes many at once there, and any other one by one."""

    sql: str
    rows: list[Sequence[Any]]

    def queries(self) -> Iterable[Query]:
        if "{}" not in self.sql:
            yield from ((self.sql, row) for row in self.rows)
            return
        marks = f"({', '.join('?' * len(self.rows[0]))})"
        for start in range(0, len(self.rows), _BATCH):
            part = self.rows[start : start + _BATCH]
            values = [value for row in part for value in row]
            yield self.sql.format(", ".join([marks] * len(part))), values


class Place:
    """Where an entry stands in the chain, once that is known."""

    def __init__(self, entry: Entry) -> None:
        self.decision_id, self.ledger = entry.decision_id, entry.ledger
        self.link: Link | None = None


class Changes(Struct):
    """A transaction, as it goes to the database."""

    read: dict[str, int]
    """Each key that must still have this version."""
    written: set[str]
    statements: list[Statement]
    entries: list[Entry]
    is_numbered: bool
    place: Place | None
    """That of the last entry, if it is wanted."""
    undo: Callable[[], object] | None
    rests_on_time: bool = False
    token: str = field(default_factory=partial(token_hex, 16))
    made_at: float = field(default_factory=time.monotonic)

    def is_stale(self) -> bool:
        """Whether it has waited so long that the work must be done again, by a later clock."""
        return self.rests_on_time and time.monotonic() - self.made_at > _FRESH_SECONDS


class Conflict(StoreError):
    """Nothing was committed, because another transaction has changed the keys, or may have."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        super().__init__("the store is busy")
        self.keys = set(keys)


class Busy(Conflict):
    """Nothing was committed, because a lock was taken. The same changes may go in a moment."""


class Lost(StoreError):
    """The commit was sent, and no answer came. `Database.has_committed` can tell."""


class Sql:
    """Plain SQL in an open transaction, for upkeep. It changes no key's version."""

    def __init__(self, read: Read, set_number: str) -> None:
        self._read, self._set_number = read, set_number
        self.log = AuditTable(self.all)

    def all(self, sql: str, *values: object) -> list[Any]:
        return self._read([(sql, values)])[0]

    run = all

    def run_for_each(self, sql: str, each: Iterable[Sequence[object]]) -> None:
        queries = ((sql, values) for values in each)
        while batch := list(islice(queries, _BATCH)):
            self._read(batch)

    def resume_numbers(self) -> None:
        """Makes `next_seq` go on above the calls and results that were put in by other means."""
        found = self.all(
            "SELECT max(seq) FROM calls UNION SELECT max(finished) FROM calls"
            " UNION SELECT max(failed) FROM tallies UNION SELECT max(last_call) FROM returned"
        )
        self.run(self._set_number, max(last or 0 for (last,) in found) + len(STAND_INS))


class Channel(Protocol):
    def read(self, queries: Sequence[Query], patience: float = 0) -> list[list[Any]]:
        """A `Read`. Outside `holding`, all the queries see one snapshot."""

    def commit(self, group: Sequence[Changes]) -> Verdicts:
        """Commits each that it can, in one flush, and says what stopped each of the others."""


class Database(Channel, Protocol):
    """Thread-safe and fork-safe. Whatever fails raises `StoreError`, and nothing waits for ever."""

    dialect: str
    is_remote: bool
    key_file: Path | None
    stamp: str | None
    """What `STAMP` gave when the store was opened."""

    def holding(self, keys: dict[str, bool], seconds: float) -> AbstractContextManager[Channel]:
        """For one commit, with keys locked beforehand: alone if True, and else against writers.

        Should the block take much more than `seconds`, it may lose them.
        """

    def locked(self, *, is_migration: bool = False) -> AbstractContextManager[Sql]:
        """A transaction that holds the log's lock, once all that is committed has been chained."""

    def snapshot(self) -> AbstractContextManager[Sql]: ...

    def chain(self, *, wait: bool) -> bool:
        """Gives the committed entries their places. False if it left that to another process."""

    def has_committed(self, token: str) -> bool:
        """Settles a `Lost` commit: if it hasn't happened, it never will."""

    def time(self) -> float | None: ...

    def close(self) -> None: ...


def is_in_memory(url: str | None) -> bool:
    """Whether no other connection can reach the store."""
    return url is None or url == MEMORY or ":memory:" in url


def failed(error: object) -> str:
    return f"the store failed: {str(error).partition(chr(10))[0]}"
