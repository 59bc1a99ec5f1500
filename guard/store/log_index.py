"""The tables of the console's index of the audit log, which no decision reads."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from guard.store.chain import ERASED
from guard.store.sql import SqlStore


class Indexed(NamedTuple):
    """One decision, as it is searched for."""

    seq: int
    decision: str
    reason: str
    session: str | None
    words: str


class Counted(NamedTuple):
    """What decisions are counted by."""

    hour: int
    decision: str
    reason: str
    tool: str
    """JSON."""


class Filter(NamedTuple):
    """What a decision must have to be found. None matches anything."""

    decision: str | None
    reason: str | None
    session: str | None
    words: Sequence[str]


class LogIndex:
    def __init__(self, store: SqlStore) -> None:
        self._store, self.log = store, store.log

    def close(self) -> None:
        self._store.close()

    def chunks(self) -> dict[int, int]:
        """For each chunk of the log, the last seq that has been indexed."""
        return dict(self._store.read("SELECT chunk, upto FROM indexed_chunks"))

    def add(
        self,
        chunk: int,
        after: int,
        upto: int,
        decisions: Iterable[Indexed],
        counts: Mapping[Counted, int],
        pots: Mapping[str, tuple[int, str]],
    ) -> None:
        """Does nothing if another worker was quicker. A pot has its latest seq and its JSON."""
        with self._store.locked() as transaction:
            done = transaction.all("SELECT upto FROM indexed_chunks WHERE chunk = ?", chunk)
            if done and done[0][0] != after:
                return
            run_for_each = transaction.run_for_each
            run_for_each("INSERT INTO indexed_decisions VALUES (?, ?, ?, ?, ?)", decisions)
            run_for_each(
                "INSERT INTO indexed_counts VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (hour, decision, reason, tool)"
                " DO UPDATE SET calls = indexed_counts.calls + excluded.calls",
                ((*key, count) for key, count in counts.items()),
            )
            run_for_each(
                "INSERT INTO indexed_pots VALUES (?, ?, ?) ON CONFLICT (digest) DO UPDATE SET"
                " seq = excluded.seq, body = excluded.body WHERE excluded.seq > indexed_pots.seq",
                ((self._store.keys.digest((name,)), *row) for name, row in pots.items()),
            )
            # An erasure may have come since these records were read.
            for table in ("indexed_decisions", "indexed_pots"):
                erased = "SELECT seq FROM audit WHERE seq > ? AND seq <= ? AND body LIKE ?"
                query = f"DELETE FROM {table} WHERE seq IN ({erased})"
                transaction.run(query, after, upto, f"{ERASED}%")
            transaction.run(
                "INSERT INTO indexed_chunks VALUES (?, ?)"
                " ON CONFLICT (chunk) DO UPDATE SET upto = excluded.upto",
                *(chunk, upto),
            )

    def counts(
        self, by: Literal["hour", "reason"], first_hour: int
    ) -> list[tuple[int | str, str, int]]:
        """Each hour or reason, with a decision and how many there were."""
        return self._store.read(_counts(by, "TRUE"), first_hour)

    def counts_by_tool(self, first_hour: int, most: int) -> list[tuple[str, str, int]]:
        """The same, for the busiest tools."""
        busiest = (
            "tool IN (SELECT tool FROM indexed_counts WHERE hour >= ? AND tool <> 'null'"
            " GROUP BY tool ORDER BY sum(calls) DESC, tool LIMIT ?)"
        )
        return self._store.read(_counts("tool", busiest), first_hour, first_hour, most)

    def newest(self, before: int) -> int:
        query = "SELECT max(seq) FROM indexed_decisions WHERE seq < ?"
        return int(self._store.read(query, before)[0][0] or 0)

    def search(self, after: int, before: int, wanted: Filter, most: int) -> list[tuple[int, str]]:
        """The seq and body of each record that matches, newest first."""
        conditions: list[tuple[str, object]] = [("seq < ?", before), ("seq > ?", after)]
        exact = {"decision": wanted.decision, "reason": wanted.reason, "session": wanted.session}
        conditions += [(f"{column} = ?", value) for column, value in exact.items() if value]
        patterns = (re.sub("[!%_]", r"!\g<0>", word) for word in wanted.words)
        conditions += [("words LIKE ? ESCAPE '!'", f"%{each}%") for each in patterns]
        tests, values = zip(*conditions, strict=True)
        found = f"SELECT seq FROM indexed_decisions WHERE {' AND '.join(tests)} ORDER BY seq DESC"
        query = f"SELECT seq, body FROM audit WHERE seq IN ({found} LIMIT ?) ORDER BY seq DESC"
        return self._store.read(query, *values, most)

    def pots(self, most: int) -> list[str]:
        """The most lately read first."""
        query = "SELECT body FROM indexed_pots ORDER BY seq DESC LIMIT ?"
        return [body for (body,) in self._store.read(query, most)]


def _counts(column: str, condition: str) -> str:
    return (
        f"SELECT {column}, decision, CAST(sum(calls) AS BIGINT) FROM indexed_counts"
        f" WHERE hour >= ? AND {condition} GROUP BY 1, 2"
    )
