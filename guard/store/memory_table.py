"""A table in memory: rows by key, with sorted indexes and a journal to undo changes by."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

KeyT = TypeVar("KeyT", bound=Hashable)
RowT = TypeVar("RowT")

Places: TypeAlias = Sequence[tuple[Hashable, int]]
"""Each group that a row is found in, with the row's rank there: a time or a seq."""
Journal: TypeAlias = "list[tuple[Table[Any, Any], Any, Any]]"
"""For each change, the table, the key, and the row that was there."""

NEVER = 2**63


class Table(Generic[KeyT, RowT]):
    def __init__(self, journal: Journal, places: Callable[[RowT], Places] | None = None) -> None:
        self.rows: dict[KeyT, RowT] = {}
        self.get = self.rows.get
        self._journal, self._places = journal, places
        self._groups: dict[Hashable, list[tuple[int, KeyT]]] = {}

    def put(self, key: KeyT, row: RowT | None) -> None:
        """None removes the row. If this is interrupted, putting the old row back repairs it."""
        self._journal.append((self, key, was := self.get(key)))
        places, groups = self._places, self._groups
        if places and was is not None:
            for group, rank in places(was):
                members = groups.get(group, [])
                at = bisect_left(members, (rank, key))
                if members[at : at + 1] == [(rank, key)]:
                    del members[at]
                if not members:
                    groups.pop(group, None)
        if row is None:
            self.rows.pop(key, None)
            return
        self.rows[key] = row
        for group, rank in places(row) if places else ():
            insort(groups.setdefault(group, []), (rank, key))

    def change(self, key: KeyT, row: RowT) -> None:
        """A quicker `put`, for a row that is there already and keeps its places."""
        self._journal.append((self, key, self.rows[key]))
        self.rows[key] = row

    def keys(
        self, group: Hashable, start: int = -NEVER, end: int = NEVER + 1, *, reverse: bool = False
    ) -> Iterator[KeyT]:
        """Those of a group's rows with a rank from `start` on and before `end`, in order."""
        members, span = self._span(group, start, end)
        return (members[at][1] for at in (reversed(span) if reverse else span))

    def find(self, group: Hashable, start: int = -NEVER, end: int = NEVER + 1) -> Iterator[RowT]:
        return map(self.rows.__getitem__, self.keys(group, start, end))

    def count(self, group: Hashable, start: int = -NEVER) -> int:
        return len(self._span(group, start, NEVER + 1)[1])

    def remove(self, group: Hashable, end: int = NEVER + 1, most: int = NEVER) -> None:
        """The first `most` of a group's rows with a rank before `end`."""
        if members := self._groups.get(group):
            # From the back, so that each removal shifts few others.
            for _, key in reversed(members[: min(most, bisect_left(members, (end,)))]):
                self.put(key, None)

    def _span(
        self, group: Hashable, start: int, end: int
    ) -> tuple[Sequence[tuple[int, KeyT]], range]:
        members = self._groups.get(group, ())
        return members, range(bisect_left(members, (start,)), bisect_left(members, (end,)))
