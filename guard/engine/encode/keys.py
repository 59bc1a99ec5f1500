"""The values by which history and pots are looked up."""

from decimal import Decimal
from typing import Any

from guard.common.wording import brief
from guard.conditions.values import Set, Unusable

_JSON_SCALARS = (str, int, bool, Decimal, type(None))


def require_plain_key(key: Any, name: str) -> None:
    """Wrapped in a list, one value would pass for a new one, with nothing spent and no history."""
    if key is None or type(key) in (list, dict):
        raise Unusable(f"the key {name} is {brief(key)}, and not text, a number or a boolean")


def as_data(value: Any) -> Any:
    if type(value) in (list, Set):
        return list(map(as_data, value))
    if type(value) is dict:
        return {key: as_data(item) for key, item in value.items()}
    if type(value) not in _JSON_SCALARS:
        raise Unusable(f"{brief(value)} is not JSON data")
    return value
