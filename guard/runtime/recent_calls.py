"""The calls that this process remembers better than its store does."""

from dataclasses import replace
from itertools import count

from msgspec import Struct

from guard.common.cache import BoundedCache
from guard.engine.case import Case
from guard.runtime.outcome import Outcome

_MOST_NEEDED_BYTES = 32 * 1024 * 1024
_MOST_OTHER_BYTES = 8 * 1024 * 1024
_OVERHEAD_BYTES = 8 * 1024
_BYTES_PER_RECALLED = 512


class _Call(Struct):
    """Cases alone: keeping whole decisions would add a fifth to their cost."""

    serial: int
    decision_id: str
    redacted: Case
    unredacted: Case | None


class RecentCalls:
    """Keeps the allowed calls that a result or a revalidation needs, and the latest decisions.

    A call is needed if it has redacted arguments, which no store may hold, or if writing it down
    was put off because nothing will look it up. No other decision ever takes its place. The others
    are kept only where there is no audit log, for trying drafts on.
    """

    def __init__(self, *, keeps_latest: bool) -> None:
        self._needed = BoundedCache[str, _Call](_MOST_NEEDED_BYTES)
        self._others = BoundedCache[int, _Call](_MOST_OTHER_BYTES)
        self._keeps_latest, self._serials = keeps_latest, count()

    @property
    def has_forgotten(self) -> bool:
        return self._needed.has_forgotten

    def add(self, outcome: Outcome, size: int, *, is_needed: bool) -> None:
        if not (is_needed or self._keeps_latest):
            return
        case, size = outcome.redacted.case, size + _OVERHEAD_BYTES
        if linked := outcome.redacted.table.linked:
            case = replace(case, recorded={**linked, **case.recorded})
        if recalled := case.lookups.answers:
            lists = (each for each in recalled.values() if type(each) is list)
            size += _BYTES_PER_RECALLED * sum(map(len, lists))
        call = _Call(next(self._serials), outcome.decision_id, case, None)
        if is_needed and not self._needed.get(call.decision_id):
            call.unredacted = outcome.unredacted.case
            self._needed.put(call.decision_id, call, size)
        elif self._keeps_latest:
            self._others.put(call.serial, call, size)

    def get(self, decision_id: str) -> Case | None:
        """An allowed call, with its secrets."""
        call = self._needed.get(decision_id)
        return call.unredacted if call else None

    def allowed_ids(self) -> list[str]:
        return [decision_id for decision_id, _ in self._needed.items()]

    def latest(self) -> list[tuple[str, Case]]:
        """Ids and redacted cases, newest first, as far back as none has been forgotten."""
        calls, since = list[_Call](), 0
        for cache in (self._needed, self._others):
            calls += (kept := [call for _, call in cache.items()])
            since = max(since, kept[0].serial if kept and cache.has_forgotten else 0)
        calls.sort(key=lambda call: -call.serial)
        return [(call.decision_id, call.redacted) for call in calls if call.serial >= since]
