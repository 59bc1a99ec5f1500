"""Counts and lists the calls under a history key that came after a call, or after a time.

A database counts by reading every row. So a key's tally keeps a few counts that were asked for,
called marks, and a later question reads only the calls between its own bounds and a mark's.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from guard.common.lanes import Lane, needs
from guard.store import Transaction, rows
from guard.store.rows import HistoryEntry

_FEW = 16
_GROWTH = 8
_MOST_MARKS = 8
_BEFORE_ALL = -(2**62)
_INDEXES = rows.HISTORY_BY_STATE, rows.HISTORY_BY_FINISH, rows.HISTORY_BY_MOMENT


class Bounds(NamedTuple):
    """What an entry's columns must be above. None is no bound."""

    seq: int | None = None
    finished: int | None = None
    moment: int | None = None

    def admits(self, entry: HistoryEntry) -> bool:
        """A call that is still open finishes after any other."""
        ranks = entry.seq, entry.finished, entry.moment
        return all(b is None or r is None or r > b for r, b in zip(ranks, self, strict=True))


def moved_marks(
    marks: list[rows.Mark], old: HistoryEntry | None, new: HistoryEntry | None
) -> list[rows.Mark]:
    """A tally's marks, once one of its entries has changed."""

    def counts(entry: HistoryEntry | None, is_open: int, bounds: Bounds) -> int:
        return int(entry is not None and entry.open == is_open and bounds.admits(entry))

    return [
        (is_open, at, count + counts(new, is_open, Bounds(*at)) - counts(old, is_open, Bounds(*at)))
        for is_open, at, count in marks
    ]


class Timeline:
    """Those of a key's calls that are open, or those that have succeeded, within some bounds."""

    def __init__(self, transaction: Transaction, key: str, is_open: int, bounds: Bounds) -> None:
        self._transaction, self._group = transaction, (key, is_open)
        self._bounds = bounds._replace(finished=None) if is_open else bounds

    def count(self) -> int:
        transaction, (key, is_open) = self._transaction, self._group
        if not (tally := transaction.get(rows.TALLIES, key)):
            return 0
        total = tally.open if is_open else tally.calls - tally.open
        if not total or self._bounds == Bounds():
            return total
        alike = (e for e in tally.marks if e[0] == is_open and self._is_alike(Bounds(*e[1])))
        mark = min(alike, key=self._distance, default=None)
        whole = Bounds(*(None if each is None else _BEFORE_ALL for each in self._bounds))
        for most in _sizes():
            if mark and (change := self._change_from(Bounds(*mark[1]), most)) is not None:
                count = mark[2] + change
                break
            if (found := self._listed(most)) is not None:
                count = len(found)
                break
            if (change := self._change_from(whole, most)) is not None:
                count = total + change
                break
        if most > _FEW:
            # A mark that is far away serves another question, such as a longer window.
            kept = [each for each in tally.marks if each is not mark or most > _FEW * _GROWTH]
            marks = [*kept, (is_open, tuple(self._bounds), count)][-_MOST_MARKS:]
            transaction.put(rows.TALLIES, replace(tally, marks=marks))
        return count

    def ends_in(self, calls: int) -> bool:
        """Whether so many of the key's latest calls are all within the bounds."""
        end = self._transaction.find(_INDEXES[0], self._group, most=calls, reverse=True)
        return len(end) == calls and all(map(self._bounds.admits, end))

    def entries(self, take: int = 0) -> list[HistoryEntry]:
        """In no order. With `take`, at least so many of the first or, if negative, of the last."""
        if take:
            end = self._transaction.find(
                _INDEXES[0], self._group, after=self._bounds.seq, most=abs(take), reverse=take < 0
            )
            if all(map(self._bounds.admits, end)):
                return end
        if self._bounds == Bounds():
            return self._transaction.find(_INDEXES[0], self._group)
        return next(found for most in _sizes() if (found := self._listed(most)) is not None)

    def _listed(self, most: int) -> list[HistoryEntry] | None:
        """None if each bound leaves more than `most`."""
        for index, bound in zip(_INDEXES, self._bounds, strict=True):
            if bound is not None:
                found = self._transaction.find(index, self._group, after=bound, most=most + 1)
                if len(found) <= most:
                    return list(filter(self._bounds.admits, found))
        return None

    def _change_from(self, other: Bounds, most: int) -> int | None:
        """None if more than `most` calls lie between a bound and the other's."""
        between: set[HistoryEntry] = set()
        for index, ours, theirs in zip(_INDEXES, self._bounds, other, strict=True):
            if ours is not None and theirs is not None and ours != theirs:
                low, high = sorted((ours, theirs))
                found = self._transaction.find(
                    index, self._group, after=low, upto=high, most=most + 1
                )
                if len(found) > most:
                    return None
                between.update(found)
        return sum(self._bounds.admits(each) - other.admits(each) for each in between)

    def _is_alike(self, other: Bounds) -> bool:
        return [each is None for each in self._bounds] == [each is None for each in other]

    def _distance(self, mark: rows.Mark) -> list[int]:
        pairs = zip(self._bounds, mark[1], strict=True)
        return [abs((ours or 0) - (theirs or 0)) for ours, theirs in pairs][::-1]


def _sizes() -> Iterator[int]:
    """Ever more rows, so that of several ways to an answer the shortest sets the cost."""
    most = _FEW
    while True:
        if most > _FEW * _GROWTH:
            needs(Lane.HEAVY)
        yield most
        most *= _GROWTH
