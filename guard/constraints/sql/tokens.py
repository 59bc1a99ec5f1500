"""Tokenises SQL for sqlglot's parser, and confirms each token against the database's lexemes."""

import re
from collections.abc import Iterator, Sequence, Set
from itertools import pairwise

from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from guard.constraints.sql.lexer import Lexeme, ambiguous
from guard.constraints.sql.names import Name, lower, words
from guard.constraints.sql.source import Source
from guard.constraints.text import UnreadableError

MAX_DEPTH = 24

_WORD = re.compile(r"[\w$]|[^\x00-\x7f]")
_STRING_PREFIXES = words("b x n r u& br rb")
# Words that a parenthesis follows without making a call.
_KEYWORDS = words("""
    all and any apply array as asymmetric between by case check conflict cube default distinct else
    escape except exists explain filter first for from glob group groups having ilike in include
    insert intersect interval is join key lateral like limit materialized next not offset on or over
    overlaps partition placing range regexp returning rlike rollup row rows select set sets some
    symmetric then to top union unique using value values when where with within zone qualify
    bernoulli system repeatable against pivot unpivot columns keep sample tablesample exclude rename
    replace at before table prewhere minus block seed nulls of prior xor div mod
    safe_offset ordinal safe_ordinal json_table
    binary bit char character datetime2 dec decimal float int integer nchar number numeric nvarchar
    string time timestamp timestamptz tinyint bigint varbinary varchar varchar2 varying
    nvarchar2 datetime datetimeoffset double timestamp_ntz timestamp_ltz timestamp_tz
""")
# sqlglot can take these for calls, but they are syntax.
_RESERVED = words("all any array row some values")


def tokenize(source: Source, dialect: str) -> list[Token]:
    tokens = Dialect.get_or_raise(dialect).tokenize(source.text)
    lexemes = source.lexemes
    place = depth = 0
    for token in tokens:
        first = place
        while place < len(lexemes) and lexemes[place].end <= token.end + 1:
            place += 1
        covered = lexemes[first:place]
        is_aligned = covered and (covered[0].start, covered[-1].end) == (token.start, token.end + 1)
        if not is_aligned or not _is_one_token(token, covered, dialect):
            raise ambiguous(source.text, lexemes[min(first, len(lexemes) - 1)].start)
        # sqlglot takes instructions from comments. This one keeps a call's arguments as written.
        token.comments = ["sqlglot.anonymous"] if token.token_type == TokenType.R_PAREN else []
        depth += token.token_type in (TokenType.L_PAREN, TokenType.L_BRACKET)
        depth -= token.token_type in (TokenType.R_PAREN, TokenType.R_BRACKET)
        if depth > MAX_DEPTH:
            raise UnreadableError(f"it is nested deeper than {MAX_DEPTH} levels")
    if place < len(lexemes):
        raise ambiguous(source.text, lexemes[place].start)
    if dialect == "oracle":
        for colon, number in pairwise(tokens):  # sqlglot knows `:name`, and not `:1`.
            if colon.token_type == TokenType.COLON and number.token_type == TokenType.NUMBER:
                number.token_type = TokenType.VAR
    return tokens


def _is_one_token(token: Token, lexemes: list[Lexeme], dialect: str) -> bool:
    """Whether the database agrees that these lexemes are one name, quote, operator or phrase."""
    last, kinds = lexemes[-1], {lexeme.kind for lexeme in lexemes}
    is_name = token.token_type == TokenType.IDENTIFIER
    if is_name or token.token_type.name.endswith("STRING"):
        if last.kind == "number":
            return len(lexemes) == 1 and not is_name  # 0x1F
        prefix = "".join(lexeme.text for lexeme in lexemes[:-1])
        # An escape in a name, or before a quote in a raw string, is read in several ways.
        if (is_name and "\\" in last.text) or ("r" in prefix and re.search(r"\\['\"]", last.text)):
            return False
        return last.kind == "quoted" and (
            not prefix or (prefix in _STRING_PREFIXES and not is_name)
        )
    if "quoted" in kinds:
        return False
    if len(lexemes) == 1:
        return (last.kind == "number") == (token.token_type == TokenType.NUMBER)
    if token.token_type == TokenType.NUMBER:
        return False
    if token.token_type == TokenType.VAR and dialect in ("tsql", "oracle"):
        return bool(re.fullmatch(r"[^\W\d][\w$#]*", token.text))
    if token.token_type == TokenType.VAR:
        starts_with_digits = [lexeme.kind for lexeme in lexemes] == ["number", "word"]
        return starts_with_digits and dialect == "mysql"
    return kinds in ({"sign"}, {"word"}) or token.token_type == TokenType.SESSION_PARAMETER


def calls(
    text: str, tokens: Sequence[Token], declared: Set[int], unknown: Set[int]
) -> Iterator[tuple[int, Name]]:
    """Each function called, with its offset, as written: sqlglot renames and drops some.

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
            if text[tokens[index].end] in ")'":
                name.insert(0, ("", False))  # A method of a value.
                break
            name.insert(0, (tokens[index].text, tokens[index].token_type == TokenType.IDENTIFIER))
        last_word = lower(token.text).rpartition(" ")[2]
        is_keyword = last_word in _KEYWORDS and not quoted and len(name) == 1
        is_keyword &= token.start not in unknown or last_word in _RESERVED
        if not is_keyword and token.token_type != TokenType.NUMBER:
            yield token.start, tuple(name)
