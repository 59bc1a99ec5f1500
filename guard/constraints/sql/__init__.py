"""The `sql` constraint: which statements a call may run."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from guard.common.lazy import lazy
from guard.constraints.base import Violation
from guard.constraints.sql.functions import is_pure, reads_only_arguments
from guard.constraints.sql.names import Name, fold, may_be_file, read_name
from guard.constraints.sql.split import find_statement
from guard.constraints.text import (
    OneOrMany,
    TextConstraint,
    excerpt,
    listing,
    require_readable,
)
from guard.globs import name_matcher

# fmt: off
_Verb = Literal[
    "SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP",
    "EXPLAIN", "DESCRIBE",
]
_Dialect = Literal[
    "postgres", "mysql", "sqlite", "bigquery", "clickhouse", "databricks", "duckdb", "oracle",
    "presto", "redshift", "snowflake", "spark", "trino", "tsql",
]
# fmt: on


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


def _dialect(value: object) -> object:
    return value.lower().replace("postgresql", "postgres") if isinstance(value, str) else value


def _entry(entry: str) -> str:
    for part, _ in read_name(entry):
        name_matcher(part)
    return entry


_Entry = Annotated[str, AfterValidator(_entry)]


class SqlConstraint(TextConstraint):
    """Limits what one SQL statement does, to which tables, and how many rows it returns."""

    conventional_names = ("query", "sql")
    max_length = 100_000

    verbs: OneOrMany[Annotated[_Verb, BeforeValidator(_upper)]] | None = Field(
        None, description="What the statement may do, in any of its parts."
    )
    tables: OneOrMany[_Entry] | None = Field(
        None,
        description="Tables it may name. A qualified table needs a qualified entry, "
        "such as `sales.orders` or `sales.*`.",
    )
    max_rows: int | None = Field(
        None,
        strict=True,
        ge=0,
        description="A statement that returns rows needs a literal LIMIT of at most this.",
    )
    dialect: Annotated[_Dialect, BeforeValidator(_dialect)] = Field(
        "postgres", description="The database's dialect, which decides how quotes are read."
    )
    functions: OneOrMany[_Entry] = Field(
        (), description="Functions it may call, beyond the built-in ones without side effects."
    )

    @lazy
    def _lists_table(self) -> Callable[[Name], bool]:
        return _matcher(self.tables or (), self.dialect)

    @lazy
    def _lists_file(self) -> Callable[[Name], bool]:
        """`*` and `sales.*` are about tables, so they don't open the file `sales.csv`."""
        files = [
            entry for entry in self.tables or () if may_be_file(read_name(entry), self.dialect)
        ]
        return _matcher(tuple(files), self.dialect)

    @lazy
    def _lists_function(self) -> Callable[[Name], bool]:
        return _matcher(self.functions, self._function_dialect)

    @property
    def _function_dialect(self) -> str:
        # These tell tables apart by case, and not functions.
        return "sqlite" if self.dialect in ("mysql", "bigquery") else self.dialect

    def _check(self, text: str, arguments: Mapping[str, Any]) -> Iterator[Violation]:
        from guard.constraints.sql.statement import read_statement

        statement = read_statement(text, self.dialect)
        unknown = [name for name in statement.functions if not is_pure(name, self.dialect)]
        describes = statement.describes and (self.verbs is None or "DESCRIBE" in self.verbs)
        if describes and all(any(map(self._allows_table, names)) for names in statement.describes):
            yield from self._function_violations(unknown)
            return
        if self.verbs is not None and (unlisted := sorted(statement.verbs - set(self.verbs))):
            yield Violation(
                "verbs",
                f"The statement needs {listing(unlisted)}; allowed: {listing(self.verbs)}.",
            )
        for table in statement.tables:
            if not self._allows_table(table):
                noun = "file" if may_be_file(table, self.dialect) else "table"
                listed = listing(self.tables or ())
                hint = " A lookup of columns needs an allowed table_name and its table_schema."
                message = f"The {noun} {_shown(table)} is not among: {listed}."
                yield Violation("tables", message + hint * bool(describes))
        unknown += [
            name
            for name in statement.table_functions
            if not reads_only_arguments(name, self.dialect)
        ]
        yield from self._function_violations(unknown)
        if self.max_rows is not None and (statement.rows is None or statement.rows > self.max_rows):
            yield Violation(
                "max_rows", f"The statement needs a final LIMIT of at most {self.max_rows}."
            )

    def _allows_table(self, table: Name) -> bool:
        if may_be_file(table, self.dialect):
            return self._lists_file(table)
        return self.tables is None or self._lists_table(table)

    def _function_violations(self, unknown: list[Name]) -> Iterator[Violation]:
        for function in unknown:
            if not self._lists_function(function):
                yield Violation(
                    "functions",
                    f"The function {_shown(function)} is not known to be free of side effects.",
                )


def single_statement(text: str) -> str:
    """The one statement in `text`, without the comments, space and semicolon around it.

    Raises `UnreadableError` unless it is exactly one statement, and the same one, in every dialect.
    """
    require_readable(text, SqlConstraint.max_length)
    return find_statement(text)


def _matcher(entries: tuple[str, ...], dialect: str) -> Callable[[Name], bool]:
    patterns = [
        [
            # Nothing in a quoted part is a wildcard.
            name_matcher(re.sub(r"[*?\[{]", r"[\g<0>]", part) if quoted else part)
            for part, (_, quoted) in zip(fold(name, dialect), name, strict=True)
        ]
        for name in map(read_name, entries)
    ]

    def matches(name: Name) -> bool:
        parts = fold(name, dialect)
        return any(
            all(match(part) for match, part in zip(pattern, parts, strict=True))
            for pattern in patterns
            if len(pattern) == len(parts)
        )

    return matches


def _shown(name: Name) -> str:
    return excerpt(".".join(f'"{part}"' if quoted else part for part, quoted in name))
