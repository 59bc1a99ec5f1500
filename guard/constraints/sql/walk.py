"""Walks sqlglot's tree of a statement, for its verbs and tables."""

from dataclasses import dataclass, field

from sqlglot import exp

from guard.constraints.sql.hints import LOCK_HINTS, READ_HINTS
from guard.constraints.sql.names import Name, fold, lower, words
from guard.constraints.sql.source import Source
from guard.constraints.text import UnreadableError, excerpt

_VERBS = {
    "Select": "SELECT",
    "Pivot": "SELECT",
    "Insert": "INSERT",
    "Update": "UPDATE",
    "Delete": "DELETE",
    "Merge": "MERGE",
    "TruncateTable": "TRUNCATE",
    "Create": "CREATE",
    "Alter": "ALTER",
    "Drop": "DROP",
    "Into": "CREATE",
    "Lock": "UPDATE",
}
# Functions are judged by name instead, and any other node is refused.
_KNOWN_NODES = frozenset(_VERBS) | words("""
    Union Intersect Except Subquery With CTE RecursiveWithSearch From Join Lateral Table TableAlias
    TableSample Values Where Group Having Qualify Order Ordered Limit LimitOptions Offset Fetch
    Distinct Cube Rollup GroupingSets Window WindowSpec Filter WithinGroup IgnoreNulls RespectNulls
    Returning OnConflict When Whens Schema IndexTableHint WithTableHint Partition Pivot PivotAlias
    PivotAny UnpivotColumns Connect Prior Version HistoricalData Final PreWhere WithFill Distribute
    Sort Cluster TableFromRows JSONSchema JSONColumnDef OpenJSONColumnDef

    Alias Column Identifier Star Dot Var Literal Null Boolean National BitString ByteString
    HexString RawString UnicodeString Placeholder Parameter Tuple Paren Bracket Slice Kwarg
    PropertyEQ Lambda Variadic DataType DataTypeParam Interval IntervalSpan AtTimeZone Add Sub Mul
    Div IntDiv Mod Neg Pos DPipe BitwiseAnd BitwiseOr BitwiseXor BitwiseNot BitwiseLeftShift
    BitwiseRightShift EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Is Not In Between Like ILike Glob
    SimilarTo Escape Match Any All Overlaps Adjacent ExtendsLeft ExtendsRight Distance JSON
    JSONKeyValue JSONValue JSONPath JSONPathKey JSONPathRoot JSONPathSubscript JSONPathWildcard
    JSONPathRecursive JSONPathSlice ObjectIdentifier Introducer Comprehension SessionParameter
    Aliases FormatJson

    ColumnDef ColumnConstraint Constraint AddConstraint NotNullColumnConstraint
    DefaultColumnConstraint PrimaryKeyColumnConstraint UniqueColumnConstraint CheckColumnConstraint
    AutoIncrementColumnConstraint GeneratedAsIdentityColumnConstraint PrimaryKey ForeignKey
    Reference Index IndexParameters AlterColumn AlterRename RenameColumn Properties
    TemporaryProperty
""")
DDL = (exp.Create, exp.Alter, exp.Drop, exp.TruncateTable)
_DDL_KINDS = ("TABLE", "VIEW", "INDEX", "COLUMN", "CONSTRAINT")
_READ_FROM = (exp.From, exp.Join, exp.Subquery, exp.Pivot, exp.Final)

# Calls in FROM for which sqlglot has syntax of its own, and keeps no name.
_TABLE_SYNTAX = (exp.Unnest, exp.JSONTable, exp.OpenJSON)
_PLAIN_SETTINGS = words("""
    version version_comment time_zone system_time_zone sql_mode character_set_database
    collation_database
""")


@dataclass
class Statement:
    """What one SQL statement would do."""

    verbs: set[str] = field(default_factory=set)
    tables: list[Name] = field(default_factory=list)
    functions: list[Name] = field(default_factory=list)
    table_functions: list[Name] = field(default_factory=list)
    rows: int | None = None
    """The most rows it can return, or None if its text sets no bound."""
    describes: list[tuple[Name, ...]] = field(default_factory=list)
    """If it only asks the catalog for some tables' columns, each table's possible names."""


class Walk:
    """Collects a statement's verbs and tables, and the calls that its tokens don't show."""

    def __init__(self, statement: Statement, source: Source, dialect: str) -> None:
        self.calls_in_from: set[int] = set()
        self._outline = source.outline
        self.declared: set[int] = set()
        self.unknown_calls: set[int] = set()
        self._statement = statement
        self._dialect = dialect
        self._function_columns: dict[str, set[str]] = {}
        self._has_unaliased_function = False
        self._qualified_columns: list[exp.Column] = []
        self._cte_places: dict[int, dict[tuple[str, ...], int]] = {}

    def visit_all(self, tree: exp.Expr) -> None:
        for node in tree.walk(prune=lambda node: isinstance(node, exp.Lock)):
            kind = type(node).__name__
            if kind == "NextValueFor" or not (kind in _KNOWN_NODES or isinstance(node, exp.Func)):
                raise unsupported(kind)
            self._refuse_hazards(node)
            self._note_verbs(node)
            self._note_calls(node)
            self._note_tables(node)

    def note_calls_by_column(self) -> None:
        """In PostgreSQL `x.f` is `f(x)`, where `x` is a function in FROM that has no column `f`."""
        if self._has_unaliased_function:
            for function in self._statement.functions + self._statement.table_functions:
                self._note_function_source(function[-1][0], set())
        for column in self._qualified_columns:
            columns = self._function_columns.get(lower(column.table))
            if columns is not None and lower(column.name) not in columns:
                self._statement.functions.append(name_of(column.this))

    def _refuse_hazards(self, node: exp.Expr) -> None:
        assigns = isinstance(node, exp.PropertyEQ) or (
            self._dialect == "tsql"
            and isinstance(node, exp.EQ)
            and node.arg_key == "expressions"
            and isinstance(node.parent, (exp.Select, exp.Update))
        )
        if assigns and isinstance(node.this, exp.Parameter):
            raise UnreadableError("it assigns to a variable")
        if isinstance(node, exp.SessionParameter) and self._dialect != "tsql":
            if lower(node.name) not in _PLAIN_SETTINGS:
                raise UnreadableError(f"it reads the setting {excerpt(node.name)}")
        elif node.args.get("settings"):
            raise UnreadableError("SETTINGS can change what a query reads")
        elif isinstance(node, exp.Returning) and node.args.get("into"):
            raise unsupported("Into")
        elif self._dialect == "mysql" and isinstance(node, exp.With) and node.recursive:
            inner = [cte.find(exp.With) for cte in node.expressions]
            if any(inner):  # MariaDB 10.11 crashes on some of these.
                raise UnreadableError("it has a WITH inside a recursive CTE")

    def _note_verbs(self, node: exp.Expr) -> None:
        verbs = self._statement.verbs
        if verb := _VERBS.get(type(node).__name__):
            verbs.add(verb)
        if isinstance(node, DDL):
            if node.args.get("cascade") or str(node.args.get("option")).upper() == "CASCADE":
                raise UnreadableError("CASCADE reaches tables that the statement doesn't name")
            kind = str(node.args.get("kind") or "TABLE").upper()
            if kind not in _DDL_KINDS or node.args.get("is_database"):
                raise UnreadableError("only tables, views and indexes may be defined")
            if node.args.get("replace"):
                verbs.add("DROP")
        elif isinstance(node, (exp.Insert, exp.Update)):
            replaces = str(node.args.get("alternative")).upper() == "REPLACE"
            if replaces or node.args.get("overwrite"):
                verbs.add("DELETE")
        elif isinstance(node, exp.WithTableHint):
            hints = {lower(hint.name) for hint in node.expressions if isinstance(hint, exp.Var)}
            if len(hints) < len(node.expressions) or hints - READ_HINTS - LOCK_HINTS:
                raise unsupported("WithTableHint")
            if hints & LOCK_HINTS:
                verbs.add("UPDATE")
            if isinstance(node.parent, exp.Table):
                self._declare(node.parent.this)
        elif isinstance(node, exp.OnConflict) and node.expressions:
            verbs.add("UPDATE")
        elif isinstance(node, exp.When) and node.text("then").upper() == "DELETE":
            verbs.add("DELETE")

    def _note_calls(self, node: exp.Expr) -> None:
        if isinstance(node, (exp.Table, exp.Lateral, exp.Unnest)) and not node.alias:
            self._has_unaliased_function |= not isinstance(node.this, exp.Identifier)
        if isinstance(node, exp.Anonymous):
            self.unknown_calls.add(node.meta.get("start", -1))
        elif isinstance(node, exp.TableAlias):
            self._declare(node.this)
            source = node.parent
            if isinstance(source, (exp.Table, exp.Lateral)):
                source = source.this
            if isinstance(source, (exp.Func, exp.Dot)):
                self._note_function_source(node.name, {lower(c.name) for c in node.columns})
        elif isinstance(node, (exp.Schema, exp.Index)):
            table = node.args.get("table") or node.this
            self._declare(table.this if isinstance(table, exp.Table) else None)
        elif isinstance(node, exp.Column) and node.table and not node.is_star:
            if lower(node.name) == "nextval":
                self._statement.functions.append(name_of(node.this))
            elif self._dialect == "postgres":
                self._qualified_columns.append(node)
        elif isinstance(node, exp.Dot) and self._dialect == "postgres":
            # In PostgreSQL, `(x).f` is another spelling of `f(x)`.
            is_field = isinstance(node.expression, exp.Identifier)
            if is_field and not isinstance(node.parent, exp.DataType):
                self._statement.functions.append(name_of(node.expression))

    def _note_function_source(self, alias: str, columns: set[str]) -> None:
        columns |= {lower(alias), "key", "value", "ordinality"}
        self._function_columns.setdefault(lower(alias), columns).intersection_update(columns)

    def _declare(self, name: object) -> None:
        if isinstance(name, exp.Identifier):
            self.declared.add(name.meta.get("start", -1))

    def _note_tables(self, node: exp.Expr) -> None:
        if isinstance(node, exp.In):
            self._note_membership(node)
        elif isinstance(node, exp.Unnest):
            self._note_path(node)
        elif isinstance(node, (exp.Lateral, exp.TableFromRows)):
            if not isinstance(node.this, (exp.Subquery, exp.Values)):
                self._note_call_in_from(node.this)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Func):
            self._note_call_in_from(node.this)
        elif isinstance(node, exp.Table):
            if node.args.get("rows_from") or node.arg_key == "indexed":
                return
            name = name_of(*node.parts)
            is_temporary = name and any(map(node.this.args.get, ("temporary", "global_")))
            if not name or is_temporary or node.args.get("db") == "":
                raise unsupported("Table")
            if not is_dual(node, self._dialect) and not self._is_cte(
                node, fold(name, self._dialect)
            ):
                self._statement.tables.append(name)

    def _note_membership(self, node: exp.In) -> None:
        if node.args.get("field"):
            raise UnreadableError("IN needs a list or a query in parentheses")
        if self._dialect == "clickhouse" and len(node.expressions) == 1:
            member = node.expressions[0].unnest().unalias()
            if isinstance(member, exp.Column):  # There, `a IN (b)` reads the table `b`.
                self._statement.tables.append(name_of(*member.parts))

    def _note_path(self, node: exp.Unnest) -> None:
        """sqlglot takes `FROM orders o, o.lines` for an array, though `o` may be a schema too."""
        path = node.expressions[0] if node.expressions else None
        if not isinstance(path, exp.Column) or not isinstance(node.parent, (exp.Join, exp.From)):
            return
        at = path.parts[0].meta.get("start", 0)
        while at and self._outline[at - 1] == " ":
            at -= 1
        name = name_of(*path.parts)
        is_array = self._dialect == "bigquery" and len(name) > 1 and not name[0][1]
        if self._outline[at - 1 : at] != "(" and not is_array:
            self._statement.tables.append(name)

    def _note_call_in_from(self, call: exp.Expr) -> None:
        call = call.expression if isinstance(call, exp.Dot) else call
        if isinstance(call, exp.Anonymous) and lower(str(call.this)) == "table":
            self.declared.add(call.meta.get("start", -1))
            for argument in call.expressions:
                self._note_call_in_from(argument)
        elif isinstance(call, exp.Anonymous):
            self.calls_in_from.add(call.meta.get("start", -1))
        elif not isinstance(call, exp.Func if self._dialect == "postgres" else _TABLE_SYNTAX):
            raise unsupported(type(call).__name__)

    def _is_cte(self, table: exp.Table, name: tuple[str, ...]) -> bool:
        """A write's target is a table even where a CTE has its name."""
        is_read = isinstance(table.parent, _READ_FROM) or table.arg_key == "using"
        if not is_read or len(name) != 1:
            return False
        path: list[exp.Expr] = [table]
        while (node := path[-1].parent) is not None:
            if isinstance(node, exp.With):
                if self._sees_sibling(node, path, name):
                    return True
                if self._dialect == "mysql" and not _opens_outermost_cte(node):
                    return False
            elif (
                (ctes := node.args.get("with_"))
                and ctes is not path[-1]
                and name in self._places(ctes)
            ):
                return True
            path.append(node)
        return False

    def _sees_sibling(self, ctes: exp.With, path: list[exp.Expr], name: tuple[str, ...]) -> bool:
        place, own_place = self._places(ctes).get(name), path[-1].index or 0
        if place is None:
            return False
        is_recursive = ctes.args.get("recursive") or self._dialect in ("sqlite", "tsql", "oracle")
        if place < own_place or not is_recursive:
            return place < own_place
        # Elsewhere, only the second arm of a recursive UNION is sure not to mean a table.
        in_step = len(path) > 2 and type(path[-2]) is exp.Union and path[-3].arg_key == "expression"
        return self._dialect == "postgres" or (place == own_place and in_step)

    def _places(self, ctes: exp.With) -> dict[tuple[str, ...], int]:
        if id(ctes) not in self._cte_places:
            if any(not cte.alias for cte in ctes.expressions):
                raise unsupported("With")
            self._cte_places[id(ctes)] = {
                fold(name_of(cte.args["alias"].this), self._dialect): place
                for place, cte in enumerate(ctes.expressions)
                if not cte.args.get("scalar")
            }
        return self._cte_places[id(ctes)]


def _opens_outermost_cte(ctes: exp.With) -> bool:
    """From any other inner WITH, MariaDB may pass over an outer CTE and find a table."""
    cte = ctes.parent and ctes.parent.parent
    return isinstance(cte, exp.CTE) and cte.depth == 2


def is_dual(table: exp.Table, dialect: str) -> bool:
    """Whether this is the built-in table of one row."""
    is_bare = not table.db and isinstance(table.this, exp.Identifier) and not table.this.quoted
    is_read = isinstance(table.parent, (exp.From, exp.Join))
    return dialect in ("mysql", "oracle") and is_bare and is_read and lower(table.name) == "dual"


def name_of(*parts: object) -> Name:
    name = []
    for part in parts:
        if not isinstance(part, exp.Identifier):
            raise UnreadableError("a name in it is not a plain identifier")
        name.append((part.name, bool(part.quoted)))
    return tuple(name)


def unsupported(kind: str) -> UnreadableError:
    return UnreadableError(f"it uses SQL syntax that is not supported ({kind})")
