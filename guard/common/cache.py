"""The one kind of cache that the gate keeps: bounded by the size of what it holds."""

from collections import deque
from collections.abc import Hashable
from typing import Generic, TypeVar

from guard.common.forking import new_lock

KeyT = TypeVar("KeyT", bound=Hashable)
ValueT = TypeVar("ValueT")


class BoundedCache(Generic[KeyT, ValueT]):
    """Forgets its oldest items to make room. Thread-safe, and reading it takes no lock."""

    def __init__(self, capacity: int) -> None:
        self._values: dict[KeyT, ValueT] = {}
        self._sizes: dict[KeyT, int] = {}
        self._order: deque[KeyT] = deque()
        self._room = self._capacity = capacity
        self._lock = new_lock()
        self.get = self._values.get
        self.has_forgotten = False

    def put(self, key: KeyT, value: ValueT, size: int) -> None:
        """A new value for a key keeps the old one's age. One too large to fit evicts nothing."""
        if size > self._capacity:
            self.has_forgotten = True
            return
        with self._lock:
            if (old_size := self._sizes.get(key)) is None:
                self._order.append(key)
            self._values[key], self._sizes[key] = value, size
            self._room += (old_size or 0) - size
            while self._room < 0:
                del self._values[oldest := self._order.popleft()]
                self._room += self._sizes.pop(oldest)
                self.has_forgotten = True

    def items(self) -> list[tuple[KeyT, ValueT]]:
        """Oldest first."""
        with self._lock:
            return list(self._values.items())
