"""Recognises the ways of asking for one table's columns. Each pattern covers a whole statement."""

import re

from guard.constraints.sql.names import Name
from guard.constraints.sql.source import Source
from guard.constraints.text import UnreadableError, excerpt

_QUOTED = r"(?:n?'_++')"
_WORD = r"(?:[^\W\d][\w$]*+)"
_PART = rf"(?:{_QUOTED}|{_WORD})"
# MySQL's `DESC DELETE a` explains a statement.
_KEYWORD = r"(?:select|with|values|table|insert|replace|update|delete|from|for|analy[sz]e|show)\b"
_TABLE = rf"(?!{_KEYWORD})(?P<table>{_PART}(?:\.{_PART}){{0,2}})"
_INFO = r"(?:table_x?info|index_list|foreign_key_list)"

_DESCRIBE = rf"desc(?:ribe)? (?:table )?(?:(?:extended|formatted) )?{_TABLE}"
_SHOW = (
    rf"show (?:(?:full|extended) )*(?:columns|fields|index|indexes|keys) (?:from|in) (?:table )?"
    rf"{_TABLE}(?: (?:from|in) (?P<schema>{_PART}))?(?: like {_QUOTED})?"
)
_SHOW_CREATE = rf"show create (?:table|view) {_TABLE}"
_PRAGMAS = [
    rf"pragma (?:(?P<schema>{_PART})\.)?{_INFO}~\(~{_TABLE}~\)",
    rf"pragma (?:(?P<schema>{_PART})\.)?{_INFO}~=~{_TABLE}",
]
_COMMON = [_DESCRIBE, _SHOW, _SHOW_CREATE]
_COMMANDS = {
    "mysql": [rf"(?:desc|describe|explain) {_TABLE}(?: {_PART})?", _SHOW, _SHOW_CREATE],
    "sqlite": [*_PRAGMAS, _DESCRIBE],
    "duckdb": [*_PRAGMAS, _DESCRIBE],
    # To T-SQL, any other first word names a procedure.
    "tsql": [rf"(?:exec(?:ute)? )?sp_(?:help|columns) (?:@(?:objname|table_name)~=~)?{_TABLE}"],
    "redshift": [*_COMMON, rf"show (?:table|view) {_TABLE}"],
}

_COLUMN = rf"(?:{_WORD}\.)?{_WORD}"
_ENDING = r"(?: order by [\w.]++(?: asc| desc)?(?:~,~[\w.]++(?: asc| desc)?)*+)?(?: limit \d++)?~"
_ALIAS = rf"(?: (?:as )?(?!where\b|order\b|limit\b){_WORD})?"
_VALUES = rf"(?:~=~{_QUOTED}| in~\(~{_QUOTED}(?:~,~{_QUOTED})*+~\))"
_CURRENT = r"~=~(?:database|schema|current_schema)~\(~\)"
_FILTER = rf"{_COLUMN}(?:{_VALUES}| like {_QUOTED}|{_CURRENT})"
_SELECT = r"~select (?:(?!from\b)(?:count\(\*\)|\w++|[\s,.*']))++(?<=\s)from"
_CATALOG = (
    rf"{_SELECT} information_schema\.columns{_ALIAS}"
    rf" where (?P<filters>{_FILTER}(?: and {_FILTER})*+){_ENDING}"
)
_PRAGMA_FUNCTION = rf"{_SELECT} pragma_{_INFO}~\(~(?P<table>{_QUOTED})~\){_ALIAS}{_ENDING}"
_USUAL_SCHEMAS = {"postgres": "public", "redshift": "public", "duckdb": "main", "tsql": "dbo"}
_ANY_SCHEMA: Name = (("(any schema)", True),)


def _spaced(pattern: str) -> str:
    """In the patterns here, a space is any run of spaces, and `~` is an optional one."""
    return pattern.replace(" ", r"\s++").replace("~", r"\s*+")


def described_table(source: Source, dialect: str) -> Name | None:
    """The table of a `DESCRIBE`, `SHOW COLUMNS`, `PRAGMA table_info` or the like."""
    if source.lexemes[0].text in ("select", "with"):
        return None
    for pattern in _COMMANDS.get(dialect, _COMMON):
        if match := re.fullmatch(_spaced(f"~{pattern}~"), source.outline):
            return _name(source, match, "schema", dialect) + _name(source, match, "table", dialect)
    return None


def tables_looked_up(source: Source, dialect: str) -> list[tuple[Name, ...]]:
    """The tables whose columns a plain query of the catalog asks for, by their possible names."""
    match = re.fullmatch(_spaced(_PRAGMA_FUNCTION), source.outline)
    if match and dialect in ("sqlite", "duckdb"):
        return [(_name(source, match, "table", dialect),)]
    if not (match := re.fullmatch(_spaced(_CATALOG), source.outline)):
        return []
    tables, schemas = (_values(source, match, column) for column in ("table_name", "table_schema"))
    filters = source.outline[slice(*match.span("filters"))]
    # Tables of one name may be in many schemas, and a bare entry means only the usual one.
    choices: list[list[Name]] = [
        [((schema, True),), *[()] * (schema == _USUAL_SCHEMAS.get(dialect))] for schema in schemas
    ]
    if re.search(_spaced(rf"(?<![\w$])table_schema{_CURRENT}"), filters):
        choices = [[()]]
    return [
        tuple((*schema, (table, True)) for schema in qualifiers)
        for qualifiers in choices or [[_ANY_SCHEMA]]
        for table in tables
    ]


def _values(source: Source, query: re.Match[str], column: str) -> list[str]:
    condition = re.compile(_spaced(rf"(?<![\w$]){column}{_VALUES}"))
    match = condition.search(source.outline, *query.span("filters"))
    if not match:
        return []
    quotes = re.compile("'_++'").finditer(source.outline, *match.span())
    values = [source.text[slice(*quote.span())] for quote in quotes]
    # A double quote may name a column, which equals itself in every row.
    return [value[1:-1] for value in values] if all(map(_is_plain_string, values)) else []


def _is_plain_string(written: str) -> bool:
    return bool(re.fullmatch(r"'[^'\\]+'", written))


def _name(source: Source, match: re.Match[str], group: str, dialect: str) -> Name:
    if not match.groupdict().get(group):
        return ()
    name: list[tuple[str, bool]] = []
    for part in re.compile(_PART).finditer(source.outline, *match.span(group)):
        written = source.text[part.start() + part[0].startswith("n'") : part.end()]
        inside = written[1:-1]
        # These read a name out of the quotes.
        is_parsed = dialect in ("duckdb", "tsql", "bigquery") and (
            source.lexemes[0].text not in ("desc", "describe") or dialect == "bigquery"
        )
        if not part[0].endswith("'"):
            name.append((written, False))
        elif is_parsed and re.fullmatch(r"\w+(?:\.\w+){0,2}", inside):
            name += [(word, True) for word in inside.split(".")]
        elif not is_parsed and re.fullmatch(r"""['"`\[][^'"`\]\\]+['"`\]]""", written):
            name.append((inside, True))
        else:
            raise UnreadableError(f"{excerpt(written)} is not a plain name")
    return tuple(name)
