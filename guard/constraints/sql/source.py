"""Prepares SQL for the parser, refusing text that a database could cut up another way."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from guard.constraints.sql.lexer import STYLES, Lexeme, ambiguous, scan
from guard.constraints.text import UnreadableError, excerpt

TESTED_DIALECTS = ("postgres", "mysql", "sqlite", "duckdb")
"""Those whose readers are compared with a real engine. The others are read more strictly."""

_ODD_LINE_END = re.compile("[\v\x1c-\x1e\x85\u2028\u2029]")
_NESTED_COMMENT = re.compile(r"/\*(?:(?!\*/).)*?/\*", re.S)
_SPARK_DIALECTS = ("spark", "databricks")


@dataclass(frozen=True)
class Source:
    """One statement, in three forms that share their offsets."""

    text: str
    """With spaces for its comments and semicolons."""
    outline: str
    """Also in lower case, and with `'___'` for whatever is quoted: safe to match patterns on."""
    lexemes: list[Lexeme]

    def blank(self, spans: list[tuple[int, int]]) -> "Source":
        """Without the lexemes in these spans."""
        if not spans:
            return self
        text, outline = list(self.text), list(self.outline)
        for start, end in spans:
            text[start:end] = outline[start:end] = " " * (end - start)
        kept = [lexeme for lexeme in self.lexemes if outline[lexeme.start] != " "]
        return Source("".join(text), "".join(outline), kept)

    def overwrite(self, at: int, word: str) -> "Source":
        """With a word in a place that is blank."""
        end = at + len(word)
        lexemes = [*self.lexemes, Lexeme("word", at, end, word)]
        text, outline = (form[:at] + word + form[end:] for form in (self.text, self.outline))
        return replace(
            self, text=text, outline=outline, lexemes=sorted(lexemes, key=lambda x: x[1])
        )


def read_source(text: str, dialect: str) -> Source:
    lexemes = list(scan(text, STYLES[dialect]))
    if lexemes and lexemes[-1].kind == "unclosed":
        raise UnreadableError(f"{excerpt(text[lexemes[-1].start :], 30)} is never closed")
    _confirm_lexemes(text, lexemes, dialect)
    if dialect in ("postgres", "mysql", "redshift") and "\\" in text:
        _confirm_under_other_escaping(text, lexemes, dialect)
    if dialect not in TESTED_DIALECTS:
        _confirm_strictly(text, lexemes, dialect)
    while lexemes and lexemes[-1].text == ";":
        lexemes.pop()
    if lexemes and lexemes[0].text == ";" and dialect == "tsql":  # As in `;WITH`.
        del lexemes[0]
    if not lexemes:
        raise UnreadableError("it holds no statement")
    if any(lexeme.text == ";" for lexeme in lexemes):
        raise UnreadableError("it holds more than one statement")
    plain, outline, at = [], [], 0
    for kind, start, end, folded in lexemes:
        gap, at = " " * (start - at), end
        plain += [gap, text[start:end]]
        outline += [gap, f"'{'_' * (end - start - 2)}'" if kind == "quoted" else folded]
    return Source("".join(plain), "".join(outline), lexemes)


def _confirm_lexemes(text: str, lexemes: list[Lexeme], dialect: str) -> None:
    for kind, start, _, folded in lexemes:
        if kind == "sign" and (folded in "\\`" or not folded.isprintable()):
            raise ambiguous(text, start)
        # sqlglot would find LIMIT in a word with a dotless i, and take a wide space for a space.
        is_foreign = kind == "word" and not folded.isascii()
        if is_foreign and (folded.upper().isascii() or not folded.isprintable()):
            raise ambiguous(text, start)
    for first, second in pairwise(lexemes):
        if first.kind == second.kind == "quoted":
            # PostgreSQL carries the escapes of E'…' over to a string that continues it.
            is_unclear = "\\" in second.text
        elif first.end != second.start:
            # In MySQL `@ FROM` and `@a. FROM` are a variable and a keyword.
            is_unclear = first.text in ("@", ".") and second.kind == "word" and dialect == "mysql"
        elif first.kind == "number":
            is_unclear = _is_glued(text[first.start - 1 : first.start], first.text, second, dialect)
        else:
            is_unclear = False
        if is_unclear:
            raise ambiguous(text, first.start)


def _is_glued(before: str, number: str, following: Lexeme, dialect: str) -> bool:
    """Whether a number runs into something: `1.0from` is two tokens, and `1from` may be one."""
    if following.kind == "word" and dialect in _SPARK_DIALECTS:
        return following.text not in ("l", "s", "y", "d", "f", "bd")
    if following.kind == "word" and dialect == "mysql":
        return before == "." or not number.isdigit()  # A name may start with digits.
    if dialect == "bigquery" and before == "-" and number.endswith("."):
        return False  # As in `my-project-123.sales.orders`.
    return following.kind in ("number", "word") or following.text[0].isalpha()


def _confirm_under_other_escaping(text: str, lexemes: list[Lexeme], dialect: str) -> None:
    """A server setting decides whether a backslash escapes, and may move where a quote ends."""
    styles = [STYLES[dialect].with_other_escaping()]
    if dialect == "mysql":  # ANSI_QUOTES
        styles.append(replace(STYLES[dialect], escaping="'"))
    code = {lexeme for lexeme in lexemes if lexeme.kind != "quoted"}
    for style in styles:
        other = [lexeme for lexeme in scan(text, style) if lexeme.kind != "quoted"]
        if not (differences := code.symmetric_difference(other)):
            continue
        # MySQL runs the statements that come before a syntax error.
        fails = next((x for x in other if x.kind == "unclosed" or x.text in ("\\", ";")), None)
        could_run = fails is None or fails.text == ";"
        if could_run and (differences - code or any(x.text == "from" for x in other)):
            raise ambiguous(text, text.index("\\"))


def _confirm_strictly(text: str, lexemes: list[Lexeme], dialect: str) -> None:
    """Refuse what only a real engine could settle."""
    if dialect in _SPARK_DIALECTS and "${" in text:  # It is substituted even in quotes.
        raise ambiguous(text, text.index("${"))
    at = 0
    for kind, start, end, folded in [*lexemes, Lexeme("sign", len(text), len(text), "")]:
        if start > at + 1 and (
            _ODD_LINE_END.search(text, at, start)
            or (dialect != "tsql" and _NESTED_COMMENT.search(text, at, start))
        ):
            raise ambiguous(text, at)
        at = end
        if kind == "word" and not folded.replace("$", "_").isidentifier():
            raise ambiguous(text, start)
