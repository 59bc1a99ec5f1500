"""The tests of a text against patterns: `like`, `matches`, `startswith` and `endswith`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import re2

from guard.common.wording import brief
from guard.conditions.matching import AS_WRITTEN
from guard.conditions.nodes import Direction
from guard.conditions.values import Unusable, text
from guard.globs import GlobError, name_matcher
from guard.globs.paths import plain_separators, resolve_dots
from worldstate_providers.spelling import plain, plain_letters, undisguised

_MAX_PATTERN = 10_000


def compile_pattern(function: str, pattern: Any) -> Callable[[str], object]:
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
    options.never_capture = True
    try:
        if function == "like":
            return name_matcher(pattern)
        search = re2.compile(pattern.encode(), options).search
    except GlobError as error:
        raise Unusable(str(error)) from None
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise Unusable(f"not a usable regular expression: {reason}") from None
    return lambda subject: search(subject.encode())
