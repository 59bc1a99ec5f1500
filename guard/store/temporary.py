"""A database in a temporary file, so that a reader of the log needs little memory."""

import sqlite3
from typing import Any

from guard.common.errors import StoreError


class TemporaryDatabase:
    def __init__(self, cache_kib: int = 16_000) -> None:
        # With no name, SQLite keeps a database in a private file that goes when it is closed.
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self.run("PRAGMA journal_mode = OFF")
        self.run(f"PRAGMA cache_size = -{cache_kib:d}")
        self.run("BEGIN")  # Never committed, so a page is written only when the cache is full.

    def run(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise StoreError(f"a temporary file can't be used: {error}") from None

    def first(self, query: str, *values: object) -> Any:
        """The first row, or None."""
        return rows[0] if (rows := self.run(query, *values)) else None

    def close(self) -> None:
        self._database.close()


class Spool(TemporaryDatabase):
    """Bytes by name."""

    def __init__(self) -> None:
        super().__init__(cache_kib=2000)
        self.run("CREATE TABLE kept (name BLOB PRIMARY KEY, content BLOB NOT NULL)")

    def add(self, name: str, content: bytes) -> None:
        """The first under a name stays."""
        self.run("INSERT OR IGNORE INTO kept VALUES (?, ?)", name.encode(), content)

    def get(self, name: str) -> bytes | None:
        found = self.first("SELECT content FROM kept WHERE name = ?", name.encode())
        return found[0] if found else None
