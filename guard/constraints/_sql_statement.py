"""Reads what one SQL statement does. Importing this module imports sqlglot."""

import logging
import re
from contextvars import ContextVar
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token, TokenType

from guard.constraints._sql_names import Name, fold, lower, words
from guard.constraints._sql_tokens import calls, skip_comments, tokenize
from guard.constraints._text import UnreadableError, excerpt

_FIRST_WORD = re.compile(r"\(|[A-Za-z]+(?![\w$])")
_STARTS = words("( select with values insert update delete merge truncate create alter drop")
_EXPLAIN = re.compile(
    r"explain\b(?:\s*\((?!\s*(?:select|with|values)\b)[a-z_,\s]*\)"
    r"|(?:\s+(?:analy[sz]e|verbose|query\s+plan|format\s*=\s*\w+)\b)*)",
    re.I | re.A,
)
_VERBS = {
    "Select": "SELECT",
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
    Returning OnConflict When Whens Schema IndexTableHint

    Alias Column Identifier Star Dot Var Literal Null Boolean National BitString ByteString
    HexString RawString UnicodeString Placeholder Parameter Tuple Paren Bracket Slice Kwarg
    PropertyEQ Lambda Variadic DataType DataTypeParam Interval IntervalSpan AtTimeZone
    Add Sub Mul Div IntDiv Mod Neg Pos DPipe BitwiseAnd BitwiseOr BitwiseXor BitwiseNot
    BitwiseLeftShift BitwiseRightShift EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Is Not In Between
    Like ILike Glob SimilarTo Escape Match Any All Overlaps Adjacent ExtendsLeft ExtendsRight
    Distance JSON JSONKeyValue JSONValue JSONPath JSONPathKey JSONPathRoot JSONPathSubscript
    JSONPathWildcard JSONPathRecursive JSONPathSlice ObjectIdentifier

    ColumnDef ColumnConstraint Constraint AddConstraint NotNullColumnConstraint
    DefaultColumnConstraint PrimaryKeyColumnConstraint UniqueColumnConstraint CheckColumnConstraint
    AutoIncrementColumnConstraint GeneratedAsIdentityColumnConstraint PrimaryKey ForeignKey
    Reference Index IndexParameters AlterColumn AlterRename RenameColumn Properties
    TemporaryProperty
""")
_DDL = (exp.Create, exp.Alter, exp.Drop, exp.TruncateTable)
_DDL_KINDS = ("TABLE", "VIEW", "INDEX", "COLUMN", "CONSTRAINT")
_READ_FROM = (exp.From, exp.Join, exp.Subquery)

# sqlglot logs the text of a statement that it doesn't understand; that text isn't ours to log.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _parsing.get())


@dataclass
class Statement:
    verbs: set[str] = field(default_factory=set)
    tables: list[Name] = field(default_factory=list)
    functions: list[Name] = field(default_factory=list)
    rows: int | None = None
    """The most rows it can return, or None if its text sets no bound."""


def read_statement(text: str, dialect: str) -> Statement:
    statement = Statement()
    start = skip_comments(text, 0, dialect)
    if explain := _EXPLAIN.match(text, start):
        statement.verbs.add("EXPLAIN")
        text = text[explain.end() :]
        start = skip_comments(text, 0, dialect)
    first = _FIRST_WORD.match(text, start)
    if not first or first[0].lower() not in _STARTS:
        raise UnreadableError(f"no supported statement starts with {excerpt(text[start:], 30)}")
    tokens, tree = _parse(text, dialect)
    if not isinstance(tree, (exp.Query, exp.Values, exp.DML, *_DDL)):
        raise UnreadableError("it is not a supported statement")
    if isinstance(tree, exp.Values):
        statement.verbs.add("SELECT")
    _refuse_hidden_queries(tokens, tree)
    walk = _Walk(statement, dialect)
    walk.visit_all(tree)
    if not statement.verbs - {"EXPLAIN"}:
        raise UnreadableError("it is not a supported statement")
    statement.functions += calls(text, tokens, walk.declared, walk.unknown_calls)
    walk.note_calls_by_column()
    statement.rows = _row_bound(tree)
    return statement


def _parse(text: str, dialect: str) -> tuple[list[Token], exp.Expr | None]:
    outer = _parsing.set(True)
    try:
        tokens = tokenize(text, dialect)
        # The parser backtracks, exponentially on some inputs. Counting its nodes bounds that.
        parser = Dialect.get_or_raise(dialect).parser(max_nodes=2000 + 8 * len(tokens))
        (tree,) = parser.parse(tokens, text)
    except UnreadableError:
        raise
    except Exception as error:  # On malformed input sqlglot raises many kinds besides its own.
        details = error.errors if isinstance(error, ParseError) else []
        near = details[0].get("highlight") if details else ""
        place = f", near {excerpt(near, 30)}" if near else ""
        raise UnreadableError(f"it is not valid {dialect} SQL, or is too complex{place}") from None
    finally:
        _parsing.reset(outer)
    return tokens, tree


def _refuse_hidden_queries(tokens: list[Token], tree: exp.Expr) -> None:
    """sqlglot drops some surplus arguments, and can take `(TABLE payroll)` for an aliased name."""
    selects = sum(token.token_type == TokenType.SELECT for token in tokens)
    if selects > len(list(tree.find_all(exp.Select))):
        raise UnreadableError("it has a SELECT in an unexpected place")
    for index, token in enumerate(tokens):
        if token.token_type == TokenType.TABLE:
            names_kind = isinstance(tree, _DDL) and index <= 3
            if not names_kind and tokens[index - 1].token_type != TokenType.DOT:
                raise UnreadableError("TABLE is not supported as a query; write SELECT * FROM")


class _Walk:
    """Collects a statement's verbs and tables, and the calls that its tokens don't show."""

    def __init__(self, statement: Statement, dialect: str) -> None:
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
                raise _unsupported(kind)
            if isinstance(node, exp.PropertyEQ) and isinstance(node.this, exp.Parameter):
                raise UnreadableError("it assigns to a variable")
            self._note_verbs(node)
            self._note_calls(node)
            self._note_tables(node)

    def note_calls_by_column(self) -> None:
        """In PostgreSQL `x.f` is `f(x)`, where `x` is a function in FROM that has no column `f`."""
        if self._has_unaliased_function:
            for function in self._statement.functions:
                self._note_function_source(function[-1][0], set())
        for column in self._qualified_columns:
            columns = self._function_columns.get(lower(column.table))
            if columns is not None and lower(column.name) not in columns:
                self._statement.functions.append(_name(column.this))

    def _note_verbs(self, node: exp.Expr) -> None:
        verbs = self._statement.verbs
        if verb := _VERBS.get(type(node).__name__):
            verbs.add(verb)
        if isinstance(node, _DDL):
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
                self._statement.functions.append(_name(node.this))
            elif self._dialect == "postgres":
                self._qualified_columns.append(node)
        elif isinstance(node, exp.Dot) and self._dialect == "postgres":
            # In PostgreSQL, `(x).f` is another spelling of `f(x)`.
            is_field = isinstance(node.expression, exp.Identifier)
            if is_field and not isinstance(node.parent, exp.DataType):
                self._statement.functions.append(_name(node.expression))

    def _note_function_source(self, alias: str, columns: set[str]) -> None:
        columns |= {lower(alias), "key", "value", "ordinality"}
        self._function_columns.setdefault(lower(alias), columns).intersection_update(columns)

    def _declare(self, name: object) -> None:
        if isinstance(name, exp.Identifier):
            self.declared.add(name.meta.get("start", -1))

    def _note_tables(self, node: exp.Expr) -> None:
        if isinstance(node, exp.In) and node.args.get("field"):
            raise UnreadableError("IN needs a list or a query in parentheses")
        if isinstance(node, exp.Lateral):
            source = node.this.expression if isinstance(node.this, exp.Dot) else node.this
            if not isinstance(source, (exp.Subquery, exp.Func, exp.Values)):
                raise _unsupported("Lateral")
        if not isinstance(node, exp.Table) or isinstance(node.this, exp.Func):
            return
        name = _name(*node.parts)
        if not name or (self._dialect == "tsql" and node.this.args.get("temporary")):
            raise _unsupported("Table")
        if not self._is_cte(node, fold(name, self._dialect)):
            self._statement.tables.append(name)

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
        if place < own_place or not ctes.args.get("recursive"):
            return place < own_place
        # Elsewhere, only the second arm of a recursive UNION is sure not to mean a table.
        in_step = len(path) > 2 and type(path[-2]) is exp.Union and path[-3].arg_key == "expression"
        return self._dialect == "postgres" or (place == own_place and in_step)

    def _places(self, ctes: exp.With) -> dict[tuple[str, ...], int]:
        if id(ctes) not in self._cte_places:
            if any(cte.args.get("scalar") or not cte.alias for cte in ctes.expressions):
                raise _unsupported("With")
            self._cte_places[id(ctes)] = {
                fold(_name(cte.args["alias"].this), self._dialect): place
                for place, cte in enumerate(ctes.expressions)
            }
        return self._cte_places[id(ctes)]


def _name(*parts: object) -> Name:
    name = []
    for part in parts:
        if not isinstance(part, exp.Identifier):
            raise UnreadableError("a name in it is not a plain identifier")
        name.append((part.name, bool(part.quoted)))
    return tuple(name)


def _unsupported(kind: str) -> UnreadableError:
    return UnreadableError(f"it uses SQL syntax that is not supported ({kind})")


def _row_bound(node: exp.Expr) -> int | None:
    if not isinstance(node, (exp.Query, exp.Values)):
        if not node.args.get("returning"):
            return 0
        values = node.args.get("expression")
        return len(values.expressions) if isinstance(values, exp.Values) else None
    limit = node.args.get("limit")
    if limit is None:
        return _row_bound(node.this) if isinstance(node, exp.Subquery) else None
    options = limit.args.get("limit_options")
    if options and (options.args.get("percent") or options.args.get("with_ties")):
        return None
    # ClickHouse's LIMIT BY bounds each group, and TOP bounds one arm of a UNION.
    if limit.expressions or (limit.meta.get("top") and isinstance(node, exp.SetOperation)):
        return None
    offset = node.args.get("offset")
    if offset and offset.expressions:
        return None
    count = limit.args.get("count" if isinstance(limit, exp.Fetch) else "expression")
    if count is None:
        return 1 if isinstance(limit, exp.Fetch) else None
    count = count.unnest()
    is_literal = isinstance(count, exp.Literal) and re.fullmatch("[0-9]{1,18}", count.name)
    return int(count.name) if is_literal else None
