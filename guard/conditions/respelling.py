"""When two spellings count as one, so that respelling gets round no limit or prohibition."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import Any

from worldstate_providers.exact import DataError, read_decimal

_NUMERIC = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?")


def loosely(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(loosely, value))
    if isinstance(value, dict):
        return {key: loosely(item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if not value.isascii():
        visible = (each for each in value if unicodedata.category(each) != "Cf")
        value = unicodedata.normalize("NFKC", "".join(visible))
    text: str | Decimal = value.strip().casefold()
    if len(str(text)) < 200 and _NUMERIC.fullmatch(str(text)):
        with suppress(DataError):
            text = read_decimal(str(text))
    return text
