"""JSON data read and written exactly: no floats, no duplicate keys, bounded in size and depth."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timezone
from decimal import Decimal, InvalidOperation
from itertools import repeat
from operator import itemgetter
from typing import Any, TypeAlias

import msgspec

Data: TypeAlias = "bool | int | Decimal | str | list[Data] | dict[str, Data] | None"

MAX_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 64
MAX_DIGITS = 1000
"""Digits of a number written out in full. Every finite double fits."""

_INT_BOUND = 10**MAX_DIGITS
_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_SORTED_ENCODER = msgspec.json.Encoder(decimal_format="number", order="sorted")
_DECODER = msgspec.json.Decoder(float_hook=Decimal)
_KEY = itemgetter(0)
_MAY_HAVE_SURROGATE = re.compile(r"\\u[dD]")

encode_normalised = msgspec.json.Encoder(
    decimal_format=lambda number: msgspec.Raw(plain_digits(number)), order="sorted"
).encode
"""Writes compact JSON with sorted keys, and each number in its one spelling."""


class DataError(ValueError):
    """A value is not JSON data."""


class TooLargeError(DataError):
    """A value is past a limit on size, depth or digits."""


def loads(text: str | bytes, max_bytes: int = MAX_BYTES, max_depth: int = MAX_DEPTH) -> Data:
    """Parse JSON, keeping each number's digits as written."""
    if is_larger(text, max_bytes):
        raise TooLargeError(f"the data is larger than {max_bytes} bytes")
    try:
        # Encoding refuses a lone surrogate.
        text = (text.encode() if isinstance(text, str) else text).decode()
        data: Data = _PARSER.decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise TooLargeError(f"the data is nested deeper than {max_depth} levels") from None
    except UnicodeError:
        raise DataError("the text is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise DataError(f"not valid JSON: {error}") from None
    # The parser knows neither the limit on depth nor that half a surrogate pair is no text.
    if text.count("[") + text.count("{") > max_depth or _MAY_HAVE_SURROGATE.search(text):
        Copier(max_bytes, max_depth).copy(data)
    return data


def is_larger(text: str | bytes, max_bytes: int) -> bool:
    """Text is measured in UTF-8, so that it meets a limit where its bytes would."""
    if isinstance(text, str) and max_bytes // 4 < len(text) <= max_bytes:
        text = text.encode(errors="surrogatepass")
    return len(text) > max_bytes


def dumps(value: object, *, sort_keys: bool = False) -> str:
    """Write compact JSON, with exact numbers."""
    return (_SORTED_ENCODER if sort_keys else _ENCODER).encode(value).decode()


def reload(text: str | bytes) -> Any:
    """Parse JSON that `dumps` wrote, and that so needs no checking."""
    return _DECODER.decode(text)


def read_decimal(digits: str) -> Decimal:
    try:
        is_short = len(digits) <= MAX_DIGITS and digits.replace(".", "", 1).isdigit()
        return Decimal(digits) if is_short else _bounded(Decimal(digits))
    except InvalidOperation:
        raise TooLargeError(f"a number has more than {MAX_DIGITS} digits") from None


def plain_digits(number: int | Decimal) -> str:
    """The one spelling of a number: no exponent, no trailing zeros, no negative zero."""
    if isinstance(number, int) or not number:
        return str(int(number))
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def read_instant(value: object) -> datetime:
    """Read a point in time. Without an offset it would mean another moment on another machine."""
    if isinstance(value, str):
        written = value
        try:
            value = datetime.fromisoformat(written.strip().upper())
        except ValueError:
            raise DataError(
                f"{written[:40]!r} is not an ISO 8601 time such as 2026-01-31T09:30:00Z"
            ) from None
    if not isinstance(value, datetime):
        raise DataError("expected an ISO 8601 time such as 2026-01-31T09:30:00Z")
    if (offset := value.utcoffset()) is None:
        raise DataError(f"{value.isoformat()} has no time zone; add Z or an offset such as +02:00")
    # In a named zone, Python adds and subtracts wall-clock time, which is off across a DST change.
    return value.replace(tzinfo=timezone(offset))


class Copier:
    """Copies Python values into `Data`, so that a caller's later change can't alter a decision.

    All copies draw on one allowance, which approximates their size as JSON from below.
    """

    __slots__ = ("_left", "_max_bytes", "_max_depth")

    def __init__(self, max_bytes: int = MAX_BYTES, max_depth: int = MAX_DEPTH) -> None:
        self._left = self._max_bytes = max_bytes
        self._max_depth = max_depth

    @property
    def used(self) -> int:
        return self._max_bytes - self._left

    def holds(self, size: int) -> bool:
        """Whether the whole data fits, now that its size is known."""
        self._left = self._max_bytes - size
        return self._left >= 0

    def copy(self, value: Any, depth: int = 1) -> Any:
        kind = type(value)
        self._left -= len(value) + 1 if kind is str else 1
        if self._left < 0:
            raise TooLargeError(f"the data is larger than {self._max_bytes} bytes")
        if kind is str:
            if value.isascii() or not _SURROGATE.search(value):
                return value
            raise DataError("a string holds a lone surrogate")
        if kind is int:
            if abs(value) >= _INT_BOUND:
                raise TooLargeError(f"a number has more than {MAX_DIGITS} digits")
            return value
        if kind is not dict and not isinstance(value, (list, tuple, Mapping)):
            return value if value is None or kind is bool else self._copy_scalar(value)
        if depth > self._max_depth:
            raise TooLargeError(f"the data is nested deeper than {self._max_depth} levels")
        if kind is not dict and isinstance(value, (list, tuple)):
            return list(map(self.copy, value, repeat(depth + 1)))
        try:
            names = "".join(value)
        except TypeError:
            key = next(key for key in value if not isinstance(key, str))
            raise DataError(f"an object's keys must be strings, not {type(key).__name__}") from None
        self._left -= len(value) + len(names)
        if not names.isascii() and _SURROGATE.search(names):
            raise DataError("a string holds a lone surrogate")
        copied = {}
        # The order of keys means nothing in JSON, so nothing may come to depend on it.
        for key in sorted(value):
            copied[key if type(key) is str else str.__str__(key)] = self.copy(value[key], depth + 1)
        return copied

    def _copy_scalar(self, value: object) -> Any:
        # The base types' own methods are called, because enums and the like override them.
        if isinstance(value, float):
            return read_decimal(float.__repr__(value))
        if isinstance(value, Decimal):
            return _bounded(Decimal(value))
        if isinstance(value, str):
            return self.copy(str.__str__(value))
        if isinstance(value, int):
            return self.copy(int.__int__(value))
        raise DataError(f"a {type(value).__name__} is not JSON data")


class Parsed(dict[str, Any]):
    """An object that `loads` has just given, and that so needs no second check and no copy."""

    def __init__(self, data: Mapping[str, Any], size: int) -> None:
        super().__init__(data)
        self.size = size


def copier_for(data: object, max_bytes: int, max_depth: int) -> Copier:
    return _Sharer(data.size) if type(data) is Parsed else Copier(max_bytes, max_depth)


class _Sharer(Copier):
    def __init__(self, size: int) -> None:
        self._left, self._max_bytes = 0, size

    def copy(self, value: Any, depth: int = 1) -> Any:
        return value


def _bounded(number: Decimal) -> Decimal:
    if not number.is_finite():
        raise DataError(f"{number} is not a finite number")
    whole_digits = max(number.adjusted() + 1, 0)
    if whole_digits + max(-int(number.as_tuple().exponent), 0) > MAX_DIGITS:
        raise TooLargeError(f"a number has more than {MAX_DIGITS} digits")
    return number


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(map(_KEY, pairs)).most_common(1)
        raise DataError(f"the key {key[:40]!r} appears twice in one object")
    return result


def _sorted_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    pairs.sort(key=_KEY)
    return result if len(result := dict(pairs)) == len(pairs) else unique_keys(pairs)


_PARSER = json.JSONDecoder(
    object_pairs_hook=_sorted_object,
    parse_float=read_decimal,
    parse_int=lambda digits: int(digits if len(digits) <= MAX_DIGITS else read_decimal(digits)),
    parse_constant=read_decimal,
)
