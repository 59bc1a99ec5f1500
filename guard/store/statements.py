"""The store's protocol in the SQL that SQLite and PostgreSQL share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from guard.store import chain
from guard.store.audit_table import AuditTable
from guard.store.protocol import Transaction
from guard.store.rows import CALLS, RETURNED, RETURNED_BY_SESSION, Returned, StoredCall
from guard.store.table import GroupT, Index, KeyT, RowT, Table
from worldstate_providers.exact import dumps, reload

_EARLIER_CALLS = "FROM calls WHERE session = ? AND seq <= ?"


class SqlTransaction(Transaction):
    """A `Transaction` on one connection."""

    mark = 0

    def __init__(self, connection: Any, placeholder: str, salt: bytes) -> None:
        self._connection, self._placeholder, self.salt = connection, placeholder, salt

    def run(self, sql: str, *values: object) -> Any:
        return self._connection.execute(sql.replace("?", self._placeholder), values)

    def run_for_each(self, sql: str, each: Iterable[Sequence[object]]) -> None:
        if each := list(each):
            self._connection.cursor().executemany(sql.replace("?", self._placeholder), each)

    def all(self, sql: str, *values: object) -> list[Any]:
        cursor = self.run(sql, *values)
        return list(cursor.fetchall()) if cursor.description else []

    @property
    def log(self) -> AuditTable:
        return AuditTable(self.all)

    def get(self, table: Table[KeyT, RowT], key: KeyT, *, whole: bool = False) -> RowT | None:
        columns = table.columns if whole else _light(table)
        query = f"SELECT {', '.join(columns)} FROM {table.name} WHERE {_equal(table.key)}"
        found = self.all(query, *_bound(table, table.key, key))
        return _row(table, columns, found[0]) if found else None

    def scan(self, table: Table[Any, RowT]) -> list[RowT]:
        found = self.all(f"SELECT {', '.join(table.columns)} FROM {table.name}")
        return [_row(table, table.columns, each) for each in found]

    def last_seq(self, table: Table[int, Any]) -> int:
        return int(self.all(f"SELECT MAX(seq) FROM {table.name}")[0][0] or 0)

    def next_seq(self) -> int:
        return self.last_seq(CALLS) + 1

    def append(self, *entries: chain.Entry) -> None:
        for entry in entries:
            if not (entry.once and self.log.has_artifact(entry.once)):
                self.log.add(record := chain.place(entry, chain.head(self.log)))
                if entry.once:
                    self.log.add_artifact(entry.once, record.seq)

    def ledger(self) -> dict[str, Any]:
        return {}

    def add(self, table: Table[Any, RowT], *rows: RowT) -> None:
        self.run_for_each(_insert(table, table.columns), (_values(table, row) for row in rows))

    def put(self, table: Table[Any, RowT], row: RowT) -> None:
        changes = [f"{name} = excluded.{name}" for name in table.columns if name not in table.key]
        action = f"UPDATE SET {', '.join(changes)}" if changes else "NOTHING"
        conflict = f"ON CONFLICT ({', '.join(table.key)}) DO {action}"
        self.run(f"{_insert(table, table.columns)} {conflict}", *_values(table, row))

    def update(self, table: Table[KeyT, Any], key: KeyT, **columns: object) -> None:
        self.run(
            f"UPDATE {table.name} SET {_equal(columns, ', ')} WHERE {_equal(table.key)}",
            *(_stored(table, *each) for each in columns.items()),
            *_bound(table, table.key, key),
        )

    def remove(self, table: Table[KeyT, Any], *keys: KeyT) -> None:
        statement = f"DELETE FROM {table.name} WHERE {_equal(table.key)}"
        self.run_for_each(statement, (_bound(table, table.key, key) for key in keys))

    def find(
        self,
        index: Index[GroupT, RowT],
        group: GroupT,
        *,
        after: int | None = None,
        upto: int | None = None,
        most: int | None = None,
        reverse: bool = False,
    ) -> list[RowT]:
        (source, values), columns = _source(index, group, after, upto), _light(index.table)
        order = f" ORDER BY {index.rank} {'DESC' if reverse else 'ASC'}" if index.rank else ""
        limit = "" if most is None else f" LIMIT {most:d}"
        found = self.all(f"SELECT {', '.join(columns)} {source}{order}{limit}", *values)
        return [_row(index.table, columns, each) for each in found]

    def count(self, index: Index[GroupT, Any], group: GroupT, after: int | None = None) -> int:
        source, values = _source(index, group, after, None)
        return int(self.all(f"SELECT COUNT(*) {source}", *values)[0][0])

    def clear(self, index: Index[GroupT, Any], group: GroupT, upto: int | None = None) -> None:
        source, values = _source(index, group, None, upto)
        self.run(f"DELETE {source}", *values)

    def history(
        self, digest: str, statuses: Sequence[str], less_call: int, most: int, *, results: bool
    ) -> list[StoredCall]:
        columns = (*_light(CALLS), "result") if results else _light(CALLS)
        found = self.all(
            f"SELECT {', '.join(columns)} FROM history JOIN calls USING (seq, id) WHERE digest = ?"
            f" AND seq <> ? AND status IN ({_marks(statuses)}) ORDER BY seq LIMIT ?",
            *(digest, less_call, *statuses, most),
        )
        return [_row(CALLS, columns, each) for each in found]

    def add_call(self, call: StoredCall, passed: Callable[[], str] | None) -> None:
        statement = _insert(CALLS, (*CALLS.columns, "passed"))
        self.run(statement, *_values(CALLS, call), passed and passed())

    def passed(
        self, uid: str, upto: int, parts: Sequence[str], most: int, *, needs_all: bool
    ) -> list[tuple[str, StoredCall]]:
        holds = (" AND " if needs_all else " OR ").join("passed LIKE ?" for _ in parts)
        query = f"SELECT passed, {', '.join(_light(CALLS))} {_EARLIER_CALLS} AND ({holds}) LIMIT ?"
        found = self.all(query, uid, upto, *(f"%{part}%" for part in parts), most)
        return [(text, _row(CALLS, _light(CALLS), call)) for text, *call in found]

    def passed_size(self, uid: str, upto: int) -> int:
        return int(self.all(f"SELECT SUM(length(passed)) {_EARLIER_CALLS}", uid, upto)[0][0] or 0)

    def add_returned(self, uid: str, values: Callable[[], Iterable[Returned]]) -> None:
        statement = f"{_insert(RETURNED, RETURNED.columns)} ON CONFLICT DO NOTHING"
        self.run_for_each(statement, (_values(RETURNED, row) for row in values()))

    def returned(self, uid: str, digest: str) -> Returned | None:
        return self.get(RETURNED, (uid, digest))

    def forget_values(self, uid: str) -> None:
        self.clear(RETURNED_BY_SESSION, uid)
        self.run("UPDATE calls SET passed = NULL WHERE session = ?", uid)


def _light(table: Table[Any, Any]) -> Sequence[str]:
    """The columns that aren't bulky."""
    return table.columns[: len(table.columns) - len(table.row.__struct_defaults__)]


def _equal(columns: Iterable[str], joiner: str = " AND ") -> str:
    return joiner.join(f"{name} = ?" for name in columns)


def _marks(values: Iterable[object]) -> str:
    return ", ".join("?" for _ in values)


def _insert(table: Table[Any, Any], columns: Sequence[str]) -> str:
    return f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({_marks(columns)})"


def _source(
    index: Index[Any, Any], group: object, after: int | None, upto: int | None
) -> tuple[str, list[object]]:
    """The FROM and WHERE clauses for a part of an index, and their values."""
    tests, values = [_equal(index.group) or "TRUE"], _bound(index.table, index.group, group)
    for comparison, bound in ((">", after), ("<=", upto)):
        if bound is not None:
            tests.append(f"{index.rank} {comparison} ?")
            values.append(bound)
    return f"FROM {index.table.name} WHERE {' AND '.join(tests)}", values


def _bound(table: Table[Any, Any], columns: Sequence[str], key: Any) -> list[object]:
    """The values of a key or a group."""
    parts = key if len(columns) > 1 else [key]
    return [_stored(table, *each) for each in zip(columns, parts, strict=False)]


def _values(table: Table[Any, RowT], row: RowT) -> list[object]:
    return [_stored(table, name, getattr(row, name)) for name in table.columns]


def _stored(table: Table[Any, Any], column: str, value: object) -> object:
    return dumps(value) if column in table.json and value is not None else value


def _row(table: Table[Any, RowT], columns: Sequence[str], values: Sequence[Any]) -> RowT:
    pairs = zip(columns, values, strict=True)
    return table.row(
        **{name: reload(it) if it and name in table.json else it for name, it in pairs}
    )
