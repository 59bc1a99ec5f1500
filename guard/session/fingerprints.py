"""Finds secrets in text, however it is spaced or encoded, from keyed digests of them alone."""

import base64
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import accumulate, compress, count, repeat
from operator import mod
from typing import NamedTuple
from urllib.parse import unquote

from guard.common.errors import LimitError
from guard.common.lanes import lane_for, needs
from worldstate_providers.spelling import plain_letters

_BREAK = "\ufffd"
_PIECES = re.compile(r"\d++|[^\W\d_]++|\ufffd"), re.compile(r"\S")
"""What counts in a text: letters and digits, or for a secret that is mostly symbols, those too."""
_IDLE = re.compile(r"[^\w\ufffd]++|_++"), re.compile(r"\s++")
"""What doesn't."""
_LEGIBLE = rb"[^\x01-\x08\x0e-\x1f\x7f]{%d,}+"
_ALWAYS_READ = 8
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_HEX_PREFIX = re.compile(rb"0[xX](?<![0-9a-fA-F]0.)")
_NOT_HEX = re.sub(rb"[0-9a-fA-F]", b"", bytes(range(256)))
_NOT_BASE64 = re.sub(rb"[\w+/-]", b"", bytes(range(256)))
_MOST_NESTED = 2
# A shorter secret would turn up by chance, so it counts only as a word or a number of its own.
_ANCHOR = 4
_CHECKSUMS = 65521
_MOST_HASHED_PER_BYTE, _ALWAYS_HASHED = 256, 1 << 24


class Fingerprint(NamedTuple):
    has_symbols: bool
    length: int
    digest: str
    checksum: int
    """Of its middle bytes, so that few places in a text need a digest. It is under the key too."""


def fingerprint(secret: str, key: bytes) -> Fingerprint | None:
    """None for a blank."""
    bare, whole = ("".join(each.findall(plain_letters(secret))) for each in _PIECES)
    data = (whole if (has_symbols := 2 * len(bare) < len(whole)) else bare).encode()
    if not data:
        return None
    start, digest = _anchor_at(len(data)), _digest(data, key)
    checksum = int.from_bytes(data[start : start + _ANCHOR], sys.byteorder) % _CHECKSUMS
    return Fingerprint(has_symbols, len(data), digest, checksum ^ _pad(digest, key))


class Finder:
    """Searches for the secrets under one key, in time that is linear in the text."""

    def __init__(self, key: bytes, fingerprints: Iterable[Fingerprint]) -> None:
        self._key, self._digests = key, set[str]()
        self._lengths: dict[bool, dict[int | None, set[int]]] = {}
        """By `has_symbols` and checksum. None stands for the secrets that are too short for one."""
        self._searched: dict[str, str | None] = {}
        self._shortest = _ALWAYS_READ
        for has_symbols, length, digest, checksum in fingerprints:
            self._shortest = min(self._shortest, length)
            self._digests.add(digest)
            plain = checksum ^ _pad(digest, key) if length >= _ANCHOR else None
            self._lengths.setdefault(has_symbols, defaultdict(set))[plain].add(length)

    def find(self, texts: Sequence[str]) -> str | None:
        """The digest of a secret that the texts hold, alone or one after another."""
        if (text := " ".join(texts)) not in self._searched:
            self._searched[text] = self._search(text)
        return self._searched[text]

    def _search(self, text: str) -> str | None:
        needs(lane_for(8 * len(text)))
        for nesting in range(_MOST_NESTED + 1):
            text = _decoded(text, max(self._shortest, 2)) if nesting else text
            letters, left = plain_letters(text), _ALWAYS_HASHED + _MOST_HASHED_PER_BYTE * len(text)
            for candidate in self._candidates(letters):
                if (left := left - len(candidate)) < 0:
                    raise LimitError("searching for the session's secrets takes too many steps")
                if (digest := _digest(candidate, self._key)) in self._digests:
                    return digest
        return None

    def carriers(self, texts: Sequence[str]) -> set[str]:
        """The texts without which none of the secrets is left."""
        found: set[str] = set()
        while self.find(rest := [each for each in texts if each not in found]):
            found.update(self._carriers(rest))
        return found

    def _carriers(self, texts: Sequence[str]) -> Sequence[str]:
        """Some of the texts that hold a secret, given that there is one."""
        if not (middle := len(texts) // 2):
            return texts
        halves = (each for each in (texts[:middle], texts[middle:]) if self.find(each))
        if found := [text for half in halves for text in self._carriers(half)]:
            return found
        reach = 1  # It lies across the middle.
        while not self.find(around := texts[max(middle - reach, 0) : middle + reach]):
            reach *= 2
        return around

    def _candidates(self, text: str) -> Iterator[bytes]:
        for has_symbols, lengths in self._lengths.items():
            view = memoryview(data := _IDLE[has_symbols].sub("", text).encode())
            if None in lengths:
                pieces = _PIECES[has_symbols].findall(text)
                cuts = {0, *accumulate(map(len, map(str.encode, pieces)))}
                yield from {data[a : a + n] for n in lengths[None] for a in cuts if a + n in cuts}
            for start in range(min(_ANCHOR, len(data) - _ANCHOR + 1)):
                grams = view[start : len(data) - (len(data) - start) % _ANCHOR].cast("I")
                hits = map(lengths.__contains__, map(mod, grams, repeat(_CHECKSUMS)))
                for at in compress(count(start, _ANCHOR), hits):
                    for length in lengths[grams[at // _ANCHOR] % _CHECKSUMS]:
                        if (first := at - _anchor_at(length)) >= 0:
                            yield data[first : first + length]


def _decoded(text: str, shortest: int) -> str:
    """Each legible reading of a text as an encoding, which may start at any character.

    Most are noise, which is cut down by leaving out those with fewer bytes than any secret has.
    """
    import html

    escaped = _ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text)
    unescaped = html.unescape(unquote(escaped)).encode("utf-16", "surrogatepass")
    readings = [] if (plain := unescaped.decode("utf-16", "replace")) == text else [plain]
    raw = text.encode("ascii", "replace")
    digits = _HEX_PREFIX.sub(b"", raw).translate(None, _NOT_HEX).decode()
    letters = raw.translate(None, _NOT_BASE64).decode()
    pairs = (digits[at : len(digits) - (len(digits) - at) % 2] for at in range(2))
    quads = (rest + "A" * (-len(rest) % 4) for rest in (letters[at:] for at in range(4)))
    for data in (*map(bytes.fromhex, pairs), *map(base64.urlsafe_b64decode, quads)):
        valid = data.decode(errors="replace").replace(_BREAK, "\x7f").encode()
        readings += map(bytes.decode, re.findall(_LEGIBLE % shortest, valid))
    return _BREAK.join(readings)


def _anchor_at(length: int) -> int:
    """Many secrets start or end alike."""
    return max(length - _ANCHOR, 0) // 2


def _digest(data: bytes, key: bytes) -> str:
    return blake2b(data, digest_size=12, key=key, person=b"secret").hexdigest()


def _pad(digest: str, key: bytes) -> int:
    return int.from_bytes(blake2b(digest.encode(), digest_size=2, key=key, person=b"pad").digest())
