"""Comparisons that doubt a spelling: each is made as written and, unless it grants, plainly too."""

import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

from guard.common.wording import brief
from guard.conditions import values
from guard.conditions.nodes import Direction
from guard.conditions.tokens import leaves
from guard.conditions.values import Set, Unusable
from worldstate_providers.spelling import plain, plain_letters, plain_text

LOOSE = (Direction.STOPS, Direction.EITHER)
AS_WRITTEN = (None, Direction.EXACT)

_DIGIT = re.compile(r"\d")
# With each digit as 0: a time of day, a month, a week or a quarter, or an id such as `INV-0042`.
_SORTS_AS_TEXT = re.compile(r"00:00(?::00)?|0000-[WQ]?0+|[^\W\d]+[_-]?0+")
_ENCODED_LABEL = re.compile(r"\bxn--([a-z0-9-]{1,59})")


def plain_key(value: Any) -> Hashable:
    """Equal for two values that have the same plain spelling."""
    if type(value) is str:
        key = values.hashable(plain(value))
        return _ENCODED_LABEL.sub(_decoded, key) if type(key) is str and "xn--" in key else key
    if type(value) is Set:
        return frozenset(map(plain_key, value))
    if type(value) is list:
        return tuple(map(plain_key, value))
    if type(value) is dict:
        return "dict", frozenset((plain_key(key), plain_key(each)) for key, each in value.items())
    return str(value).lower() if type(value) is bool else values.hashable(value)


def surely_differ(left: str, right: str) -> bool:
    """A quick way to tell, of most texts that are not the same, that no spelling makes them so."""
    if not (both := left + right).isascii():
        return False
    are_ids = both.isdigit() and left[:1] > "0" and right[:1] > "0"
    return are_ids or plain_key(left) != plain_key(right)


def judged(
    direction: Direction | None,
    exactly: Callable[[Any, Any], bool],
    plainly: Callable[[Any, Any], bool],
    left: Any,
    right: Any,
) -> bool:
    """Whether two values match, given the test as written and the test in the plain spelling."""
    if direction not in LOOSE:
        return exactly(left, right)
    mismatch = None
    try:
        if exactly(left, right):
            return True
    except Unusable as error:
        mismatch = error
    if plainly(left, right):
        if direction is Direction.STOPS:
            return True
        raise Unusable(f"{brief(left)} matches {brief(right)} only in another spelling")
    if mismatch:
        raise mismatch
    return False


def equal(direction: Direction | None, left: Any, right: Any) -> bool:
    return judged(direction, values.equal, plainly_equal, left, right)


def contains(direction: Direction | None, item: Any, collection: Any) -> bool:
    return judged(direction, values.contains, plainly_contains, item, collection)


def has_part(direction: Direction | None, item: Any, collection: Any) -> bool:
    """`in`, where the policy names the item and the call supplies what may hold it."""
    if contains(direction, item, collection):
        return True
    # Wrapped in an object, the item would pass for absent.
    if direction in LOOSE and type(collection) is dict:
        inside = list(leaves(collection))
        if plainly_contains(item, inside):
            raise Unusable(f"{brief(item)} is a value in an object, and not one of its keys")
    return False


def is_part(direction: Direction | None, item: Any, collection: Any) -> bool:
    """`in`, where the call supplies the item, and so may pad it."""
    if direction in LOOSE and type(collection) is str and type(item) is str:
        return judged(direction, values.contains, _plainly_within, item, collection)
    return contains(direction, item, collection)


def ordered(direction: Direction | None, symbol: str, left: Any, right: Any) -> bool:
    if direction in AS_WRITTEN:
        return values.ordered(symbol, left, right)
    result = values.ordered(symbol, left, right)
    if values.are_plain_texts(left, right):
        shape = _DIGIT.sub("0", left)
        if (_DIGIT.search(left) or _DIGIT.search(right)) and not (
            shape == _DIGIT.sub("0", right) and _SORTS_AS_TEXT.fullmatch(shape)
        ):
            # As text, "1000 EUR" would come before "80 EUR".
            raise Unusable(f"{brief(left)} and {brief(right)} are not numbers, but hold digits")
        if values.ordered(symbol, plain_text(left), plain_text(right)) != result:
            raise Unusable(f"{brief(left)} and {brief(right)} are in another order when respelt")
    return result


def count(direction: Direction | None, items: Set) -> int:
    if direction not in AS_WRITTEN and len(set(map(plain_key, items))) < len(items):
        raise Unusable("two of the items differ only in their spelling")
    return len(items)


def check_absent(key: str, table: dict[str, Any]) -> None:
    """Before a lookup gives its default: `Force` is not an absent `force`."""
    wanted = plain_key(key)
    for other in table:
        if plain_key(other) == wanted:
            raise Unusable(f"{brief(key)} is there only as {brief(other)}")


def twins_among(table: dict[str, Any]) -> dict[str, str]:
    """Each name that another is a respelling of, with that other. A tool could read either."""
    names = "".join(table)
    if names.isascii() and names.islower() and names.isprintable() and " " not in names:
        return {}
    first: dict[str, str] = {}
    twins: dict[str, str] = {}
    for name in table:
        if (other := first.setdefault(plain_text(name), name)) != name:
            twins |= {name: other, other: name}
    return twins


def _decoded(label: re.Match[str]) -> str:
    """`domain` gives an international name in ASCII, and a policy may spell it out."""
    with suppress(UnicodeError):
        return label[1].encode().decode("punycode")
    return label[0]


def plainly_equal(left: Any, right: Any) -> bool:
    return (type(left) is bool) == (type(right) is bool) and plain_key(left) == plain_key(right)


def plainly_contains(item: Any, collection: Any) -> bool:
    if type(collection) is str:
        # The spaces in " rm " are meant, and so is a search for an invisible character.
        part = plain_letters(item) if type(item) is str else ""
        return bool(part) and part in plain_letters(collection)
    return isinstance(collection, (list, dict)) and plain_key(item) in map(plain_key, collection)


def _plainly_within(item: str, text: str) -> bool:
    return plainly_contains(plain_text(item), text)
