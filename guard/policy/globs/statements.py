"""Globs over SQL, which are matched against its single statement."""

import re
from collections.abc import Callable, Sequence

from guard.constraints.sql import single_statement
from guard.constraints.text import UnreadableError
from guard.globs import LooseGlobs, StrictGlobs, is_glob

_STRING_OR_COMMENT = re.compile(
    r"""('[^']*'|"[^"]*"|`[^`]*`)|/\*.*?(?:\*/|\Z)|(?:--|#)[^\n]*""", re.S
)
_COMMENT = re.compile(r"/\*M?!\d*|\*/|/\*.*?(?:\*/|\Z)|(?:--|#)[^\n]*", re.S)
_QUOTING = re.compile(r"""['"`\[\]\\]""")
_LIKE_SQL = re.compile(
    r"\W*+(?:select|insert|update|with|explain|prepare|exec|execute|begin|declare)\b|do \$|[^=]*=",
    re.I,
)
_INTO = re.compile(r"(?<![a-z_])into\b", re.I)
_MAY_HOLD_ANOTHER = re.compile(r"\W*(?:with|explain|analy[sz]e|prepare|do|exec|set|begin|if)", re.I)


def granting(globs: Sequence[str]) -> Callable[[str], bool]:
    whole_texts = {glob for glob in globs if not is_glob(glob)}
    strict = StrictGlobs([glob.rstrip("; ") for glob in globs])
    into = StrictGlobs([glob.rstrip("; ") for glob in globs if _INTO.search(glob)])

    def covers(text: str) -> bool:
        try:
            if text in whole_texts:
                return True
            statement = single_statement(text)
        except UnreadableError:
            return False
        # `SELECT ... INTO` writes a table or a file, which no wildcard grants.
        covering = into if _INTO.search(statement) and _selects_into(statement) else strict
        # What a glob asks for, such as a `LIMIT`, doesn't count inside a comment. And what is a
        # comment to one database may be code to another.
        return covering.match([_bare(statement), " ".join(statement.split())])

    return covers


class Refusals:
    def __init__(self, globs: Sequence[str]) -> None:
        globs = [" ".join(glob.rstrip("; ").split()) for glob in globs]
        self._statement = LooseGlobs(globs)
        self._anywhere = LooseGlobs([f"*[ ()'$]{glob}[ ()'$]*" for glob in globs])

    def touch(self, text: str, *, is_sure: bool) -> bool:
        """Raises `UnreadableError`."""
        bare = _bare(statement := single_statement(text))
        readings = {
            bare,
            " ".join(statement.split()),
            " ".join(re.sub(r'["`\[\]]', " ", bare).split()),
        }
        if any(map(self._statement.matches_text, readings)):
            return True
        is_nested = bool(_MAY_HOLD_ANOTHER.match(bare) and (is_sure or _LIKE_SQL.match(bare)))
        return is_nested and any(self._anywhere.matches_text(f"{each} ") for each in readings)

    def touch_unparsed(self, text: str) -> bool:
        """Without quotes, escapes and comments, and cut wherever a statement could start."""
        for reading in {text, _bare(text), _COMMENT.sub(" ", text)}:
            for plain in {_QUOTING.sub(gap, reading) for gap in ("", " ")}:
                pieces = {" ".join(each.split()) for each in (plain, *re.split("[;()]", plain))}
                nested = (f"{each} " for each in pieces if _LIKE_SQL.match(each))
                if any(map(self._statement.matches_text, pieces)):
                    return True
                if any(map(self._anywhere.matches_text, nested)):
                    return True
        return False


def _selects_into(statement: str) -> bool:
    # With another way to quote or comment, the word may only seem to stand inside a string.
    is_plain = not re.search(r"[\\$#\[]|--|/\*", statement)
    code = " ".join((_STRING_OR_COMMENT.sub(" ", statement) if is_plain else statement).split())
    return bool(_INTO.search(re.sub(r"(?i)^(?:insert|replace|merge)[a-z ]*? into\b", "", code)))


def _bare(statement: str) -> str:
    """Without comments, and with single spaces."""
    return " ".join(_STRING_OR_COMMENT.sub(lambda found: found[1] or " ", statement).split())
