"""A keyed Bloom filter of a redacted text, which says whether another text may be a part of it."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

from guard.common.lanes import lane_for, needs

_START = "bits#"
_GRAM = 4
# Few, so that even with the key a text can't simply be spelt out, a letter at a time.
_LEAST_BITS_PER_GRAM = 8


def hashes(texts: Iterable[str], key: bytes) -> list[int]:
    """Of each few characters in a row."""
    grams = {text[at : at + _GRAM] for text in texts for at in range(len(text) - _GRAM + 1)}
    needs(lane_for(16 * len(grams)))
    digests = (blake2b(each.encode(), digest_size=4, key=key, person=b"gram") for each in grams)
    return [int.from_bytes(each.digest()) for each in digests]


class Sketch(NamedTuple):
    bits: bytes

    @classmethod
    def of(cls, texts: Iterable[str], key: bytes) -> "Sketch":
        found = hashes(texts, key)
        # A power of two, which tells little of the text's length.
        bits = bytearray(max(4, 1 << (_LEAST_BITS_PER_GRAM * len(found) // 8).bit_length()))
        for each in found:
            bits[(each >> 3) % len(bits)] |= 1 << each % 8
        return cls(bytes(bits))

    @classmethod
    def read(cls, line: str) -> "Sketch | None":
        is_one = line.startswith(_START)
        return cls(bytes.fromhex(line[len(_START) :].replace("#", ""))) if is_one else None

    def line(self) -> str:
        """In groups too short for a sign to match by chance."""
        return _START + self.bits.hex("#", 2)

    def may_hold(self, sought: Iterable[int]) -> bool:
        return all(self.bits[(each >> 3) % len(self.bits)] >> each % 8 & 1 for each in sought)
