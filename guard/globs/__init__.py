"""Globs over names and values.

A glob that grants is read strictly and one that refuses is read loosely, so that an odd spelling
always errs toward refusal.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from guard.common.lazy import lazy
from guard.globs.denied_paths import DeniedPaths
from guard.globs.path_arguments import is_prose
from guard.globs.paths import PLAIN_PATH, Place, place_of, places, plain_separators, resolve_dots
from guard.globs.syntax import GlobError, Matcher, is_glob, matcher, spelt_out, translate
from worldstate_providers.accents import normalised
from worldstate_providers.exact import Data, plain_digits
from worldstate_providers.spelling import plain, plain_letters

__all__ = [
    "GlobError",
    "LooseGlobs",
    "StrictGlobs",
    "is_glob",
    "name_matcher",
    "plain_spelling",
    "strings_in",
]

_LIKE_A_PATH = re.compile(r"\*|\S*[/.]")
_NAMES_A_FILE = re.compile(r"~|\S*[/.\\]")
_ON_WINDOWS = re.compile(r"\s*(?:[A-Za-z]:(?! )|\S*\\)")
_FROM_A_DRIVE = re.compile(r"[A-Za-z]:(?:\\|/(?!/))|\\\\")
_ELSEWHERE = re.compile(r"\s*(?:[/~\\]|\w+:[/\\]|[A-Za-z]:|file:|\$\{?HOME\b|%\w+%)")
_DROPPED_FROM_URLS = re.compile(r"[\t\r\n]|[?#].*", re.S)
_ONE_SPELLING = re.compile(r"/?[A-Za-z_][\w-]*+(?:[./@ ][\w-]++)*+", re.A)
_WINDOWS_ALIAS = re.compile(r":|[^./][. ]+(?:/|$)")


def name_matcher(*globs: str) -> Matcher:
    """Match a whole name, in its exact case. Names have no segments, so `*` crosses `/`."""
    return matcher(translate(glob, ".") for glob in globs)


class StrictGlobs:
    """Globs that grant: every string must match, as written and under each reading as a path."""

    def __init__(self, globs: Sequence[str]) -> None:
        self.globs = tuple(globs)
        self._match_anything = "**" in globs
        self._on_windows = [glob for glob in globs if _FROM_A_DRIVE.match(glob)]
        globs = [glob for glob in globs if glob not in self._on_windows]
        globs += [glob.replace("\\", "/") for glob in globs if _ON_WINDOWS.match(glob)]
        self._matches = _strictly(globs)
        self._matches_path = _strictly(filter(_LIKE_A_PATH.match, globs))
        self._matches_word = _strictly(glob for glob in globs if not _NAMES_A_FILE.match(glob))
        self._matches_elsewhere = _strictly(glob for glob in globs if not glob.startswith("./"))
        self._matches_above = _strictly(glob for glob in globs if glob.startswith(("..", "./..")))
        self._matches_rooted = _strictly(glob for glob in globs if glob.startswith("/"))
        on_windows = (translate(str(place_of(glob)), "[^/]") for glob in self._on_windows)
        self._matches_on_windows = matcher(on_windows, ignore_case=True)

    def match(self, strings: Sequence[str]) -> bool:
        return self._match_anything or (bool(strings) and all(map(self.covers, strings)))

    def covers(self, text: str) -> bool:
        if PLAIN_PATH.fullmatch(text):  # It has no other reading.
            return self._matches_elsewhere(text) if text[0] == "/" else self._matches(text)
        if self._covers_as_written(text):
            return True
        if text[:5].lower() == "file:" or (self._on_windows and _FROM_A_DRIVE.match(text)):
            return all(map(self._covers_place, places(text)))
        return False

    def _covers_place(self, place: Place) -> bool:
        spellings = {str(place), str(place.resolved())} if ".." in place.rest else {str(place)}
        if place.is_windows:
            is_alias = _WINDOWS_ALIAS.search(place.rest)
            return not is_alias and all(map(self._matches_on_windows, spellings))
        return all(map(self._matches_rooted, spellings))

    def _covers_as_written(self, text: str) -> bool:
        # The written form counts too: `rm -r x/../docs/a` resolves to `docs/a`.
        if not self._covers_spelling(text):
            return False
        if _ELSEWHERE.match(text) and not self._matches_elsewhere(text):
            return False  # `./**` is this folder, not everything.
        if ("\\" in text or text[1:2] == ":") and not self._matches_word(text):
            # `*.md` grants neither `private\a.md` nor `D:a.md`.
            slashed = re.sub(r"^([A-Za-z]:)(?![/ ])", r"\1/", text.replace("\\", "/"))
            if not self._covers_spelling(slashed):
                return False
        if ".." not in text and "%" not in text and text.isprintable() and text.isascii():
            return True
        for spelling in {
            text,
            plain_separators(text),
            plain_separators(_DROPPED_FROM_URLS.sub("", text)),
        }:
            if ".." in spelling.split("/"):
                resolved = resolve_dots(spelling)
                climbs_out = resolved.partition("/")[0] == ".."
                if not (self._matches_above if climbs_out else self._matches)(resolved):
                    return False
        return True

    def _covers_spelling(self, text: str) -> bool:
        # `./docs/a` is `docs/a`, but `./git` is not `git`, and `.//etc` is not `/etc`.
        is_local = text.startswith("./")
        return self._matches_path(text[2:].lstrip("/")) if is_local else self._matches(text)


class LooseGlobs:
    """Globs that refuse: any string may match, in any spelling, under any reading as a path."""

    def __init__(self, globs: Sequence[str]) -> None:
        self.globs = tuple(globs)
        self._match_anything = any(set(glob) == {"*"} for glob in globs)
        globs = [normalised("NFC", glob).removeprefix("./") for glob in globs]
        # `secrets/**` covers the folder itself too.
        globs += [glob.removesuffix("/**") for glob in globs if glob.endswith("/**")]
        patterns = [translate(glob, ".", each) for glob in globs for each in (str, plain_letters)]
        literals = (each for each in spelt_out(globs) if not is_glob(each))
        patterns += [translate(each, ".", plain_spelling) for each in literals]
        self._matches = matcher(patterns, ignore_case=True)
        self._for_files = [glob for glob in self.globs if _NAMES_A_FILE.match(glob)]

    @lazy
    def as_paths(self) -> DeniedPaths:
        """The same globs, for a text that is known to be a path."""
        return DeniedPaths(self.globs)

    @lazy
    def _files(self) -> DeniedPaths:
        return DeniedPaths(self._for_files)

    def match(self, strings: Sequence[str]) -> bool:
        return self._match_anything or any(map(self._touches, strings))

    def matches_text(self, text: str) -> bool:
        """Without seeking it among the names that a file may have."""
        if _ONE_SPELLING.fullmatch(text):
            return self._matches(text)
        return any(map(self._matches, _loose_spellings(text)))

    def _touches(self, text: str) -> bool:
        if self.matches_text(text):
            return True
        if _ON_WINDOWS.match(text):
            return not is_prose(text) and any(map(self.as_paths.match, places(text)))
        if not self._for_files or is_prose(text):
            return False
        # A bare word such as `admin` is not taken for the end of `/srv/admin`.
        is_word = not _NAMES_A_FILE.match(text.strip())
        return not is_word and any(map(self._files.match, places(text)))


def plain_spelling(value: str | int | Decimal) -> str:
    """A text or a number in the plain spelling, as text."""
    spelt = plain(value)
    if isinstance(spelt, (str, bool)):
        return str(spelt).lower()
    return plain_digits(spelt)


def strings_in(value: Data) -> list[str]:
    """Every string value, at any depth. Keys are names, not values."""
    if isinstance(value, str):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for item in items for text in strings_in(item)]


def _loose_spellings(text: str) -> set[str]:
    # Case is the matcher's to ignore, so ASCII has no plainer letters.
    bases = {text} if text.isascii() else {normalised("NFC", text), plain_letters(text)}
    found = {spelling for base in bases for spelling in (base, base.strip())}
    if "\\" in text or "%" in text or ".." in text or not text.isascii():
        found |= set(map(plain_separators, found))
    for spelling in [each for each in found if "./" in each or "//" in each or each[-1:] in "./"]:
        resolved = resolve_dots(spelling)
        found |= {resolved, re.sub("//+", "/", resolved).rstrip("/") or resolved}
    if not isinstance(number := plain(text), str):
        found.add(plain_digits(number))
    return found


def _strictly(globs: Iterable[str]) -> Matcher:
    globs = [glob.removeprefix("./") for glob in globs]
    starts = tuple(glob[:-2] for glob in globs if glob.endswith("**"))
    whole = {glob for glob in globs if not glob.endswith("**")}
    if len(starts) > 32 or any(map(is_glob, [*starts, *whole])):
        return matcher(translate(glob, "[^/]") for glob in globs)
    # A call into RE2 costs ten times as much.
    return lambda text: text.startswith(starts) or text in whole
