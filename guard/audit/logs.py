"""A log in a store or in an exported file, read as a stream."""

import os
import stat
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, BinaryIO, Protocol

from guard.audit.records import MAX_RECORD_BYTES, MAX_SEQ, Entry, Fault, read_line, read_row

_PAGE_ROWS = 100
_POLL_SECONDS = 0.25


class Log(Protocol):
    def read(self, after: int = 0) -> Iterator[Entry | Fault]:
        """The records past the seq `after`, as far as the log goes now."""

    def follow(self, after: int = 0) -> Iterator[Entry | Fault | None]:
        """The same, and then each new record. None says that there is no more for now."""

    def containing(self, word: str) -> Iterator[Entry | Fault]:
        """At least the records whose text has this word of ASCII letters and digits."""

    def at(self, seq: int) -> Iterator[Entry | Fault]:
        """At least the record with this seq."""

    def share_read(self) -> float | None:
        """How far `read` has come, from 0 to 1, if that can be known."""


class StoreLog:
    """Each page is a query of its own, so a long run holds no lock and no snapshot."""

    def __init__(self, query: Callable[..., list[Any]]) -> None:
        self._query = query
        self._last: Any = 0
        self._share = 0.0

    def read(self, after: int = 0) -> Iterator[Entry | Fault]:
        # A busy gate could otherwise keep a slow reader going for ever.
        [(end,)] = self._query("SELECT max(seq) FROM audit")
        self._last = after
        for row in self._rows(after, "seq <= ?", end) if end is not None else ():
            self._last = row[0]
            if type(end) is int and type(row[0]) is int and end > after:
                self._share = (row[0] - after) / (end - after)
            yield read_row(*row)

    def follow(self, after: int = 0) -> Iterator[Entry | Fault | None]:
        # Records commit in the order of their seq, under one lock, so none can appear behind us.
        while True:
            yield from self.read(after)
            after = self._last
            if after and not self._query("SELECT 1 FROM audit WHERE seq >= ? LIMIT 1", after):
                # Waiting would pass over the records that take the lost ones' numbers.
                yield Fault(f"seq {after}", "shortened", "the log now ends before this record")
                return
            yield None
            time.sleep(_POLL_SECONDS)

    def containing(self, word: str) -> Iterator[Entry | Fault]:
        return (read_row(*row) for row in self._rows(0, "body LIKE ?", f"%{word}%"))

    def at(self, seq: int) -> Iterator[Entry | Fault]:
        return (read_row(*row) for row in self._rows(0, "seq = ?", min(seq, MAX_SEQ)))

    def share_read(self) -> float | None:
        return self._share

    def _rows(self, after: Any, condition: str, value: Any) -> Iterator[Any]:
        sql = (
            f"SELECT seq, decision_id, hash, body FROM audit WHERE seq > ? AND {condition}"
            f" ORDER BY seq LIMIT {_PAGE_ROWS}"
        )
        after = after or -MAX_SEQ  # A row slipped in before the first must be seen too.
        while page := self._query(sql, after, value):
            yield from page
            if len(page) < _PAGE_ROWS:
                return
            after = page[-1][0]


class FileLog:
    """JSON Lines. Only `containing` and `at` need a file that can be rewound."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        try:
            status = os.fstat(file.fileno())
            self._size = status.st_size if stat.S_ISREG(status.st_mode) else None
        except OSError:
            self._size = None

    def read(self, after: int = 0) -> Iterator[Entry | Fault]:
        return filter(None, self._entries(after, waits=False))

    def follow(self, after: int = 0) -> Iterator[Entry | Fault | None]:
        # A pipe does its own waiting, and its end is final.
        return self._entries(after, waits=self._size is not None)

    def containing(self, word: str) -> Iterator[Entry | Fault]:
        self._file.seek(0)
        for line in filter(None, self._lines(waits=False)):
            if word.encode() in line[0]:
                yield read_line(*line)

    def at(self, seq: int) -> Iterator[Entry | Fault]:
        return self.containing(str(seq))

    def share_read(self) -> float | None:
        return self._file.tell() / self._size if self._size else None

    def _entries(self, after: int, *, waits: bool) -> Iterator[Entry | Fault | None]:
        is_past = not after
        for line in self._lines(waits=waits):
            item = line and read_line(*line)
            is_past = is_past or (isinstance(item, Entry) and item.seq > after)
            if is_past or item is None:
                yield item
            is_past = is_past or (isinstance(item, Entry) and item.seq == after)

    def _lines(self, *, waits: bool) -> Iterator[tuple[bytes, int] | None]:
        room = MAX_RECORD_BYTES + 1
        for number in count(1):
            text = self._file.readline(room)
            while waits and len(text) < room and not text.endswith(b"\n"):
                yield None
                time.sleep(_POLL_SECONDS)
                text += self._file.readline(room - len(text))
            if not text:
                return
            rest = text
            while len(rest) == room and not rest.endswith(b"\n"):
                rest = self._file.readline(room)
            if text.removeprefix(BOM_UTF8).strip():
                yield text, number
