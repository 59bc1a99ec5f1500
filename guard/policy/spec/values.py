"""The kinds of value that several keys take."""

import re
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
)

from guard.conditions.values import Unusable, as_number
from worldstate_providers.claims import (
    Name,
)
from worldstate_providers.exact import Copier, dumps

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def read_duration(value: object) -> timedelta:
    spelling = value.lower().replace(" ", "") if isinstance(value, str) else ""
    if not re.fullmatch(r"(?:[0-9]{1,6}(?:\.[0-9]{1,6})?[smhdw]){1,5}", spelling):
        raise ValueError("expected a duration with its unit, such as 90s, 15m, 24h or 7d")
    parts = re.findall(r"([0-9.]+)(.)", spelling)
    return sum((timedelta(**{_UNITS[unit]: float(size)}) for size, unit in parts), timedelta())


def read_amount(value: object) -> int | Decimal:
    try:
        amount = as_number(Copier().copy(value))
    except Unusable as error:
        raise ValueError(str(error)) from None
    if not isinstance(amount, (int, Decimal)) or amount < 0:
        raise ValueError("expected a number, zero or more")
    return amount


def as_text(value: object) -> object:
    """YAML reads `true`, `500` or `["a", "b"]` before the condition language can."""
    return value if isinstance(value, (str, Mapping)) or value is None else dumps(value)


def _defined_text(value: object) -> object:
    """YAML reads a table such as `{gold: 500}` first, too."""
    is_table = isinstance(value, Mapping) and "predicate" not in value
    return dumps(value) if is_table else as_text(value)


Texts = Annotated[
    tuple[Name, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])
]
Duration = Annotated[timedelta, BeforeValidator(read_duration, json_schema_input_type=str)]
Expression = Annotated[str, BeforeValidator(_defined_text, json_schema_input_type=Any)]

Amount = Annotated[Any, BeforeValidator(read_amount, json_schema_input_type=float | str)]
OneOrMany = BeforeValidator(as_list, json_schema_input_type=str | list[str])
