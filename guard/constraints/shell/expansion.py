"""Expands the words of a command line as far as that can be done without its machine."""

import re
from collections.abc import Iterator, Mapping, Sequence

from guard.constraints.shell.words import Word, literal

_MOST_WORDS = 64
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_WILDCARD = re.compile(r"[*?\[]")
_PLAIN = r"[\w./-]*"
_VARIABLE = re.compile(rf'({_PLAIN})("?)({_PLAIN})\$(\w+|\{{\w+\}}|\(pwd\))({_PLAIN})\2({_PLAIN})')


def expanded(words: Sequence[Word], known: Mapping[str, Sequence[Word]]) -> list[Word]:
    """A word that still has a `pattern` afterwards has a wildcard or a `~` in it."""
    return [each for word in words for each in _expanded(word, known)]


def has_wildcard(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def _expanded(word: Word, known: Mapping[str, Sequence[Word]]) -> list[Word]:
    if word.value is not None or word.is_assignment:
        return [word]
    if word.pattern is not None:
        texts = without_braces(word.pattern)
        return [_as_word(word, text) for text in texts] if texts else [word._replace(pattern=None)]
    found = _VARIABLE.fullmatch(word.written)
    values = known.get(found[4].strip("{}").replace("(pwd)", "PWD"), ()) if found else ()
    if not found or len(values) != 1:
        return [word]
    before, value, after = found[1] + found[3], values[0], found[5] + found[6]
    if value.value is not None and (found[2] or not re.search(r"[\s*?\[]|\A\Z", value.value)):
        return [literal(before + value.value + after)]
    if value.pattern is not None and found[2] and not before:  # Unquoted, a name may split.
        return [_as_word(word, value.pattern + after)]
    return [word]


def without_braces(pattern: str) -> list[str]:
    """Nothing for a range, or for too many words."""
    texts = [pattern]
    while any(map(_BRACES.search, texts)):
        texts = [each for text in texts for each in _choices(text)]
        if len(texts) > _MOST_WORDS:
            return []
    return [] if any("{" in text or not text for text in texts) else texts


def _choices(text: str) -> Iterator[str]:
    found = _BRACES.search(text)
    for choice in found[1].split(",") if found else ():
        yield text.replace(found[0], choice, 1) if found else text
    yield from () if found else (text,)


def _as_word(word: Word, text: str) -> Word:
    start = _WILDCARD.split(text, 1)[0]
    if start.startswith("-") and "=" in start:
        return literal(text)  # Whatever `--include=*.py` matched would be the same option.
    if start == text and not text.startswith("~"):
        return literal(text)
    # That no match starts with a dash is for whoever expands the wildcard to check.
    starts = (start or "./",)
    return word._replace(pattern=text, starts=starts, splits=False, is_single=start == text)
