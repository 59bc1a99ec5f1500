"""Finds the values of secrets where a call repeats them under other names."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from guard.common.wording import spell
from guard.redaction.withheld import MASK

# Anything shorter would be found by chance, and the mask would then say what it is.
_SHORTEST = 4
_DISTINCTIVE = 8
_MOST_SEARCHED = 100
_WORD = re.compile(r"[^\s\"'<>()\[\]{},;=&]+")
_SHORT_WORD = re.compile(r"[^\W_]++(?:(?<=\d)[-./:]\d[^\W_]*+)*+")
_ALPHANUMERIC = re.compile(r"[^\W_]+")


class Copies:
    """Masks a long secret anywhere in a text, and a short one where it is a word by itself."""

    def __init__(self, secrets: Iterable[Any], labels: Iterable[str] = ()) -> None:
        """`labels` stay legible, even if the password is "password": an auditor goes by them."""
        texts = {text for secret in secrets for text in _texts(secret, _SHORTEST)}
        texts -= {MASK, *(part for each in labels for part in (each, *_ALPHANUMERIC.findall(each)))}
        self._words = {text for text in texts if _is_short_word(text)}
        self._phrases = texts - self._words
        self._searched: list[str] | None = None
        if len(self._phrases) <= _MOST_SEARCHED:
            forms = {form for text in self._phrases for form in _encodings(text)}
            self._searched = sorted(forms, key=lambda text: (-len(text), text))

    def __bool__(self) -> bool:
        return bool(self._words or self._phrases)

    def masked(self, value: Any) -> Any:
        """A text, number, boolean or null: the same one if it repeats no secret."""
        if type(value) is not str:
            # An amount that happens to equal a PIN stays in view.
            is_number = value is not None and type(value) is not bool
            is_copy = is_number and len(text := spell(value)) >= _DISTINCTIVE
            return MASK if is_copy and text in self._phrases else value
        text = self._without_phrases(value)
        if self._words:
            text = _SHORT_WORD.sub(lambda word: MASK if word[0] in self._words else word[0], text)
        return value if text == value else text

    def is_in_key(self, key: str) -> bool:
        return len(key) >= _DISTINCTIVE and self._without_phrases(key) != key

    def _without_phrases(self, text: str) -> str:
        if text in self._phrases:
            return MASK
        if self._searched is None:  # A search for each would take quadratic time.
            return _WORD.sub(lambda word: MASK if word[0] in self._phrases else word[0], text)
        if len(text) < _SHORTEST or not (found := [s for s in self._searched if s in text]):
            return text
        pieces = text.split(MASK)  # A mask is never searched, so none grows another.
        for secret in found:
            pieces = [part for piece in pieces for part in piece.split(secret)]
        return MASK.join(pieces)


class Carriers(frozenset[str]):
    """Texts and numbers that hold a secret which a tool has returned. Each is masked whole."""

    def masked(self, value: Any) -> Any:
        return MASK if (value if type(value) is str else spell(value)) in self else value

    def is_in_key(self, key: str) -> bool:
        return key in self


def texts_of(value: Any) -> tuple[list[str], list[str]]:
    """A value's texts and numbers, in order, and its keys."""
    texts, keys, waiting = list[str](), list[str](), [value]
    while waiting:
        if type(item := waiting.pop()) is dict:
            keys += item
            waiting += reversed(item.values())
        elif type(item) is list:
            waiting += reversed(item)
        elif item is not None and type(item) is not bool:
            texts.append(item if type(item) is str else spell(item))
    return texts, keys


def _is_short_word(text: str) -> bool:
    return len(text) < _DISTINCTIVE and bool(_ALPHANUMERIC.fullmatch(text))


def _encodings(text: str) -> set[str]:
    return {text, quote(text, safe=""), quote_plus(text), spell(text)[1:-1]}


def _texts(secret: Any, shortest: int) -> Iterator[str]:
    if isinstance(secret, (dict, list)):
        # The short fields of a card, such as its brand and year, are common words.
        for item in secret.values() if isinstance(secret, dict) else secret:
            yield from _texts(item, _DISTINCTIVE)
    elif secret is not None and type(secret) is not bool:
        text = secret.strip() if isinstance(secret, str) else spell(secret)
        yield from [text] * (len(text) >= shortest)
