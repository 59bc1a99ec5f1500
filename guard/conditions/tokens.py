"""Whether a value stands in a text as whole tokens, and the one spelling of an address.

Text and value are cut into tokens by one pattern, and the value's must be a run of the text's.
Where a cut is in doubt, none is made: that costs a refusal, where a wrong cut costs an allow.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from guard.common.lazy import lazy
from guard.common.patterns import compiled_on_use
from guard.common.wording import spell
from worldstate_providers.accents import composed

# Scripts that put no space between words, or between a word and its particles.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u2fdf\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
)
# Accents and vowel signs, which `\w` leaves out.
_MARKS = (
    "\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u0610-\u061a\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
    "\u1ab0-\u1aff\u1dc0-\u1dff"
)
_INVISIBLE = "\u00ad\u200b-\u200d\u2060\ufeff"
_GROUPING = " \u00a0\u2009\u202f"
_LETTER = rf"(?:[^\W{UNSPACED}]|[{_MARKS}])"
_LETTERS = rf"(?:[^\W{UNSPACED}]++|[{_MARKS}])++"

_LABEL = rf"{_LETTERS}(?:-++{_LETTERS})*+"
_HOST = rf"(?:(?:{_LABEL}\.(?={_LETTER}))++(?!\d){_LABEL}|localhost|\d{{1,3}}(?:\.\d{{1,3}}){{3}})"
_SCHEME = r"[A-Za-z][A-Za-z0-9+]{0,15}://"
_IN_LINK = rf"(?:{_LETTERS}|[/#@$%&+=^\\-])"
_INSIDE_LINK = rf"[.,;:!?'*~{_INVISIBLE}]"
# A link ends before its last punctuation, and before a bracket that it did not open.
_BRACKETED = rf"[(\[{{](?:{_IN_LINK}|{_INSIDE_LINK})*+[)\]}}]"
_REST_OF_LINK = rf"(?:(?![,;]{_SCHEME}){_INSIDE_LINK}*+(?:{_IN_LINK}|{_BRACKETED}))++"
_LINK = rf"(?:_{{0,2}}{_SCHEME}|{_HOST}(?=:\d|[/?#])){_REST_OF_LINK}"

_SPACED_IBAN = (
    r"[A-Z]{2}[0-9]{2} [A-Z0-9]{4}(?: (?![A-Z]{4})[A-Z0-9]{4}){2,6}(?: [0-9][A-Z0-9]{0,2})?"
)
# `101 102` is two numbers. `20 000` and `1 250 €` are one, and so is any with a narrow space.
_SPACED_NUMBER = (
    rf"[0-9]{{1,3}}(?:(?=[{_GROUPING}]0|[^\S ])|(?=(?: [0-9]{{3}}){{1,5}}(?:,[0-9]|\s?[€$£]| 0)))"
    rf"(?:[{_GROUPING}][0-9]{{3}}(?![0-9]))++"
)
_LEADING = r"[./\\~+\u2212-]"
_JOINER = (
    rf"(?!\.\.\.)(?:[./\\@+&%~\u2010\u2011{_INVISIBLE}-]|(?<=[/\\])[*$]++)++"
    r"|(?<=\d)(?:,(?=\d)|:(?=[\da-f]))|::"
    rf"|['\u2019](?!s(?!{_LETTER}))"
)
# Between slashes, or before a file's ending, even an unspaced script is part of a path.
_UNSPACED_NAME = rf"[/\\][{UNSPACED}]{{1,64}}+(?=[/\\]|\.?[A-Za-z0-9])|[/\\][{UNSPACED}]"
_FIRST = (
    rf"{_SPACED_IBAN}(?!{_LETTER})"
    rf"|(?:[A-Za-z]:(?=[/\\])|[)\]}}](?=[/\\]))?{_LEADING}*+(?:{_SPACED_NUMBER}|{_LETTERS})"
    rf"|[{UNSPACED}](?=\.[A-Za-z]|[/\\][{UNSPACED}])"
)
_NEXT = rf"(?:{_JOINER})?{_LETTERS}|{_UNSPACED_NAME}|[/\\]\*++|(?<=\d)[百千万萬亿億]++"
# A long run of marks is one token, so that it is not read again from each of its characters.
_TOKEN = compiled_on_use(
    rf"\s|\.{{3,}}+|{_LINK}|(?:{_FIRST})(?:{_NEXT})*+|{_LEADING}{{4,}}+|.", re.DOTALL
)

_MAILBOX = compiled_on_use(rf"{_LETTER}(?:{_LETTER}|[.+%&'-])*+@{_HOST}")
_WEB_ADDRESS = compiled_on_use(
    rf"(?:(?P<scheme>{_SCHEME})(?P<named>[^\s/?#@\\]++)|(?P<bare>(?ai:localhost)|{_HOST})"
    r"(?P<port>:[0-9]++)?)(?P<tail>[/?#]\S*+)?"
)
# Some of these are top-level domains too, and `notes.md` must not vouch for `https://notes.md`.
_FILE_NAME = compiled_on_use(
    r"(?!www\.).*\.(?:bak|bat|c|cfg|conf|cpp|cs|css|csv|db|docx?|env|exe|gif|go|gz|h|html?|ini|java"
    r"|jpe?g|jsx?|json|key|lock|log|md|mov|mp[34]|pdf|pem|php|png|pptx?|py|rb|rs|sh|so|sql|svg|tar"
    r"|tf|tmp|toml|tsx?|txt|xlsx?|xml|ya?ml|zip)",
    re.IGNORECASE,
)
_IBAN = re.compile(rf"{_SPACED_IBAN}|[A-Z]{{2}}[0-9]{{2}}[A-Z0-9]{{11,30}}")

_CURRENCY = "(?:USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD)"
# `007` is a name, not seven.
_AMOUNT = compiled_on_use(
    rf"(?P<emphasis>_{{0,2}}){_CURRENCY}?(?P<sign>[+\u2212-])?(?:"
    rf"(?P<whole>0|[1-9][0-9]{{0,99}}|[1-9][0-9]{{0,2}}(?:[,'\u2019{_GROUPING}][0-9]{{3}}){{1,9}})"
    r"(?:\.(?P<part>[0-9]{1,99}))?"
    rf"|(?P<continental>0|[1-9][0-9]{{0,2}}(?:[.{_GROUPING}]?[0-9]{{3}}){{0,9}})"
    r",(?P<cents>[0-9]{2})"
    rf"){_CURRENCY}?(?:/(?:hour|day|night|week|month|mo|year|person))?(?P=emphasis)"
)
_ONLY_PUNCTUATION = re.compile(r"[\s!-/:-@\[-`{-~]*")
_QUOTES = ('""', "''", "``", "“”", "‘’", "「」")
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
# No request can hold a lone surrogate, so no value can forge a cut or span two messages.
_CUT, _NEXT_MESSAGE = "\ud800", "\n\ud801\n"


def leaves(value: Any) -> Iterator[Any]:
    """Every value in lists and objects, at any depth. Null is no value.

    A key names a field and is no value either, unless it is plainly somewhere to send things.
    """
    if isinstance(value, dict):
        yield from filter(_is_destination, value)
        yield from leaves(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item)
    elif value is not None:
        yield value


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def canonical(value: Any) -> str:
    """Addresses and hosts lose their case, links their scheme and final slash, IBANs spaces."""
    return _canonical(composed(value)) if type(value) is str else spell(value)


class Text:
    def __init__(self, text: str) -> None:
        self._text = composed(text)
        found = tokens(self._text)
        self._cut, self._tokens = _with_cuts(found), set(found)

    def has(self, value: Any) -> bool:
        """Whether the value stands here whole, and not as a part of something longer."""
        if type(value) in (int, Decimal):
            return value in self._numbers
        word = composed(value) if type(value) is str else spell(value)
        if _ONLY_PUNCTUATION.fullmatch(word):
            # A sentence's full stop is not the folder `.`, nor a bullet the glob `*`.
            quoted = (pair[0] + word + pair[1] for pair in _QUOTES)
            return bool(word.strip()) and any(each in self._text for each in quoted)
        return (
            word in self._tokens
            or (word in self._text and _with_cuts(tokens(word)) in self._cut)
            or _canonical(word) in self._respellings
            or word.removesuffix(".00") in self._amounts
        )

    @lazy
    def _respellings(self) -> set[str]:
        found: set[str] = set()
        for token in (each for each in self._tokens if not each.isalpha()):
            spelling = _canonical(token)
            found.update((spelling, spelling.removeprefix("http://")))
            # Markdown's emphasis, which may have begun some words earlier.
            plain = token.strip("_")
            if token.endswith("_") and (token == f"_{plain}_" or _is_destination(plain)):
                found.add(_canonical(plain))
        return found

    @lazy
    def _amounts(self) -> set[str]:
        """In plain digits. As text, 3.10 is not 3.1: only `.00` may come and go."""
        found = set()
        for amount in filter(None, map(_AMOUNT.fullmatch, self._tokens)):
            sign = "" if amount["sign"] in (None, "+") else "-"
            whole = "".join(filter(str.isdigit, amount["whole"] or amount["continental"]))
            part = amount["part"] or amount["cents"] or "00"
            found.add(f"{sign}{whole}.{part}".removesuffix(".00"))
        return found

    @lazy
    def _numbers(self) -> set[Decimal]:
        return set(map(Decimal, self._amounts))


@lru_cache(maxsize=16)
def goal_text(messages: tuple[str, ...]) -> Text:
    """Kept, because each of a session's decisions reads the same goal."""
    return Text(_NEXT_MESSAGE.join(messages))


def _canonical(text: str) -> str:
    if _is_mailbox(text):
        return text.translate(_ASCII_LOWER)
    if _IBAN.fullmatch(text):
        return text.replace(" ", "")
    link = _WEB_ADDRESS.fullmatch(text)
    if not link or (link["bare"] == text and _FILE_NAME.fullmatch(text)):
        return text
    scheme = (link["scheme"] or "http://").lower().replace("https://", "http://")
    host = link["named"] or link["bare"] + (link["port"] or "")
    return scheme + host.translate(_ASCII_LOWER) + (link["tail"] or "").removesuffix("/")


def _is_mailbox(text: str) -> bool:
    return "@" in text and bool(_MAILBOX.fullmatch(text))


def _is_destination(text: str) -> bool:
    return bool("://" in text or _is_mailbox(text) or _IBAN.fullmatch(text))


def _with_cuts(found: list[str]) -> str:
    return _CUT.join(["", *found, ""])
