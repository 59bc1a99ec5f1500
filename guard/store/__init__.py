"""The store: a typed protocol, a back end in memory, and all of the gate's SQL."""

from guard.store.databases import MEMORY
from guard.store.memory import MemoryStore
from guard.store.protocol import Store, Transaction, Unprepared
from guard.store.rows import microseconds
from guard.store.sql import SqlStore

__all__ = [
    "MemoryStore",
    "SqlStore",
    "Store",
    "Transaction",
    "Unprepared",
    "microseconds",
    "open_store",
]


def open_store(url: str | None) -> Store:
    """The store at a URL, made or migrated if need be. Raises `StoreError`."""
    return MemoryStore() if url is None or url == MEMORY else SqlStore(url)
