"""Whether a value stands in a text as a whole token, and the one spelling of an address."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any

from guard._spelling import spell

# Scripts that put no space between words, or between a word and its particles.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u2fdf\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
)
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f])"
_LABEL = rf"{_LETTER}(?:{_LETTER}|-){{0,62}}+"
_HOST = rf"{_LABEL}(?:\.{_LABEL}){{1,20}}+"
_TAIL = rf"[/?#][^\s<>\"`\u2018-\u201d\u3000-\u303f\uff00-\uffef{_UNSPACED}]*"
_ADDRESS = re.compile(
    rf"(?<!{_LETTER})(?:"
    rf"(?P<mailbox>{_LETTER}(?:{_LETTER}|[.+%'-]){{0,63}}+@{_HOST})"
    rf"|(?:(?P<scheme>[a-z][a-z0-9+]{{0,15}})://|(?=[\w.-]{{1,255}}?\.[^\W\d_]))"
    rf"(?P<host>(?(scheme)[^\s/?#<>\"`,;)\]\u3000-\u303f\uff00-\uffef{_UNSPACED}]+"
    rf"|{_HOST}(?::[0-9]+)?))(?P<tail>{_TAIL})?)",
    re.I,
)
_NUMBER = re.compile(r"-?(?:[0-9]{1,3}(?:,[0-9]{3}){1,9}(?![0-9])|[0-9]+)(?:\.[0-9]+)?")
_JOINED_BEFORE = re.compile(rf"(?:{_LETTER}[@+]?|[./\\~-])\Z")
_JOINED_AFTER = re.compile(rf"[./\\@+-]{{0,3}}{_LETTER}")
_GROUPED_DIGITS = re.compile(r"[0-9][,:][0-9]")
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
_CLOSING = ".,;:!?'\")]}*"
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def leaves(value: Any) -> Iterator[Any]:
    """Every value in lists and objects, at any depth. Null is no value."""
    if isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield value


def canonical(value: Any) -> str:
    """Addresses and hosts lose their case, and web links their scheme and final slash."""
    if type(value) is not str:
        return spell(value)
    text = unicodedata.normalize("NFC", value)
    address = _ADDRESS.fullmatch(text)
    if not address:
        return text
    if address["mailbox"]:
        return text.translate(_ASCII_LOWER)
    scheme = (address["scheme"] or "http").lower()
    start = "" if scheme in ("http", "https") else f"{scheme}://"
    return (
        start + address["host"].translate(_ASCII_LOWER) + (address["tail"] or "").removesuffix("/")
    )


class Text:
    def __init__(self, text: str) -> None:
        self._text = unicodedata.normalize("NFC", text)
        self._spans: list[tuple[int, int]] = []
        self._addresses: set[str] = set()
        for found in _ADDRESS.finditer(self._text):
            address = found[0].rstrip(_CLOSING)
            self._spans.append((found.start(), found.start() + len(address)))
            # `a.txt` looks like a host, but in `docs/a.txt` it is part of a path.
            if found["scheme"] or self._is_whole(*self._spans[-1]):
                self._addresses.add(canonical(address))

    def has(self, value: Any) -> bool:
        """Whether the value stands here whole, and not as a part of something longer."""
        if type(value) in (int, Decimal):
            return value in self._numbers
        word = unicodedata.normalize("NFC", value) if type(value) is str else spell(value)
        if canonical(word) in self._addresses:
            return True
        start = self._text.find(word) if word.strip() else -1
        while start >= 0:
            if self._is_whole(start, start + len(word)):
                return True
            start = self._text.find(word, start + 1)
        return False

    @cached_property
    def _numbers(self) -> set[Decimal]:
        found = (each for each in _NUMBER.finditer(self._text) if self._is_whole(*each.span()))
        # `007` is a name, not seven.
        plain = (each[0] for each in found if not re.match("-?0[0-9]", each[0]))
        return {Decimal(digits.replace(",", "")) for digits in plain}

    def _is_whole(self, start: int, end: int) -> bool:
        text = self._text
        for cut in (start, end):
            at = bisect_right(self._spans, (cut, 0)) - 1
            if at >= 0 and cut < self._spans[at][1]:
                return False
            if any(
                _GROUPED_DIGITS.match(text, place) for place in (cut - 2, cut - 1) if place >= 0
            ):
                return False
        joined_before = _JOINED_BEFORE.search(text[max(start - 2, 0) : start])
        if joined_before and not _UNSPACED_LETTER.match(text, start):
            return False
        return not _JOINED_AFTER.match(text, end) or bool(_UNSPACED_LETTER.match(text, end - 1))
