"""JSON data read and written exactly: no floats, no duplicate keys, bounded in size and depth."""

import json
import re
from collections.abc import Mapping
from datetime import datetime, timezone
from decimal import Decimal, InvalidOperation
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
_NORMALISER = msgspec.json.Decoder(
    float_hook=lambda digits: msgspec.Raw(plain_digits(Decimal(digits)))
)

encode_normalised = msgspec.json.Encoder(
    decimal_format=lambda number: msgspec.Raw(plain_digits(number)), order="sorted"
).encode
"""Writes `Data` as `dumps` does with `sort_keys` and `normalised`, in one pass."""


class DataError(ValueError):
    """A value is not JSON data."""


class TooLargeError(DataError):
    """A value is past a limit on size, depth or digits."""


def loads(text: str | bytes, max_bytes: int = MAX_BYTES, max_depth: int = MAX_DEPTH) -> Data:
    """Parse JSON, keeping each number's digits as written."""
    if is_larger(text, max_bytes):
        raise TooLargeError(f"the data is larger than {max_bytes} bytes")
    try:
        parsed = json.loads(
            text if isinstance(text, str) else text.decode("utf-8-sig"),
            object_pairs_hook=unique_keys,
            parse_float=read_decimal,
            parse_int=lambda digits: int(read_decimal(digits)),
            parse_constant=read_decimal,
        )
    except RecursionError:
        raise TooLargeError(f"the data is nested deeper than {max_depth} levels") from None
    except UnicodeDecodeError:
        raise DataError("the text is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise DataError(f"not valid JSON: {error}") from None
    data: Data = Copier(max_bytes, max_depth).copy(parsed)
    return data


def is_larger(text: str | bytes, max_bytes: int) -> bool:
    """Text is measured in UTF-8, so that it meets a limit where its bytes would."""
    if isinstance(text, str) and max_bytes // 4 < len(text) <= max_bytes:
        text = text.encode(errors="surrogatepass")
    return len(text) > max_bytes


def dumps(value: object, *, sort_keys: bool = False, normalised: bool = False) -> str:
    """Write compact JSON, with exact numbers; if `normalised`, each in its one spelling."""
    encode = (_SORTED_ENCODER if sort_keys else _ENCODER).encode
    return encode(_NORMALISER.decode(encode(value)) if normalised else value).decode()


def reload(text: str | bytes) -> Any:
    """Parse JSON that `dumps` wrote, and that so needs no checking."""
    return _DECODER.decode(text)


def read_decimal(digits: str) -> Decimal:
    try:
        return _bounded(Decimal(digits))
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

    def copy(self, value: object, depth: int = 1) -> Any:
        self._left -= len(value) + 1 if type(value) is str else 1
        if self._left < 0:
            raise TooLargeError(f"the data is larger than {self._max_bytes} bytes")
        if type(value) is str:
            if value.isascii() or not _SURROGATE.search(value):
                return value
            raise DataError("a string holds a lone surrogate")
        if type(value) is int:
            if not -_INT_BOUND < value < _INT_BOUND:
                raise TooLargeError(f"a number has more than {MAX_DIGITS} digits")
            return value
        if value is None or type(value) is bool:
            return value
        if not isinstance(value, (dict, list, tuple, Mapping)):
            return self._copy_scalar(value)
        if depth > self._max_depth:
            raise TooLargeError(f"the data is nested deeper than {self._max_depth} levels")
        depth += 1
        if isinstance(value, (list, tuple)):
            return [self.copy(item, depth) for item in value]
        copied = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise DataError(f"an object's keys must be strings, not {type(key).__name__}")
            copied[self.copy(key)] = self.copy(item, depth)
        # The order of keys means nothing in JSON, so nothing may come to depend on it.
        return dict(sorted(copied.items())) if len(copied) > 1 else copied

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


def _bounded(number: Decimal) -> Decimal:
    if not number.is_finite():
        raise DataError(f"{number} is not a finite number")
    whole_digits = max(number.adjusted() + 1, 0)
    if whole_digits + max(-int(number.as_tuple().exponent), 0) > MAX_DIGITS:
        raise TooLargeError(f"a number has more than {MAX_DIGITS} digits")
    return number


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise DataError(f"the key {key[:40]!r} appears twice in one object")
        result[key] = value
    return result
