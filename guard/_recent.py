"""The allowed calls that this process remembers better than its store does."""

import threading
from collections import OrderedDict
from typing import NamedTuple

from guard._requests import Request
from guard.engine.evaluation import Evaluation

_MOST_BYTES = 32 * 1024 * 1024
_OVERHEAD_BYTES = 8 * 1024


class Allowed(NamedTuple):
    request: Request
    full: Evaluation
    shown: Evaluation
    size: int


class Recent:
    """Two kinds are kept, within one bound on size.

    A call with redacted arguments, which no store may hold, but which revalidation needs. And,
    with no durable store, a call that nothing will look up: it is written down only if a result
    or a revalidation asks for it.
    """

    def __init__(self) -> None:
        self._calls: OrderedDict[str, Allowed] = OrderedDict()
        self._room = _MOST_BYTES
        self._lock = threading.Lock()
        self.get = self._calls.get

    def add(self, decision_id: str, allowed: Allowed) -> None:
        with self._lock:
            if decision_id not in self._calls:
                self._calls[decision_id] = allowed
                self._room -= allowed.size + _OVERHEAD_BYTES
            while self._room < 0:
                self._room += self._calls.popitem(last=False)[1].size + _OVERHEAD_BYTES
