"""Has Python's parser read a condition's text, and words what it refuses or would misread."""

import ast
import keyword
import re
import warnings

from guard.common.errors import TextError
from guard.common.forking import new_lock
from worldstate_providers.exact import Copier, DataError

MAX_LENGTH = 1_000_000

_PARSING = new_lock()
_STRING_OR_COMMENT = re.compile(
    r"""(?:('''|\"\"\"|['"])(?:\\.|(?!\1)[^\\])*+\1(?P<joined>\s*[rRuU]?['"])?)|#""", re.S
)


def python_tree(text: str) -> ast.expr:
    try:
        Copier(MAX_LENGTH * 8).copy(text)
    except DataError as error:
        raise TextError(str(error)) from None
    if len(text) > MAX_LENGTH:
        raise TextError(f"the condition is longer than {MAX_LENGTH} characters")
    # The brackets let a condition span lines. As a list, one that closes them itself is noticed.
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):  # `"\d"` is fine in a pattern
            tree = ast.parse(f"[{text}\n]", mode="eval").body
    except SyntaxError as error:
        offset = max((error.offset or 0) - 2, 0) if error.lineno == 1 else 0
        if "too many nested" in error.msg:
            raise TextError("the condition is nested too deeply", offset=offset) from None
        raise TextError(f"can't read {quoted(text)}", _syntax_hint(text), offset) from None
    except (ValueError, RecursionError, MemoryError):
        raise TextError(f"can't read {quoted(text)}") from None
    if not isinstance(tree, ast.List) or len(tree.elts) != 1:
        raise TextError(f"expected one condition, not {quoted(text)}", "join several with `and`")
    for found in _STRING_OR_COMMENT.finditer(text):
        # YAML folds lines into one, so a comment would swallow the rest of the condition.
        if found[0] == "#":
            hint = "put it on a line above the condition"
            raise TextError("a condition can't hold a # comment", hint, found.start())
        if found["joined"]:
            hint = "is a comma missing? Join text with +"
            raise TextError("two strings stand side by side", hint, found.start())
    return tree.elts[0]


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "…")


def _syntax_hint(text: str) -> str:
    if text.count('"') % 2 or text.count("'") % 2 or text.endswith(("==", "!=")):
        return "the text stops short; YAML cuts it at ' #', so put the whole condition in quotes"
    if sum(map(text.count, "([{")) != sum(map(text.count, ")]}")):
        return "a bracket is unmatched; in a YAML list written [a, b], quote text that has a comma"
    for name in re.findall(r"\.(\w+)", text):
        if keyword.iskeyword(name):
            return f'{name!r} is a keyword: write ["{name}"] instead of .{name}'
    if re.search(r"&&|\|\||!(?!=)|\b(?:AND|OR|NOT)\b", text):
        return "write `and`, `or` and `not`"
    if re.search(r"(?<![=!<>])=(?!=)", text):
        return "compare with =="
    return "use straight quotes" if re.search("[“”‘’]", text) else ""
