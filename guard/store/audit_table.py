"""The audit log's rows in a database."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import DecodeError, Struct, json

from guard.common.errors import StoreError

_PAGE = 100
_SEARCHED = 50_000
_NO_BOUND = 2**63 - 1
_RECORDS = "SELECT seq, decision_id, hash, body FROM audit"


class Record(NamedTuple):
    """A row as it stands, unchecked: in a log that was tampered with, a field may be anything."""

    seq: int
    decision_id: str | None
    hash: str
    body: str


class Archive(Struct):
    """The last record that is in an archive, and the hash of the very first."""

    seq: int
    hash: str
    log: str


class AuditTable:
    """Each page of a long answer is a query of its own, so it holds no lock and no snapshot."""

    def __init__(self, query: Callable[..., list[Any]]) -> None:
        self._query = query

    def add(self, record: Record) -> None:
        self._query("INSERT INTO audit VALUES (?, ?, ?, ?, 2)", *record)

    def last(self) -> tuple[int, str] | None:
        """The last record's seq and hash."""
        return next(
            iter(self._query("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1")), None
        )

    def archive(self) -> Archive | None:
        """How far the log has been archived, if it has been."""
        found = self._query("SELECT value FROM sealguard WHERE name = 'archived'")
        try:
            return json.decode(found[0][0], type=Archive) if found else None
        except (DecodeError, TypeError):
            raise StoreError("the store's note of its archive is damaged") from None

    def first_hash(self) -> str:
        if archive := self.archive():
            return archive.log
        return str(self._query("SELECT hash FROM audit ORDER BY seq LIMIT 1")[0][0])

    def reaches(self, seq: int) -> bool:
        return bool(self._query("SELECT 1 FROM audit WHERE seq >= ? LIMIT 1", seq))

    def between(self, after: int, upto: int) -> Iterator[Record]:
        return self._records(after, "seq <= ?", upto)

    def at(self, seq: int) -> Iterator[Record]:
        return self._records(0, "seq = ?", seq)

    def among(self, seqs: list[int]) -> Iterator[Record]:
        return self._records(0, f"seq IN ({', '.join('?' * len(seqs))})", *seqs)

    def of_decision(self, decision_id: str) -> Iterator[Record]:
        return self._records(0, "decision_id = ?", decision_id)

    def containing(self, word: str) -> Iterator[Record]:
        for after, upto in self._spans():
            yield from self._records(after, "seq <= ? AND body LIKE ?", upto, f"%{word}%")

    def newest_first(self) -> Iterator[Record]:
        query = f"{_RECORDS} WHERE seq < ? ORDER BY seq DESC"
        return map(Record._make, self._paged(query, _NO_BOUND))

    def last_checkpoint(self, key: str = "") -> Record | None:
        """The newest that names the public `key`, or any key."""
        # Version 1 sorted a record's keys, which put `checkpoint` first.
        kinds = '{"kind":"checkpoint"%', '{"checkpoint":%'
        query = f"{_RECORDS} WHERE seq > ? AND seq <= ? AND (body LIKE ? OR body LIKE ?)"
        query += " AND body LIKE ? ORDER BY seq DESC LIMIT 1"
        for span in reversed(list(self._spans())):
            if found := self._query(query, *span, *kinds, f"%{key}%"):
                return Record(*found[0])
        return None

    def has_artifact(self, digest: str) -> bool:
        return bool(self._query("SELECT 1 FROM artifacts WHERE digest = ?", digest))

    def add_artifact(self, digest: str, seq: int) -> None:
        self._query("INSERT INTO artifacts VALUES (?, ?)", digest, seq)

    def artifact(self, digest: str) -> str:
        """The body of its record. Raises `LookupError`."""
        query = "SELECT body FROM audit JOIN artifacts USING (seq) WHERE digest = ?"
        return str(self._query(query, digest)[0][0])

    def named(self, name: str) -> Iterator[Record]:
        """The record of what was logged once under this name."""
        return self._records(0, "seq IN (SELECT seq FROM artifacts WHERE digest = ?)", name)

    def decisions(self) -> Iterator[tuple[int, str, bool]]:
        """The seq and body of each record about a decision, and whether that allowed a call."""
        return self._paged(
            "SELECT audit.seq, audit.body, calls.id IS NOT NULL"
            " FROM audit LEFT JOIN calls ON id = decision_id"
            " WHERE audit.seq > ? AND decision_id IS NOT NULL ORDER BY audit.seq",
            0,
        )

    def unlogged_spenders(self) -> Iterator[str]:
        """The body of each call that has spent, and whose record went with an archived log."""
        query = (
            "SELECT seq, body FROM calls WHERE seq > ?"
            " AND EXISTS (SELECT 1 FROM spends WHERE spends.seq = calls.seq) AND NOT EXISTS"
            " (SELECT 1 FROM audit WHERE decision_id = calls.id AND body LIKE ?) ORDER BY seq"
        )
        return (body for _, body in self._paged(query, 0, '%"kind":"decision"%'))

    def _spans(self) -> Iterator[tuple[int, int]]:
        """Parts of the log, each short enough to be searched within a query's deadline."""
        query = f"SELECT seq FROM audit WHERE seq > ? ORDER BY seq LIMIT 1 OFFSET {_SEARCHED:d}"
        after = -_NO_BOUND
        while found := self._query(query, after):
            yield after, (after := found[0][0])
        yield after, _NO_BOUND

    def _records(self, after: int, condition: str, *values: object) -> Iterator[Record]:
        query = f"{_RECORDS} WHERE seq > ? AND {condition} ORDER BY seq"
        # A row slipped in before the first must be seen too.
        return map(Record._make, self._paged(query, after or -_NO_BOUND, *values))

    def _paged(self, query: str, seq: int, *values: object) -> Iterator[Any]:
        """The query's first column is a seq, and its first placeholder the one to go on from."""
        while True:
            yield from (page := self._query(f"{query} LIMIT {_PAGE}", seq, *values))
            if len(page) < _PAGE:
                return
            seq = page[-1][0]
