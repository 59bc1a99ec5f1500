"""Bytes by name in a temporary file, so that a reader of the log needs little memory."""

import sqlite3

from guard.common.errors import StoreError


class Spool:
    def __init__(self) -> None:
        # With no name, SQLite keeps a database in a private file that goes when it is closed.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._run("PRAGMA journal_mode = OFF")
        self._run("CREATE TABLE kept (name BLOB PRIMARY KEY, content BLOB NOT NULL)")

    def add(self, name: str, content: bytes) -> None:
        """The first under a name stays."""
        self._run("INSERT OR IGNORE INTO kept VALUES (?, ?)", name.encode(), content)

    def get(self, name: str) -> bytes | None:
        found = self._run("SELECT content FROM kept WHERE name = ?", name.encode())
        return found[0][0] if found else None

    def close(self) -> None:
        self._database.close()

    def _run(self, statement: str, *values: bytes) -> list[tuple[bytes]]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"a temporary file can't be used: {error}") from None
