"""Checks the lookups that go by the order of calls: `since`, `within` and `last`.

The log's order stands for the store's. On a server, two commits that share no key may be chained
in the other order, so what only a moment's difference would explain is left unchecked.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from guard.audit.ledger.books import Books, moment_of
from guard.audit.ledger.calls import Call, Calls
from guard.engine.lookups import HistoryOptions
from guard.store import microseconds

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_END = 2**62
_MOST_COUNTED = 1000
_ROWS = (
    "SELECT seq, finished FROM filed WHERE key = ? AND open = ? AND seq IS NOT ? AND moment IS NOT"
    " NULL AND seq > ? AND finished > ? AND moment BETWEEN ? AND ? ORDER BY {} LIMIT ?"
)


class Lookup(NamedTuple):
    tool: str
    options: HistoryOptions
    sure: list[bytes]
    """The keys of the calls that match. Those under `vague` may."""
    vague: list[bytes]
    own: Call | None
    now: int


class _Bounds(NamedTuple):
    seq: int = 0
    finished: int = 0
    first: int = -_END
    last: int = _END


class TimelineCheck:
    def __init__(self, books: Books, calls: Calls) -> None:
        self._books, self._calls = books, calls
        self._tick = -_END
        self._is_lenient = False
        books.run("CREATE TABLE ticks (seq INTEGER PRIMARY KEY, moment)")
        books.run("CREATE INDEX ticks_by_moment ON ticks (moment)")

    def note_time(self) -> None:
        """Keeps the first record of each second."""
        if (moment := microseconds(self._books.entry.logged_at)) >= self._tick + _SECOND:
            self._books.run("INSERT INTO ticks VALUES (?, ?)", self._books.entry.seq, moment)
            self._tick = moment

    def count(self, lookup: Lookup, calls: int, still_open: int, latest: Call | None) -> None:
        def flaws() -> Iterator[str]:
            for is_open, said in enumerate((calls - still_open, still_open)):
                most = min(said, _MOST_COUNTED) + 1
                is_whole = said <= (0 if lookup.options.exists else _MOST_COUNTED)
                if is_whole and len(self._sure(lookup, is_open, most)) > said:
                    yield "leaves a call out"
                if not self._books.has_past and self._possible(lookup, is_open, most) < most - 1:
                    yield "has a call that the log doesn't"
            if lookup.options.latest == "finished" and not still_open:
                after = _Bounds(finished=self._later(latest.changed) if latest else 0)
                if calls and self._rows(lookup, lookup.sure, 0, after, 1):
                    yield "names a call that was not the last to finish"
            elif latest and self._rows(lookup, lookup.sure, 0, _Bounds(self._later(latest.seq)), 1):
                yield from ["names a call that was not the last"] * (not still_open)

        if lookup.options.exists:
            calls, still_open = (calls > still_open) + bool(still_open), bool(still_open)
        elif max(calls - still_open, still_open) > _MOST_COUNTED:
            self._books.leave(f"counted over {_MOST_COUNTED} recent calls, and more went unchecked")
        self._judge(lookup, flaws)

    def listed(self, lookup: Lookup, calls: Sequence[Call]) -> None:
        take, seqs = lookup.options.take, {call.seq for call in calls}

        def flaws() -> Iterator[str]:
            bounds = self._bounds(lookup, surely=False)
            for call in calls:
                finished = call.changed if call.status == "succeeded" else _END
                is_early = call.time and moment_of(call.time) < bounds.first
                if call.seq <= bounds.seq or finished <= bounds.finished or is_early:
                    yield "has a call that came too early"
            order = "seq DESC" if take < 0 else "seq" if take else ""
            for is_open in (0, 1):
                for seq, _ in self._sure(lookup, is_open, abs(take) or len(seqs) + 1, order):
                    is_further = len(seqs) == abs(take) > 0 and (
                        seq < min(seqs) if take < 0 else seq > max(seqs)
                    )
                    yield from ["leaves a call out"] * (seq not in seqs and not is_further)

        self._judge(lookup, flaws)

    def last(self, lookup: Lookup, calls: Sequence[Call], *, has_failed: bool) -> None:
        query = "SELECT max(failed) FROM tallies WHERE key = ?"
        failures = [self._books.first(query, key)[0] or 0 for key in (*lookup.sure, *lookup.vague)]
        failed = max(failures[: len(lookup.sure)], default=0) * (lookup.options.latest == "tried")

        def flaws() -> Iterator[str]:
            if self._rows(lookup, lookup.sure, 1, _Bounds(), 1):
                yield from ["leaves out an open call"] * all(e.status == "succeeded" for e in calls)
            elif has_failed:
                yield from ["has a failure that the log doesn't"] * (
                    not any(failures) and not self._books.has_past
                )
            elif not calls:
                latest = self._rows(lookup, lookup.sure, 0, _Bounds(), 1, "seq DESC")
                sure = self._sure(lookup, 0, 1, "seq DESC") if not lookup.options.after else []
                if (latest and max(latest) in sure) or (failed and not latest):
                    yield "leaves a call out"
            elif calls[-1].status == "succeeded":
                begun, ended = (self._later(each) for each in (calls[-1].seq, calls[-1].changed))
                for bounds in (_Bounds(seq=begun), _Bounds(finished=ended)):
                    later = self._rows(lookup, lookup.sure, 0, bounds, len(calls) + 1)
                    if failed > begun or {seq for seq, _ in later} - {e.seq for e in calls}:
                        yield "has a call that was not the last"

        self._judge(lookup, flaws)

    def ordered(self, lookup: Lookup, orders: dict[int, int]) -> None:
        """`orders` has, by their seqs, the numbers that break ties between the calls' times."""
        seqs = sorted(orders, key=orders.__getitem__)
        self._judge(
            lookup,
            lambda: (
                "has calls in another order than the log"
                for first, second in pairwise(seqs)
                if first > self._later(second)
            ),
        )

    def _judge(self, lookup: Lookup, flaws: Callable[[], Iterator[str]]) -> None:
        ids = (*lookup.options.after, *lookup.options.not_before)
        if not all(map(self._calls.get, ids)):
            return self._books.unexplained(None, "it goes by a call that no earlier record allowed")
        self._is_lenient = False
        if next(flaws(), None) is None:
            return None
        self._is_lenient = True
        if flaw := next(flaws(), None):
            return self._books.contradicts(None, f"its lookup of {lookup.tool!r} {flaw}")
        return self._books.leave("went by the order of calls that were logged a moment apart")

    def _sure(self, lookup: Lookup, is_open: int, most: int, order: str = "") -> list[Any]:
        bounds = self._bounds(lookup, surely=True)
        cutoffs = {each.seq for each in map(self._calls.get, lookup.options.not_before) if each}
        found = self._rows(lookup, lookup.sure, is_open, bounds, most + len(cutoffs), order)
        return [row for row in found if row[0] not in cutoffs]

    def _possible(self, lookup: Lookup, is_open: int, most: int) -> int:
        keys, bounds = [*lookup.sure, *lookup.vague], self._bounds(lookup, surely=False)
        return len(self._rows(lookup, keys, is_open, bounds, most))

    def _rows(
        self,
        lookup: Lookup,
        keys: list[bytes],
        is_open: int,
        bounds: _Bounds,
        most: int,
        order: str = "",
    ) -> list[Any]:
        """So many under each key. The order is also the choice of an index."""
        if is_open and lookup.options.succeeded:
            return []
        order = order or ("seq" if bounds.seq else "finished" if bounds.finished else "moment")
        query, own = _ROWS.format(order), lookup.own and lookup.own.seq
        return [row for e in keys for row in self._books.run(query, e, is_open, own, *bounds, most)]

    def _bounds(self, lookup: Lookup, *, surely: bool) -> _Bounds:
        """A call that is dated far ahead may or may not be within a window."""
        options, moved = lookup.options, self._later if surely else self._earlier
        ends = (each.changed for each in map(self._calls.get, options.after) if each)
        starts = (each.seq for each in map(self._calls.get, options.not_before) if each)
        bounds = _Bounds(max(map(moved, ends), default=0), max(map(moved, starts), default=0))
        if not options.start:
            return bounds
        last = lookup.now + _DAY if surely else _END
        return bounds._replace(first=moment_of(options.start), last=last)

    def _later(self, seq: int) -> int:
        """The last record that may have been committed before this one."""
        if not self._is_lenient:
            return seq
        query = "SELECT seq FROM ticks WHERE moment > ? ORDER BY moment LIMIT 1"
        row = self._books.first(query, self._logged(seq) + 2 * _SECOND)
        return int(row[0]) - 1 if row else _END - 1

    def _earlier(self, seq: int) -> int:
        if not self._is_lenient:
            return seq
        query = "SELECT seq FROM ticks WHERE moment >= ? ORDER BY moment LIMIT 1"
        return int(self._books.first(query, self._logged(seq) - 2 * _SECOND)[0]) - 1

    def _logged(self, seq: int) -> int:
        query = "SELECT moment FROM ticks WHERE seq <= ? ORDER BY seq DESC LIMIT 1"
        return int(self._books.first(query, seq)[0])
