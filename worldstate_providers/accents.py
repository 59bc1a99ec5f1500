"""One spelling for accented text, so that a provider finds the claims that the gate would match."""

import re
import unicodedata
from typing import Literal

# NFC would turn these into ASCII: the Kelvin sign into K, for one.
_LOOK_ALIKE = re.compile("([\u212a\u037e\u1fef])")
# A piece ends before ASCII, or failing that before a letter that joins nothing on its left.
_PIECE = re.compile(
    r".{1,500}(?![^\x00-\x7f])|.{1,500}(?![\W\u1160-\u11ff\u3131-\u318e\uff9e-\uffdc])|.{1,500}",
    re.DOTALL,
)


def folded(text: str) -> str:
    """Composed, and without its case."""
    return text.lower() if text.isascii() else composed(composed(text).casefold())


def composed(text: str) -> str:
    """With each accent joined to its letter, however the text was saved."""
    if text.isascii():
        return text
    return "".join(
        piece if _LOOK_ALIKE.match(piece) else normalised("NFC", piece)
        for piece in _LOOK_ALIKE.split(text)
    )


def both_forms(text: str) -> set[str]:
    """As written, and with its accents joined or apart."""
    return {text, composed(text), normalised("NFD", text)}


def normalised(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """In pieces, because putting a long run of accents in order takes quadratic time."""
    return "".join(unicodedata.normalize(form, piece) for piece in _PIECE.findall(text))
