"""The functions and methods that conditions may call."""

from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import re2

from guard._globs import GlobError, name_matcher
from guard._spelling import brief
from guard.conditions import addresses
from guard.conditions.values import (
    Unusable,
    as_number,
    calculate,
    duration,
    instant,
    items_of,
    number,
    ordered,
    text,
)

_MAX_PATTERN = 10_000


class Signature(NamedTuple):
    apply: Callable[..., Any]
    fewest: int = 1
    most: int = 1


def compile_pattern(function: str, pattern: Any) -> Callable[[str], object]:
    if len(text(pattern)) > _MAX_PATTERN:
        raise Unusable(f"a pattern is longer than {_MAX_PATTERN} characters")
    return _compiled(function, pattern)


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


def _match(function: str, subject: Any, patterns: Any) -> bool:
    return any(compile_pattern(function, each)(text(subject)) for each in _one_or_many(patterns))


def _one_or_many(value: Any) -> list[str]:
    return [text(item) for item in (value if isinstance(value, list) else [value])]


def _length(value: Any) -> int:
    return len(value if type(value) in (str, dict) else items_of(value))


def _amounts(values: Any) -> list[Any]:
    if type(values) is dict:
        raise Unusable(f"{brief(values)} is an object, not a list; take its .values()")
    return items_of(values)


def _sum(values: Any) -> Any:
    items = _amounts(values)
    start = timedelta() if items and type(items[0]) is timedelta else 0
    return reduce(partial(calculate, "+"), items, start)


def _extreme(symbol: str, *values: Any) -> Any:
    items = _amounts(values[0]) if len(values) == 1 else values
    if not items:
        raise Unusable("an empty list has no least or greatest item")
    best = reduce(lambda best, item: item if ordered(symbol, item, best) else best, items)
    return best if as_number(best) is None else number(best)


def _absolute(value: Any) -> Any:
    if type(value) is timedelta:
        return abs(value)
    return calculate("-" if number(value) < 0 else "+", 0, value)


def _mapping(value: Any) -> dict[str, Any]:
    if type(value) is not dict:
        raise Unusable(f"{brief(value)} is not an object")
    return value


def _split(value: Any, separator: Any = None) -> list[str]:
    if separator == "":
        raise Unusable("can't split at an empty separator")
    return text(value).split(None if separator is None else text(separator))


FUNCTIONS = {
    "len": Signature(_length),
    "sum": Signature(_sum),
    "min": Signature(partial(_extreme, "<"), 1, 255),
    "max": Signature(partial(_extreme, ">"), 1, 255),
    "abs": Signature(_absolute),
    "like": Signature(partial(_match, "like"), 2, 2),
    "matches": Signature(partial(_match, "matches"), 2, 2),
    "links": Signature(lambda value: addresses.links(text(value))),
    "domain": Signature(lambda value: addresses.domain(text(value))),
    "time": Signature(instant),
    "minutes": Signature(partial(duration, unit=timedelta(minutes=1))),
    "hours": Signature(partial(duration, unit=timedelta(hours=1))),
    "days": Signature(partial(duration, unit=timedelta(days=1))),
}

# The counts leave out the value before the dot.
METHODS = {
    "get": Signature(lambda data, key, default=None: _mapping(data).get(text(key), default), 1, 2),
    "keys": Signature(lambda data: list(_mapping(data)), 0, 0),
    "values": Signature(lambda data: list(_mapping(data).values()), 0, 0),
    "items": Signature(lambda data: [list(pair) for pair in _mapping(data).items()], 0, 0),
    "startswith": Signature(lambda value, start: text(value).startswith((*_one_or_many(start),))),
    "endswith": Signature(lambda value, end: text(value).endswith((*_one_or_many(end),))),
    "lower": Signature(lambda value: text(value).lower(), 0, 0),
    "upper": Signature(lambda value: text(value).upper(), 0, 0),
    "strip": Signature(lambda value: text(value).strip(), 0, 0),
    "split": Signature(_split, 0, 1),
}
