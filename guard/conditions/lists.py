"""The functions on whole lists."""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from guard.common.wording import brief
from guard.conditions import matching, values
from guard.conditions.nodes import Direction
from guard.conditions.values import Set, Unknown, Unusable
from worldstate_providers.spelling import plain, plain_letters


def listed(value: Any) -> list[Any]:
    """An object is refused: its values could hide behind its keys."""
    if type(value) is dict:
        raise Unusable(f"{brief(value)} is an object, not a list; take its .keys() or .values()")
    return values.items_of(value)


def zipped(*lists: Any) -> list[list[Any]]:
    lengths = [len(listed(each)) for each in lists]
    if len(set(lengths)) > 1:
        raise Unusable(f"the lists' lengths differ: {', '.join(map(str, lengths))}")
    return list(map(list, zip(*lists, strict=True)))


def enumerated(items: Any, start: Any = 0) -> list[list[Any]]:
    return list(map(list, enumerate(listed(items), values.whole(start))))


def as_set(items: Any) -> Set:
    return Set(_known(listed(items)))


def distinct(direction: Direction | None, items: Any) -> list[Any]:
    """Respellings are one item where more items grant the call, and several where they stop it."""
    found = list(as_set(items))
    if direction not in (Direction.GRANTS, Direction.EITHER):
        return found
    firsts: dict[Any, Any] = {}
    for item in found:
        first = firsts.setdefault(matching.plain_key(item), item)
        if first is not item and direction is Direction.EITHER:
            raise Unusable(f"{brief(first)} and {brief(item)} differ only in their spelling")
    return list(firsts.values())


def count(direction: Direction | None, items: Any, *wanted: Any) -> int:
    """Of all the items, or of those that equal the one wanted."""
    if wanted:
        return _matches(direction, listed(items), *wanted)
    if any(type(item) is bool for item in listed(items)):
        raise Unusable("the list holds true or false; write len(list) or count(list, true)")
    return matching.count(direction, items) if type(items) is Set else len(items)


def occurrences(direction: Direction | None, subject: Any, wanted: Any) -> int:
    """Of an item in a list, or of a part in a text."""
    if type(subject) is not str:
        return count(direction, subject, wanted)
    found = subject.count(values.text(wanted))
    if direction not in matching.LOOSE or not (part := plain_letters(wanted)):
        return found
    loosely = plain_letters(subject).count(part)
    if loosely > found and direction is Direction.EITHER:
        raise Unusable(f"{brief(subject)} has {brief(wanted)} in another spelling")
    return max(found, loosely)


def _matches(direction: Direction | None, items: list[Any], wanted: Any) -> int:
    """An item that can't be compared is in doubt just where `in` doubts it."""
    found, mismatch, compared = 0, None, False
    for item in _known(items):
        try:
            found += matching.equal(direction, item, wanted)
            compared = compared or item is not None
        except Unusable as error:
            if values.may_hide(item, error) or matching.plainly_contains(wanted, [item]):
                raise
            mismatch = error
    if mismatch and not compared:
        raise mismatch
    return found


def in_order(direction: Direction | None, items: Any, reverse: Any = False) -> list[Any]:
    """Sorted. Where the order itself is read, it is unknown if `<` would doubt it."""
    keyed = [(_rank(item), item) for item in _known(listed(items))]
    try:
        keyed.sort(key=lambda pair: pair[0], reverse=values.truth(reverse))
    except TypeError:
        raise Unusable(f"the items of {brief(items)} can't be put in order") from None
    found = [item for _, item in keyed]
    if direction is Direction.EXACT and all(rank[0] == 2 for rank, _ in keyed):
        found.sort(reverse=bool(reverse))
    if direction in (Direction.EITHER, Direction.EXACT):
        for pair in pairwise(reversed(found) if reverse else found):
            _require_order(direction, *pair)
    return found


def _require_order(direction: Direction, left: Any, right: Any) -> None:
    if type(left) is list:
        differing = (pair for pair in zip(left, right, strict=False) if pair[0] != pair[1])
        if pair := next(differing, None):
            _require_order(direction, *pair)
    elif left != right and not matching.ordered(direction, "<=", left, right):
        raise Unusable(f"{brief(left)} and {brief(right)} are in another order when respelt")


def _rank(item: Any) -> tuple[Any, ...]:
    """Respellings sort side by side, so that two sorted lists can be compared item by item."""
    if type(item) is list:
        return (tuple(map(_rank, item)),)
    if isinstance(item, (datetime, timedelta)):
        return 1, item, ""
    if type(item) is not str:
        return 0, values.number(item), ""
    if type(key := plain(item)) is not str:
        return 0, key, item
    return (1, moment, item) if (moment := values.dated(item)) else (2, key, item)


def _known(value: Any) -> Any:
    """A part of an earlier call may be unknown, and is then neither like nor unlike any other."""
    if type(value) is Unknown:
        raise Unusable(value.gaps[0].message)
    for item in value.values() if type(value) is dict else value if isinstance(value, list) else ():
        _known(item)
    return value
