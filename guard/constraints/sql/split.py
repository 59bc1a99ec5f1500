"""Finds where one SQL statement ends and the next begins."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from guard.constraints.sql.lexer import STYLES, Lexeme, scan
from guard.constraints.sql.names import words
from guard.constraints.text import UnreadableError, excerpt

_OTHER_ESCAPING = [STYLES[dialect].with_other_escaping() for dialect in ("postgres", "mysql")]
_ALL_STYLES = tuple(dict.fromkeys([*STYLES.values(), *_OTHER_ESCAPING]))
# Without one of these, all of them cut a text up alike.
_DISPUTED = re.compile(r"""[\\#$\[`]|--|/[*/]|[:@]|[qQ]'|'{3}|"{3}""")
# What starts with one of these is another dialect's comment, and no statement in this one.
_COMMENT_SIGNS = ("-", "#", "/", "*")

# T-SQL reserves these, and needs no semicolon before them.
TSQL_STARTS = words("""
    alter backup begin break checkpoint close commit continue create dbcc deallocate declare delete
    deny drop exec execute goto grant if insert kill merge open print raiserror readtext
    reconfigure restore return revert revoke rollback save select set setuser shutdown truncate
    update updatetext use waitfor while writetext
""")
_QUERIES = words("select insert update delete merge")
# The starting words that a statement may go on with, once.
_CONTINUATIONS = {
    "with": _QUERIES,
    "explain": _QUERIES | {"create"},
    "insert": words("select exec execute"),
    "replace": words("select set"),
    "update": words("set"),
    "create": words("select"),
    "alter": words("add alter drop set"),
}
# Where a starting word, shown as `^word`, can't start a statement in T-SQL.
_CLAUSE = re.compile(
    r"""(?: \ (?:union|all|except|intersect|minus|(?:union|except|intersect)\ distinct)\ \^select
    | \ (?:for|no\ key|duplicate\ key)\ \^update | \ do\ \^update\ set | \ do\ update\ \^set
    | \ then\ \^(?:insert|update|delete) | \ then\ update\ \^set
    | \ on\ \^(?:delete|update)\ (?:cascade|restrict|set|no|current_timestamp)
    | \ on\ (?:delete|update)\ \^set | \ character\ \^set | \ (?:show|or)\ \^(?:create|alter)
    | \ (?:table|view|index|column|constraint|schema|database)\ \^if\ (?:not|exists)
    | \ (?:inner|left|right|full|outer)\ \^merge\ join
    | \ (?:select|distinct|by|where|and|or|as|[,=<>+/-])
      \ \^(?:if|open|close|(?:truncate|insert)\ \()
    | \ (?:,|[a-z']\w*\ \.)\ \^\w+
    | \ (?:grant|revoke|deny|with)\ \^(?:select|insert|update|delete|grant)
    )\ """,
    re.X,
)
_OPERAND_FOLLOWS = words("""
    all and any array as between by case distinct else except exists explain from having in
    intersect join lateral like limit materialized minus not offset on or apply select some then
    top union using when where
""")


def find_statement(text: str) -> str:
    """The one statement in `text`, on which every dialect that could run it agrees."""
    spans = set()
    for style in _ALL_STYLES if _DISPUTED.search(text) else [STYLES["tsql"]]:
        lexemes = list(scan(text, style))
        parts = groupby(lexemes, lambda lexeme: lexeme.text == ";")
        statements = [list(part) for is_separator, part in parts if not is_separator]
        if any(later[0].text not in _COMMENT_SIGNS for later in statements[1:]):
            raise UnreadableError("it holds more than one statement")
        if statements and _could_run(statements[0]):
            first = statements[0]
            if style is STYLES["tsql"]:
                refuse_stacking(first)
            # To MySQL, PostgreSQL's `a #> '{b}'` starts a comment.
            if not re.match(r"\s*#>>?\s*'\{", text[first[-1].end :]):
                spans.add((first[0].start, first[-1].end))
    if not spans:
        raise UnreadableError("it holds no whole statement")
    if len(spans) > 1:
        raise UnreadableError("databases differ on where its statement starts or ends")
    ((start, end),) = spans
    return text[start:end]


def _could_run(statement: Sequence[Lexeme]) -> bool:
    return statement[-1].kind != "unclosed" and statement[0].text not in _COMMENT_SIGNS


def refuse_stacking(lexemes: Sequence[Lexeme]) -> None:
    """Raise `UnreadableError` if T-SQL would find a second statement with no semicolon."""
    outer = list(_outside_brackets(lexemes))
    head = outer[0] if outer else ""
    expected = _CONTINUATIONS.get(head, frozenset())
    for index in range(1, len(outer)):
        word, before = outer[index], outer[max(0, index - 3) : index]
        after = outer[index + 1 : index + 2]
        if word == "(select":
            is_operand = before[-1] in _OPERAND_FOLLOWS or before[-1] in tuple(",=<>+-*/%&|^~")
            if is_operand or before[-2:-1] in (["top"], ["on"]):
                continue
            word = "select"
        elif word == "values" and head == "insert":
            expected = frozenset()
        if word not in TSQL_STARTS and [word, *after] not in (
            ["enable", "trigger"],
            ["disable", "trigger"],
            ["end", "conversation"],
        ):
            continue
        if _CLAUSE.search(" ".join(["", *before, f"^{word}", *after, ""])):
            continue
        if word not in expected or (head == "alter" and after in (["table"], ["database"])):
            raise UnreadableError(f"{excerpt(word.upper())} starts another statement")
        head, expected = word, _CONTINUATIONS.get(word, frozenset())


def _outside_brackets(lexemes: Sequence[Lexeme]) -> Iterator[str]:
    """The outermost lexemes, with `(` or `(select` for all that a pair of brackets holds."""
    depth = 0
    for index, lexeme in enumerate(lexemes):
        if depth <= 0 and lexeme.text == "(":
            inside = index
            while inside < len(lexemes) - 1 and lexemes[inside].text == "(":
                inside += 1
            is_argument = inside > index + 1 and lexemes[index - 1].kind == "word"
            yield "(select" if lexemes[inside].text == "select" and not is_argument else "("
        elif depth <= 0 and lexeme.kind == "quoted":
            yield "'"
        elif depth <= 0:
            yield from _tsql_words(lexeme, lexemes[index - 1])
        depth += (lexeme.text == "(") - (lexeme.text == ")")


def _tsql_words(lexeme: Lexeme, previous: Lexeme) -> list[str]:
    """`1eUPDATE` and `£1UPDATE` are a number and a keyword, and a wide space parts words."""
    if lexeme.kind != "word":
        return [lexeme.text]
    if previous.end == lexeme.start and previous.text == "@":
        return ["variable"]
    follows_number = previous.kind == "number" and previous.end == lexeme.start
    if follows_number and lexeme.text[1:] in TSQL_STARTS:
        return [lexeme.text[1:]]
    return re.findall(r"[^\W\d][\w$]*|\S", lexeme.text)
