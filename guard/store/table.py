"""Describes a table and its indexes once, for every back end."""

from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec import Struct

KeyT = TypeVar("KeyT", bound=Hashable)
GroupT = TypeVar("GroupT", bound=Hashable)
RowT = TypeVar("RowT", bound=Struct)


class Table(Generic[KeyT, RowT]):
    """Rows of one type, whose fields are the columns. A key of several columns is a tuple.

    A database holds the `json` columns as JSON text. The columns with a default are bulky and
    seldom wanted, so a back end may leave them out of a row that wasn't asked for `whole`.
    """

    def __init__(
        self,
        name: str,
        row: type[RowT],
        key: str,
        json: str = "",
        *,
        versioned: str = "",
        is_steady: bool = False,
        grows: str = "",
    ) -> None:
        """`versioned` has `kind:column` for each column whose values are keys with a version.

        Writing a row changes those versions, and a read by such a column depends on one, whatever
        it finds. Any other read depends on nothing. With no column, the whole table is one key.
        A process may cache the reads of a table that `is_steady`. Raising the column that `grows`
        changes no version, so a cached row may show too little.
        """
        self.name, self.row, self.key, self.json = name, row, key.split(), set(json.split())
        self.keys = dict(each.split(":") for each in versioned.split())
        self.is_steady, self.grows = is_steady, grows
        self.columns = row.__struct_fields__
        self.light_columns = self.columns[: len(self.columns) - len(row.__struct_defaults__)]
        self.key_of: Callable[[RowT], Any] = attrgetter(*self.key)
        self.indexes: list[Index[Any, RowT]] = []
        self.indexes_on: dict[str, list[Index[Any, RowT]]] = {}


class Index(Generic[GroupT, RowT]):
    """Finds the rows that agree in the `group` columns, in the order of `rank`, a time or a seq.

    With no such columns there is one group, None.
    """

    def __init__(
        self, table: Table[Any, RowT], group: str = "", rank: str = "", *, is_sparse: bool = False
    ) -> None:
        """One that `is_sparse` may lack the rows that have no rank, so search it with a bound."""
        self.table, self.group, self.rank, self.is_sparse = table, group.split(), rank, is_sparse
        self.group_of: Callable[[RowT], Any] | None = attrgetter(*self.group) if group else None
        table.indexes.append(self)
        for column in (*self.group, rank):
            table.indexes_on.setdefault(column, []).append(self)
