"""Finds the arguments of a call that name files, by what they are called."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from guard.globs.paths import plain_separators
from worldstate_providers.spelling import plain_letters

MAX_PATH_LENGTH = 4096

# Matched against a name's letters alone, so that `newPath`, `new-path` and `NEWPATH2` are alike.
_NO_FILE = re.compile(
    r"(?:^x|json|jq|jmes|url|uri|api|http|field|key)paths?$|profiles?$|(?:re|sort)dir$"
)
_PATH = re.compile(
    r"(?:path|dir|director(?:y|ie)|folder|(?:file|dir|path|folder)name)s?(?:list)?$"
    r"|^(?:[cp]wd|fname)$"
)
_PATH_OR_ELSE = re.compile(
    r"(?:file|destination|dest|dst|target|root|attachment)s?(?:list)?$"
    r"|^(?:to|from|(?:copy|move|save|write|rename|link)(?:to|as|from)|in|out|output|location|link"
    r"|ur[il]|glob|base|workspace|(?:new|old)?name)s?$|^(?:path|file|dir)(?:to|from|in|out|[a-z])$"
)
_SOURCE = re.compile(r"(?:source|src)s?(?:list)?$")
_OF_A_FILE = re.compile(r"(?:path|file|filename)s?$")
_CONTENTS = re.compile(
    r"(?:content|text|body|data|message|description|comment|note|title|reason|prompt|str|string"
    r"|code|patch|diff|pattern|regex|query|replacement)s?$"
)
_STARTS_AS_PATH = re.compile(r"[A-Za-z]:/|/+[^*/\s]|[\w.~$-]+/")
_STARTS_AS_CODE = re.compile(r"/\*|/+\s|[A-Za-z]:\s|~\s|~~")
_EDIT_OR_ROUTE = re.compile(
    r"(?:search|find|replace|(?:^|old|new|first|last)line|snippet|route|endpoint|pointer)s?$"
)
_LIKE_A_PATH = re.compile(
    r"(?!~\d|/++[^/\s]*+\s[^/]*+\Z)"  # Neither `~1.2` nor `/help me`.
    r"(?:(?:[a-z]:|[~$%][^/\s]*+)?/|~\Z|file:|(?=\S*+\Z).*[./]|(?:.*/)?\.\.(?:/|\Z))",
    re.I | re.S,
)
_PATCHED = re.compile(r"^[^\S\n]*+\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.M)
_URL = re.compile(r"(?!file:)(?:[a-z][a-z0-9+.-]+://|data:)", re.I)


class Holds(Enum):
    """What an argument's name says of its value."""

    PATH = auto()
    PATH_OR_ELSE = auto()
    """Such as `file`, which may as well be a file's contents or a URL."""
    SOURCE = auto()
    """The same, but often code, and never written to."""
    CONTENTS = auto()
    ANYTHING = auto()

    @property
    def is_path_like(self) -> bool:
        return self is not Holds.CONTENTS and self is not Holds.ANYTHING


@lru_cache(maxsize=4096)
def _holds(ending: str) -> Holds:
    if _NO_FILE.search(ending):
        # An SSH key's is a file, and a JSON document's is not.
        return Holds.PATH_OR_ELSE if "keypath" in ending else Holds.CONTENTS
    if _PATH.search(ending):
        return Holds.PATH
    if _SOURCE.search(ending):
        return Holds.SOURCE
    if _PATH_OR_ELSE.search(ending):
        return Holds.PATH_OR_ELSE
    return Holds.CONTENTS if _CONTENTS.search(ending) else Holds.ANYTHING


def holds(name: str) -> Holds:
    return _holds(_letters(name))


def names_the_file(name: str) -> bool:
    """Whether it is the file that a tool works on, rather than a folder or something vaguer."""
    return holds(name) is not Holds.CONTENTS and bool(_OF_A_FILE.search(_letters(name)))


def _letters(name: str) -> str:
    """Those that it ends with."""
    return _last_letters(name[-100:])


@lru_cache(maxsize=4096)
def _last_letters(ending: str) -> str:
    return re.sub("[^a-z]", "", plain_letters(ending))


def paths_in(value: Any, kind: Holds) -> Iterator[str]:
    """The paths in one argument's value, at any depth."""
    if isinstance(value, str):
        if kind is Holds.SOURCE and _is_code(value):
            return
        if value.strip() and (kind is Holds.PATH or (kind.is_path_like and not _is_no_path(value))):
            yield value
    elif isinstance(value, list):
        for item in value:
            yield from paths_in(item, kind)
    elif isinstance(value, Mapping):
        yield from _paths_in_object(value, kind)


def _paths_in_object(fields: Mapping[str, Any], kind: Holds) -> Iterator[str]:
    is_of_paths = kind.is_path_like
    for key, item in fields.items():
        if is_of_paths and re.search(r"[./\\~]", key):
            # A table of files by name holds their contents, or their new names.
            yield from paths_in(key, Holds.PATH_OR_ELSE)
            inner = Holds.PATH_OR_ELSE if kind is Holds.PATH else Holds.ANYTHING
        elif (inner := holds(key)) is Holds.ANYTHING and is_of_paths:
            inner = Holds.PATH_OR_ELSE
        if may_hold_paths(key):
            yield from paths_in(item, inner)


def evident_paths_in(name: str, value: Any) -> Iterator[str]:
    """The texts that look like paths, under a name that says nothing."""
    if not _EDIT_OR_ROUTE.search(_letters(name)):
        for text in paths_in(value, Holds.PATH_OR_ELSE):
            if _LIKE_A_PATH.match(plain_separators(text.strip())):
                yield text


def patched_files(value: Any) -> list[str]:
    """The files that a patch names, in the format of OpenAI's `apply_patch`."""
    is_patch = isinstance(value, str) and value.lstrip().startswith(("*** ", "<<"))
    return [path.strip() for path in _PATCHED.findall(value)] if is_patch else []


def may_hold_paths(name: str) -> bool:
    """A document that is to be written may have a `path` field of its own."""
    return _letters(name) not in ("content", "contents")


def is_prose(text: str) -> bool:
    """Whether a text is code or writing, even after a tool has taken the `..` out of it."""
    text = text.strip()
    if "\n" not in text and len(text) <= MAX_PATH_LENGTH and not _STARTS_AS_CODE.match(text):
        return False
    tidy = _tidied(text)
    is_odd = "\n" in tidy or len(tidy) > MAX_PATH_LENGTH or _STARTS_AS_CODE.match(tidy)
    return bool(is_odd) and not _STARTS_AS_PATH.match(tidy)


def _is_code(text: str) -> bool:
    """Its imports may climb like a path, but what they leave names no file that exists."""
    return "\n" in text.strip() and bool(re.search("['\"\n]", _tidied(text.strip())))


def _tidied(text: str) -> str:
    return posixpath.normpath(text.replace("\\", "/"))


def _is_no_path(text: str) -> bool:
    return (bool(_URL.match(text)) and ".." not in re.split(r"[/\\]", text)) or is_prose(text)
