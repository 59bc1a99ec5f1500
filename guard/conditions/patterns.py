"""Texts against patterns: `like`, `matches`, `startswith`, `endswith` and `capture`."""

from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any

import re2

from guard.common.wording import brief
from guard.conditions.matching import AS_WRITTEN
from guard.conditions.nodes import Direction
from guard.conditions.values import PastLimit, Unusable, text
from guard.globs import GlobError, name_matcher
from guard.globs.paths import plain_separators, resolve_dots
from worldstate_providers.spelling import plain, plain_letters, undisguised

_MAX_PATTERN = 10_000
_MOST_MATCHES = 16
"""Each search may read to the end of the text, so only a bound on them keeps the time linear."""


def compile_pattern(function: str, pattern: Any) -> Callable[[str], Any]:
    if function == "startswith":
        return lambda subject: subject.startswith(pattern)
    if function == "endswith":
        return lambda subject: subject.endswith(pattern)
    if len(text(pattern)) > _MAX_PATTERN:
        raise Unusable(f"a pattern is longer than {_MAX_PATTERN} characters")
    return _compiled(function, pattern)


def fits(function: str, direction: Direction | None, subject: Any, patterns: Any) -> bool:
    """Whether the subject fits a pattern, or one of a list of them."""
    listed = [text(each) for each in (patterns if isinstance(patterns, list) else [patterns])]
    if listed or function.endswith("with"):
        text(subject)
    if direction in AS_WRITTEN:
        return any(compile_pattern(function, each)(subject) for each in listed)
    if direction is not Direction.STOPS and any(_surely(function, subject, e) for e in listed):
        return True
    if direction is Direction.GRANTS or not any(_possibly(function, subject, e) for e in listed):
        return False
    if direction is Direction.EITHER:
        raise Unusable(f"whether {brief(subject)} matches depends on how it is read")
    return True


def capture(direction: Direction | None, subject: Any, pattern: Any) -> str:
    """What the pattern's group takes. A tool may read another match, so all must agree."""
    find, subject = compile_pattern("capture", pattern), text(subject)
    found = find(subject)
    if not found or found[0] is None:
        raise Unusable(f"{brief(subject)} has no match")
    if direction not in AS_WRITTEN:
        if len(found) > _MOST_MATCHES:
            raise PastLimit(f"the pattern matches more than {_MOST_MATCHES} times")
        if len(set(found)) > 1:
            raise Unusable(f"{brief(subject)} has several matches, which differ")
        reading = undisguised(subject)
        if reading != subject and set(find(reading)) - {undisguised(found[0])}:
            raise Unusable(f"what {brief(subject)} holds depends on how it is read")
    return str(found[0])


def _surely(function: str, subject: str, pattern: str) -> bool:
    """A pattern for a path must fit with `..` resolved too: `docs/../.env` is not in `docs/`."""
    matches = compile_pattern(function, pattern)
    is_path = function != "matches" and _is_path(pattern) and ".." not in pattern
    return bool(matches(subject)) and not (
        is_path and not all(map(matches, resolved_paths(subject)))
    )


def _possibly(function: str, subject: str, pattern: str) -> bool:
    matches = compile_pattern(function, pattern)
    if matches(subject):
        return True
    if function == "matches":
        # An expression says for itself whether case counts.
        reading = undisguised(subject)
        return any(map(matches, {reading, reading.strip()} - {subject}))
    if function == "like" and type(number := plain(pattern)) is not str:
        return bool(number == plain(subject))
    reading, plainer = plain_letters(subject), plain_letters(pattern)
    readings = {reading, reading.strip()}
    if _is_path(pattern):
        readings.update(resolved_paths(reading.strip(), always=True))
        plainer = plainer.replace("\\", "/")
    try:
        return bool(plainer) and any(map(compile_pattern(function, plainer), readings))
    except Unusable:
        return False  # A range such as `[Z-a]` is none without its case.


def resolved_paths(path: str, *, always: bool = False) -> set[str]:
    spellings = {path, plain_separators(path)}
    return {resolve_dots(each) for each in spellings if always or ".." in each.split("/")}


def _is_path(pattern: str) -> bool:
    return "/" in pattern or "\\" in pattern


@lru_cache(maxsize=256)
def _compiled(function: str, pattern: str) -> Callable[[str], object]:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = function != "capture"
    try:
        if function == "like":
            return name_matcher(pattern)
        expression = re2.compile(pattern.encode(), options)
    except GlobError as error:
        raise Unusable(str(error)) from None
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise Unusable(f"not a usable regular expression: {reason}") from None
    if function != "capture":
        return lambda subject: expression.search(subject.encode())
    if expression.groups > 1:
        raise Unusable("`capture` takes one group at most; write the others as (?:...)")

    def captures(subject: str) -> list[str | None]:
        matches = islice(expression.finditer(subject.encode()), _MOST_MATCHES + 1)
        parts = (e[expression.groups] for at, e in enumerate(matches) if e[0] or not at)
        return [None if each is None else each.decode(errors="replace") for each in parts]

    return captures
