"""The functions on lists, sets, numbers, texts and times, as docs/conditions.md describes them.

Each is written the slow and plain way. `Doubt` makes the value unknown.
"""

import hashlib
import json
import math
import re
from datetime import datetime
from fractions import Fraction
from zoneinfo import ZoneInfo, available_timezones

from tests.oracle import reference_conditions as base
from tests.oracle.reference_claims import plain_text, visible

GROWING = ("count", "distinct", "set", "sorted", "round")
ZONES = {name.lower(): name for name in available_timezones()}


class Doubt(Exception):
    pass


class Set(list):
    pass


class Weekday(str):
    __slots__ = ()


def require(condition):
    if not condition:
        raise Doubt


def of_type(kind, value):
    require(isinstance(value, kind))
    return value


def number(value):
    require((found := base.as_number(value)) is not None)
    return found


def written(value):
    return number(value) if type(value) in (int, float, Fraction) else repr(value)


def firsts(items, key):
    return [item for at, item in enumerate(items) if key(item) not in map(key, items[:at])]


def matching(item, members, way):
    """The members that are the item, and whether others leave that in doubt."""
    as_written = [base.operate("==", item, each) for each in members]
    is_alike = [
        base.plain(item) == base.plain(each) and way != base.GRANTS and not isinstance(each, list)
        for each in members
    ]
    pairs = list(zip(as_written, is_alike, strict=True))
    found = sum(same is True or (alike and way == base.STOPS) for same, alike in pairs)
    is_respelt = way is None and any(alike and same is not True for same, alike in pairs)
    failed = [e for e, same in zip(members, as_written, strict=True) if type(same) is not bool]
    is_compared = found or any(e is not None and e not in failed for e in members)
    may_hide = any(isinstance(each, list) for each in failed)
    return found, is_respelt or may_hide or bool(failed and not is_compared)


def is_in(item, members, way):
    found, is_in_doubt = matching(item, members, way)
    require(found or not is_in_doubt)
    return bool(found)


def count(way, items, *wanted):
    if not wanted:
        require(not any(type(each) is bool for each in of_type(list, items)))
        return len(items)
    found, is_in_doubt = matching(*wanted, of_type(list, items), way)
    require(not is_in_doubt)
    return found


def distinct(way, items):
    apart, merged = firsts(of_type(list, items), written), firsts(items, base.plain)
    require(way or len(apart) == len(merged))
    return merged if way == base.GRANTS else apart


def zipped(_, *lists):
    require(len({len(of_type(list, each)) for each in lists}) == 1)
    return list(map(list, zip(*lists, strict=True)))


def rounded(_, value, places=0):
    size = math.floor(abs(number(value)) * 10**places + Fraction(1, 2))
    return Fraction(size if number(value) > 0 else -size, 10**places)


def parsed(_, text):
    def checked(pairs):
        require(len(dict(pairs)) == len(pairs))
        return dict(pairs)

    try:
        return json.loads(of_type(str, text), object_pairs_hook=checked, parse_float=Fraction)
    except ValueError:
        raise Doubt from None


def capture(_, text, pattern):
    found = re.findall(pattern, of_type(str, text), re.ASCII)
    require(len(set(found)) == 1)
    require({*re.findall(pattern, visible(text), re.ASCII)} <= {visible(found[0]), *found})
    return found[0]


def local(_, moment, zone):
    require(of_type(str, zone).lower() in ZONES)
    there = datetime.fromisoformat(moment).astimezone(ZoneInfo(ZONES[zone.lower()]))
    day = Weekday(there.strftime("%A"))
    return {"hour": there.hour, "minute": there.minute, "weekday": day, "date": f"{there:%F}"}


FUNCTIONS = {
    "zip": zipped,
    "enumerate": lambda _, items: list(map(list, enumerate(of_type(list, items)))),
    "distinct": distinct,
    "count": count,
    "sorted": lambda _, items: sorted(of_type(list, items), key=number),
    "set": lambda _, items: Set(firsts(of_type(list, items), written)),
    "round": rounded,
    "json": parsed,
    "capture": capture,
    "sha256": lambda _, text: hashlib.sha256(of_type(str, text).encode()).hexdigest(),
    "local": local,
}


def length(items):
    require(len(firsts(items, base.plain)) == len(items))
    return len(items)


def on_sets(symbol, left, right, way):
    left, right = (FUNCTIONS["set"](None, each) for each in (left, right))
    if symbol == "|":
        return Set(firsts(left + right, written))
    if symbol == "&":
        return Set(each for each in left if is_in(each, right, way))
    if symbol == "-":
        return Set(each for each in left if not is_in(each, right, way and -way))
    return all(is_in(each, right, way) for each in left)


def is_on_day(day, names):
    week = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
    names = [plain_text(of_type(str, each)) for each in of_type(list, names)]
    require(all(any(name in (each, each[:3]) for each in week) for name in names))
    return day[:3].lower() in [name[:3] for name in names]
