"""Finite lists of values that show every way in which some comparisons can come out."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise, permutations
from math import ceil, floor
from typing import Any

from guard.analysis.names import representatives, unused
from guard.conditions.context import LEFT_OPEN
from guard.conditions.values import calculate, number_in
from worldstate_providers.exact import plain_digits
from worldstate_providers.spelling import plain, plain_letters

CENT = Decimal("0.01")
RESPELT = (("1", "1.0"), ("other", "Other"), (1, " 1"))
PAIRS = ((1, 1), (1, 2), (2, 1), (True, True), (True, False), *RESPELT, (LEFT_OPEN, LEFT_OPEN))
"""Two values that are compared with each other: in order, only equal or not, or neither."""

_MOST_COMBINED = 20
_TOO_LONG = "1e999999999"


def is_threshold(value: Any) -> bool:
    return type(value) in (int, Decimal, timedelta)


def is_plain(value: Any) -> bool:
    return is_threshold(value) or type(value) in (str, bool, type(None))


def around(constants: Iterable[Any]) -> list[Any]:
    """For a value of any type that is compared with plain constants. The plainest come first."""
    constants = list(constants)
    texts = list(dict.fromkeys(each for each in constants if type(each) is str))
    numbers = list(_between({n for n in map(number_in, map(plain, constants)) if n is not None}))
    spans = [each for each in constants if type(each) is timedelta]
    ticks = (timedelta(), timedelta(minutes=1), timedelta.resolution)
    spans = [span + sign * tick for tick in ticks for span in spans for sign in (1, -1)]
    taken, digits = set(texts), list(map(plain_digits, numbers))
    other, too_long = unused("other", "-", taken), unused(_TOO_LONG, "9", taken)
    # "5" and "5.0" are one number but two texts.
    spelled = [unused(f"{each}e0", "0", taken) for each in digits]
    padded = [unused(f"{each} ", " ", taken) for each in (*texts, *digits, "true", "false")]
    usual = [*texts, *([other] if texts else []), *numbers, *spans, True, False]
    return [*usual, LEFT_OPEN, other, 1, None, [], [other], *spelled, *padded, too_long]


def texts(globs: list[str]) -> list[Any]:
    """For a text that is matched with patterns, as written or plainly, with `..` or without."""
    names = list(representatives([*globs, *map(plain_letters, globs)], "other"))
    paths = names[:_MOST_COMBINED] if any("/" in glob for glob in globs) else []
    climbing = [
        f"{start}{'/..' * (start.strip('/').count('/') + 1)}/{end.lstrip('/')}"
        for start, end in permutations(paths, 2)
    ]
    return [*names, "", LEFT_OPEN, *(name.swapcase() for name in names), *climbing]


def counts(constants: Iterable[Any]) -> list[Any]:
    """For a length."""
    numbers = [n for n in map(number_in, constants) if n is not None]
    near = {at for each in numbers for at in range(floor(each) - 1, ceil(each) + 2) if at > 0}
    return [1, *sorted(near), 0, LEFT_OPEN]


def amounts(constants: Iterable[Any]) -> list[Any]:
    """For a value that is a number or unknown."""
    return [*_between(set(constants)), LEFT_OPEN]


def near(value: Any) -> list[Any]:
    """Values to try against another, to make a comparison come out one way or the other."""
    if type(value) is Fraction:
        return [floor(value), ceil(value)]
    if type(value) in (int, Decimal):
        return [value, *(calculate("+", value, step) for step in (1, -1, CENT, -CENT))]
    if isinstance(value, (datetime, timedelta)):
        return [value, value + timedelta(minutes=1), value - timedelta(minutes=1)]
    if isinstance(value, list):
        return [value, value + (value[-1:] or ["other"]), [], [*value, "a"], value[::-1]]
    if isinstance(value, dict):
        return [value, {**value, "other": 1}, {}]
    if isinstance(value, str):
        return [value, f"other-{value}", f"{value}-other", ""]
    return [value, not value] if isinstance(value, bool) else [value, "other"]


def _between(numbers: set[Any]) -> Iterator[Any]:
    """Each number, and one from each stretch that they cut off, close above the cut."""
    if not (cuts := sorted(numbers)):
        return
    found = [*cuts, calculate("-", cuts[0], 1), calculate("+", cuts[-1], 1)]
    for low, high in pairwise(cuts):
        steps = [calculate("+", low, step) for step in (1, CENT)]
        middle = calculate("/", calculate("+", low, high), 2)
        found.append(next((each for each in steps if each < high), middle))
    yield from sorted(found, key=lambda each: (each <= 0, each not in numbers, abs(each)))
