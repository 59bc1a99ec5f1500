"""What one transaction has read from a database, and the version that each key had then."""

import time
from collections.abc import Callable, Container
from typing import Any, NamedTuple, TypeAlias

from guard.common.lanes import Lane, here
from guard.store.databases import Query, Read
from guard.store.protocol import Unprepared
from guard.store.statements import versions_of

_MOST_CACHED = 4096
_LARGEST_CACHED = 8192
_FEW = 32
_MOST_PAUSES = 3

Wanted: TypeAlias = dict[Query, str | None]
"""Queries, each with the key whose version changes whenever its rows could."""


class Answer(NamedTuple):
    rows: list[Any]
    key: str | None
    version: int


Cache: TypeAlias = dict[Query, Answer]


class Unfetched(BaseException):
    """Ends a run of the work on an event loop. It is run again once the rows have come."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.queries = _with_versions(wanted)


class Reads:
    """Asks each query once. In a rehearsal it answers with no rows, and asks afterwards, together.

    A key's version is read before its rows, and the oldest that was seen is the one to be checked.
    So however reads are torn, a change to any of them shows at the commit.
    """

    def __init__(self, read: Read, cache: Cache | None = None, *, may_pause: bool = False) -> None:
        """The `cache` has answers that may be out of date, which too the commit will show."""
        self._read, self._cache = read, cache
        self.pauses_left = _MOST_PAUSES if may_pause else 0
        self.answers: dict[Query, Answer] = {}
        self.from_cache: set[Query] = set()
        self.starts: dict[str, int] = {}
        """For each pot, the start of the window that its query was made for."""
        self.by_row: dict[object, tuple[tuple[object, ...], str | None]] = {}
        """For a row that is asked for again: its query's values, and its key."""
        self._round_trips = self._rehearsed = 0
        self._wanted: Wanted | None = None
        self.restart()

    def restart(self) -> None:
        """For another run of the same work, which keeps the answers and skips the rehearsals."""
        self.versions: dict[str, int] = {}
        self.is_torn, self._rehearsals, self.longest_wait = False, 0, 0.0

    def rows(self, query: Query, key: str | None = None, *, is_steady: bool = False) -> list[Any]:
        """What `is_steady` seldom changes. If it has no key, it doesn't change once it is there."""
        cache = self._cache
        if (answer := self.answers.get(query)) is None:
            if cache and (answer := cache.get(query)):
                self.answers[query] = answer
                self.from_cache.add(query)
            elif self._wanted is not None:
                self._wanted[query] = key
                return []
            else:
                self._fetch({query: key})
                answer = self.answers[query]
        if self._wanted is None:
            if key and self.versions.setdefault(key, answer.version) != answer.version:
                self.versions[key], self.is_torn = min(self.versions[key], answer.version), True
            if is_steady and query not in self.from_cache and (key or answer.rows):
                self._keep(query, answer)
        return answer.rows

    def needs_rehearsal(self) -> bool:
        if self._wanted is not None:
            return True
        self._rehearsals += 1
        return self._rehearsals > self._rehearsed

    def rehearse(self, work: Callable[[], object]) -> bool:
        """Says whether another rehearsal is likely to find more to ask."""
        outer, has_failed = self._wanted, False
        self._wanted = wanted = {} if outer is None else outer
        try:
            work()
        except (Exception, Unprepared):  # On made-up answers, anything may go wrong.
            has_failed = True
        finally:
            self._wanted = outer
        if outer is not None:
            return False
        if not (has_more := bool(wanted) and (has_failed or len(wanted) > _FEW // 2)):
            self._rehearsed = self._rehearsals
        self._fetch(wanted)
        return has_more

    def take(self, wanted: Wanted, found: list[list[Any]]) -> None:
        """`found` has the rows of the keys' versions, and then of each query."""
        self._round_trips, first = self._round_trips + 1, len(found) - len(wanted)
        versions = {key: version for rows in found[:first] for key, version in rows}
        for (query, key), rows in zip(wanted.items(), found[first:], strict=True):
            self.answers[query] = Answer(rows, key, versions.get(key, 0))

    def moved(self) -> list[str]:
        """The keys that show that the answers were never all true at once, or no longer are."""
        if not self.versions or (self._round_trips <= 1 and not self.from_cache):
            return []
        found = self._read(versions_of(self.versions))
        today = {key: version for rows in found for key, version in rows}
        return [key for key, seen in self.versions.items() if today.get(key, 0) != seen]

    def forget(self, keys: Container[str]) -> None:
        """Takes the answers that have gone out of date from the cache."""
        for query in [query for query, it in self.answers.items() if it.key and it.key in keys]:
            self.uncache(query)

    def cache_written(self, key: str | None, rows: list[Any]) -> None:
        """These are the rows that a commit has left, if the key has just one query."""
        found = [(query, it) for query, it in self.answers.items() if it.key == key]
        if len(found) == 1:
            self._keep(found[0][0], Answer(rows, key, found[0][1].version + 1))

    def _keep(self, query: Query, answer: Answer) -> None:
        size = sum(len(each) for row in answer.rows for each in row if type(each) is str)
        if self._cache is not None and size <= _LARGEST_CACHED:
            if len(self._cache) >= _MOST_CACHED:
                self._cache.clear()
            self._cache[query] = answer

    def uncache(self, query: Query) -> None:
        if self._cache:
            self._cache.pop(query, None)

    def _fetch(self, wanted: Wanted) -> None:
        if not wanted:
            return
        if self.pauses_left and len(wanted) <= _FEW and here.is_attempt and here.lane is Lane.LOOP:
            self.pauses_left -= 1
            raise Unfetched(wanted)
        started = time.monotonic()
        self.take(wanted, self._read(_with_versions(wanted)))
        self.longest_wait = max(self.longest_wait, time.monotonic() - started)


def _with_versions(wanted: Wanted) -> list[Query]:
    return [*versions_of({key for key in wanted.values() if key}), *wanted]
