"""Globs, matched in linear time.

`*` and `?` match within a path segment, `**` across segments; `[a-z]` and `{a,b}` work as in a
shell, and `[*]` is a literal star. A glob that grants is read strictly and one that refuses is read
loosely, so that an odd spelling of a path always errs toward refusal.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import re2

from worldstate_providers.exact import Data

_TOKEN = re.compile(r"\*\*+/?|\*|\?|\[[!^]?[^\]]+\]|\{[^{},]*(?:,[^{},]*)+\}|[^*?\[{]+|.", re.S)
_DISGUISED = re.compile(r"\\|%2[ef]|%5c", re.I)
_LIKE_A_PATH = re.compile(r"\*|\S*[/.]")
_ELSEWHERE = re.compile(r"\s*(?:[/~\\]|\w+:[/\\])")
_DROPPED_FROM_URLS = re.compile(r"[\t\r\n]|[?#].*", re.S)


class GlobError(ValueError):
    """A glob can't be compiled."""


def is_glob(name: str) -> bool:
    return any(character in name for character in "*?[{")


def name_matcher(*globs: str) -> Callable[[str], bool]:
    """Match a whole name, in its exact case. Names have no segments, so `*` crosses `/`."""
    return _compile([_translate(glob, ".") for glob in globs])


class StrictGlobs:
    """Globs that grant: every string must match, as written and with its `..` resolved."""

    def __init__(self, globs: Sequence[str]) -> None:
        self.globs = tuple(globs)
        self._match_anything = "**" in globs
        self._matches = _strictly(globs)
        self._matches_path = _strictly(filter(_LIKE_A_PATH.match, globs))
        self._matches_elsewhere = _strictly(glob for glob in globs if not glob.startswith("./"))
        self._matches_above = _strictly(glob for glob in globs if glob.startswith(("..", "./..")))

    def match(self, strings: Sequence[str]) -> bool:
        return self._match_anything or (bool(strings) and all(map(self._covers, strings)))

    def _covers(self, text: str) -> bool:
        # The written form counts too: `rm -r x/../docs/a` resolves to `docs/a`.
        # `./docs/a` is `docs/a`, but `./git` is not `git`, and `.//etc` is not `/etc`.
        is_local = text.startswith("./")
        if not (self._matches_path(text[2:].lstrip("/")) if is_local else self._matches(text)):
            return False
        if _ELSEWHERE.match(text) and not self._matches_elsewhere(text):
            return False  # `./**` is this folder, not everything.
        if ".." not in text and "%" not in text and text.isprintable():
            return True
        for spelling in {text, _undisguise(text), _undisguise(_DROPPED_FROM_URLS.sub("", text))}:
            if ".." in spelling.split("/"):
                resolved = _resolve_dots(spelling)
                climbs_out = resolved.partition("/")[0] == ".."
                if not (self._matches_above if climbs_out else self._matches)(resolved):
                    return False
        return True


class LooseGlobs:
    """Globs that refuse: any string may match, in any case, under any reading of it as a path."""

    def __init__(self, globs: Sequence[str]) -> None:
        self.globs = tuple(globs)
        self._match_anything = any(set(glob) == {"*"} for glob in globs)
        globs = [unicodedata.normalize("NFC", glob).removeprefix("./") for glob in globs]
        # `secrets/**` covers the folder itself too.
        globs += [glob.removesuffix("/**") for glob in globs if glob.endswith("/**")]
        self._matches = _compile([_translate(glob, ".") for glob in globs], ignore_case=True)

    def match(self, strings: Sequence[str]) -> bool:
        return self._match_anything or any(map(self._touches, strings))

    def _touches(self, text: str) -> bool:
        text = unicodedata.normalize("NFC", text)
        readings: set[str] = set()
        for spelling in {text, text.strip(), _undisguise(text), _undisguise(text.strip())}:
            resolved = _resolve_dots(spelling)
            readings |= {spelling, resolved, re.sub("//+", "/", resolved).rstrip("/") or resolved}
        return any(map(self._matches, readings))


def strings_in(value: Data) -> list[str]:
    """Every string value, at any depth. Keys are names, not values."""
    if isinstance(value, str):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for item in items for text in strings_in(item)]


def _strictly(globs: Iterable[str]) -> Callable[[str], bool]:
    return _compile([_translate(glob.removeprefix("./"), "[^/]") for glob in globs])


def _undisguise(text: str) -> str:
    """Read separators and dots as Windows or a web server would."""
    return _DISGUISED.sub(lambda found: "." if found[0].lower() == "%2e" else "/", text)


def _resolve_dots(path: str) -> str:
    """Like `posixpath.normpath`, but keeps a URL's `//`."""
    root = "/" if path.startswith("/") else ""
    kept: list[str] = []
    for segment in path.removeprefix(root).split("/"):
        if segment == "..":
            while kept and not kept[-1]:
                kept.pop()
            if kept and kept[-1] != "..":
                kept.pop()
            elif not root:
                kept.append(segment)
        elif segment != "." and (segment or kept):
            kept.append(segment)
    return root + "/".join(kept)


def _translate(glob: str, any_character: str) -> str:
    parts, open_braces = [], 0
    for found in _TOKEN.finditer(glob):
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
            choices = (_translate(choice, any_character) for choice in token[1:-1].split(","))
            parts.append(f"(?:{'|'.join(choices)})")
        else:
            open_braces = max(open_braces + token.count("{") - token.count("}"), 0)
            parts.append(re2.escape(token))
    return "".join(parts)


def _compile(patterns: Sequence[str], *, ignore_case: bool = False) -> Callable[[str], bool]:
    if not patterns:
        return lambda _: False
    options = re2.Options()
    options.dot_nl = options.never_capture = True
    options.case_sensitive = not ignore_case
    options.log_errors = False
    try:
        # Given bytes, the binding skips its slow translation of offsets.
        fullmatch = re2.compile("|".join(patterns).encode(), options).fullmatch
    except re2.error as error:
        raise GlobError(f"not a usable glob: {error.args[0].decode(errors='replace')}") from None
    return lambda text: fullmatch(text.encode()) is not None
