"""The functions and methods that conditions may call."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from functools import partial, reduce
from typing import Any, NamedTuple

from guard.common.wording import brief
from guard.conditions import addresses, lists, matching, zones
from guard.conditions.nodes import Direction
from guard.conditions.patterns import capture, fits
from guard.conditions.values import (
    Counted,
    PastLimit,
    Set,
    Unusable,
    as_number,
    calculate,
    duration,
    instant,
    items_of,
    number,
    rounded,
    text,
)
from guard.globs.full_paths import full_path
from worldstate_providers.exact import DataError, TooLargeError, loads


class Signature(NamedTuple):
    apply: Callable[..., Any]
    fewest: int = 1
    most: int = 1
    is_directed: bool = False
    """Whether `apply` takes the node's direction before the arguments."""


def _length(direction: Direction | None, value: Any) -> int:
    if type(value) is Set:
        return matching.count(direction, value)
    return len(value if type(value) in (str, dict, Counted) else items_of(value))


def _amounts(values: Any) -> list[Any]:
    if type(values) is dict:
        raise Unusable(f"{brief(values)} is an object, not a list; take its .values()")
    return items_of(values)


def _sum(values: Any) -> Any:
    items = _amounts(values)
    start = timedelta() if items and type(items[0]) is timedelta else 0
    return reduce(partial(calculate, "+"), items, start)


def _extreme(symbol: str, direction: Direction | None, *values: Any) -> Any:
    items = _amounts(values[0]) if len(values) == 1 else values
    if not items:
        raise Unusable("an empty list has no least or greatest item")
    beats = partial(matching.ordered, direction, symbol)
    best = reduce(lambda best, item: item if beats(item, best) else best, items)
    return best if as_number(best) is None else number(best)


def _absolute(value: Any) -> Any:
    if type(value) is timedelta:
        return abs(value)
    return calculate("-" if number(value) < 0 else "+", 0, value)


def _mapping(value: Any) -> dict[str, Any]:
    if type(value) is not dict:
        raise Unusable(f"{brief(value)} is not an object")
    return value


def _get(direction: Direction | None, table: Any, key: Any, default: Any = None) -> Any:
    table, key = _mapping(table), text(key)
    if key in table:
        return table[key]
    if direction not in matching.AS_WRITTEN:
        matching.check_absent(key, table)
    return default


def _domain(direction: Direction | None, value: Any) -> str:
    return addresses.domain(addresses.without_name(text(value)) if direction else text(value))


def mail_domain(_: Direction | None, value: Any) -> str:
    return addresses.mail_domain(addresses.without_name(text(value)))


def _split(value: Any, separator: Any = None) -> list[str]:
    if separator == "":
        raise Unusable("can't split at an empty separator")
    return text(value).split(None if separator is None else text(separator))


def _json(value: Any) -> Any:
    try:
        return loads(text(value))
    except DataError as error:
        raise (PastLimit if isinstance(error, TooLargeError) else Unusable)(str(error)) from None


AS_WEEKDAY = "as_weekday"
"""The loader puts it around what is matched with a weekday. No policy can write it."""

LATER_FUNCTIONS = {
    "zip": Signature(lists.zipped, 2, 255),
    "enumerate": Signature(lists.enumerated, 1, 2),
    "distinct": Signature(lists.distinct, is_directed=True),
    "count": Signature(lists.count, 1, 2, is_directed=True),
    "sorted": Signature(lists.in_order, 1, 2, is_directed=True),
    "set": Signature(lists.as_set),
    "round": Signature(rounded, 1, 2),
    "json": Signature(_json),
    "capture": Signature(capture, 2, 2, is_directed=True),
    "sha256": Signature(lambda value: hashlib.sha256(text(value).encode()).hexdigest()),
    "local": Signature(zones.local, 2, 2),
    "commands": Signature(lambda read, *texts: read(*map(text, texts)), 1, 3),
    "full_path": Signature(lambda *texts: full_path(*map(text, texts)), 1, 3),
}
"""Those that release 0.1.0 lacked. Its policies may have claims of these names, undeclared."""


def as_function(name: str) -> str:
    """Advice for one of those, or `leaks`, that has been read as a claim."""
    if name == "leaks":
        return "the function `leaks` needs a tool with `returns.secret`"
    example = ", as in len(distinct(items)) == len(items)" * (name == "distinct")
    return f"the function `{name}` gives a value: compare it with something{example}"


FUNCTIONS = {
    **LATER_FUNCTIONS,
    AS_WEEKDAY: Signature(zones.weekdays),
    "len": Signature(_length, is_directed=True),
    "sum": Signature(_sum),
    "min": Signature(partial(_extreme, "<"), 1, 255, is_directed=True),
    "max": Signature(partial(_extreme, ">"), 1, 255, is_directed=True),
    "abs": Signature(_absolute),
    "like": Signature(partial(fits, "like"), 2, 2, is_directed=True),
    "matches": Signature(partial(fits, "matches"), 2, 2, is_directed=True),
    "exact": Signature(lambda value: value),
    "links": Signature(lambda value: addresses.links(text(value))),
    "domain": Signature(_domain, is_directed=True),
    "time": Signature(instant),
    "minutes": Signature(partial(duration, unit=timedelta(minutes=1))),
    "hours": Signature(partial(duration, unit=timedelta(hours=1))),
    "days": Signature(partial(duration, unit=timedelta(days=1))),
}

# The counts leave out the value before the dot.
METHODS = {
    "get": Signature(_get, 1, 2, is_directed=True),
    "keys": Signature(lambda data: list(_mapping(data)), 0, 0),
    "values": Signature(lambda data: list(_mapping(data).values()), 0, 0),
    "items": Signature(lambda data: [list(pair) for pair in _mapping(data).items()], 0, 0),
    "startswith": Signature(partial(fits, "startswith"), is_directed=True),
    "endswith": Signature(partial(fits, "endswith"), is_directed=True),
    "lower": Signature(lambda value: text(value).lower(), 0, 0),
    "upper": Signature(lambda value: text(value).upper(), 0, 0),
    "strip": Signature(lambda value: text(value).strip(), 0, 0),
    "count": Signature(lists.occurrences, is_directed=True),
    "split": Signature(_split, 0, 1),
}
