"""The SQL for a table's rows, which SQLite and PostgreSQL share."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

from msgspec.structs import astuple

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


def equal(columns: Collection[str], joiner: str = " AND ") -> str:
    return f"{f' = ?{joiner}'.join(columns)} = ?" if columns else ""


def marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


@cache
def by_key(table: Table[Any, Any], whole: bool) -> str:
    return f"{select(table, whole=whole)} WHERE {equal(table.key)}"


def within(index: Index[Any, Any], group: object, after: int | None, upto: int | None) -> Query:
    """The WHERE clause for a part of an index."""
    where, values = f"WHERE {equal(index.group) or 'TRUE'}", bound(index.table, index.group, group)
    if after is not None:
        where, values = f"{where} AND {index.rank} > ?", (*values, after)
    if upto is not None:
        where, values = f"{where} AND {index.rank} <= ?", (*values, upto)
    return where, values


def named(columns: Sequence[str], key: Any) -> dict[str, Any]:
    """A key or a group, by column."""
    return {columns[0]: key} if len(columns) == 1 else dict(zip(columns, key or (), strict=True))


def bound(table: Table[Any, Any], columns: Sequence[str], key: Any) -> tuple[object, ...]:
    return stored(table, columns, key if len(columns) > 1 else (key,)[: len(columns)])


def values_of(table: Table[Any, RowT], row: RowT) -> tuple[object, ...]:
    return stored(table, table.columns, astuple(row))


def stored(
    table: Table[Any, Any], columns: Collection[str], values: Iterable[Any]
) -> tuple[Any, ...]:
    """The values of these columns, as a database holds them."""
    if (json := table.json).isdisjoint(columns):
        return tuple(values)
    pairs = zip(columns, values, strict=True)
    return tuple([dumps(it) if name in json and it is not None else it for name, it in pairs])


def row_of(table: Table[Any, RowT], values: Sequence[Any], columns: Sequence[str] = ()) -> RowT:
    """The values are those of `columns`, or else of the table's first."""
    if not ((json := table.json) or columns):
        return table.row(*values)
    pairs = zip(columns or table.columns, values, strict=False)
    return table.row(**{name: reload(it) if it and name in json else it for name, it in pairs})
