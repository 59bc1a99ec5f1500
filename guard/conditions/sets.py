"""Comparing and combining two sets. Their items match as they do with `in`, but by an index."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

from guard.common.wording import brief
from guard.conditions import matching
from guard.conditions.context import Context
from guard.conditions.nodes import Direction
from guard.conditions.values import Set, TooLong, Unusable, as_number, identity, number_in

_SCALARS = ("text", "numeric text", "number", "bool", "NoneType")


def operate(context: Context, direction: Direction, symbol: str, left: Any, right: Any) -> Any:
    def within(small: Set, large: Set, way: Direction = direction) -> bool:
        return all(map(_membership(context, way, large), small))

    for each in (left, right):
        if type(each) is not Set:
            raise Unusable(f"{brief(each)} is not a set")
    context.spend(5 * (len(left) + len(right)) + context.weigh(left) + context.weigh(right))
    if symbol == "|":
        return Set([*left, *right])
    if symbol in ("&", "-"):
        is_in = _membership(context, direction, right)
        return Set(item for item in left if is_in(item) is (symbol == "&"))
    if symbol == "==":
        return matching.judged(
            direction,
            lambda a, b: within(a, b, Direction.EXACT) and within(b, a, Direction.EXACT),
            matching.plainly_equal,
            left,
            right,
        )
    small, large = (left, right) if symbol[0] == "<" else (right, left)
    back = direction if direction is Direction.EXACT else Direction.EITHER
    return within(small, large) and (symbol[-1] == "=" or not within(large, small, back))


def _membership(context: Context, direction: Direction, members: Set) -> Callable[[Any], bool]:
    """`in`, asked only of those members that can have a say for the item."""
    by_shape = defaultdict[Hashable, list[Any]](list)
    alike = defaultdict[Hashable, dict[Hashable, Any]](dict)
    for member in members:
        by_shape[shape := _shape(member)].append(member)
        for key in _keys(member):
            alike[key].setdefault(shape, member)

    def contains(item: Any) -> bool:
        if identity(item) in members.members:
            return True
        shape = _shape(item)
        tried = [member for key in _keys(item) for member in alike.get(key, {}).values()]
        for other, group in by_shape.items():
            # Among these, all that are unlike the item give the same answer, so one speaks for all.
            is_uniform = other == shape or (other in _SCALARS and shape in _SCALARS)
            tried += group[:1] if is_uniform else group
        context.spend(len(tried) * context.weigh(item) + context.weigh(tried))
        return matching.contains(direction, item, tried)

    return contains


def _keys(value: Any) -> set[Hashable]:
    number = number_in(value)
    return {matching.plain_key(value), *([] if number is None else [identity(number)])}


def _shape(value: Any, *, is_inner: bool = False) -> Hashable:
    """Two values of one shape can be compared, and are equal only if they are the same."""
    if type(value) is list:
        return tuple(_shape(each, is_inner=True) for each in value)
    if type(value) is dict:
        return frozenset((key, _shape(each, is_inner=True)) for key, each in value.items())
    if type(value) is str:
        try:
            return "text" if is_inner or as_number(value) is None else "numeric text"
        except TooLong:
            return "too long"
    if isinstance(value, datetime):
        return "time" if value.tzinfo else "time without a zone"
    if type(value) is Set:
        return id(value)
    return "number" if type(value) in (int, Decimal, Fraction) else type(value).__name__
