"""Turns what a driver gives into JSON data, with nothing lost."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from worldstate_providers.exact import loads

_AS_THEY_ARE = (str, int, float, Decimal, dict, type(None))


def as_data(value: Any) -> Any:
    """Numbers and text are left for a `Copier` to check."""
    if isinstance(value, _AS_THEY_ARE):
        return value
    if isinstance(value, (list, tuple)):
        return list(map(as_data, value))
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, timedelta):  # MySQL's TIME, which may be negative or past 24 hours.
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{'-' * (value < timedelta())}{hours:02}{str(rest)[1:]}"
    return bytes(value).hex() if isinstance(value, (bytes, memoryview)) else str(value)


def as_json(value: Any) -> Any:
    """The size of the whole answer is checked afterwards."""
    return loads(value, 4 * len(value)) if isinstance(value, (str, bytes)) else value


def as_boolean(value: Any) -> Any:
    return bool(value) if value in (0, 1) else value
