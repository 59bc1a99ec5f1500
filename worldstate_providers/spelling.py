"""The plain spelling, in which limits and prohibitions match, so that respelling gets round none.

Stored budget pots and history are keyed by it, so it must not change.
"""

import re
import unicodedata
from typing import Any

from worldstate_providers.accents import normalised
from worldstate_providers.exact import DataError, read_decimal

_NUMERIC = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?")
_LONGEST_NUMBER = 199


def undisguised(text: str) -> str:
    """Without invisible characters and compatibility forms, such as full-width letters."""
    if text.isascii():
        return text
    invisible = {ord(each): None for each in set(text) if unicodedata.category(each) == "Cf"}
    return normalised("NFKC", text.translate(invisible) if invisible else text)


def plain_letters(text: str) -> str:
    """Undisguised, and without its case. Spaces are kept."""
    return text.lower() if text.isascii() else undisguised(text).casefold()


def plain_text(text: str) -> str:
    """In plain letters, and trimmed."""
    return (text.lower() if text.isascii() else plain_letters(text)).strip()


def plain(value: Any) -> Any:
    """Any JSON value with its texts made plain, and read as numbers where they are numeric."""
    if isinstance(value, str):
        text = plain_text(value)
        if (
            text[:1] in "+-.0123456789"
            and len(text) <= _LONGEST_NUMBER
            and _NUMERIC.fullmatch(text)
        ):
            try:
                return read_decimal(text)
            except DataError:
                return text
        return text
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value
