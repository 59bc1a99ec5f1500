"""Tokenises SQL, refusing text whose comments or quotes a database could read another way."""

import re
from collections.abc import Iterator, Sequence, Set
from itertools import pairwise

from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from guard.constraints._sql_names import Name, lower, words
from guard.constraints._text import UnreadableError, excerpt

MAX_TOKENS = 20_000
MAX_DEPTH = 24

_SPACE = re.compile(r"[ \t\r\n\f]*")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_LINE = re.compile(r"[^\r\n]*(?:\r?\n|\Z)")
_WORD = re.compile(r"[\w$]|[^\x00-\x7f]")
_NESTING_DIALECTS = ("postgres", "duckdb", "tsql")
_POSTGRES_QUOTED = re.compile(
    r"""[eE]'(?:[^'\\]|''|\\.)*+' | (?:[bBxXnN]|[uU]&)?'(?:[^']|'')*+' | "(?:[^"]|"")++"
      | (\$(?:[^\W\d]\w*)?\$)(?:(?!\1).)*+\1""",
    re.X | re.S,
)

# T-SQL needs no semicolon, and sqlglot can take one of these for an alias.
_TSQL_STATEMENTS = words("""
    backup begin break checkpoint close commit continue dbcc deallocate declare deny exec execute
    goto grant kill open print raiserror readtext reconfigure restore return revert revoke rollback
    save setuser shutdown updatetext use waitfor while writetext
""")
# Words that a parenthesis follows without making a call.
_KEYWORDS = words("""
    all and any apply array as asymmetric between by case check conflict cube default distinct else
    escape except exists explain filter first for from glob group groups having ilike in include
    insert intersect interval is join key lateral like limit materialized next not offset on or over
    overlaps partition placing range regexp returning rlike rollup row rows select set sets some
    symmetric then to top union unique using value values when where with within zone qualify
    bernoulli system repeatable against
    binary bit char character datetime2 dec decimal float int integer nchar number numeric nvarchar
    string time timestamp timestamptz tinyint bigint varbinary varchar varchar2 varying
""")
# sqlglot can take these for calls, but they are syntax.
_RESERVED = words("all any array row some values")


def tokenize(text: str, dialect: str) -> list[Token]:
    """The tokens of the one statement in `text`, without comments or semicolons."""
    tokens = Dialect.get_or_raise(dialect).tokenize(text)
    if len(tokens) > MAX_TOKENS:
        raise UnreadableError(f"it has more than {MAX_TOKENS} tokens")
    at = depth = 0
    for token in tokens:
        if token.start < at:
            # sqlglot gives the two halves of `10L` one place, and `CALL …` no place.
            raise UnreadableError(f"unsupported syntax at {excerpt(text[token.start :], 30)}")
        if skip_comments(text, at, dialect) != token.start:
            raise _ambiguous(text, at)
        at = token.end + 1
        # sqlglot takes instructions from comments. This one keeps a call's arguments as written.
        token.comments = ["sqlglot.anonymous"] if token.token_type == TokenType.R_PAREN else []
        depth += token.token_type in (TokenType.L_PAREN, TokenType.L_BRACKET)
        depth -= token.token_type in (TokenType.R_PAREN, TokenType.R_BRACKET)
        if depth > MAX_DEPTH:
            raise UnreadableError(f"it is nested deeper than {MAX_DEPTH} levels")
        if " " in token.text and text[token.end].isalpha():
            _confirm_phrase(text, token, dialect)
        elif dialect == "postgres":
            _confirm_postgres_quoting(text, token)
        elif dialect == "tsql" and lower(text[token.start : at]) in _TSQL_STATEMENTS:
            raise UnreadableError(f"{excerpt(token.text)} starts another statement")
    if skip_comments(text, at, dialect) != len(text):
        raise _ambiguous(text, at)
    for first, second in pairwise(tokens):
        # PostgreSQL carries the escapes of E'…' over to a string that continues it.
        continues = text[first.end] == "'" == text[second.start]
        if continues and "\\" in text[second.start : second.end]:
            raise _ambiguous(text, second.start)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise UnreadableError("it holds no statement")
    if any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise UnreadableError("it holds more than one statement")
    return tokens


def skip_comments(text: str, at: int, dialect: str) -> int:
    """Where the database would find the next token."""
    while space := _SPACE.match(text, at):
        at = space.end()
        if text.startswith("/*", at):
            at = _skip_block_comment(text, at, dialect)
        elif _starts_line_comment(text[at : at + 3], dialect):
            line = _LINE.match(text, at)
            if not line:  # Some databases end a comment at a lone carriage return.
                raise _ambiguous(text, at)
            at = line.end()
        else:
            break
    return at


def _starts_line_comment(start: str, dialect: str) -> bool:
    if start.startswith("--"):
        return dialect != "mysql" or start[2:] in ("", " ", "\t", "\r", "\n")
    return start.startswith("#") and dialect in ("mysql", "bigquery")


def _skip_block_comment(text: str, start: int, dialect: str) -> int:
    if dialect == "mysql" and text.startswith(("/*!", "/*M!"), start):
        raise UnreadableError("MySQL runs the text of a /*! comment")
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
        if depth > 1 and dialect not in _NESTING_DIALECTS:
            break
    raise _ambiguous(text, start)


def _confirm_phrase(text: str, token: Token, dialect: str) -> None:
    """`ORDER BY` is one token, even with a comment between its words."""
    at = token.start
    for word in lower(token.text).split():
        at = skip_comments(text, at, dialect)
        if lower(text[at : at + len(word)]) != word:
            raise _ambiguous(text, at)
        at += len(word)
    if at != token.end + 1:
        raise _ambiguous(text, token.start)


def _confirm_postgres_quoting(text: str, token: Token) -> None:
    quoted = _POSTGRES_QUOTED.match(text, token.start)
    written = text[token.start : token.end + 1]
    if quoted.end() != token.end + 1 if quoted else re.search("['\"`]|--|/\\*", written):
        raise _ambiguous(text, token.start)


def _ambiguous(text: str, at: int) -> UnreadableError:
    shown = excerpt(text[at:].lstrip(" \t\n"), 30)
    return UnreadableError(f"a database could read the quoting or comment at {shown} differently")


def calls(
    text: str, tokens: Sequence[Token], declared: Set[int], unknown: Set[int]
) -> Iterator[Name]:
    """The functions called, as written: sqlglot's tree renames some and drops others.

    Every name before a parenthesis counts, except keywords and the names that start at an offset
    in `declared`. The offsets in `unknown` are calls even where they look like keywords.
    """
    for index, (token, following) in enumerate(pairwise(tokens)):
        if following.token_type != TokenType.L_PAREN or token.start in declared:
            continue
        quoted = token.token_type == TokenType.IDENTIFIER
        if not quoted and (text[token.end] == "'" or not _WORD.match(text, token.end)):
            continue
        name = [(token.text, quoted)]
        while index >= 2 and tokens[index - 1].token_type == TokenType.DOT and len(name) < 4:
            index -= 2
            name.insert(0, (tokens[index].text, tokens[index].token_type == TokenType.IDENTIFIER))
        last_word = lower(token.text).rpartition(" ")[2]
        is_keyword = last_word in _KEYWORDS and not quoted and len(name) == 1
        is_keyword &= token.start not in unknown or last_word in _RESERVED
        if not is_keyword and token.token_type != TokenType.NUMBER:
            yield tuple(name)
