"""Puts two earlier calls' times, or their ages, in the order in which the store took the calls.

Two calls may share a time, and a clock may step back. A tie goes by the order, and a time that
contradicts the order can't be compared.
"""

from typing import Any

from guard.conditions.context import Context
from guard.conditions.values import Unusable, truth

_CONTRADICTED = "the times of two earlier calls contradict the order in which they were made"


def orders_of(context: Context, left: Any, right: Any) -> tuple[int, int] | None:
    """What to compare in place of the two, if they are both times or both ages of calls."""
    ours, theirs = context.orders.get(id(left)), context.orders.get(id(right))
    if not (ours and theirs and type(left) is type(right)):
        return None
    if left != right and (left < right) is not (ours[1] < theirs[1]):
        raise Unusable(_CONTRADICTED)
    return ours[1], theirs[1]


def in_call_order(context: Context, name: str, arguments: list[Any]) -> list[Any]:
    """What `sorted` gives, or the one item of `min` or `max`. Empty for any other values."""
    values = arguments if arguments[1:] and name != "sorted" else arguments[0]
    if not isinstance(values, list) or not all(
        id(each) in context.orders and type(each) is type(values[0]) for each in values
    ):
        return []
    found = sorted(values, key=lambda each: context.orders[id(each)][1])
    part = {"min": slice(1), "max": slice(-1, None), "sorted": slice(None)}[name]
    if found[part] != sorted(found)[part]:
        raise Unusable(_CONTRADICTED)
    return found[::-1] if name == "sorted" and any(map(truth, arguments[1:])) else found[part]
