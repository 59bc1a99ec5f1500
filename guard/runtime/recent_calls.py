"""The allowed calls that this process remembers better than its store does."""

import threading
from collections import OrderedDict

from guard.engine.case import Case

_MOST_BYTES = 32 * 1024 * 1024
_OVERHEAD_BYTES = 8 * 1024


class RecentCalls:
    """Two kinds are kept, within one bound on size.

    A call with redacted arguments, which no store may hold, but which revalidation needs. And,
    with no durable store, a call that nothing will look up: it is written down only if a result
    or a revalidation asks for it.
    """

    def __init__(self) -> None:
        self._cases: OrderedDict[str, tuple[Case, int]] = OrderedDict()
        self._room = _MOST_BYTES
        self._lock = threading.Lock()
        self.has_forgotten = False

    def get(self, decision_id: str) -> Case | None:
        return self._cases.get(decision_id, (None, 0))[0]

    def all(self) -> list[tuple[str, Case]]:
        with self._lock:
            return [(decision_id, case) for decision_id, (case, _) in self._cases.items()]

    def add(self, decision_id: str, case: Case, size: int) -> None:
        with self._lock:
            if decision_id not in self._cases:
                self._cases[decision_id] = case, size
                self._room -= size + _OVERHEAD_BYTES
            while self._room < 0:
                self.has_forgotten = True
                self._room += self._cases.popitem(last=False)[1][1] + _OVERHEAD_BYTES
