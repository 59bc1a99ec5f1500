"""The syntax of globs, compiled to patterns that match in linear time.

`*` and `?` match within a path segment, `**` across segments; `[a-z]` and `{a,b}` work as in a
shell, and `[*]` is a literal star.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import islice, product

import re2

Matcher = Callable[[str], bool]

TOKEN = re.compile(r"\*\*+/?|\*|\?|\[[!^]?[^\]]+\]|\{[^{},]*(?:,[^{},]*)+\}|[^*?\[{]+|.", re.S)
WILDCARD = re.compile(r"[*?\[\]{}]")
_MOST_ALTERNATIVES = 256


class GlobError(ValueError):
    """A glob can't be compiled."""


def is_glob(name: str) -> bool:
    return "*" in name or "?" in name or "[" in name or "{" in name


def surely_compile(globs: Sequence[str]) -> bool:
    """Whether none can raise `GlobError`, so that compiling can wait until they are used."""
    text = "".join(globs)
    is_plain = len(text) < 1000 and text.isascii() and "[" not in text
    return is_plain and all(glob.count("{") < 2 for glob in globs)


@lru_cache(maxsize=4096)
def alternatives(glob: str) -> tuple[str, ...]:
    """`a` and `b*` for `{a,b*}`."""
    if "{" not in glob:
        return (glob,)
    tokens = TOKEN.findall(glob)
    options = [each[1:-1].split(",") if each[0] == "{" and each[1:] else [each] for each in tokens]
    spelled = ["".join(each) for each in islice(product(*options), _MOST_ALTERNATIVES + 1)]
    return tuple(spelled) if len(spelled) <= _MOST_ALTERNATIVES else (glob,)


def spelt_out(globs: Iterable[str]) -> list[str]:
    return [each for glob in globs for each in alternatives(glob)]


def translate(glob: str, any_character: str, respell: Callable[[str], str] = str) -> str:
    """A glob as a pattern. `respell` is applied to its literal text, and so makes no wildcard."""
    parts, open_braces = [], 0
    for found in TOKEN.finditer(glob):
        token = found[0]
        if token.startswith("**"):
            starts_segment = found.start() == 0 or glob[found.start() - 1] == "/"
            slash = "/" if token.endswith("/") else ""
            parts.append("(?:.*/)?" if slash and starts_segment else ".*" + slash)
        elif token in ("*", "?"):
            parts.append(any_character + ("*" if token == "*" else ""))
        elif len(token) > 2 and token[0] == "[":
            negated = token[1] in "!^" and len(token) > 3
            listed = token[2 if negated else 1 : -1]
            members = "".join(
                character if character == "-" and at else re2.escape(character)
                for at, character in enumerate(listed)
            )
            parts.append(f"[^/{members}]" if negated else f"[{members}]")
        elif len(token) > 2 and token[0] == "{":
            if open_braces:
                raise GlobError("not a usable glob: braces don't nest; write [{] for a plain one")
            choices = (translate(each, any_character, respell) for each in token[1:-1].split(","))
            parts.append(f"(?:{'|'.join(choices)})")
        else:
            open_braces = max(open_braces + token.count("{") - token.count("}"), 0)
            parts.append(re2.escape(respell(token)))
    return "".join(parts)


def matcher(patterns: Iterable[str], *, ignore_case: bool = False) -> Matcher:
    """Whether a whole text matches one of the patterns."""
    if not (distinct := dict.fromkeys(patterns)):
        return lambda _: False
    options = re2.Options()
    options.dot_nl = options.never_capture = True
    options.case_sensitive = not ignore_case
    options.log_errors = False
    try:
        # Given bytes, the binding skips its slow translation of offsets.
        fullmatch = re2.compile("|".join(distinct).encode(), options).fullmatch
    except re2.error as error:
        raise GlobError(f"not a usable glob: {error.args[0].decode(errors='replace')}") from None
    # The name of a link's target may be no valid UTF-8.
    return lambda text: fullmatch(text.encode(errors="replace")) is not None
