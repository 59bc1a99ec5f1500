"""Reads what one SQL statement does. Importing this module imports sqlglot."""

import logging
import re
from contextvars import ContextVar
from itertools import pairwise

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token, TokenType

from guard.constraints.sql.describe import described_table, tables_looked_up
from guard.constraints.sql.hints import drop_hints
from guard.constraints.sql.names import lower, words
from guard.constraints.sql.oracle import calls_without_brackets
from guard.constraints.sql.source import TESTED_DIALECTS, Source, read_source
from guard.constraints.sql.split import TSQL_STARTS, refuse_stacking
from guard.constraints.sql.tokens import calls, tokenize
from guard.constraints.sql.walk import DDL, Statement, Walk
from guard.constraints.text import UnreadableError, excerpt

_STARTS = words("( select with values insert update delete merge truncate create alter drop")
_DUCKDB_STARTS = words("from pivot unpivot")
_PREFIX = re.compile(
    r"""\s*+(?: (?P<explain>explain)\b (?: \s*+\((?!\s*+(?:select|with|values|from)\b)[a-z_,\s]*+\)
        | (?:\s++(?:analy[sz]e|verbose|extended|query\s++plan|format\s*+=\s*+[a-z]++)(?=[\s(]))*+ )
    | (?P<describe>desc(?:ribe)?) | (?P<summarize>summarize) )""",
    re.X,
)
# sqlglot takes any of these for a name where it finds no other use for it.
_CLAUSES = words("from join straight_join into union intersect except select table")
_WRITES = words("alter create delete drop grant insert merge revoke truncate update")
_DUCKDB_QUERIES = words("show describe desc summarize pivot_wider pivot_longer")

# sqlglot logs the text of a statement that it doesn't understand; that text isn't ours to log.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _parsing.get())


def read_statement(text: str, dialect: str) -> Statement:
    source = read_source(text, dialect)
    if table := described_table(source, dialect):
        return Statement({"DESCRIBE"}, [table], rows=0)
    if dialect == "tsql":
        refuse_stacking(source.lexemes)
    source, prefix = _without_prefix(drop_hints(source, dialect), dialect)
    first = source.lexemes[0].text if source.lexemes else ""
    if first not in _STARTS and not (dialect == "duckdb" and first in _DUCKDB_STARTS):
        raise UnreadableError(
            f"no supported statement starts with {excerpt(source.text.strip(), 30)}"
        )
    tokens, tree = _parse(source, dialect)
    if not isinstance(tree, (exp.Query, exp.Values, exp.Pivot, exp.DML, *DDL)):
        raise UnreadableError("it is not a supported statement")
    _refuse_hidden_queries(tokens, tree, dialect)
    _refuse_keywords_as_names(source, tree, dialect)

    statement = Statement({"SELECT"} if isinstance(tree, exp.Values) else set())
    walk = Walk(statement, source, dialect)
    walk.visit_all(tree)
    if not statement.verbs:
        raise UnreadableError("it is not a supported statement")
    for at, name in calls(source.text, tokens, walk.declared, walk.unknown_calls):
        (statement.table_functions if at in walk.calls_in_from else statement.functions).append(
            name
        )
    walk.note_calls_by_column()
    if dialect == "oracle":
        statement.functions += calls_without_brackets(tree)
    statement.rows = 0 if prefix == "DESCRIBE" else _row_bound(tree)
    if prefix:
        statement.verbs.add(prefix)
    elif statement.verbs == {"SELECT"} and len(statement.tables + statement.table_functions) == 1:
        statement.describes = tables_looked_up(source, dialect)
    return statement


def _without_prefix(source: Source, dialect: str) -> tuple[Source, str]:
    """The statement that an EXPLAIN, DESCRIBE or SUMMARIZE is about, and the verb that it adds."""
    match = _PREFIX.match(source.outline)
    if not match or not any(lexeme.end == match.end() for lexeme in source.lexemes):
        return source, ""
    rest = source.blank([match.span()])
    if (match["explain"] and dialect != "tsql") or (match["describe"] and dialect == "mysql"):
        return rest, "EXPLAIN"
    if dialect != "duckdb":
        return source, ""
    if match["describe"]:
        return rest, "DESCRIBE"
    is_query = rest.lexemes and rest.lexemes[0].text in _STARTS | _DUCKDB_STARTS
    return rest if is_query else rest.overwrite(match.start("summarize"), "from"), "SELECT"


def _parse(source: Source, dialect: str) -> tuple[list[Token], exp.Expr | None]:
    outer = _parsing.set(True)
    try:
        tokens = tokenize(source, dialect)
        # The parser backtracks, exponentially on some inputs. Counting its nodes bounds that.
        parser = Dialect.get_or_raise(dialect).parser(max_nodes=2000 + 8 * len(tokens))
        (tree,) = parser.parse(tokens, source.text)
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


def _refuse_hidden_queries(tokens: list[Token], tree: exp.Expr, dialect: str) -> None:
    """sqlglot drops some surplus arguments, and can take `(TABLE payroll)` for an aliased name."""
    selects = sum(token.token_type == TokenType.SELECT for token in tokens)
    if selects > len(list(tree.find_all(exp.Select))):
        raise UnreadableError("it has a SELECT in an unexpected place")
    calls_table = dialect in ("snowflake", "oracle", "trino")
    for index, (token, following) in enumerate(pairwise(tokens)):
        if following.token_type == TokenType.TABLE and token.token_type != TokenType.DOT:
            is_call = calls_table and [t.text for t in tokens[index + 2 : index + 3]] == ["("]
            if not is_call and not (isinstance(tree, DDL) and index <= 2):
                raise UnreadableError("TABLE is not supported as a query; write SELECT * FROM")


def _refuse_keywords_as_names(source: Source, tree: exp.Expr, dialect: str) -> None:
    """A keyword that sqlglot took for a name or alias still starts a clause in the database."""
    reserved = _CLAUSES
    if dialect == "duckdb":
        reserved |= _DUCKDB_QUERIES | _DUCKDB_STARTS
    elif dialect == "tsql":
        reserved |= TSQL_STARTS | {"go"}
    elif dialect not in TESTED_DIALECTS:
        reserved |= _WRITES
    before = {second.start: first for first, second in pairwise(source.lexemes)}
    for node in tree.find_all(exp.Identifier):
        if node.quoted or lower(node.name) not in reserved:
            continue
        at = node.meta.get("start")
        previous = before.get(at) if isinstance(at, int) else None
        is_field = previous and previous.text in (".", ":", "@") and previous.end == at
        is_label = previous and previous.text == "as" and dialect in TESTED_DIALECTS
        if not is_field and not is_label:
            raise UnreadableError(f"the keyword {excerpt(node.name)} needs quotes to be a name")


def _row_bound(node: exp.Expr) -> int | None:
    if not isinstance(node, (exp.Query, exp.Values, exp.Pivot)):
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
