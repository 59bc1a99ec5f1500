"""The values that conditions compute with, and the exact operators on them.

An operator that is given the wrong type raises `Unusable`, which makes the condition unknown.
It never answers false instead: in a prohibition, that would let the call through.
"""

import operator
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation, Overflow
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from guard.common.wording import brief, counted
from worldstate_providers.exact import MAX_DIGITS, DataError, read_decimal

Number: TypeAlias = int | Decimal | Fraction

_NUMBERS = (int, Decimal, Fraction)
_EQUAL_AS_THEY_ARE = frozenset((str, int, Decimal, bool, timedelta))
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_DATE = re.compile(r"\s*[0-9]{4}-[0-9]{2}-[0-9]{2}")
_FORMATTED_AMOUNT = re.compile(r"\s*-?(?:[$€£¥]\s*[0-9][0-9,.]*|[0-9][0-9.]*,[0-9,.]+)\s*")
_EXACT = Context(
    prec=MAX_DIGITS, Emax=MAX_DIGITS, Emin=-MAX_DIGITS, traps=[Inexact, InvalidOperation, Overflow]
)
_BOUND = 10**MAX_DIGITS
_ARITHMETIC: dict[str, tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Decimal]]] = {
    "+": (operator.add, _EXACT.add),
    "-": (operator.sub, _EXACT.subtract),
    "*": (operator.mul, _EXACT.multiply),
    "/": (operator.truediv, _EXACT.divide),
}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Gap(NamedTuple):
    """One reason for which a value is unknown: a fault in the input, or a claim that is lacking."""

    code: str
    message: str = ""
    claim: Any = None


class Unknown:
    __slots__ = ("gaps",)

    def __init__(self, *gaps: Gap) -> None:
        self.gaps = gaps

    def __str__(self) -> str:
        return "unknown"


class Unusable(Exception):
    """A value can't be used as the condition asks."""

    code = "invalid_input"


class PastLimit(Unusable):
    code = "limit_reached"


class TooLong(PastLimit):
    def __init__(self) -> None:
        super().__init__(f"a number has more than {MAX_DIGITS} digits")


class Set(list[Any]):
    """Distinct values, in the order in which they first came."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.members = {identity(item): item for item in items}
        super().__init__(self.members.values())
        self.are_texts = all(type(item) is str for item in self)


class Counted:
    """Stands for a list of earlier calls where only its length is read."""

    def __init__(self, calls: int) -> None:
        self._calls = calls

    def __len__(self) -> int:
        return self._calls

    def __str__(self) -> str:
        return counted(self._calls, "call")


_MAY_HIDE = (list, dict, Unknown)


def unknown_among(values: Sequence[Any]) -> Unknown | None:
    """One unknown with the gaps of all, so that every lacking claim is named at once."""
    if Unknown not in map(type, values):
        return None
    gaps = (gap for value in values if type(value) is Unknown for gap in value.gaps)
    return Unknown(*dict.fromkeys(gaps))


def identity(value: Any) -> Hashable:
    """Equal for equal values of one type. Python's own equality has `True == 1`."""
    if type(value) is Set:
        return frozenset(value.members)
    if isinstance(value, list):
        return ("list", *map(identity, value))
    if isinstance(value, dict):
        return "dict", frozenset((key, identity(item)) for key, item in value.items())
    return ("bool", value) if type(value) is bool else hashable(value)


def hashable(value: Any) -> Hashable:
    """Python's hash of a number is no secret, so a call could fill a set with ones that collide."""
    if type(value) not in _NUMBERS:
        return value  # type: ignore[no-any-return]
    above, below = value.as_integer_ratio()
    return above if below == 1 and abs(above) < 2**60 else b"%x/%x" % (above, below)


def truth(value: Any) -> bool:
    if value is None or isinstance(value, (bool, list, dict, Counted)):
        return bool(value)
    raise Unusable(f"{brief(value)} is neither true nor false; compare it with something")


def as_number(value: Any) -> Number | None:
    if type(value) in _NUMBERS:
        return value  # type: ignore[no-any-return]
    if type(value) is str and _JSON_NUMBER.fullmatch(value):
        try:
            return read_decimal(value)
        except DataError:
            raise TooLong from None
    return None


def number_in(value: Any) -> Number | None:
    """Like `as_number`, but a number that is too long is no number."""
    try:
        return as_number(value)
    except Unusable:
        return None


def number(value: Any) -> Number:
    if (found := as_number(value)) is None:
        raise Unusable(f"{brief(value)} is not a number")
    return found


def whole(value: Any) -> int:
    if (found := number(value)) != int(found):
        raise Unusable(f"{brief(value)} is not a whole number")
    return int(found)


def rounded(value: Any, places: Any = 0) -> Number:
    """Halves go away from zero, as on an invoice or in a spreadsheet."""
    if abs(places := whole(places)) >= MAX_DIGITS:
        raise TooLong
    scale = Fraction(10) ** places
    scaled = Fraction(number(value)) * scale
    nearest = int(scaled + Fraction(1 if scaled > 0 else -1, 2))
    result = _calculate_numbers("/", nearest, scale)
    return result if places > 0 else int(result)


def text(value: Any) -> str:
    if type(value) is not str:
        raise Unusable(f"{brief(value)} is not text")
    return value


def items_of(value: Any) -> list[Any]:
    """Text is refused: looping over an address's letters is never what a policy means."""
    if isinstance(value, (list, dict)):
        return value if isinstance(value, list) else list(value)
    raise Unusable(f"{brief(value)} is not a list")


def instant(value: Any) -> datetime:
    if type(value) is datetime:
        return value
    spelling = text(value).strip().upper()
    try:
        moment = datetime.fromisoformat(spelling)
    except ValueError:
        raise Unusable(f"{brief(value)} is not an ISO 8601 time") from None
    is_date = len(spelling) <= len("2026-01-31")
    return moment.replace(tzinfo=UTC) if is_date else moment


def dated(spelling: str) -> datetime | None:
    """The time, for a text that is ordered as one."""
    try:
        return instant(spelling) if _DATE.match(spelling) else None
    except Unusable:
        return None


def equal(left: Any, right: Any) -> bool:
    kind = type(left)
    if kind is type(right) and kind in _EQUAL_AS_THEY_ARE:
        return bool(left == right)
    if left is None or right is None:
        return left is right
    if kind is Set and type(right) is Set:
        return _within(left, right) and _within(right, left)
    if kind is list and type(right) is list:
        return len(left) == len(right) and _all_equal(zip(left, right, strict=True))
    if kind is dict and type(right) is dict:
        return left.keys() == right.keys() and _all_equal((left[key], right[key]) for key in left)
    left, right = _comparable(left, right)
    return bool(left == right)


def contains(item: Any, collection: Any) -> bool:
    if type(collection) is str:
        return text(item) in collection
    if type(collection) is dict:
        return text(item) in collection
    members = items_of(collection)
    if type(item) is str and item in (members.members if type(members) is Set else members):
        return True
    mismatch, compared, is_hidden = None, False, False
    for member in members:
        try:
            if equal(item, member):
                return True
            compared = compared or member is not None
        except Unusable as error:
            mismatch = error
            is_hidden = is_hidden or may_hide(member, error)
    # Among plain values of mixed types, only those of the item's own type have a say.
    if mismatch and (is_hidden or not compared):
        raise mismatch
    return False


def may_hide(member: Any, mismatch: Unusable) -> bool:
    """Whether an item that can't be compared with a value could hold it all the same."""
    return isinstance(mismatch, TooLong) or isinstance(member, _MAY_HIDE)


def ordered(symbol: str, left: Any, right: Any) -> bool:
    if type(left) is Set and type(right) is Set:
        small, large = (left, right) if symbol[0] == "<" else (right, left)
        return _within(small, large) and (symbol[-1] == "=" or not _within(large, small))
    if type(left) is not int or type(right) is not int:
        left, right = _comparable(left, right)
    return bool(_ORDERINGS[symbol](left, right))


def are_plain_texts(left: Any, right: Any) -> bool:
    """Whether `ordered`, having accepted the two, went by their letters."""
    are_texts = type(left) is str and type(right) is str
    return are_texts and not (
        _DATE.match(left) or _JSON_NUMBER.fullmatch(left) or _DATE.match(right)
    )


def calculate(symbol: str, left: Any, right: Any) -> Any:
    if type(left) in _NUMBERS and type(right) in _NUMBERS:
        return _calculate_numbers(symbol, left, right)
    if type(left) in (datetime, timedelta) or type(right) in (datetime, timedelta):
        return _calculate_time(symbol, left, right)
    if symbol == "+" and type(left) is list and type(right) is list:
        return left + right
    joins = symbol == "+" and type(left) is str and type(right) is str
    if joins and (as_number(left) is None or as_number(right) is None):
        # Joined, "0." and "9000" would pass for a sum that is less than 1.
        if _JSON_NUMBER.fullmatch(joined := left + right):
            raise Unusable(f"{brief(left)} and {brief(right)} are not both numbers")
        return joined
    return _calculate_numbers(symbol, number(left), number(right))


def duration(amount: Any, unit: timedelta) -> timedelta:
    microseconds = Fraction(number(amount)) * (unit // timedelta.resolution)
    try:
        return timedelta(microseconds=round(microseconds))
    except OverflowError:
        raise Unusable("a duration is out of range") from None


def _calculate_numbers(symbol: str, left: Any, right: Any) -> Number:
    plain, in_decimals = _ARITHMETIC[symbol]
    if symbol == "/" and not right:
        raise Unusable(f"{brief(left)} is divided by zero")
    if symbol != "/" and type(left) is int and type(right) is int:
        result: int = plain(left, right)
        if not -_BOUND < result < _BOUND:
            raise TooLong
        return result
    if type(left) is not Fraction and type(right) is not Fraction:
        try:
            return in_decimals(left, right)
        except DecimalException:
            pass  # A third has no decimal form, but is still exact as a fraction.
    fraction: Fraction = plain(Fraction(left), Fraction(right))
    if max(abs(fraction.numerator), fraction.denominator) >= _BOUND:
        raise TooLong
    try:
        return _EXACT.divide(fraction.numerator, fraction.denominator)
    except DecimalException:
        return fraction


def _calculate_time(symbol: str, left: Any, right: Any) -> Any:
    try:
        match symbol, left, right:
            case "-", datetime() | str(), datetime() | str():
                left, right = _comparable(left, right)
                return left - right
            case "+" | "-", datetime() | str() | timedelta(), timedelta():
                start = left if type(left) is timedelta else instant(left)
                return _ARITHMETIC[symbol][0](start, right)
            case "/", timedelta(), timedelta():
                tick = timedelta.resolution
                return _calculate_numbers("/", left // tick, right // tick)
            case "*" | "/", timedelta(), _:
                return duration(_calculate_numbers(symbol, 1, number(right)), left)
            case "+" | "*", _, _ if type(left) is timedelta or type(right) is timedelta:
                if symbol == "*":
                    return duration(left, right)
                if type(left) is timedelta:
                    return instant(right) + left
    except OverflowError:
        raise Unusable("a time is out of range") from None
    raise Unusable(f"can't calculate {brief(left)} {symbol} {brief(right)}")


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Two values brought to one ordered type."""
    if type(left) is datetime or type(right) is datetime:
        left, right = instant(left), instant(right)
        if (left.tzinfo is None) != (right.tzinfo is None):
            local = left if left.tzinfo is None else right
            raise Unusable(f"{brief(local)} has no time zone")
        return left, right
    if type(left) is str and type(right) is str and (_DATE.match(left) or _DATE.match(right)):
        # As text, "12/31/2030" would come before "2026-01-01", and offsets would count for nothing.
        left, right = instant(left), instant(right)
        return _comparable(left, right)
    first, second = as_number(left), as_number(right)
    if first is not None and second is not None:
        return first, second
    # As text, "10,000" would come before "5,000".
    for each in (left, right):
        if type(each) is str and _FORMATTED_AMOUNT.fullmatch(each):
            raise Unusable(f"{brief(each)} is not a number")
    if first is second and type(left) is type(right) and type(left) in (str, timedelta):
        return left, right
    raise Unusable(f"can't compare {brief(left)} with {brief(right)}")


def _all_equal(pairs: Iterable[tuple[Any, Any]]) -> bool:
    mismatch = None
    for left, right in pairs:
        try:
            if not equal(left, right):
                return False
        except Unusable as error:
            mismatch = error
    if mismatch:
        raise mismatch
    return True


def _within(small: Set, large: Set) -> bool:
    strangers = (item for key, item in small.members.items() if key not in large.members)
    return all(contains(item, large) for item in strangers)
