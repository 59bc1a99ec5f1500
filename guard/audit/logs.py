"""A log in a store or in an exported file, read as a stream."""

import os
import re
import stat
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import count
from typing import BinaryIO

from guard.audit.records import Entry, Fault, read_line, read_row
from guard.audit.shapes import MAX_SEQ
from guard.common.errors import StoreError
from guard.store.audit_table import AuditTable, Record
from guard.store.chain import ARTIFACT_KINDS, ERASED, MAX_RECORD_BYTES, is_artifact

_POLL_SECONDS = 0.25
_ERASED_BY = re.compile(re.escape(ERASED) + "([0-9]{1,18}),")


class StoreLog:
    """The log in a store."""

    def __init__(self, table: AuditTable) -> None:
        self._table = table
        self._last = 0
        self._share = 0.0

    def read(self, after: int = 0) -> Iterator[Entry | Fault]:
        """The records past the seq `after`, as far as the log goes now."""
        # A busy gate could otherwise keep a slow reader going for ever.
        end, _ = self._table.last() or (None, None)
        self._last, archive = after, self._table.archive()
        for row in self._rows(after, end) if end is not None else ():
            self._last = row.seq
            if type(end) is int and type(row.seq) is int and end > after:
                self._share = (row.seq - after) / (end - after)
            # A prune that is under way, or was killed, has yet to remove some of what it archived.
            if not archive or type(row.seq) is not int or row.seq > archive.seq or is_artifact(row):
                yield read_row(*row)

    def _rows(self, after: int, end: int) -> Iterator[Record]:
        """A record that is erased meanwhile is accounted for only by a later one."""
        further = end
        for row in self._table.between(after, end):
            if type(row.body) is str and (mark := _ERASED_BY.match(row.body)):
                further = max(further, int(mark[1]))
            yield row
        if further != end:
            yield from self._rows(end, further)

    def follow(self, after: int = 0) -> Iterator[Entry | Fault | None]:
        """The same, and then each new record. None says that there is no more for now."""
        # Records commit in the order of their seq, under one lock, so none can appear behind us.
        while True:
            yield from self.read(after)
            after = self._last
            if after and not self._table.reaches(after):
                # Waiting would pass over the records that take the lost ones' numbers.
                yield Fault(f"seq {after}", "shortened", "the log now ends before this record")
                return
            yield None
            time.sleep(_POLL_SECONDS)

    def containing(self, word: str) -> Iterator[Entry | Fault]:
        """At least the records whose text has this word of ASCII letters and digits."""
        return (read_row(*row) for row in self._table.containing(word))

    def at(self, seq: int) -> Iterator[Entry | Fault]:
        """At least the record with this seq."""
        return (read_row(*row) for row in self._table.at(min(seq, MAX_SEQ)))

    def named(self, kind: str, name: str) -> Iterator[Entry | Fault]:
        """At least the record of this kind that others refer to by this name."""
        find = self._table.of_decision if kind == "call" else self._table.named
        try:
            return iter([read_row(*row) for row in find(name)])
        except StoreError:  # An auditor need not be allowed to read the table of names.
            return self.containing(name)

    def share_read(self) -> float | None:
        """How far `read` has come, from 0 to 1, if that can be known."""
        return self._share


class FileLog:
    """The same, in JSON Lines. Only the searches need a file that can be rewound."""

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

    def named(self, kind: str, name: str) -> Iterator[Entry | Fault]:
        # Whoever wants one earlier call will want many, and one pass finds them all.
        return self.containing(name if kind in ARTIFACT_KINDS else "")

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


Log = StoreLog | FileLog
