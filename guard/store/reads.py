"""What one transaction has read from a database, and the version that each key had then."""

from collections.abc import Callable, Container
from typing import Any, NamedTuple, TypeAlias

from guard.store.databases import Query, Read
from guard.store.protocol import Unprepared
from guard.store.statements import versions_of

_MOST_CACHED = 4096
_FEW = 16


class Answer(NamedTuple):
    rows: list[Any]
    key: str | None
    """What changes its version whenever the rows could change."""
    version: int


Cache: TypeAlias = dict[Query, Answer]


class Reads:
    """Asks each query once. In a rehearsal it answers with no rows, and asks afterwards, together.

    A key's version is read before its rows, and the first that was seen is the one to be checked.
    So however reads are torn, a change to any of them shows at the commit.
    """

    def __init__(self, read: Read, cache: Cache | None) -> None:
        """The `cache` has answers that may be out of date, which too the commit will show."""
        self._read, self._cache = read, cache
        self.answers: dict[Query, Answer] = {}
        self.versions: dict[str, int] = {}
        self.from_cache: set[Query] = set()
        self.round_trips = 0
        self.is_torn = False
        self._wanted: dict[Query, str | None] | None = None

    def rows(self, query: Query, key: str | None = None, *, is_steady: bool = False) -> list[Any]:
        """What `is_steady` seldom changes. If it has no key, it doesn't change once it is there."""
        cache = self._cache if is_steady else None
        if (answer := self.answers.get(query)) is None:
            if cache and (answer := cache.get(query)):
                self.answers[query] = answer
                self.from_cache.add(query)
            elif self._wanted is not None:
                self._wanted[query] = key
                return []
            else:
                self.fetch({query: key})
                answer = self.answers[query]
        if self._wanted is None:
            if key and self.versions.setdefault(key, answer.version) != answer.version:
                self.versions[key], self.is_torn = min(self.versions[key], answer.version), True
            if cache is not None and query not in self.from_cache and (key or answer.rows):
                if len(cache) >= _MOST_CACHED:
                    cache.clear()
                cache[query] = answer
        return answer.rows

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
        if outer is not None or not wanted:
            return False
        self.fetch(wanted)
        return has_failed or len(wanted) > _FEW

    def fetch(self, wanted: dict[Query, str | None]) -> None:
        first = versions_of({key for key in wanted.values() if key})
        found = self._read([*first, *wanted])
        self.round_trips += 1
        versions = {key: version for rows in found[: len(first)] for key, version in rows}
        for (query, key), rows in zip(wanted.items(), found[len(first) :], strict=True):
            self.answers[query] = Answer(rows, key, versions.get(key, 0))

    def moved(self) -> list[str]:
        """The keys that show that the answers were never all true at once, or no longer are."""
        if self.round_trips <= 1 and not self.from_cache:
            return []
        found = self._read(versions_of(self.versions)) if self.versions else []
        today = {key: version for rows in found for key, version in rows}
        return [key for key, seen in self.versions.items() if today.get(key, 0) != seen]

    def forget(self, keys: Container[str]) -> None:
        """Takes the answers that have gone out of date from the cache."""
        for query in [query for query, it in self.answers.items() if it.key and it.key in keys]:
            self.uncache(query)

    def uncache(self, query: Query) -> None:
        if self._cache:
            self._cache.pop(query, None)
