"""Recognises a value that the agent passed to a tool, however the tool respelt it.

Tools trim, decode, change case and regroup digits. A match here only withholds trust, so it is
loose, where a match with the goal is strict.
"""

import re
from collections.abc import Container
from urllib.parse import unquote

from guard.common.patterns import compiled_on_use
from guard.conditions.tokens import UNSPACED, tokens
from worldstate_providers.accents import normalised

_IGNORED = re.compile(r"[\u00ad\u0300-\u036f\u200b-\u200f\u2060\ufeff]|(?<=\d),(?=\d{3}(?!\d))")
_WEB_PREFIX = re.compile(r"\A\s*+(?:https?://|mailto:)?(?:www\.)?")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
# A date or a version stays one word, so that passing 2024-05-15 does not spoil the id 15.
_WORD = compiled_on_use(rf"[^\W_{UNSPACED}]++(?:(?<=\d)[.:-]\d[^\W_{UNSPACED}]*+)*+|[^\W_]")
_IDLE_ZEROS = re.compile(r"(?<= )0+(?=\d+[ .])|\.0++(?= )|(?<=\.\d)0++(?= )")
_NUMBER = re.compile(r"[\d.]++")
_ENTITY = re.compile(r"&#?\w{1,8};")
_ENCODED_LABEL = re.compile(r"\bxn--([a-z0-9-]{1,59})")
_NAMES_SOMETHING = re.compile(r"[\d@/]|\w\.\w")
_BETWEEN_FIELDS = re.compile(r"[?&=#]")
_PIECE = 32_768
_PIECES = re.compile(rf".{{1,{_PIECE}}}[^ \n]*+", re.DOTALL)
_SCHEMES = ("bearer", "basic", "token")
# Anything shorter would turn up by chance inside other words.
_DISTINCTIVE = 8


def searchable(text: str) -> str:
    """A text as its words, and as its letters and digits alone."""
    if len(text) <= _PIECE:
        return f"{_words(folded := _folded(text))}={_bare(folded)}="
    # One search of a long text would keep other threads waiting.
    pieces = [_folded(each[0], is_start=not each.start()) for each in _PIECES.finditer(text)]
    words = " ".join(filter(None, (_words(each).strip() for each in pieces)))
    return f" {words} ={''.join(map(_bare, pieces))}="


def signs(value: str) -> list[str]:
    """If one of these is in a `searchable` text, so is the value. They hold no SQL wildcard."""
    folded = _folded(value)
    words, bare = _words(folded), _bare(folded)
    if _is_distinctive(folded, bare):
        return [words, bare]
    return [words, f"={bare}="] if bare else ["=="]


def skeleton(value: str) -> str:
    """One spelling for all of a value's, where only a digest of it can be kept."""
    folded = _folded(value)
    return _bare(_words(folded) if _NUMBER.fullmatch(folded) else folded)


def parts_of_secret(text: str) -> set[str]:
    """The skeletons of a redacted text, and of the addresses and numbers in it.

    Not of its plain words: from a digest of each, a dictionary would give back the text.
    """
    found = {*tokens(text), *tokens(_BETWEEN_FIELDS.sub(" ", _folded(text)))}
    found.update(tokens(text.replace("/", " ")) if "/" in text else ())
    return {skeleton(text), *map(skeleton, filter(_NAMES_SOMETHING.search, found))}


def outline_of_phrase(secret: str, visible: Container[str]) -> set[str]:
    """Of a redacted phrase's plain words, only the lengths: too little to read it by, but enough
    to doubt a word that may have been one of them. Its other words are named.
    """
    if len(words := words_of(secret)) < 2:
        return set()
    return {outlines(e)[0 if e in visible or e in _SCHEMES else -1] for e in set(words)}


def outlines(word: str) -> list[str]:
    """Each that may stand for the word."""
    return [f"the word {word}", *[f"a word of {len(word)}"] * word.isalpha()]


def words_of(text: str) -> list[str]:
    return _words(_folded(text)).split()


def long_runs(text: str) -> set[str]:
    """Its letters and digits, with and without idle zeros, if a value could hide in so many."""
    runs = _bare(folded := _folded(text)), _bare(_words(folded))
    return {each for each in runs if len(each) >= _DISTINCTIVE}


def is_distinctive(value: str, *, as_words: bool = False) -> bool:
    """Whether it is sought however it is spaced. `as_words`, even once its idle zeros are gone."""
    folded = _folded(value)
    return _is_distinctive(folded, _bare(_words(folded) if as_words else folded))


def _is_distinctive(folded: str, bare: str) -> bool:
    return len(bare) >= _DISTINCTIVE and not folded.isalpha()


def _folded(text: str, *, is_start: bool = True) -> str:
    text = _ENTITY.sub(_decoded_entity, unquote(text)).lower()
    text = _ENCODED_LABEL.sub(_decoded_label, text)
    text = text if text.isascii() else normalised("NFKD", text).casefold()
    text = _IGNORED.sub("", text)
    return _WEB_PREFIX.sub("", text) if is_start else text


def _decoded_entity(entity: re.Match[str]) -> str:
    import html

    return html.unescape(entity[0])


def _decoded_label(label: re.Match[str]) -> str:
    try:
        return label[1].encode().decode("punycode")
    except UnicodeError:
        return label[0]


def _words(folded: str) -> str:
    return _IDLE_ZEROS.sub("", f" {' '.join(_WORD.findall(folded))} ")


def _bare(folded: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", folded)
