"""Cuts SQL into words, quotes and signs as each database does, with no help from sqlglot."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from guard.constraints.sql.names import lower
from guard.constraints.text import UnreadableError, excerpt

MAX_TOKENS = 20_000


class Lexeme(NamedTuple):
    kind: str
    """`word`, `number`, `quoted`, `sign`, or `unclosed` for a quote or comment that never ends."""
    start: int
    end: int
    text: str
    """In lower case."""


@dataclass(frozen=True)
class Style:
    """How a database quotes and comments."""

    quotes: str = "'\""
    """The marks that open a quote, in which a doubled closing mark stands for itself."""
    escaping: str = ""
    """Those of them in which a backslash escapes."""
    other_quotes: str = "(?!)"
    line_comment: str = "--"
    nests: bool = False
    runs_comments: bool = False

    def with_other_escaping(self) -> "Style":
        return replace(self, escaping="" if self.escaping else "'")


_LETTER = r"A-Za-z_\x80-\U0010ffff"
_DOLLARS = rf"(?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$).*?(?:(?P=tag)|(?P<open>\Z))"
_POSTGRES = Style(other_quotes=rf"[eE]'(?:[^'\\]|''|\\.)*+'|{_DOLLARS}", nests=True)
_SPARK = Style("'\"`", "'\"", r"""[rR](?:'[^']*+'|"[^"]*+")""", nests=True)
STYLES = {
    "postgres": _POSTGRES,
    "duckdb": _POSTGRES,
    "mysql": Style("'\"`", "'\"", line_comment=r"#|--(?![^\x00-\x20\x7f])", runs_comments=True),
    # In SQLite a parameter such as `$a(')` takes in whatever its brackets hold.
    "sqlite": Style(
        "'\"`",
        other_quotes=r"\[[^\]]*+(?:\]|(?P<open>\Z))"
        rf"|[$:@#][{_LETTER}0-9$]++(?:::[{_LETTER}0-9$]*+){{0,9}}\([^ \t-\r)]*+\)?",
    ),
    "tsql": Style("'\"[", nests=True),
    "oracle": Style(
        other_quotes=r"[nN]?[qQ]'(?:\[.*?\]'|\(.*?\)'|\{.*?\}'|<.*?>'"
        r"|(?P<tag>[^\[({<]).*?(?P=tag)'|.*+(?P<open>))"
    ),
    "bigquery": Style(
        "'\"`",
        "'\"`",
        r"""(?P<tag>'{3}|"{3})(?:(?!(?P=tag))[^\\]|\\.)*+(?:(?P=tag)|.*+(?P<open>))""",
        "--|#",
    ),
    "clickhouse": Style("'\"`", "'\"`", _DOLLARS, "--|//|#[ !]", nests=True),
    "snowflake": Style("'\"", "'", r"\$\$.*?(?:\$\$|(?P<open>\Z))", "--|//"),
    "redshift": Style("'\"", "'", _DOLLARS, nests=True),
    "spark": _SPARK,
    "databricks": _SPARK,
    "presto": Style(),
    "trino": Style(),
}
_HINT = re.compile(r"/\*\+[\w\s(),.@]*+\*/")
_COMMENT_MARK = re.compile(r"/\*|\*/")


def scan(text: str, style: Style) -> Iterator[Lexeme]:
    """All but the space and comments. Raises `UnreadableError` at a comment that may not be one."""
    next_lexeme = _pattern(style).match
    folded = lower(text)
    at = count = 0
    while match := next_lexeme(text, at):
        kind = str(match.lastgroup)
        start, at = match.span(kind)
        if kind == "line":
            # Some databases end a comment at a lone carriage return, and Spark continues it
            # after a backslash.
            line = match[kind].removesuffix("\r")
            if "\r" in line or (style is _SPARK and line.endswith("\\")):
                raise ambiguous(text, start)
        elif kind == "block" and (end := _comment_end(text, start, style)):
            at = end
        elif kind in ("block", "unclosed") or (
            kind == "quoted" and match.groupdict().get("open") is not None
        ):
            yield Lexeme("unclosed", start, len(text), "")
            return
        elif (count := count + 1) > MAX_TOKENS:
            raise UnreadableError(f"it has more than {MAX_TOKENS} tokens")
        else:
            yield Lexeme(kind, start, at, folded[start:at])


def ambiguous(text: str, at: int) -> UnreadableError:
    return UnreadableError(
        f"a database could read the text at {excerpt(text[at:], 30)} differently"
    )


@cache
def _pattern(style: Style) -> re.Pattern[str]:
    quotes = [style.other_quotes]
    for mark in style.quotes:
        opens, closes = re.escape(mark), re.escape(mark.replace("[", "]"))
        inside = rf"[^{closes}\\]|\\." if mark in style.escaping else f"[^{closes}]"
        quotes.append(f"{opens}(?:{inside}|{closes}{closes})*+{closes}")
    return re.compile(
        rf"[ \t\r\n\f]*+(?:(?P<line>(?:{style.line_comment})[^\n]*+)|(?P<block>/\*)"
        rf"|(?P<quoted>{'|'.join(quotes)})|(?P<unclosed>[{re.escape(style.quotes)}])"
        r"|(?P<number>0[xX][0-9a-fA-F]++|0[bB][01]++"
        r"|[0-9]++(?:_[0-9]++)*+\.?[0-9]*+(?:[eE][+-]?[0-9]++)?)"
        rf"|(?P<word>[{_LETTER}][{_LETTER}0-9$]*+)|(?P<sign>.))",
        re.S,
    )


def _comment_end(text: str, start: int, style: Style) -> int | None:
    if style.runs_comments and text.startswith(("/*!", "/*M!"), start):
        raise UnreadableError("MySQL runs the text of a /*! comment")
    if style.runs_comments and text.startswith("/*+", start) and not _HINT.match(text, start):
        raise UnreadableError("a hint in it could set a variable, or quote its own end")
    if not style.nests:
        end = text.find("*/", start + 2)
        return end + 2 if end >= 0 else None
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return None
