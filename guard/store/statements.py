"""The SQL for a table's rows, which SQLite and PostgreSQL share."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

from guard.store.databases import Query
from guard.store.table import Index, RowT, Table
from worldstate_providers.exact import dumps, reload

_KEYS_AT_ONCE = 500


def versions_of(keys: Collection[str]) -> list[Query]:
    """A key that has no row has the version 0."""
    listed, query = list(keys), "SELECT key, version FROM versions WHERE key IN ({})"
    parts = (listed[at : at + _KEYS_AT_ONCE] for at in range(0, len(listed), _KEYS_AT_ONCE))
    return [(query.format(marks(part)), part) for part in parts]


@cache
def select(table: Table[Any, Any], *, whole: bool = False) -> str:
    columns = table.columns if whole else table.light_columns
    return f"SELECT {', '.join(columns)} FROM {table.name}"


@cache
def insert(table: Table[Any, Any], *more: str) -> str:
    return f"INSERT INTO {table.name} ({', '.join((*table.columns, *more))}) VALUES {{}}"


@cache
def upsert(table: Table[Any, Any]) -> str:
    changes = [f"{name} = excluded.{name}" for name in table.columns if name not in table.key]
    action = f"UPDATE SET {', '.join(changes)}" if changes else "NOTHING"
    return f"{insert(table)} ON CONFLICT ({', '.join(table.key)}) DO {action}"


def equal(columns: Iterable[str], joiner: str = " AND ") -> str:
    return joiner.join(f"{name} = ?" for name in columns)


def marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def within(index: Index[Any, Any], group: object, after: int | None, upto: int | None) -> Query:
    """The WHERE clause for a part of an index."""
    tests, values = [equal(index.group) or "TRUE"], bound(index.table, index.group, group)
    for comparison, limit in ((">", after), ("<=", upto)):
        if limit is not None:
            tests.append(f"{index.rank} {comparison} ?")
            values.append(limit)
    return f"WHERE {' AND '.join(tests)}", tuple(values)


def named(columns: Sequence[str], key: Any) -> dict[str, Any]:
    """A key or a group, by column."""
    return dict(zip(columns, key if len(columns) > 1 else [key], strict=False))


def bound(table: Table[Any, Any], columns: Sequence[str], key: Any) -> list[object]:
    return [stored(table, *each) for each in named(columns, key).items()]


def values_of(table: Table[Any, RowT], row: RowT) -> list[object]:
    return [stored(table, name, getattr(row, name)) for name in table.columns]


def stored(table: Table[Any, Any], column: str, value: object) -> object:
    return dumps(value) if column in table.json and value is not None else value


def row_of(table: Table[Any, RowT], values: Sequence[Any], columns: Sequence[str] = ()) -> RowT:
    """The values are those of `columns`, or else of the table's first."""
    pairs = zip(columns or table.columns, values, strict=False)
    return table.row(
        **{name: reload(it) if it and name in table.json else it for name, it in pairs}
    )
