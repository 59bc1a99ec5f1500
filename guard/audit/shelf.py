"""Tables that a reader of the log builds up. They spill to a temporary file, so any size fits."""

from collections.abc import Iterator
from typing import Any

from guard.store.temporary import TemporaryDatabase
from worldstate_providers.exact import encode_normalised, reload

_MOST_IN_MEMORY = 2000


class Shelf:
    """JSON values by a table's name and a key. A value that is changed must be `put` again."""

    def __init__(self) -> None:
        self._database = TemporaryDatabase()
        self._database.run("CREATE TABLE kept (name, key, value, UNIQUE (name, key))")
        self._unwritten: dict[tuple[str, bytes], Any] = {}

    def get(self, table: str, key: object) -> Any:
        if (place := (table, encode_normalised(key))) in self._unwritten:
            return self._unwritten[place]
        found = self._database.first("SELECT value FROM kept WHERE name = ? AND key = ?", *place)
        return found and reload(found[0])

    def put(self, table: str, key: object, value: Any) -> None:
        """None takes the row out."""
        self._unwritten[table, encode_normalised(key)] = value
        if len(self._unwritten) >= _MOST_IN_MEMORY:
            self._write()

    def rows(self, table: str) -> Iterator[tuple[Any, Any]]:
        self._write()
        query, after = "SELECT key, value FROM kept WHERE name = ? AND key > ? ORDER BY key", b""
        while page := self._database.run(f"{query} LIMIT 200", table, after):
            yield from ((reload(key), reload(value)) for key, value in page)
            after = page[-1][0]

    def close(self) -> None:
        self._database.close()

    def _write(self) -> None:
        for place, value in self._unwritten.items():
            if value is None:
                self._database.run("DELETE FROM kept WHERE name = ? AND key = ?", *place)
            else:
                text = encode_normalised(value)
                self._database.run("INSERT OR REPLACE INTO kept VALUES (?, ?, ?)", *place, text)
        self._unwritten.clear()
