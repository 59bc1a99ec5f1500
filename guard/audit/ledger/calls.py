"""The calls that were decided, and what has become of those that ran."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from guard.audit.ledger.books import Books
from worldstate_providers.exact import encode_normalised, reload

RAN = ("started", "unknown", "succeeded")
"""The statuses in which a call is in history."""
_PAGE = 500
_CALLS = "SELECT seq, id, status, changed, time, approval, body FROM calls"


class Made(Struct, array_like=True):
    """A call as its record's body has it."""

    tool: str
    known_as: str
    agent: str
    user: str | None
    session: int | None
    """The seq at which the session was opened, since an id may be used again."""
    arguments: dict[str, Any]
    withheld: list[str]
    """The arguments of which something is redacted."""


class Call(Struct):
    seq: int
    id: str
    status: str
    """One that a store has, or `refused`."""
    changed: int
    """The record that gave it that status."""
    time: str
    approval: str | None = None
    made: Made | None = None
    """None if it is erased, or was refused."""


class Calls:
    def __init__(self, books: Books) -> None:
        self._books = books
        books.run(
            "CREATE TABLE calls (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, status, changed, time,"
            " approval, body, tool)"
        )
        books.run("CREATE INDEX calls_by_tool ON calls (tool) WHERE tool IS NOT NULL")

    def get(self, id: str) -> Call | None:
        row = self._books.first(f"{_CALLS} WHERE id = ?", id)
        return _call(row) if row else None

    def at(self, seq: int) -> Call:
        return _call(self._books.first(f"{_CALLS} WHERE seq = ?", seq))

    def add(self, call: Call) -> bool:
        """Says whether its id is new."""
        made = call.made
        row = *msgspec.structs.astuple(call)[:-1], made and encode_normalised(made)
        insert = "INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        self._books.run(insert, *row, made and made.known_as)
        if is_new := self._books.first("SELECT changes()")[0]:
            return bool(is_new)
        earlier = self.get(call.id)
        self._books.contradicts(
            earlier.seq if earlier else None, "an earlier decision has the same id"
        )
        return False

    def save(self, call: Call) -> None:
        update = "UPDATE calls SET status = ?, changed = ?, time = ?, approval = ? WHERE seq = ?"
        self._books.run(update, call.status, call.changed, call.time, call.approval, call.seq)

    def to(self, tool: str) -> Iterator[Call]:
        query, after = f"{_CALLS} WHERE tool = ? AND seq > ? ORDER BY seq LIMIT {_PAGE}", 0
        while page := self._books.run(query, tool, after):
            yield from map(_call, page)
            after = page[-1][0]

    def still_open(self, id: str, what: str, *statuses: str) -> Call | None:
        """The call that a record goes on from, which must have one of these statuses."""
        books = self._books
        if (call := self.get(id)) is None:
            books.unexplained(None, f"it {what} a call that no earlier record allowed")
        elif call.status == "refused":
            books.contradicts(call.seq, f"it {what} a call that was not allowed")
        elif call.status not in statuses:
            books.contradicts(call.changed, f"it {what} a call that is already {call.status}")
        else:
            return call
        return None


def _call(row: Any) -> Call:
    seq, id, status, changed, time, approval, body = row
    return Call(seq, id, status, changed, time, approval, body and Made(*reload(body)))
